"""The first stage of a pass that several folds share: one table for each set, over all samples.

A fold's gain is the squared length of a vector of score statistics. Given that vector, the one over all
samples is normal around a multiple of it. So a set whose pooled gain is far below that multiple of every
fold's threshold enters no top list, and its folds need no tables.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from islands.kernels.cell_counts import StratifiedGenotypes
from islands.screen.stratification import Stratum, combine_strata, compute_score_variances, list_segments

_MARGIN_Z = 4.5  # a set at the very end of a top list is lost with a probability of 3e-6
_MAX_KEPT_FRACTION = 0.3  # of null sets; with more, one stage is faster than two
_SCORE_STEP = 0.5  # in standard deviations: strata whose scores round to the same multiple are merged


class Prefilter:
    """Pools the segments of `responses`, which have the same samples and inputs, for sets of `order`."""

    def __init__(self, responses: Sequence[StratifiedGenotypes], order: int) -> None:
        self._variances = np.array([*map(compute_score_variances, responses)])  # [responses, folds]
        self._min_chi_square = chdtri(2 * 3 ** (order - 1), _MAX_KEPT_FRACTION)
        samples = np.flatnonzero(responses[0].strata < responses[0].scores.shape[1])
        strata = [genotypes.strata[samples] for genotypes in responses]
        scores = np.array(
            [genotypes.scores[0, row] for genotypes, row in zip(responses, strata, strict=True)]
        )
        steps = np.rint(scores / (_SCORE_STEP * np.sqrt(self._variances.max(1, keepdims=True))))
        groups = np.unique(steps, axis=1, return_inverse=True)[1].ravel()
        masks = (groups == group for group in range(groups.max() + 1))
        pooled_strata = [Stratum(samples[mask], scores[:, mask].mean(1, float)) for mask in masks]
        self.pooled = combine_strata(responses[0].planes, responses[0].inputs, [pooled_strata, []], [1])
        pooled_scores = self.pooled.scores[:, groups] - self.pooled.mean[:, None]
        self._correlations = np.array([*map(_correlate_folds, responses, strata, pooled_scores)])

    def compute_thresholds(self, fold_thresholds: np.ndarray) -> np.ndarray | None:
        """Return, by response, the pooled gain that a set needs to reach any of `fold_thresholds`.

        Returns None if too many sets have that gain for the filter to save time.
        """
        fold_z = np.sqrt(fold_thresholds.reshape(self._variances.shape).clip(0) / self._variances)
        z = self._correlations * fold_z - _MARGIN_Z * np.sqrt((1 - self._correlations**2).clip(0))
        chi_squares = z.min(1).clip(0) ** 2
        if chi_squares.min() < self._min_chi_square:
            return None
        return chi_squares * compute_score_variances(self.pooled)


def _correlate_folds(genotypes: StratifiedGenotypes, strata: np.ndarray, pooled: np.ndarray) -> list[float]:
    """Return the correlation of each fold's statistics with those of the centered scores `pooled`.

    `strata` and `pooled` are by sample.
    """
    segments, scores, correlations = list_segments(genotypes)[strata], genotypes.scores[0, strata], []
    for held_out_segment, mean in zip(genotypes.held_out_segments, genotypes.mean.tolist(), strict=True):
        centered = np.where(segments == held_out_segment, 0, scores.astype(float) - mean)
        norm = np.linalg.norm(centered) * np.linalg.norm(pooled.astype(float))
        correlations.append(centered @ pooled / norm if norm else 0.0)
    return correlations
