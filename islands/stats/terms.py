"""Terms of a regression on candidates, and their columns.

As in an evolved network, a variable is 2 * candidate, plus 1 if the candidate enters by its levels rather
than as a number. A term is a sorted tuple of variables: a main effect, or an interaction.
"""

from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import combinations

import numpy as np

from islands.data.genotype_store import unpack_genotypes
from islands.polygenic.features import StandardizedInputs
from islands.preprocessing.transforms import build_spline_basis, compute_max_spline_count

Term = tuple[int, ...]


def create_term(candidates: Iterable[int], by_levels: bool) -> Term:
    """Return the term of `candidates`: their table if `by_levels`, and otherwise their product."""
    return tuple(sorted(2 * int(candidate) + by_levels for candidate in candidates))


def get_members(term: Term) -> tuple[int, ...]:
    """Return the candidates of `term`."""
    return tuple(variable // 2 for variable in term)


def add_lower_order_terms(terms: Iterable[Term]) -> list[Term]:
    """Return `terms` and the tables of their proper subsets, with one term for each set of candidates."""
    by_members: dict[tuple[int, ...], Term] = {}
    for term in terms:
        for members, part in _list_parts(term):
            previous = by_members.setdefault(members, part)
            if previous != part:
                by_members[members] = tuple(map(max, part, previous))
    return sorted(by_members.values(), key=lambda term: (len(term), term))


@lru_cache(maxsize=1 << 14)
def _list_parts(term: Term) -> list[tuple[tuple[int, ...], Term]]:
    members = get_members(term)
    subsets = (subset for order in range(1, len(term)) for subset in combinations(members, order))
    return [(members, term), *((subset, create_term(subset, True)) for subset in subsets)]


class TermEncoder:
    """Builds the columns of terms of `inputs`, for the samples in `sample_mask`."""

    def __init__(self, inputs: StandardizedInputs, sample_mask: np.ndarray) -> None:
        self.inputs, self.sample_mask = inputs, sample_mask
        self.sample_indices = np.flatnonzero(sample_mask)
        self._contrasts: dict[int, np.ndarray] = {}
        self._curved_columns: dict[Term, np.ndarray] = {}

    def read_values(self, candidates: np.ndarray) -> np.ndarray:
        """Return the standardised `candidates`, as float32[candidates, samples]."""
        return self.inputs.read_values(candidates).take(self.sample_indices, axis=1)

    def get_contrasts(self, variable: int) -> np.ndarray:
        """Return the columns of `variable` in an interaction. The first is its standardised value."""
        candidate, by_levels = divmod(variable, 2)
        if candidate not in self._contrasts:
            self._contrasts[candidate] = self._build_contrasts(candidate)
        return self._contrasts[candidate] if by_levels else self._contrasts[candidate][:1]

    def build_columns(self, term: Term) -> np.ndarray:
        """Return the columns of `term`, without those of its lower-order terms."""
        if len(term) == 1 and not self.is_continuous(term[0] // 2):
            return self.get_contrasts(term[0])
        columns = reduce(_multiply_columns, map(self.get_contrasts, term))
        if len(term) > 1 or not term[0] % 2:
            return columns
        # What a line leaves of a curved effect would be detected as an interaction, or as another input.
        if term not in self._curved_columns:
            curvature = [columns[:1] ** 2]
            if compute_max_spline_count(len(self.sample_indices)):
                curvature.append(build_spline_basis(columns[0]))
            self._curved_columns[term] = np.vstack([columns, *curvature])
        return self._curved_columns[term]

    def is_continuous(self, candidate: int) -> bool:
        """Return whether `candidate` is a continuous input."""
        return bool(self.inputs.candidates.packed_inputs.continuous_rows[candidate] >= 0)

    def read_levels(self, candidate: int) -> np.ndarray:
        """Return the level of `candidate` in each sample: 0, 1 or 2."""
        planes = self.inputs.candidates.packed_inputs.planes[candidate]
        return unpack_genotypes(planes, len(self.sample_mask))[self.sample_indices]

    def _build_contrasts(self, candidate: int) -> np.ndarray:
        levels = self.read_levels(candidate)
        observed_levels = np.flatnonzero(np.bincount(levels))
        # The value of a discrete input already spans one contrast of its levels, but not of tertiles.
        indicated = observed_levels[1:] if self.is_continuous(candidate) else observed_levels[1:-1]
        columns = np.vstack(
            [self.read_values(np.array([candidate])), levels == indicated[:, None]], dtype=float
        )
        return columns - columns.mean(1, keepdims=True)


def _multiply_columns(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, None] * right).reshape(-1, left.shape[1])
