"""A log-linear model of the residual variance, which may differ by genotype, exposure or covariate."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from islands.preprocessing.null_model import compute_input_gains
from islands.stats.conditional_model import ConditionalModel
from islands.stats.glm import compute_whitening

_ALPHA = 0.005  # for each of two families: the model's own variables, and all candidates
_LEVEL_PENALTY = 4  # for the second degree of freedom of a test by levels
_MAX_EFFECT_COUNT = 8
_SCORING_STEPS = 4
_MAX_STEP = 1.5  # of a log variance in one scoring step
_VARIANCE_RANGE = 0.05, 20.0  # a rare level gives an extreme estimate
_MIN_SAMPLE_COUNT = 100
_MIN_STD = 1e-6


def add_variance_model(model: ConditionalModel) -> ConditionalModel:
    """Return `model` with each sample's relative residual variance, if the variances differ.

    Effects are selected forward by Levene's test, which is less sensitive to outliers than one on squares.
    """
    if not model.family.has_constant_variance or len(model.response) < _MIN_SAMPLE_COUNT:
        return model
    squares = model.residuals**2 / model.dispersion
    design, variances = np.ones((1, len(squares))), np.ones(len(squares))
    for _ in range(_MAX_EFFECT_COUNT):
        columns = _find_variance_effect(model, np.sqrt(squares / variances))
        if columns is None:
            break
        design = np.vstack([design, columns])
        variances = _fit_gamma_regression(design, squares, variances)
    return replace(model, relative_variances=variances / variances.mean()) if len(design) > 1 else model


def scan_candidates(model: ConditionalModel, scores: np.ndarray) -> np.ndarray:
    """Return [2, candidates]: statistics by levels and by trend of `scores`, with the weights of `model`."""
    arrays = model.create_kernel_arrays(scores * np.sqrt(model.dispersion))
    return compute_input_gains(model.encoder.inputs.candidates.packed_inputs, np.empty(0, int), arrays)


def _find_variance_effect(model: ConditionalModel, deviations: np.ndarray) -> np.ndarray | None:
    """Return the columns of the variable that best explains `deviations`, if it is significant."""
    scores = standardize_rows(deviations)
    predictor = standardize_rows(model.fit.linear_predictor)
    variables = standardize_rows(np.vstack([model.covariates[1:], predictor, predictor**2]))
    own_threshold = chdtri(1, _ALPHA / (len(variables) + len(model.loci)))
    margins = (variables @ scores) ** 2 / len(scores) - own_threshold

    by_levels, by_trend = scan_candidates(model, scores)
    thresholds = np.full(len(by_trend), chdtri(1, _ALPHA / len(by_trend)))
    thresholds[model.loci] = own_threshold
    candidate_margins = np.maximum(by_trend, by_levels - _LEVEL_PENALTY) - thresholds
    if max(margins.max(), candidate_margins.max()) <= 0:
        return None
    if margins.max() > candidate_margins.max():
        return variables[margins.argmax()][None]
    return model.encoder.get_contrasts(2 * int(candidate_margins.argmax()) + 1)


def _fit_gamma_regression(design: np.ndarray, squares: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the means of `squares`, log-linear in `design`, by Fisher scoring from `variances`."""
    basis = compute_whitening(design @ design.T) @ design
    for _ in range(_SCORING_STEPS):
        step = (basis @ (squares / variances - 1)) @ basis
        variances = (variances * np.exp(step.clip(-_MAX_STEP, _MAX_STEP))).clip(*_VARIANCE_RANGE)
    return variances


def standardize_rows(values: np.ndarray) -> np.ndarray:
    """Scale each row of `values` to mean 0 and variance 1."""
    centered = values - values.mean(-1, keepdims=True)
    return centered / np.maximum(centered.std(-1, keepdims=True), _MIN_STD)
