"""Groups samples into strata of equal score, so that bit counts give the score sums of all folds."""

from typing import NamedTuple

import numpy as np

from islands.kernels.cell_counts import StratifiedGenotypes
from islands.kernels.regression import RIDGE
from islands.screen.passes import ScreenPass, Segment

_SIZE_STEP = 32  # of a quantile stratum: each costs about as much to score as so many samples
_MAX_EXACT_STRATA = 4  # a segment with at most this many distinct scores gets one stratum for each
_MIN_STRATA, _MAX_STRATA = 4, 8  # of any other segment
_SCORE_SCALE = 8  # scores are scaled and rounded to integers, which float32 sums exactly up to 2^24
_RIDGE_TIMES_VARIANCE = RIDGE * (2 * _SCORE_SCALE) ** 2  # for a binary trait, the ridge is the fitness's
_MIN_VARIANCE = 1e-6


class Stratum(NamedTuple):
    sample_indices: np.ndarray
    scores: np.ndarray  # [responses]


def build_stratified_genotypes(
    planes: np.ndarray, inputs: np.ndarray, screen_pass: ScreenPass
) -> StratifiedGenotypes:
    """Stratify the samples of `planes[inputs]` within each segment of `screen_pass`."""
    strata_by_segment = [*map(_build_strata, screen_pass.segments)]
    return combine_strata(planes, inputs, strata_by_segment, screen_pass.held_out)


def combine_strata(
    planes: np.ndarray, inputs: np.ndarray, strata_by_segment: list[list[Stratum]], held_out: list[int]
) -> StratifiedGenotypes:
    """Describe `planes[inputs]` in `strata_by_segment`. Each response gets a fold for each of `held_out`."""
    strata = [stratum for segment_strata in strata_by_segment for stratum in segment_strata]
    sizes = np.array([len(stratum.sample_indices) for stratum in strata])
    scores = np.rint([stratum.scores for stratum in strata]).T.copy()
    segments = np.repeat(np.arange(len(strata_by_segment)), [*map(len, strata_by_segment)])
    training_sizes = sizes[:, None] * (segments[:, None] != held_out)
    mean, mean_square = (scores**power @ training_sizes / training_sizes.sum(0) for power in (1, 2))
    samples = np.concatenate([stratum.sample_indices for stratum in strata])
    sample_strata = np.full(samples.max() + 1, len(strata), np.uint32)
    sample_strata[samples] = np.arange(len(strata)).repeat(sizes)
    return StratifiedGenotypes(
        planes,
        inputs.astype(np.int64),
        sample_strata,
        np.cumsum([0, *map(len, strata_by_segment)], dtype=np.int32),
        scores.astype(np.float32),
        np.arange(len(scores), dtype=np.int32).repeat(len(held_out)),
        np.array(held_out * len(scores), np.int32),
        mean.ravel().astype(np.float32),
        (_RIDGE_TIMES_VARIANCE / np.maximum(mean_square - mean**2, _MIN_VARIANCE)).ravel().astype(np.float32),
    )


def compute_score_variances(genotypes: StratifiedGenotypes) -> np.ndarray:
    """Return each fold's variance of the scores of `genotypes`. A gain divided by it is a chi-square."""
    return _RIDGE_TIMES_VARIANCE / genotypes.ridge.astype(float)


def list_segments(genotypes: StratifiedGenotypes) -> np.ndarray:
    """Return the segment of each stratum of `genotypes`."""
    return np.repeat(np.arange(len(genotypes.segment_start) - 1), np.diff(genotypes.segment_start))


def _build_strata(segment: Segment) -> list[Stratum]:
    """Group the samples of `segment` by score: exactly if it has few distinct scores, else by quantile."""
    order = np.argsort(segment.scores, kind="stable")
    boundaries = np.flatnonzero(np.diff(segment.scores[order])) + 1
    if len(boundaries) >= _MAX_EXACT_STRATA:
        size = _SIZE_STEP * -(-len(order) // (_SIZE_STEP * _MAX_STRATA))
        size = min(size, -(-len(order) // _MIN_STRATA))
        boundaries = np.arange(size, len(order), size)
    return [
        Stratum(segment.sample_indices[group], _SCORE_SCALE * segment.scores[None, group].mean(1, float))
        for group in filter(len, np.split(order, boundaries))
    ]
