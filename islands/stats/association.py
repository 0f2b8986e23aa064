"""Score tests of single SNPs: across the genome, and around a locus given the other findings."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from islands.polygenic.background import BackgroundModel
from islands.stats.conditional_model import ConditionalModel
from islands.stats.contrasts import ResidualCovariance
from islands.stats.glm import compute_whitening
from islands.stats.terms import get_members

_DIRECTION_COUNT, _ITERATION_COUNT = 128, 2
_PROBE_COUNT = 2  # SNPs of each segment
_MIN_SUM_OF_SQUARES = 1e-9
_MIN_EIGENVALUE = 1e-3  # relative to the dispersion; smaller ones are mostly rounding error
_MIN_UNEXPLAINED_FRACTION = 1e-3  # of a SNP's variance; with less it duplicates the design
_MAX_STATISTIC = 9.0  # in a mean of statistics, so that strong loci do not decide it
_MIN_P = 1e-300


class _Precision(NamedTuple):
    """An approximate inverse covariance of the residuals, in the space that is orthogonal to the design."""

    directions: np.ndarray  # [directions, samples]: orthonormal, with the largest variances
    values: np.ndarray  # [directions]
    remainder: float  # in all other directions

    def multiply(self, vector: np.ndarray) -> np.ndarray:
        leading = (self.directions @ vector) * (self.values - self.remainder)
        return self.remainder * vector + leading @ self.directions

    def calibrate(self, probes: np.ndarray, solutions: np.ndarray) -> "_Precision":
        """Fit the remainder to the quadratic form of `probes`, whose exact products are `solutions`."""
        leading = ((probes @ self.directions.T) ** 2).sum(0)
        sum_of_squares = np.vdot(probes, probes) - leading.sum()
        if sum_of_squares < _MIN_SUM_OF_SQUARES:
            return self
        return self._replace(remainder=(np.vdot(probes, solutions) - leading @ self.values) / sum_of_squares)


def compute_z_scores(model: ConditionalModel, snp_indices: np.ndarray) -> np.ndarray:
    """Return the z-score of adding the allele count of each of `snp_indices` to `model`."""
    residuals = model.expand_samples(model.residuals / model.root_weights)
    precision = _Precision(np.empty((0, len(residuals))), np.empty(0), 1)
    return np.divide(*_estimate_slopes(model, snp_indices, residuals, precision))


def estimate_familial_slopes(model: ConditionalModel, background: BackgroundModel) -> np.ndarray:
    """Return `estimate_mixed_slopes` in `model` under `background`, allowing for a shared environment.

    That inflates the tests, and the epistatic effect stands for it. So the errors are scaled up until the
    mean statistic is that of the model with this effect too, or 1.
    """
    slopes, errors = estimate_mixed_slopes(model, ResidualCovariance.fit(background, model, 1))
    if background.has_epistatic_effect:
        familial = np.divide(*estimate_mixed_slopes(model, ResidualCovariance.fit(background, model, 2)))
        means = np.minimum(np.square([slopes / errors, familial]), _MAX_STATISTIC).mean(1)
        errors = errors * np.sqrt(max(means[0] / max(means[1], 1), 1))
    return np.array([slopes, errors])


def estimate_mixed_slopes(model: ConditionalModel, covariance: ResidualCovariance) -> np.ndarray:
    """Return [2, SNPs]: the one-step coefficient in `model` of each standardised SNP of the study, and its
    standard error, under `covariance` less the SNP's segment. A collinear SNP has an infinite error.

    With V = U + K, where K is the segment's part, inv(U) y = inv(V) y + inv(U) K inv(V) y. So all segments
    share one solve, and inv(U) is needed only for combinations of the segment's SNPs. It is approximated by
    the leading eigenvectors of U, and a constant in the other directions.
    """
    snp_count, bounds = covariance.background.study.variant_count, covariance.background.segment_bounds
    segments = [np.arange(start, stop) for start, stop in pairwise(bounds[bounds <= snp_count])]
    basis = model.expand_samples(model.basis)
    noise = covariance.mixed_model.noise_variance / covariance.dispersion

    def remove_design(vectors: np.ndarray) -> np.ndarray:
        return vectors - vectors @ basis.T @ basis

    def read_snps(snp_indices: np.ndarray, count: int) -> np.ndarray:
        sampled = snp_indices[((np.arange(count) + 0.5) * len(snp_indices) / count).astype(int)]
        return remove_design(model.expand_samples(model.encoder.read_values(sampled) * model.root_weights))

    directions = images = read_snps(np.arange(snp_count), min(_DIRECTION_COUNT, len(model.response) // 4))
    for _ in range(_ITERATION_COUNT):
        directions = compute_whitening(images @ images.T) @ images
        images = remove_design(covariance.multiply(directions) - noise * directions)

    residuals = model.expand_samples(model.residuals / model.root_weights)
    probes = [read_snps(segment, _PROBE_COUNT) for segment in segments]
    basis_solutions, solutions = np.split(
        covariance.solve(np.vstack([basis, residuals, *probes])), [len(basis)]
    )
    solutions -= solutions @ basis.T @ np.linalg.solve(basis_solutions @ basis.T, basis_solutions)
    dual, probe_solutions = solutions[0], solutions[1:].reshape(len(segments), _PROBE_COUNT, -1)
    probe_images = remove_design(covariance.multiply(solutions[1:])).reshape(probe_solutions.shape)

    estimates = []
    for segment, own_solutions, own_images in zip(segments, probe_solutions, probe_images, strict=True):
        parts = covariance.multiply_segment(np.vstack([dual, own_solutions, directions]), segment[0])
        (effect,), probe_parts, direction_parts = np.split(remove_design(parts), [1, 1 + _PROBE_COUNT])
        precision = _approximate_precision(directions, images - direction_parts, noise)
        precision = precision.calibrate(own_images - probe_parts, own_solutions)
        estimates.append(_estimate_slopes(model, segment, dual + precision.multiply(effect), precision))
    return np.hstack(estimates)


def convert_to_log_p(z_scores: np.ndarray) -> np.ndarray:
    """Return -log10 of the two-sided p-values of `z_scores`, with no underflow."""
    return np.maximum(-(np.log(2) + log_ndtr(-np.abs(z_scores, dtype=float))) / np.log(10), 0)


def score_region(
    model: ConditionalModel, lead: int, partners: tuple[int, ...], snp_indices: np.ndarray
) -> np.ndarray:
    """Return -log10 p of each of `snp_indices` in place of `lead`, given the other terms of `model`.

    The test is of the interaction with `partners` if there are any, and otherwise of the main effect.
    """
    reduced = model.replace_terms(term for term in model.blocks if lead not in get_members(term))
    if not partners:
        return convert_to_log_p(compute_z_scores(reduced, snp_indices))
    p_values = [
        1.0 if snp in partners else min(test.p for test in reduced.score_set(tuple(sorted((snp, *partners)))))
        for snp in snp_indices.tolist()
    ]
    return np.abs(np.log10(np.maximum(p_values, _MIN_P)))


def _approximate_precision(directions: np.ndarray, images: np.ndarray, noise: float) -> _Precision:
    """Invert `noise` * I plus the Nyström approximation of the matrix that maps `directions` to `images`."""
    variances, rotation = np.linalg.eigh(directions @ images.T)
    is_kept = variances > _MIN_EIGENVALUE
    whitening = (rotation[:, is_kept] / np.sqrt(variances[is_kept])).T
    variances, rotation = np.linalg.eigh(whitening @ (images @ images.T) @ whitening.T)
    return _Precision(
        (rotation / np.sqrt(variances)).T @ whitening @ images, 1 / (variances + noise), 1 / noise
    )


def _estimate_slopes(
    model: ConditionalModel, snp_indices: np.ndarray, dual: np.ndarray, precision: _Precision
) -> np.ndarray:
    """`dual` is the Pearson residuals of `model` times their inverse covariance, over the study's samples."""
    root_weights = model.expand_samples(model.root_weights).astype(np.float32)
    vectors = np.vstack([dual, model.expand_samples(model.basis), precision.directions], dtype=np.float32)
    vectors *= root_weights
    relative_variances = (
        1 if model.relative_variances is None else model.expand_samples(model.relative_variances)
    )
    weights = np.array([root_weights**2, root_weights**2 * relative_variances], np.float32)
    estimates = [np.empty((2, 0))]
    for values in model.encoder.inputs.iterate_blocks(snp_indices):
        scores, explained, leading = np.split(values @ vectors.T, [1, 1 + len(model.basis)], axis=1)
        sums_of_squares, sandwich_sums = weights @ np.square(values, out=values).T + _MIN_SUM_OF_SQUARES
        unexplained = sums_of_squares - (explained**2).sum(1)
        information = precision.remainder * unexplained + leading**2 @ (
            precision.values - precision.remainder
        )
        is_collinear = unexplained <= _MIN_UNEXPLAINED_FRACTION * sums_of_squares + _MIN_SUM_OF_SQUARES
        information[is_collinear] = 1
        variances = model.dispersion * np.maximum(sandwich_sums / sums_of_squares, 1) / information
        estimates.append(
            np.array([scores[:, 0] / information, np.where(is_collinear, np.inf, np.sqrt(variances))])
        )
    return np.hstack(estimates)
