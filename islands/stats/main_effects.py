"""Stepwise selection of main effects, each tested without its own chromosome's polygenic background."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from islands.preprocessing.null_model import compute_input_gains
from islands.stats.conditional_model import ConditionalModel
from islands.stats.linkage import list_neighbours
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL, count_main_effect_tests
from islands.stats.terms import Term, create_term, get_members

# The number of false loci expected is this many for each locus beyond the sparse count: 1% for a few loci.
_FALSE_LOCI_PER_LOCUS, _SPARSE_LOCUS_COUNT, _MIN_FALSE_LOCI = 0.005, 2, 0.01
_LEVEL_ALPHA_FRACTION = 0.25  # for a test by levels, which is a second test of each input
_NONLINEAR_ALPHA = 0.002  # for dominance or curvature at a selected input
_SHORTLIST_SIZE, _MIN_SHORTLIST_CHI_SQUARE = 768, 4.0
_ENTRY_FRACTION = 0.85  # of the threshold: an input may pass only together with those that enter after it
_MAX_DEVIANCE_STEP = 0.1  # a forward pass ends after this fraction, as the GLM's weights become stale
_MIN_UNEXPLAINED_FRACTION = 0.05  # of a candidate's variance; with less it duplicates the model
_REFIT_MARGIN = 1.5  # a Wald statistic below this multiple of the threshold is checked by a refit
_F_TEST_MARGIN = 1.1  # the same for a linear model, where only the F distribution differs
_NEIGHBOUR_COUNT = 12  # on each side, among which a locus may move
_TIE_TOLERANCE = 1e-5  # relative; of identical SNPs, the first is chosen whatever the rounding
_SAMPLES_PER_COLUMN = 5


@dataclass(frozen=True)
class MainEffectSelector:
    segment_bounds: np.ndarray  # [segments + 1]: ranges of candidates
    segment_offsets: np.ndarray  # [segments, samples]: each range's part of the model's offset
    prior_candidates: tuple[int, ...] = ()  # they share a part of alpha of their own

    def select_terms(self, model: ConditionalModel) -> ConditionalModel:
        """Add main effects to `model`, move them and remove them, until the set of terms repeats."""
        visited = set()
        while frozenset(model.terms) not in visited:
            visited.add(frozenset(model.terms))
            by_levels, by_trend = self._scan_candidates(model)
            model = self._add_linear_terms(model, np.maximum(by_trend, by_levels - 2))
            model = self._add_level_term(model, by_levels - by_trend)
            if frozenset(model.terms) not in visited:
                model = self._remove_weak_terms(self._move_terms(model))
            elif len(visited) == 1:  # terms from an earlier fit of the background
                model = self._remove_weak_terms(model)
        return model

    def compute_excess(self, model: ConditionalModel) -> float:
        """Return the total by which the likelihood ratio of the terms of `model` exceeds the threshold."""
        if not model.terms:
            return 0.0
        ratio = model.test_against(model.replace_terms(())).chi_square
        return max(ratio - float(self._get_threshold(len(model.terms), np.array(model.loci)).sum()), 0.0)

    def measure_terms(self, model: ConditionalModel) -> dict[Term, float]:
        """Return the Wald chi-square of the first column of each main effect of `model`."""
        directions, effects = self._isolate_terms(model)
        ratios = np.array([*map(model.estimate_variance_ratio, directions)])
        return dict(zip(model.blocks, (effects**2 / ratios / model.dispersion).tolist(), strict=True))

    def get_alpha(self, locus_count: int, candidates: np.ndarray | int = -1) -> np.ndarray:
        """Return the threshold of each of `candidates`, by default a SNP's, in a model of `locus_count`."""
        input_count = int(self.segment_bounds[-1])
        false_locus_count = max(_FALSE_LOCI_PER_LOCUS * (locus_count - _SPARSE_LOCUS_COUNT), _MIN_FALSE_LOCI)
        alpha = min(false_locus_count / input_count, _FALSE_LOCI_PER_LOCUS)
        other_factor, prior_factor = count_main_effect_tests(input_count, len(self.prior_candidates))
        if prior_factor >= other_factor:
            return np.full(np.shape(candidates), alpha)
        prior_alpha = max(alpha, SIGNIFICANCE_LEVEL / prior_factor)
        return np.where(np.isin(candidates, self.prior_candidates), prior_alpha, alpha)

    def _get_threshold(self, locus_count: int, candidates: np.ndarray | int = -1) -> np.ndarray:
        return ndtri(self.get_alpha(locus_count, candidates) / 2) ** 2

    def _find_segments(self, candidates: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.segment_bounds, candidates, side="right") - 1

    def _compute_residuals(self, model: ConditionalModel) -> np.ndarray:
        """[segments, samples]: Pearson residuals of the model without each segment's background."""
        residuals = model.residuals / model.root_weights + self.segment_offsets * model.root_weights
        return residuals - (residuals @ model.basis.T) @ model.basis

    def _scan_candidates(self, model: ConditionalModel) -> np.ndarray:
        """[2, candidates]: score statistics by levels and by trend, unadjusted for LD with the model."""
        packed, gains = model.encoder.inputs.candidates.packed_inputs, []
        residuals = self._compute_residuals(model) * model.root_weights
        for (start, stop), segment_residuals in zip(pairwise(self.segment_bounds), residuals, strict=True):
            segment = packed._replace(planes=packed.planes[start:stop])
            arrays = model.create_kernel_arrays(segment_residuals)
            gains.append(compute_input_gains(segment, np.empty(0, int), arrays))
        return np.hstack(gains)

    def _add_linear_terms(self, model: ConditionalModel, gains: np.ndarray) -> ConditionalModel:
        """Select forward among the candidates with the largest `gains`, by exact score statistics."""
        shortlist = np.argsort(-gains, kind="stable")[:_SHORTLIST_SIZE]
        shortlist = shortlist[gains[shortlist] > _MIN_SHORTLIST_CHI_SQUARE]
        if not len(shortlist):
            return model
        basis, residuals = model.basis.astype(np.float32), self._compute_residuals(model).astype(np.float32)
        columns = model.encoder.read_values(shortlist) * model.root_weights.astype(np.float32)
        segments = self._find_segments(shortlist)
        scores = np.einsum("cs,cs->c", columns, residuals[segments])
        sums_of_squares = np.einsum("cs,cs->c", columns, columns)
        variances = sums_of_squares - ((columns @ basis.T) ** 2).sum(1)
        terms, explained_deviance = [*model.terms], 0.0
        while (len(basis) + 1) * _SAMPLES_PER_COLUMN <= len(model.response):
            is_distinct = variances > _MIN_UNEXPLAINED_FRACTION * sums_of_squares
            reductions = np.where(is_distinct, scores**2 / np.maximum(variances, 1e-9), 0)
            min_reductions = (
                _ENTRY_FRACTION * model.dispersion * self._get_threshold(len(terms) + 1, shortlist)
            )
            best = int(np.where(reductions >= min_reductions, reductions, 0).argmax())
            if reductions[best] < min_reductions[best]:
                break
            terms.append(create_term([shortlist[best]], False))
            explained_deviance += reductions[best]
            is_stale = explained_deviance > _MAX_DEVIANCE_STEP * model.fit.deviance
            if is_stale and not model.family.has_constant_variance:
                break
            direction = columns[best] - (basis @ columns[best]) @ basis
            direction /= np.linalg.norm(direction)
            loadings = columns @ direction
            scores -= loadings * (residuals @ direction)[segments]
            variances -= loadings**2
            basis = np.vstack([basis, direction])
        return model.replace_terms(terms) if len(terms) > len(model.terms) else model

    def _add_level_term(self, model: ConditionalModel, nonlinear_gains: np.ndarray) -> ConditionalModel:
        """Try the input with the most dominance or curvature, which may have no trend at all."""
        candidate = int(nonlinear_gains.argmax())
        threshold = _ENTRY_FRACTION * self._get_threshold(len(model.terms) + 1, candidate)
        if nonlinear_gains[candidate] < threshold or (candidate,) in map(get_members, model.terms):
            return model
        return model.add_terms(create_term([candidate], True))

    def _move_terms(self, model: ConditionalModel) -> ConditionalModel:
        """Move each SNP to the neighbour that fits best given the other terms, and choose its coding."""
        basis, residuals = model.basis.astype(np.float32), self._compute_residuals(model).astype(np.float32)
        root_weights, moved_terms = model.root_weights.astype(np.float32), {}
        for term, direction, effect in zip(model.blocks, *self._isolate_terms(model), strict=True):
            neighbours = list_neighbours(model.encoder, term[0] // 2, _NEIGHBOUR_COUNT)
            if term[0] % 2 or len(neighbours) == 1:
                continue
            columns = model.encoder.read_values(neighbours) * root_weights
            loadings = columns @ direction.astype(np.float32)
            scores = columns @ residuals[self._find_segments(term[0] // 2)] + loadings * effect
            sums_of_squares = np.einsum("cs,cs->c", columns, columns)
            variances = sums_of_squares - ((columns @ basis.T) ** 2).sum(1) + loadings**2
            statistics = scores**2 / np.maximum(variances, _MIN_UNEXPLAINED_FRACTION * sums_of_squares + 1e-9)
            best = np.argmax(statistics >= (1 - _TIE_TOLERANCE) * statistics.max())
            moved_terms[term] = create_term([neighbours[best]], False)
        terms = [moved_terms.get(term, term) for term in model.terms]
        for index, term in enumerate(terms):
            members = get_members(term)
            if len(model.encoder.get_contrasts(term[0] | 1)) > 1 and term == model.terms[index]:
                is_nonlinear = term[0] % 2 or model.score_set(members)[1].p < _NONLINEAR_ALPHA
                terms[index] = create_term(members, bool(is_nonlinear))
        return model if tuple(terms) == model.terms else model.replace_terms(terms)

    def _isolate_terms(self, model: ConditionalModel) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit vector that the first column of each term adds to the design, and the component
        along it of the working response without the background of the term's segment."""
        loadings = model.whitening[:, [span.start for span in model.rows.values()]].T
        loadings = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-12)
        fixed_effects = model.fit.linear_predictor - model.offset + self.segment_offsets
        responses = fixed_effects * model.root_weights + model.residuals / model.root_weights
        segments = self._find_segments(np.array(model.loci, int))
        return loadings @ model.basis, (loadings * (responses @ model.basis.T)[segments]).sum(1)

    def _remove_weak_terms(self, model: ConditionalModel) -> ConditionalModel:
        while model.terms:
            locus_count = len(model.blocks)
            margin = _F_TEST_MARGIN if model.family.has_constant_variance else _REFIT_MARGIN
            refit_threshold = margin * self._get_threshold(locus_count)
            wald_statistics = self.measure_terms(model)
            retested_terms = (
                term
                for term in sorted(wald_statistics, key=wald_statistics.__getitem__)
                if wald_statistics[term] < refit_threshold or term[0] % 2
            )
            weakest = next((term for term in retested_terms if not self._is_significant(model, term)), None)
            if weakest is None:
                break
            model = model.replace_terms(term for term in model.blocks if term != weakest)
        return model

    def _is_significant(self, model: ConditionalModel, term: Term) -> bool:
        candidate, by_levels = divmod(term[0], 2)
        alpha = self.get_alpha(len(model.blocks), candidate)
        own_offset = self.segment_offsets[self._find_segments(candidate)]
        if own_offset.any():
            model = replace(model, offset=model.offset - own_offset)
        p = model.test_removal({candidate}).p
        if by_levels and alpha * _LEVEL_ALPHA_FRACTION < p <= alpha:
            linear_terms = (
                create_term([candidate], False) if other == term else other for other in model.blocks
            )
            p = model.replace_terms(linear_terms).test_removal({candidate}).p
        return bool(p <= alpha)
