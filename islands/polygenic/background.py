"""The random effects of one study, fitted to a training set: for the search, and for prediction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from islands.data.study import Study
from islands.polygenic.covariance import (
    MAX_DENSE_SAMPLE_COUNT,
    Covariance,
    DenseCovariance,
    FamilyCovariance,
    FeatureCovariance,
    ProductCovariance,
    create_covariance,
)
from islands.polygenic.features import RandomFeatures, StandardizedInputs
from islands.polygenic.mixed_model import MixedModel, fit_mixed_model
from islands.random_streams import Stream, create_rng
from islands.traits.families import Family

_CROSS_FIT_COUNT = 5
_MIN_CHROMOSOME_COUNT, _MAX_CHROMOSOME_COUNT = 8, 100  # outside this range, equal segments are left out
_SEGMENT_COUNT = 20
# The feature counts, projection variances and exponent were chosen on the yeast, wheat and mouse traits.
_GENOME_INPUT_COUNT, _GENOME_FEATURE_COUNT, _GENOME_PROJECTION_VARIANCE = 2048, 4096, 2.0
_LOCUS_FEATURE_COUNT, _LOCUS_PROJECTION_VARIANCE, _IMPORTANCE_EXPONENT = 2048, 1.0, 1.5
_SCORE_PROJECTION_VARIANCE = 0.5  # lets the loci's effects depend on their sum, as under a nonlinear link
_HUB_COUNT = 6  # the strongest loci, whose interactions with all inputs are an effect of their own
_MAX_FEATURE_VALUE_COUNT = 1 << 27  # limits the features of a large study to 512 MB


class LocusEffect(NamedTuple):
    size: float  # the square root of the chi-square of all its terms
    slope: float  # of its standardised value, among the main effects


class SearchBackground(NamedTuple):
    """On the link scale. Each sample's values come from a fit that did not use its trait."""

    offset: np.ndarray  # [samples]
    segment_offsets: np.ndarray  # [segments, samples]: the additive part of `offset` due to each segment


class EpistaticEffect(NamedTuple):
    features: RandomFeatures
    weights: np.ndarray  # [features]


class PredictiveBackground(NamedTuple):
    """On the link scale."""

    offset: np.ndarray  # [samples]
    input_weights: np.ndarray  # [inputs], of the standardised values
    epistatic_effects: list[EpistaticEffect]
    intercept: float
    hub_weights: dict[int, np.ndarray]  # by locus: [inputs], of its products with the standardised inputs


class _EpistaticComponent(NamedTuple):
    features: RandomFeatures
    values: np.ndarray  # [features, samples]: (raw value - mean) * scale, for a mean sum of squares of 1
    means: np.ndarray
    scale: float


@dataclass(frozen=True)
class BackgroundModel:
    """An additive effect of every SNP and continuous input, and epistatic effects.

    The covariances depend on no trait, so they are computed once, when a fold first needs them.
    """

    study: Study
    inputs: StandardizedInputs
    seed: int

    @cached_property
    def input_indices(self) -> np.ndarray:
        """The candidates with an additive effect. The codes of a category are not quantities."""
        candidates = self.inputs.candidates
        is_snp = candidates.input_indices < self.study.variant_count
        return np.flatnonzero(is_snp | (candidates.packed_inputs.continuous_rows >= 0))

    @cached_property
    def segment_bounds(self) -> np.ndarray:
        """Boundaries of the candidate ranges that a test leaves out: chromosomes, where they are known."""
        chromosomes, count = self.study.variants.chromosome, len(self.inputs.candidates)
        starts = np.flatnonzero(chromosomes[1:] != chromosomes[:-1]) + 1
        if not _MIN_CHROMOSOME_COUNT <= len(starts) + 1 <= _MAX_CHROMOSOME_COUNT:
            starts = np.linspace(0, count, _SEGMENT_COUNT + 1).astype(int)
        return np.unique(np.r_[0, starts, len(chromosomes), count])

    @property
    def has_epistatic_effect(self) -> bool:
        """Whether there is a genome-wide one. In a large study, its features cannot tell relatives apart."""
        return self.study.sample_count <= MAX_DENSE_SAMPLE_COUNT and not self.study.has_word_frequencies

    def fit_variances(
        self, residuals: np.ndarray, weights: np.ndarray, train_mask: np.ndarray, family: Family
    ) -> MixedModel:
        """Estimate the genome-wide variance components.

        `residuals`, `weights`, `train_mask` and `family` are as for `fit_for_search`.
        """
        return fit_mixed_model(self._genome_covariances, residuals, weights, train_mask, family)

    def list_kinships(self, order: int) -> list[Covariance]:
        """Return the covariances that confound the test of a set of size `order`."""
        return [self._additive_covariance, *(self._nonadditive_kinships if order > 1 else [])]

    def multiply_segment(self, vectors: np.ndarray, candidate: int) -> np.ndarray:
        """Return `vectors` times the part of the additive covariance from the segment of `candidate`."""
        stop = int(np.searchsorted(self.segment_bounds, candidate, side="right"))
        inputs = slice(*np.searchsorted(self.input_indices, self.segment_bounds[stop - 1 : stop + 1]))
        return FeatureCovariance(lambda: self._read_additive_features(inputs)).multiply(vectors)

    def fit_for_search(
        self, residuals: np.ndarray, weights: np.ndarray, train_mask: np.ndarray, family: Family
    ) -> SearchBackground:
        """Fit the fixed effects' `residuals`, with variance `weights` under `family`, on `train_mask`.

        An offset fitted to a sample's own trait would deflate the tests, so the fit is cross-validated.
        """
        model = self.fit_variances(residuals, weights, train_mask, family)
        parts = create_rng(self.seed, Stream.BACKGROUND, 0).permutation(len(train_mask)) % _CROSS_FIT_COUNT
        held_out_masks = parts == np.arange(_CROSS_FIT_COUNT)[:, None]
        dual_weights = model.solve_dual(model.residuals, train_mask & ~held_out_masks)
        own_fit = parts, np.arange(len(parts))
        segment_offsets = np.zeros((len(self.segment_bounds) - 1, len(parts)), np.float32)
        variance = float(model.variances[0])
        for index, (start, stop) in enumerate(
            pairwise(np.searchsorted(self.input_indices, self.segment_bounds))
        ):
            for features in self._read_additive_features(slice(start, stop)):
                segment_offsets[index] += variance * ((dual_weights @ features.T) @ features)[own_fit]
        return SearchBackground(model.predict_effects(dual_weights)[own_fit], segment_offsets)

    def fit_for_prediction(
        self,
        residuals: np.ndarray,
        weights: np.ndarray,
        train_mask: np.ndarray,
        family: Family,
        locus_effects: Mapping[int, LocusEffect],
    ) -> PredictiveBackground:
        """Fit `residuals` with variance `weights` under `family` on `train_mask`, as feature weights.

        `locus_effects` maps selected candidates to their effect sizes, which weight epistatic effects
        among them, and between them and all inputs.
        """
        model, components = self._fit_all_components(residuals, weights, train_mask, family, locus_effects)
        dual_weights = model.solve_dual(model.residuals, train_mask[None])
        additive_variance, *epistatic_variances = model.variances.tolist()
        hub_scales = self._choose_hubs(locus_effects)
        hub_variance = epistatic_variances.pop() if hub_scales else 0.0
        hub_values = self.inputs.read_values(np.fromiter(hub_scales, int))
        vectors = np.vstack([dual_weights, dual_weights * hub_values])
        weight_rows = np.hstack(
            [vectors @ features.T for features in self._read_additive_features(slice(None))]
        )
        input_weights, *product_weights = weight_rows / len(self.input_indices) ** 0.5
        hub_weights = {
            hub: hub_variance * scale**2 * row
            for (hub, scale), row in zip(hub_scales.items(), product_weights, strict=True)
            if hub_variance
        }
        effects, intercept = [], 0.0
        for variance, component in zip(epistatic_variances, components, strict=True):
            feature_weights = variance * component.scale * (component.values @ dual_weights[0])
            effects.append(EpistaticEffect(component.features, feature_weights))
            intercept -= float(feature_weights @ component.means)
        offset = model.predict_effects(dual_weights)[0]
        return PredictiveBackground(
            offset, additive_variance * input_weights, effects, intercept, hub_weights
        )

    def estimate_variance_fractions(
        self,
        residuals: np.ndarray,
        weights: np.ndarray,
        train_mask: np.ndarray,
        family: Family,
        locus_effects: Mapping[int, LocusEffect],
    ) -> np.ndarray:
        """Return the fractions of the variance of `residuals` that are additive, epistatic with the loci,
        and epistatic across the genome.

        `weights`, `train_mask`, `family` and `locus_effects` are as for `fit_for_prediction`.
        """
        model, _ = self._fit_all_components(
            residuals, weights, train_mask, family, locus_effects, even_only=True
        )
        variances = model.variances * weights[train_mask].mean()
        fractions = variances / (variances.sum() + model.noise_variance)
        genome_count = len(self._genome_covariances)
        return np.array([fractions[0], fractions[genome_count:].sum(), fractions[1:genome_count].sum()])

    def _fit_all_components(
        self,
        residuals: np.ndarray,
        weights: np.ndarray,
        train_mask: np.ndarray,
        family: Family,
        locus_effects: Mapping[int, LocusEffect],
        even_only: bool = False,
    ) -> tuple[MixedModel, list[_EpistaticComponent]]:
        covariances, components = [*self._genome_covariances], [*self._genome_components]
        indices = np.intersect1d(np.fromiter(locus_effects, int), self.input_indices)
        if len(indices) > 1:
            importance = (
                np.abs([locus_effects[index].size for index in indices]) ** _IMPORTANCE_EXPONENT + 1e-12
            )
            scales = np.sqrt(_LOCUS_PROJECTION_VARIANCE * importance / importance.sum())
            direction = np.array([locus_effects[index].slope for index in indices])
            direction *= np.sqrt(
                _SCORE_PROJECTION_VARIANCE / max((direction @ self.inputs.read_values(indices)).var(), 1e-12)
            )
            count = min(
                _LOCUS_FEATURE_COUNT, 16 * len(indices) ** 2, _MAX_FEATURE_VALUE_COUNT // len(weights)
            )
            phase_step = 0.0 if even_only else np.pi / 2
            component = self._build_component(
                RandomFeatures(indices, scales, direction, self._draw_seed(1), count, phase_step)
            )
            components.append(component)
            covariances.append(FeatureCovariance(lambda: [component.values]))
        if hub_scales := self._choose_hubs(locus_effects):
            factors = self.inputs.read_values(np.fromiter(hub_scales, int))
            factors *= np.array([*hub_scales.values()], np.float32)[:, None]
            covariances.append(ProductCovariance(covariances[0], factors))
        return fit_mixed_model(covariances, residuals, weights, train_mask, family), components

    def _choose_hubs(self, locus_effects: Mapping[int, LocusEffect]) -> dict[int, float]:
        """Return the strongest loci, with scales whose squares sum to 1."""
        loci = np.intersect1d(np.fromiter(locus_effects, int), self.input_indices).tolist()
        hubs = sorted(loci, key=lambda locus: -locus_effects[locus].size)[:_HUB_COUNT]
        importance = np.array([locus_effects[hub].size for hub in hubs]) ** _IMPORTANCE_EXPONENT + 1e-12
        return dict(zip(hubs, np.sqrt(importance / importance.sum()).tolist(), strict=True))

    @cached_property
    def _additive_covariance(self) -> Covariance:
        return create_covariance(lambda: self._read_additive_features(slice(None)), self.study.sample_count)

    @cached_property
    def _nonadditive_kinships(self) -> list[Covariance]:
        """That of products of two inputs, which is the square of the additive one, and that of families.

        Fitting the square exactly, unlike the random features, makes the mean statistic of pairs 1. A large
        study has no matrix to derive either from.
        """
        additive = self._additive_covariance
        if not isinstance(additive, DenseCovariance):
            return []
        squares = np.square(additive.matrix)
        squares /= squares.diagonal().mean()
        families = FamilyCovariance.from_kinship(additive.matrix)
        return [DenseCovariance(squares), *([families] if families else [])]

    @cached_property
    def _genome_covariances(self) -> list[Covariance]:
        sample_count = self.study.sample_count
        covariances = [self._additive_covariance]
        for component in self._genome_components:
            covariances.append(create_covariance(lambda values=component.values: [values], sample_count))  # type: ignore[misc]
        return covariances

    @cached_property
    def _genome_components(self) -> list[_EpistaticComponent]:
        """Genome-wide epistasis, which also stands for an environment that close relatives share."""
        if not self.has_epistatic_effect:
            return []
        indices = self.input_indices[:: -(-len(self.input_indices) // _GENOME_INPUT_COUNT)]
        scales = np.full(len(indices), np.sqrt(_GENOME_PROJECTION_VARIANCE / len(indices)))
        features = RandomFeatures(indices, scales, 0 * scales, self._draw_seed(2), _GENOME_FEATURE_COUNT, 0.0)
        return [self._build_component(features)]

    def _build_component(self, features: RandomFeatures) -> _EpistaticComponent:
        values = features.compute_values(self.inputs.read_values(features.indices))
        means = values.mean(1)
        values -= means[:, None]
        scale = float(np.sqrt(values.shape[1] / max(np.vdot(values, values), 1e-6)))
        values *= scale
        return _EpistaticComponent(features, values, means, scale)

    def _read_additive_features(self, input_slice: slice) -> Iterator[np.ndarray]:
        for values in self.inputs.iterate_blocks(self.input_indices[input_slice]):
            values /= len(self.input_indices) ** 0.5
            yield values

    def _draw_seed(self, component_key: int) -> int:
        return int(create_rng(self.seed, Stream.BACKGROUND, component_key).integers(2**31))
