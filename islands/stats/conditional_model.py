"""A regression on the terms selected so far, against which further terms are tested."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from islands.kernels.packed_inputs import TrainingArrays
from islands.preprocessing.null_model import compute_input_gains
from islands.preprocessing.regression import create_training_arrays, pad_samples
from islands.stats.glm import GlmFit, compute_whitening, fit_glm
from islands.stats.terms import Term, TermEncoder, add_lower_order_terms, create_term, get_members
from islands.traits.families import Derivatives, Family

_MIN_VARIANCE = 1e-10
_MIN_INFORMATIVE_FRACTION = 0.05  # for a model that separates the classes
_SANDWICH_Z = 2.0  # an empirical variance ratio counts where it exceeds the modelled one by this many errors


class TermTest(NamedTuple):
    chi_square: float  # for an F test, F times its numerator degrees of freedom
    df: int
    p: float


UNTESTABLE = TermTest(0.0, 0, 1.0)


@dataclass(frozen=True)
class ConditionalModel:
    """A GLM with `terms` and all their lower-order terms. Arrays cover the encoder's samples."""

    encoder: TermEncoder
    family: Family
    response: np.ndarray
    covariates: np.ndarray  # [columns, samples], including the intercept
    offset: np.ndarray  # the polygenic background
    terms: tuple[Term, ...] = ()
    relative_variances: np.ndarray | None = None  # of the residuals, if they differ; the mean is 1
    original_response: np.ndarray | None = None  # on the user's scale, if `response` is transformed
    min_dispersion: float = _MIN_VARIANCE
    start_predictor: np.ndarray | None = None  # a nested model's linear predictor, which saves Newton steps
    # These two cover all of the study's samples.
    spare_components: np.ndarray | None = None  # the principal components that are not covariates
    observed_masks: Mapping[int, np.ndarray] = field(default_factory=dict)  # of exposures with missing values

    def select_samples(self, sample_mask: np.ndarray) -> "ConditionalModel":
        """Return the model on those of its samples that are in `sample_mask`, which covers the study's."""
        kept = sample_mask[self.encoder.sample_indices]
        if kept.all() or not kept.any():
            return self
        arrays = {
            name: values[..., kept]
            for name in ("response", "covariates", "offset", "relative_variances", "original_response")
            if (values := getattr(self, name)) is not None
        }
        encoder = TermEncoder(self.encoder.inputs, self.encoder.sample_mask & sample_mask)
        return replace(self, encoder=encoder, start_predictor=None, **arrays)

    def replace_terms(self, terms: Iterable[Term]) -> "ConditionalModel":
        """Return the model with `terms` in place of its own. If this one is fitted, its fit is the start."""
        start = self.fit.linear_predictor if "fit" in vars(self) else self.start_predictor
        return replace(self, terms=tuple(dict.fromkeys(terms)), start_predictor=start)

    def add_terms(self, *terms: Term) -> "ConditionalModel":
        """Return the model with `terms` in addition to its own."""
        return self.replace_terms((*self.terms, *terms))

    @cached_property
    def blocks(self) -> dict[Term, np.ndarray]:
        """The columns of every term in the design."""
        return {term: self.encoder.build_columns(term) for term in add_lower_order_terms(self.terms)}

    @cached_property
    def rows(self) -> dict[Term, range]:
        """The rows of the design that each term occupies."""
        bounds = accumulate(map(len, self.blocks.values()), initial=len(self.covariates))
        return {term: range(*span) for term, span in zip(self.blocks, pairwise(bounds), strict=True)}

    @cached_property
    def design(self) -> np.ndarray:
        return np.vstack([self.covariates, *self.blocks.values()])

    @cached_property
    def fit(self) -> GlmFit:
        return fit_glm(self.design, self.response, self.offset, self.family, self.start_predictor)

    @cached_property
    def derivatives(self) -> Derivatives:
        return self.family.differentiate(self.response, self.family.compute_mean(self.fit.linear_predictor))

    @property
    def residuals(self) -> np.ndarray:
        return self.derivatives.residuals

    @cached_property
    def homoscedastic_residuals(self) -> np.ndarray:
        """The residuals scaled to equal variances, for searches that cannot use a sandwich estimate."""
        variances = self.relative_variances
        return self.residuals if variances is None else self.residuals / np.sqrt(variances)

    @cached_property
    def root_weights(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.derivatives.weights, _MIN_VARIANCE))

    @cached_property
    def dispersion(self) -> float:
        residual_df = max(len(self.response) - self.fit.rank, 1)
        return max(self.family.estimate_dispersion(self.fit.deviance, residual_df), self.min_dispersion)

    @property
    def loci(self) -> list[int]:
        """The candidates in any term."""
        return [get_members(term)[0] for term in self.blocks if len(term) == 1]

    @cached_property
    def whitening(self) -> np.ndarray:
        """Maps the design, weighted by `root_weights`, to `basis`."""
        weighted = self.design * self.root_weights
        return compute_whitening(weighted @ weighted.T)

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal rows that span the weighted design."""
        return self.whitening @ (self.design * self.root_weights)

    def adjust_columns(self, columns: np.ndarray) -> np.ndarray:
        """Return the part of `columns`, weighted by `root_weights`, that is orthogonal to the design."""
        weighted = columns * self.root_weights
        return weighted - weighted @ self.basis.T @ self.basis

    def compute_coefficient(self, row: int) -> float:
        """Return the fitted coefficient of `row` of the design, which must not be collinear."""
        fitted = (self.fit.linear_predictor - self.offset) * self.root_weights
        return float(self.whitening[:, row] @ (self.basis @ fitted))

    def expand_samples(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, [..., samples], over all of the study's samples, with 0 outside the model's."""
        expanded = np.zeros((*values.shape[:-1], len(self.encoder.sample_mask)))
        expanded[..., self.encoder.sample_indices] = values
        return expanded

    def create_kernel_arrays(self, residuals: np.ndarray) -> TrainingArrays:
        """Return the arrays with which kernels compute score statistics of `residuals`."""
        scaled = self.expand_samples(residuals / np.sqrt(self.dispersion))
        return create_training_arrays(scaled, self.encoder.sample_mask, self.family.logistic)._replace(
            residual=pad_samples(scaled), weight=pad_samples(self.expand_samples(self.root_weights**2))
        )

    def scan_products(self, values: np.ndarray) -> np.ndarray:
        """Return an approximate score statistic of the product of each candidate's trend with `values`."""
        centered = values - values.mean()
        centered /= max(centered.std(), _MIN_VARIANCE)
        arrays = self.create_kernel_arrays(self.homoscedastic_residuals * centered)._replace(
            weight=pad_samples(self.expand_samples((self.root_weights * centered) ** 2))
        )
        return compute_input_gains(self.encoder.inputs.candidates.packed_inputs, np.empty(0, int), arrays)[1]

    def score_set(self, members: tuple[int, ...]) -> tuple[TermTest, TermTest]:
        """Return score tests of the product and of the table of `members`, given their lower-order terms.

        They need no fit, but are anticonservative for a binary trait with sparse cells.
        """
        blocks = [
            self.encoder.build_columns(term) for term in add_lower_order_terms([create_term(members, True)])
        ]
        columns = np.vstack(blocks) * self.root_weights
        projections, gram = columns @ self.basis.T, columns @ columns.T
        scores = columns @ (self.residuals / self.root_weights)
        adjusted_gram = gram - projections @ projections.T

        def score_leading_columns(count: int) -> np.ndarray:
            whitening = compute_whitening(adjusted_gram[:count, :count], gram.diagonal()[:count])
            return np.array([((whitening @ scores[:count]) ** 2).sum() / self.dispersion, len(whitening)])

        lower_count = len(columns) - len(blocks[-1])
        lower = score_leading_columns(lower_count)
        product = score_leading_columns(lower_count + 1) - lower
        table = product if len(blocks[-1]) == 1 else score_leading_columns(len(columns)) - lower
        return self.create_test(*product), self.create_test(*table)

    def score_products(self, members: tuple[int, ...], partners: np.ndarray) -> np.ndarray:
        """Return approximate score statistics of the product of `members` with each of `partners`."""
        factor = self.encoder.build_columns(create_term(members, False))[0] * self.root_weights
        columns = self.encoder.read_values(partners) * factor
        variances = np.einsum("ps,ps->p", columns, columns) - ((columns @ self.basis.T) ** 2).sum(1)
        return (columns @ (self.residuals / self.root_weights)) ** 2 / np.maximum(variances, _MIN_VARIANCE)

    def test_term(self, term: Term) -> TermTest:
        """Test `term` given its lower-order terms and those terms of the model that do not contain it."""
        return self.remove_set(get_members(term)).test_extension(term)

    def test_extension(self, term: Term) -> TermTest:
        """Test adding `term`, and those of its lower-order terms that the model lacks."""
        return replace(self.add_terms(term), start_predictor=self.fit.linear_predictor).test_against(self)

    def remove_set(self, members: tuple[int, ...]) -> "ConditionalModel":
        """Return the model without the terms that contain `members`, but with all proper subsets of it."""
        table, member_set = create_term(members, True), set(members)
        terms = add_lower_order_terms([*self.terms, table])
        return self.replace_terms(term for term in terms if not member_set.issubset(get_members(term)))

    def test_removal(self, candidates: Set[int]) -> TermTest:
        """Jointly test all terms that contain one of `candidates`."""
        if self.family.has_constant_variance and self.fit.rank == len(self.design):
            rows = [
                row
                for term, span in self.rows.items()
                if not candidates.isdisjoint(get_members(term))
                for row in span
            ]
            directions = np.linalg.qr(self.whitening[:, rows]).Q
            change = directions @ (self.basis @ (self.response - self.offset) @ directions) @ self.basis
            chi_square = change @ change / self.dispersion
            return self.create_test(chi_square / self.estimate_variance_ratio(change), len(rows))
        terms = (term for term in self.blocks if candidates.isdisjoint(get_members(term)))
        return self.test_against(
            replace(self.replace_terms(terms), start_predictor=self.fit.linear_predictor)
        )

    def test_against(self, reduced: "ConditionalModel") -> TermTest:
        """Test this model against the nested model `reduced`: by likelihood ratio, or by an F test if the
        family estimates a dispersion. Empty cells add no degree of freedom."""
        gain = max(reduced.fit.deviance - self.fit.deviance, 0)
        ratio = self.estimate_variance_ratio(self.fit.linear_predictor - reduced.fit.linear_predictor)
        return self.create_test(gain / self.dispersion / ratio, self.fit.rank - reduced.fit.rank)

    def estimate_variance_ratio(self, direction: np.ndarray) -> float:
        """Return the sandwich variance over the model-based one, at least 1, of an effect along `direction`.

        The residuals of a few samples give a noisy estimate, so it is shrunk to `relative_variances`.
        The ratio is 1 unless the family assumes a constant variance.
        """
        if not self.family.has_constant_variance or not direction.any():
            return 1.0
        weights = direction**2 / (direction @ direction)
        modelled = 1.0 if self.relative_variances is None else max(weights @ self.relative_variances, 1.0)
        excess = weights @ self.residuals**2 / self.dispersion - modelled
        min_excess = _SANDWICH_Z * modelled * np.sqrt(2 * weights @ weights)
        return float(modelled + excess - min_excess**2 / excess if excess > min_excess else modelled)

    def estimate_bias(self, df: int) -> float:
        """Return the factor by which a likelihood ratio for `df` further parameters exceeds a chi-square.

        In a logistic model it grows with the parameters for each informative sample. An F test is exact.
        """
        if self.family.has_constant_variance:
            return 1.0
        informative_count = 4 * float(self.root_weights @ self.root_weights)
        return 1 + (self.fit.rank + df) / max(
            informative_count, _MIN_INFORMATIVE_FRACTION * len(self.response)
        )

    def create_test(self, chi_square: float, df: float) -> TermTest:
        """Return the test with the statistic `chi_square` on `df` degrees of freedom."""
        residual_df = len(self.response) - self.fit.rank
        if df < 1 or residual_df < 1:
            return UNTESTABLE
        chi_square = max(float(chi_square), 0.0)
        return TermTest(chi_square, int(df), self.family.compute_p_value(chi_square, int(df), residual_df))
