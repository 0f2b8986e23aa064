"""The inputs whose main effects share a part of alpha of their own. None is chosen by the trait's mean."""

import numpy as np
from scipy.special import chdtri

from islands.stats.conditional_model import ConditionalModel
from islands.stats.variance_model import scan_candidates, standardize_rows

_ALPHA = 1e-5  # family-wise, for an unmistakable effect
_MAX_SCANNED_EXPOSURE_COUNT = 20


def list_prior_candidates(model: ConditionalModel, exposures: range) -> tuple[int, ...]:
    """Return `exposures`, the strongest SNP of each, and the inputs that change the variance in `model`."""
    candidates = {*exposures, *find_variance_loci(model).tolist()}
    if exposures.start and len(exposures) <= _MAX_SCANNED_EXPOSURE_COUNT:
        for values in model.adjust_columns(model.encoder.read_values(np.array(exposures, int))):
            by_trend = scan_candidates(model, standardize_rows(values) * model.root_weights)[
                1, : exposures.start
            ]
            if by_trend.max() > chdtri(1, _ALPHA / len(by_trend)):
                candidates.add(int(by_trend.argmax()))
    return tuple(sorted(candidates))


def find_variance_loci(model: ConditionalModel) -> np.ndarray:
    """Return the candidates with an unmistakable trend in the residual variance of `model`."""
    if model.relative_variances is None:
        return np.empty(0, int)
    _, by_trend = scan_candidates(model, standardize_rows(np.abs(model.residuals)))
    return np.flatnonzero(by_trend > chdtri(1, _ALPHA / len(by_trend)))
