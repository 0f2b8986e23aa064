"""Plans the passes of the screen, so that no held-out trait value leaks into a fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from islands.preprocessing.null_model import AdjustmentDesign, NullModelFit
from islands.traits.families import Response

# The size that each segment of a shared pass needs, to adjust its scores for covariates
_MIN_SEGMENT_SIZE, _SAMPLES_PER_COLUMN = 30, 8
_RANK_TOLERANCE = 1e-6
_MIN_VARIANCE = 1e-12


class Segment(NamedTuple):
    sample_indices: np.ndarray
    scores: np.ndarray  # the adjusted response of each sample


class ScreenPass(NamedTuple):
    """One pass over all sets. It serves one or more folds, each of which trains on all segments but one."""

    segments: list[Segment]
    held_out: list[int]  # for each fold, the index of its held-out segment


class ClassPass(NamedTuple):
    """One class's part of a pass that serves all classes of a trait."""

    task_name: str  # the same for all classes, so that the first one runs the pass
    passes: list[ScreenPass]  # by class
    class_index: int


def plan_passes(
    folds: Sequence[NullModelFit], response: Response, adjustment_design: AdjustmentDesign
) -> list[ScreenPass]:
    """Plan one shared pass for all `folds` if their held-out sets are large enough, or else one per fold.

    In a shared pass each segment is training data of the other folds, so its scores are estimated from
    `response` and `adjustment_design` within that segment alone.
    """
    used_mask = np.any([fold.train_mask for fold in folds], axis=0)  # no fold trains on a duplicate
    held_out_masks = [used_mask & ~fold.train_mask for fold in folds]
    column_count = len(adjustment_design.build_columns(np.ones_like(held_out_masks[0])))
    if column_count:
        min_size = _MIN_SEGMENT_SIZE + _SAMPLES_PER_COLUMN * column_count
    else:
        min_size = response.family.min_score_sample_count
    if all(mask.sum() >= min_size for mask in held_out_masks):
        segments = [_build_independent_segment(mask, response, adjustment_design) for mask in held_out_masks]
        return [ScreenPass(segments, list(range(len(folds))))]
    return [plan_residual_pass(fold) for fold in folds]


def plan_residual_pass(fold: NullModelFit) -> ScreenPass:
    """Plan a pass for `fold` alone, which scores its residuals."""
    empty_segment = Segment(np.empty(0, int), np.empty(0))
    return ScreenPass([_build_training_segment(fold), empty_segment], [1])


def _build_training_segment(fold: NullModelFit) -> Segment:
    sample_indices = np.flatnonzero(fold.train_mask)
    return Segment(sample_indices, fold.training.residual[sample_indices] * fold.family.residual_scale)


def _build_independent_segment(
    sample_mask: np.ndarray, response: Response, adjustment_design: AdjustmentDesign
) -> Segment:
    scores = response.compute_search_scores(sample_mask)[sample_mask]
    columns = adjustment_design.build_columns(sample_mask)[:, sample_mask].T
    if columns.size:
        columns -= columns.mean(0)
        slopes, _, rank, _ = np.linalg.lstsq(columns, scores, rcond=_RANK_TOLERANCE)
        fitted = columns @ slopes
        null_variance = rank * (scores - fitted).var() / max(len(scores) - rank - 1, 1)
        # James-Stein shrinkage, so that covariates with no effect cost no power
        scores = scores - fitted * max(1 - null_variance / max(fitted.var(), _MIN_VARIANCE), 0)
    return Segment(np.flatnonzero(sample_mask), (scores * response.family.residual_scale).astype(np.float32))
