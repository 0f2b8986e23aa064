"""Converts each kind of table to points in Euclidean space, and draws structureless clouds like them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox
from scipy.stats import boxcox_normmax, skew, yeojohnson
from sklearn.utils.extmath import randomized_svd

from islands.config.clustering import MIN_CLUSTER_SIZE, SIGNIFICANCE_LEVEL, ClusteringConfig
from islands.data.feature_table import FeatureTable
from islands.data.study import Columns
from islands.methods.clustering.copula import GaussianCopula
from islands.methods.clustering.correspondence import Correspondence, analyse_correspondence, build_indicators
from islands.methods.clustering.dropouts import impute_dropouts
from islands.methods.clustering.null_clouds import (
    create_rotation_sampler,
    create_unimodal_sampler,
    standardize_columns,
)
from islands.random_streams import Stream, create_rng

SMALLEST_GENE_FILTER = 50  # each further filter doubles it
COMPONENT_COUNT = 30  # principal components that are clustered
TEST_COMPONENT_COUNT = 10  # of them, in the test
MAX_TEST_SAMPLES = 1000

_MAX_LOG_SCALE_SKEWNESS = 2.0  # expression that is more skewed is intensities or counts
_SMALLEST_QUANTILE = 0.01
_SIZE_FACTOR_QUANTILE = 0.75
_MAX_POWER = 3.0  # of a Box-Cox transformation
_AXIS_SHUFFLE_COUNT = 39
_MAX_SPIKE_FRACTION = 0.02  # of a gene's values, on each side
_OUTLIER_FENCE = 1.5  # interquartile ranges above the upper quartile of the distances from the centre
_EXTREME_FENCE = 3.0  # for the covariance of the null clouds; a Gaussian cloud does not reach it

Views = list[np.ndarray]  # the same samples under each gene filter, as float64[samples, axes]
ViewSampler = Callable[[np.random.Generator], Views]


@dataclass(frozen=True)
class Embedding:
    views: Views
    feature_counts: list[int]  # of each view
    test_views: Views  # at most MAX_TEST_SAMPLES samples
    draw_null_views: ViewSampler  # like `test_views`, but with no classes
    feature_names: Sequence[str]
    feature_values: np.ndarray  # [samples, features], as transformed: the candidate markers
    description: str  # of the transformation, as a sentence
    correspondence: Correspondence | None = None  # its columns are the features


def embed_table(table: FeatureTable, config: ClusteringConfig) -> Embedding:
    """Embed the samples of `table`, with the --genes, --axes and --seed of `config`."""
    rng = create_rng(config.seed, Stream.CLUSTERING)
    test_indices = np.sort(rng.permutation(len(table.ids))[:MAX_TEST_SAMPLES])
    return _EMBEDDERS[table.kind](table.features, config, test_indices, rng)


def _embed_expression(
    features: Columns, config: ClusteringConfig, test_indices: np.ndarray, rng: np.random.Generator
) -> Embedding:
    values, description = _normalize_expression(_impute_means(features.values.T))
    gene_counts = _list_gene_filters(values.shape[1], config.genes)
    order = np.argsort(-values.var(0), kind="stable")
    views = [_compute_components(values[:, order[:count]]) for count in gene_counts]
    return Embedding(
        list(map(_clip_outliers, views)),
        gene_counts,
        *_prepare_rotation_test(views, test_indices),
        features.names,
        values,
        description,
    )


def _embed_counts(
    features: Columns, config: ClusteringConfig, test_indices: np.ndarray, rng: np.random.Generator
) -> Embedding:
    counts = features.values.T
    correspondence = analyse_correspondence(counts)
    views = [np.ascontiguousarray(correspondence.row_coordinates[:, : config.axes])]
    return Embedding(
        views,
        [len(features.names)],
        *_prepare_rotation_test(views, test_indices),
        features.names,
        counts / counts.sum(1, keepdims=True),
        "Rows were embedded by correspondence analysis.",
        correspondence,
    )


def _embed_measurements(
    features: Columns, config: ClusteringConfig, test_indices: np.ndarray, rng: np.random.Generator
) -> Embedding:
    values = standardize_columns(np.column_stack(list(map(_remove_skew, _impute_means(features.values.T).T))))
    test_values = _clip_outliers(values[test_indices], _EXTREME_FENCE)
    draw_values = create_unimodal_sampler(test_values)

    def compute_test_views(standardized: np.ndarray) -> Views:
        left, singular_values, _ = np.linalg.svd(standardized, full_matrices=False)
        return [_clip_outliers((left * singular_values)[:, :TEST_COMPONENT_COUNT])]

    return Embedding(
        [_clip_outliers(_compute_components(values))],
        [len(features.names)],
        compute_test_views(standardize_columns(test_values)),
        lambda null_rng: compute_test_views(draw_values(null_rng)),
        features.names,
        values,
        "Each measurement was standardised after a power transformation.",
    )


def _impute_means(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nanmean(values, 0), values)


def _remove_skew(values: np.ndarray) -> np.ndarray:
    """The tail of skewed `values` would be split off as a class."""
    if values.min() < 0:
        return yeojohnson(standardize_columns(values))[0]
    shifted = values if values.all() else values + values[values > 0].min() / 2
    scaled = shifted / np.median(shifted)
    return boxcox(scaled, np.clip(boxcox_normmax(scaled, method="mle"), -_MAX_POWER, _MAX_POWER))


def _normalize_expression(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Return `values`[samples, genes] on a logarithmic scale and centred, and a description."""
    description = "Genes were centred."
    if skew(values, axis=None) > _MAX_LOG_SCALE_SKEWNESS:
        # The arsinh is linear below the noise level, which negative intensities show, and logarithmic above.
        negative_values, smallest = (
            values[values < 0],
            np.quantile(abs(values[values != 0]), _SMALLEST_QUANTILE),
        )
        scaled = values / max(smallest, -negative_values.mean() if negative_values.size else 0)
        values = impute_dropouts(np.arcsinh(scaled / _estimate_size_factors(scaled)[:, None]))
        values -= values.mean(1, keepdims=True)
        description = "Values were arsinh-transformed, and samples and genes were centred."
    else:
        values = impute_dropouts(values)
    values = _clip_spikes(values)
    return values - values.mean(0), description


def _estimate_size_factors(values: np.ndarray) -> np.ndarray:
    """Return each sample's relative depth, from the highest genes of `values`[samples, genes].

    The arsinh of a low count is not linear in the log of the depth, so centring alone would leave a curve.
    """
    transformed = np.arcsinh(values)
    gene_means = transformed.mean(0)
    high = transformed[:, gene_means >= np.quantile(gene_means, _SIZE_FACTOR_QUANTILE)]
    return np.exp(np.median(high - np.median(high, 0), 1))


def _clip_spikes(values: np.ndarray) -> np.ndarray:
    """Clip those `values`[samples, genes] beyond Tukey's fences that are too few to mark a class.

    They would select their genes as the most variable, and give each of their samples an axis of its own.
    """
    ordered = np.sort(values, 0)
    lower, upper = ordered[[len(values) // 4, 3 * len(values) // 4]]
    spike_count = min(max(MIN_CLUSTER_SIZE - 1, int(_MAX_SPIKE_FRACTION * len(values))), len(values) // 4)
    margin = _OUTLIER_FENCE * (upper - lower)
    return values.clip(
        np.minimum(ordered[spike_count], lower - margin),
        np.maximum(ordered[-1 - spike_count], upper + margin),
    )


def _list_gene_filters(gene_count: int, requested_count: int | None) -> list[int]:
    if requested_count:
        return [min(requested_count, gene_count)]
    doubling_count = round(np.log2(gene_count / SMALLEST_GENE_FILTER))
    return [*(SMALLEST_GENE_FILTER << index for index in range(doubling_count)), gene_count]


def _compute_components(centred: np.ndarray) -> np.ndarray:
    left, singular_values, _ = randomized_svd(centred, min(COMPONENT_COUNT, *centred.shape), random_state=0)
    return left * singular_values


def _clip_outliers(points: np.ndarray, threshold: float = _OUTLIER_FENCE) -> np.ndarray:
    """Move the `points` beyond the fence `threshold` in to Tukey's, so that they do not form a class."""
    points = points - points.mean(0)
    radii = np.linalg.norm(points, axis=1)
    lower, upper = np.sort(radii)[[len(radii) // 4, 3 * len(radii) // 4]]
    outlier_mask = radii > upper + threshold * (upper - lower)
    points[outlier_mask] *= (upper + _OUTLIER_FENCE * (upper - lower)) / radii[outlier_mask, None]
    return np.ascontiguousarray(points)


def _prepare_rotation_test(views: Views, test_indices: np.ndarray) -> tuple[Views, ViewSampler]:
    """Return the test views and their null sampler. A rotation leaves the filters and components valid."""
    test_views = [_clip_outliers(view[test_indices, :TEST_COMPONENT_COUNT], _EXTREME_FENCE) for view in views]
    draw_rotation = create_rotation_sampler(np.hstack(test_views))
    boundaries = np.cumsum([view.shape[1] for view in test_views])[:-1]
    return (
        list(map(_clip_outliers, test_views)),
        lambda rng: list(map(_clip_outliers, np.hsplit(draw_rotation(rng), boundaries))),
    )


def _embed_phenotypes(
    features: Columns, config: ClusteringConfig, test_indices: np.ndarray, rng: np.random.Generator
) -> Embedding:
    encodings = [
        _merge_rare_levels(values, features.levels[name])
        for name, values in zip(features.names, features.values, strict=True)
    ]
    codes = np.array([row for row, _ in encodings])
    indicators = build_indicators(codes)
    correspondence = analyse_correspondence(indicators)
    axis_count = _count_axes(codes, correspondence.inertias[: config.axes], rng)
    copula = GaussianCopula(codes)

    def compute_test_views(table_codes: np.ndarray) -> Views:
        coordinates = analyse_correspondence(build_indicators(table_codes[:, test_indices])).row_coordinates
        return [np.ascontiguousarray(coordinates[:, :axis_count])]

    return Embedding(
        [np.ascontiguousarray(correspondence.row_coordinates[:, :axis_count])],
        [len(codes)],
        compute_test_views(codes),
        lambda null_rng: compute_test_views(copula.draw_codes(null_rng)),
        [
            f"{name}: {level}"
            for name, (_, levels) in zip(features.names, encodings, strict=True)
            for level in levels
        ],
        indicators,
        f"Samples were embedded by multiple correspondence analysis, keeping {axis_count} of its axes.",
        correspondence,
    )


def _merge_rare_levels(values: np.ndarray, levels: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """Return the codes of `values` and the names of their levels. Missing is a level.

    A level that is too rare to be a class joins the next rarest, until two are left.
    """
    used_codes, codes = np.unique(np.nan_to_num(values, nan=len(levels)).astype(int), return_inverse=True)
    names = [(*levels, "missing")[code] for code in used_codes]
    while len(names) > 2 and (counts := np.bincount(codes)).min() < MIN_CLUSTER_SIZE:
        target, source = sorted(np.argsort(counts, kind="stable")[:2])
        names[target] += f" or {names.pop(source)}"
        codes = np.where(codes == source, target, codes - (codes > source))
    return codes, names


def _count_axes(codes: np.ndarray, inertias: np.ndarray, rng: np.random.Generator) -> int:
    """Count the leading `inertias` that exceed those of `codes` with each variable shuffled; at least 1."""
    shuffled_inertias = np.zeros((_AXIS_SHUFFLE_COUNT, len(inertias)))
    for row in shuffled_inertias:
        leading = analyse_correspondence(build_indicators(rng.permuted(codes, axis=1))).inertias[: len(row)]
        row[: len(leading)] = leading
    is_significant = inertias > np.quantile(shuffled_inertias, 1 - SIGNIFICANCE_LEVEL, axis=0)
    return max(int(is_significant.cumprod().sum()), 1)


_EMBEDDERS = {
    "expression": _embed_expression,
    "measurements": _embed_measurements,
    "phenotypes": _embed_phenotypes,
    "counts": _embed_counts,
}
