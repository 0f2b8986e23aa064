"""Variance components and best linear unbiased predictions of a generalised linear mixed model.

The model is linearised at a fit of the fixed effects: with variance function values W, the Pearson residuals
have the covariance sum(variance * sqrt(W) K sqrt(W)) + noise_variance * I.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islands.polygenic.covariance import Covariance, merge_dense_covariances
from islands.traits.families import Family

# The likelihood is a product over blocks of samples, so its cost is linear in their number.
_BLOCK_SIZE, _MAX_BLOCK_COUNT = 560, 48
_MAX_SCORING_STEPS, _MAX_FINAL_STEP = 5, 1.0  # a last step is at most this many squared standard errors
_STEP_LENGTH = 0.9  # under 1, so that a variance that a step would set to 0 can recover
_MIN_INITIAL_NOISE_FRACTION, _MIN_NOISE_FRACTION = 0.4, 0.02
_MIN_VARIANCE_FRACTION = 5e-3  # a smaller component is dropped
_MAX_PEARSON_RESIDUAL = 6.0  # for the variances only
_MAX_LOGIT_VARIANCE, _MIN_BINOMIAL_DISPERSION = 2.5, 0.7
_DAMPING = 1e-3
_COORDINATE_SWEEPS = 50
_SOLVER_TOLERANCE = 4e-2  # of the residual norm, relative to the right-hand side
_MAX_SOLVER_STEPS = 500
_MIN_ROW_PRODUCT = np.float32(1e-30)


@dataclass(frozen=True)
class MixedModel:
    """Arrays cover all samples, and are 0 outside the training set."""

    covariances: Sequence[Covariance]
    variances: np.ndarray  # [covariances]
    noise_variance: float
    residuals: np.ndarray  # float32: Pearson residuals of the fixed effects
    root_weights: np.ndarray  # float32: sqrt(W)

    def solve_dual(self, residuals: np.ndarray, sample_masks: np.ndarray) -> np.ndarray:
        """Return the dual weights, [fits, samples], of Pearson `residuals` within `sample_masks`.

        The two arguments broadcast against each other. The conjugate gradient method solves all
        rows in the same passes over the covariances.
        """
        scales = self.root_weights * sample_masks
        remainder = residuals * sample_masks
        solution, direction = np.zeros_like(remainder), remainder.copy()
        norms = _compute_row_products(remainder, remainder)
        target_norms = np.maximum(_SOLVER_TOLERANCE**2 * norms, _MIN_ROW_PRODUCT)
        for _ in range(_MAX_SOLVER_STEPS):
            if (norms <= target_norms).all():
                break
            product = scales * self.predict_effects(scales * direction) + self.noise_variance * direction
            step = norms / _compute_row_products(direction, product)
            solution += step * direction
            remainder -= step * product
            previous_norms, norms = norms, _compute_row_products(remainder, remainder)
            direction = remainder + norms / previous_norms * direction
        return solution * scales

    def predict_effects(self, dual_weights: np.ndarray) -> np.ndarray:
        """Return the sum of the random effects, on the link scale, for each row of `dual_weights`."""
        effects = np.zeros_like(dual_weights)
        for variance, covariance in self._components:
            effects += variance * covariance.multiply(dual_weights)
        return effects

    @cached_property
    def _components(self) -> list[tuple[float, Covariance]]:
        components = zip(self.variances.tolist(), self.covariances, strict=True)
        return merge_dense_covariances([component for component in components if component[0]])


def fit_mixed_model(
    covariances: Sequence[Covariance],
    residuals: np.ndarray,
    weights: np.ndarray,
    train_mask: np.ndarray,
    family: Family,
) -> MixedModel:
    """Estimate the variance of each of `covariances` on `train_mask`, by average-information scoring.

    `residuals` are those of the fixed effects, and `weights` their variances under `family`.
    """
    root_weights = np.where(train_mask, np.sqrt(np.maximum(weights, 1e-6)), 0).astype(np.float32)
    pearson = np.zeros(len(train_mask), np.float32)
    pearson[train_mask] = residuals[train_mask] / root_weights[train_mask]
    bounded = pearson.clip(-_MAX_PEARSON_RESIDUAL, _MAX_PEARSON_RESIDUAL)
    total_variance = max(float(np.mean(bounded[train_mask] ** 2)), 1e-12)
    mean_weight = float(np.mean(root_weights[train_mask] ** 2))

    train_indices = np.flatnonzero(train_mask)
    sample_blocks = np.array_split(train_indices, -(-len(train_indices) // _BLOCK_SIZE))
    sample_blocks = sample_blocks[:: -(-len(sample_blocks) // _MAX_BLOCK_COUNT)]
    submatrices = zip(*(covariance.get_blocks(sample_blocks) for covariance in covariances), strict=True)
    blocks = []
    for indices, matrices in zip(sample_blocks, submatrices, strict=True):
        scales = np.outer(root_weights[indices], root_weights[indices] / mean_weight)
        components = np.array([*(matrix * scales for matrix in matrices), np.eye(len(indices))], np.float32)
        blocks.append((components, bounded[indices] / np.float32(np.sqrt(total_variance))))

    fractions = _estimate_variance_fractions(blocks)
    variances = np.where(fractions < _MIN_VARIANCE_FRACTION, 0, fractions)[:-1] * total_variance / mean_weight
    noise_variance = float(fractions[-1] * total_variance)
    if not family.has_constant_variance:
        # One linearisation overshoots for a rare class or a nearly separated one, unless the prior bounds it.
        noise_variance = max(noise_variance, _MIN_BINOMIAL_DISPERSION)
        variances *= _MAX_LOGIT_VARIANCE / max(variances.sum(), _MAX_LOGIT_VARIANCE)
    return MixedModel(covariances, variances, noise_variance, pearson, root_weights)


def _estimate_variance_fractions(blocks: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each block holds its component matrices, the identity last, and its standardised residuals."""
    fractions = _match_moments(blocks)
    count = len(fractions)
    for _ in range(_MAX_SCORING_STEPS):
        gradient, information = np.zeros(count), _DAMPING * np.eye(count)
        for components, residuals in blocks:
            precision = _invert_positive_definite(np.tensordot(fractions.astype(np.float32), components, 1))
            whitened = precision @ residuals
            images = components @ whitened
            gradient += images @ whitened - components.reshape(count, -1) @ precision.ravel()
            information += images @ precision @ images.T
        step = _solve_nonnegative(information, information @ fractions + gradient) - fractions
        fractions += _STEP_LENGTH * step
        fractions[-1] = max(fractions[-1], _MIN_NOISE_FRACTION)
        if step @ information @ step / 2 <= _MAX_FINAL_STEP:
            break
    return fractions


def _match_moments(blocks: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return Haseman and Elston's estimate of the variance fractions, which needs no inverse."""
    rows = [components.reshape(len(components), -1) for components, _ in blocks]
    gram = sum((row @ row.T).astype(float) for row in rows) + _DAMPING * np.eye(len(rows[0]))
    moments = np.sum([components @ residuals @ residuals for components, residuals in blocks], axis=0)
    fractions = _solve_nonnegative(gram, moments)
    fractions[-1] = max(fractions[-1], _MIN_INITIAL_NOISE_FRACTION)
    return fractions / fractions.sum()


def _solve_nonnegative(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Minimise x' `matrix` x / 2 - x' `target` for x >= 0, by coordinate descent.

    Importing SciPy's solver would take longer than all calls of this one.
    """
    solution = np.zeros(len(target))
    for _ in range(_COORDINATE_SWEEPS):
        for index, row in enumerate(matrix):
            solution[index] = max(solution[index] + (target[index] - row @ solution) / row[index], 0)
    return solution


def _invert_positive_definite(matrix: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack  # slow to import, and a sparse trait never needs it

    factor, _ = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    triangle, _ = lapack.spotri(factor, lower=True, overwrite_c=True)
    inverse = triangle + triangle.T
    np.fill_diagonal(inverse, triangle.diagonal())
    return np.ascontiguousarray(inverse)


def _compute_row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Bounded below, so that a right-hand side of zeros gives a solution of zeros."""
    return np.maximum((left * right).sum(1, keepdims=True), _MIN_ROW_PRODUCT)
