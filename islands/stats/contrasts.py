"""Estimates of linear contrasts of a regression's coefficients, valid for relatives and unequal variances.

Everything is linearised at the regression's fit. There an estimate is the dot product of an influence vector
with the weighted working response, so its variance follows from the covariance of the Pearson residuals.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islands.polygenic.background import BackgroundModel
from islands.polygenic.mixed_model import MixedModel, fit_mixed_model
from islands.stats.conditional_model import UNTESTABLE, ConditionalModel, TermTest
from islands.stats.glm import compute_whitening
from islands.stats.terms import Term
from islands.traits.families import Family

_MAX_BATCH_VALUE_COUNT = 1 << 25  # of float32, held for the regressions that share one solve
_WORKSPACE_FACTOR = 16  # such values for each value of an influence vector
_ESTIMABILITY_TOLERANCE = 1e-4
_MAX_LEVERAGE = 0.9
_DAMPING = 1e-6  # relative; keeps a matrix invertible
_EPSILON, _MIN_NORM = 1e-30, 1e-12
_MAX_STANDARD_ERROR = 10.0  # in standardised units; a larger one means that the likelihood has no maximum


class Contrasts(NamedTuple):
    model: ConditionalModel
    rows: np.ndarray  # [contrasts, rows of the design]
    is_efficient: bool = True  # in relatives, by generalised least squares, which costs a solve
    own_locus: int | None = None  # a candidate whose chromosome is left out of the covariance


@dataclass(frozen=True)
class ResidualCovariance:
    """The covariance of Pearson residuals under a mixed model, relative to the dispersion.

    Vectors are [count, samples], over all of the study's samples.
    """

    background: BackgroundModel
    mixed_model: MixedModel
    sample_mask: np.ndarray
    dispersion: float

    @classmethod
    def fit(cls, background: BackgroundModel, model: ConditionalModel, order: int) -> "ResidualCovariance":
        """Fit the random effects of `background` to the residuals of `model`, for sets of size `order`.

        Relatives share alleles, which is what confounds one SNP, and also share products of alleles.
        """
        residuals, weights = model.expand_samples(np.array([model.residuals, model.root_weights**2]))
        mask = model.encoder.sample_mask
        mixed_model = fit_mixed_model(background.list_kinships(order), residuals, weights, mask, model.family)
        covariance = cls(background, mixed_model, mask, model.dispersion)
        if not model.family.has_constant_variance:
            return covariance
        # The variances ignore the degrees of freedom of the fixed effects, so their scale is too small.
        weighted_sum = float(covariance.solve(residuals[None])[0] @ residuals) / model.dispersion
        scale = weighted_sum / max(len(model.response) - model.fit.rank, 1)
        return replace(covariance, dispersion=model.dispersion / max(scale, 1.0))

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` times the covariance."""
        mixed = self.mixed_model
        effects = mixed.predict_effects((vectors * mixed.root_weights).astype(np.float32))
        return (mixed.root_weights * effects + mixed.noise_variance * vectors) / self.dispersion

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` times the inverse of the covariance, to the tolerance of an iterative solver."""
        norms, solutions = np.linalg.norm(vectors, axis=1, keepdims=True), np.zeros(vectors.shape)
        rows = np.flatnonzero(norms > _MIN_NORM)  # the solver never converges for a vector of zeros
        scaled = (vectors[rows] / norms[rows]).astype(np.float32)
        solutions[rows] = self.mixed_model.solve_dual(scaled, self.sample_mask[None]) * norms[rows]
        return self.dispersion * solutions / np.where(self.sample_mask, self.mixed_model.root_weights, 1)

    def multiply_segment(self, vectors: np.ndarray, candidate: int) -> np.ndarray:
        """Return the part of `multiply(vectors)` that is due to the chromosome of `candidate`."""
        mixed = self.mixed_model
        effects = self.background.multiply_segment(
            (vectors * mixed.root_weights).astype(np.float32), candidate
        )
        return mixed.variances[0] * mixed.root_weights * effects / self.dispersion


class _Linearization(NamedTuple):
    """What a batch keeps of a regression. Arrays cover all of the study's samples, with 0 for unused ones."""

    values: np.ndarray  # [contrasts]; NaN if not estimable
    variances: np.ndarray  # [contrasts]
    gram: np.ndarray  # [contrasts, contrasts]: the covariance of `values` for equal variances of 1
    influences: np.ndarray  # [contrasts, samples]
    residuals: np.ndarray  # Pearson's
    sample_mask: np.ndarray
    basis: np.ndarray | None  # float32; None unless the estimates are to be efficient
    own_locus: int | None
    family: Family
    residual_df: int

    def create_test(self, chi_square: float, df: int) -> TermTest:
        if df < 1 or self.residual_df < 1:
            return UNTESTABLE
        return TermTest(chi_square, df, self.family.compute_p_value(chi_square, df, self.residual_df))


def estimate_contrasts(
    requests: Iterable[Contrasts], covariance: ResidualCovariance | None
) -> Iterator[np.ndarray]:
    """Yield [contrasts, 3] for each of `requests`: the estimate, its standard error and the Wald p-value.

    `covariance` is None for unrelated samples. A contrast that is not estimable gets NaN.
    """
    for item in _linearize_batches(requests, covariance):
        estimates = np.full((len(item.values), 3), np.nan)
        for index, (value, variance) in enumerate(zip(item.values, item.variances, strict=True)):
            if np.isfinite(value) and 0 < variance < _MAX_STANDARD_ERROR**2 and item.residual_df > 0:
                estimates[index] = value, np.sqrt(variance), item.create_test(value**2 / variance, 1).p
        yield estimates


def compute_wald_tests(requests: Iterable[Contrasts], covariance: ResidualCovariance) -> Iterator[TermTest]:
    """Yield the joint test under `covariance` of each of `requests`, whose rows must have full rank."""
    for item in _linearize_batches(requests, covariance):
        scaled = np.nan_to_num(item.values) * np.sqrt(item.gram.diagonal() / item.variances)
        yield item.create_test(float(scaled @ np.linalg.solve(item.gram, scaled)), len(scaled))


def build_term_contrasts(model: ConditionalModel, term: Term, own_locus: int | None) -> Contrasts:
    """Return orthonormal contrasts that span what `term` adds to `model`, so that empty cells have none.

    `own_locus` is as in `Contrasts`.
    """
    extended = model.add_terms(term)
    columns = extended.blocks[term] * extended.root_weights
    others = np.delete(extended.design, extended.rows[term], axis=0) * extended.root_weights
    basis = compute_whitening(others @ others.T) @ others
    added = columns - columns @ basis.T @ basis
    directions = compute_whitening(added @ added.T, (columns**2).sum(1)) @ added
    return Contrasts(extended, directions @ (extended.design * extended.root_weights).T, own_locus=own_locus)


def _linearize_batches(
    requests: Iterable[Contrasts], covariance: ResidualCovariance | None
) -> Iterator[_Linearization]:
    """A product with the covariance is bound by memory, so many requests share it."""
    if covariance is None:
        yield from (_linearize(request._replace(is_efficient=False)) for request in requests)
        return
    batch, value_count = [], 0
    for item in map(_linearize, requests):
        batch.append(item)
        value_count += _WORKSPACE_FACTOR * item.influences.size + (
            0 if item.basis is None else item.basis.size
        )
        if value_count > _MAX_BATCH_VALUE_COUNT:
            yield from _apply_covariance(batch, covariance)
            batch, value_count = [], 0
    if batch:
        yield from _apply_covariance(batch, covariance)


def _linearize(contrasts: Contrasts) -> _Linearization:
    model, rows, is_efficient, own_locus = contrasts
    loadings = rows @ model.whitening.T
    influences = loadings @ model.basis
    weighted, gram = influences * model.root_weights, influences @ influences.T
    is_estimable = np.abs(weighted @ model.design.T - rows).max(1) < _ESTIMABILITY_TOLERANCE
    variances = gram.diagonal()
    if not model.family.has_constant_variance:  # the weights ignore a baseline, such as Cox's
        information = model.derivatives.compute_information(model.whitening @ model.design)
        information += _DAMPING * np.eye(len(information))
        variances = (loadings * np.linalg.solve(information, loadings.T).T).sum(1)
    variances = variances * model.dispersion * [*map(model.estimate_variance_ratio, influences)]
    if model.relative_variances is not None:  # the model of the variances may be incomplete, unlike HC3
        leverages = np.minimum(np.einsum("bs,bs->s", model.basis, model.basis), _MAX_LEVERAGE)
        variances = np.maximum(variances, influences**2 @ (model.residuals / (1 - leverages)) ** 2)
    return _Linearization(
        np.where(is_estimable, weighted @ (model.fit.linear_predictor - model.offset), np.nan),
        variances,
        gram,
        model.expand_samples(influences),
        model.expand_samples(model.residuals / model.root_weights),
        model.encoder.sample_mask,
        model.basis.astype(np.float32) if is_efficient else None,
        own_locus,
        model.family,
        len(model.response) - model.fit.rank,
    )


def _apply_covariance(
    batch: list[_Linearization], covariance: ResidualCovariance
) -> Iterator[_Linearization]:
    """Give each estimate its variance under `covariance`, after any step to generalised least squares.

    The step is orthogonal to the design, so the estimate stays unbiased and its variance exact, however
    inaccurate the solver is.
    """
    directions = _map_rows(
        covariance.solve, [item.influences[: 0 if item.basis is None else None] for item in batch]
    )
    for item, direction in zip(batch, directions, strict=True):
        if item.basis is not None:
            direction[:, item.sample_mask] -= direction[:, item.sample_mask] @ item.basis.T @ item.basis
            direction[:, ~item.sample_mask] = 0
    images = _map_rows(covariance.multiply, [*(item.influences for item in batch), *directions])
    for item, direction, influence_image, direction_image in zip(
        batch, directions, images[: len(batch)], images[len(batch) :], strict=True
    ):
        if item.own_locus is not None:
            own_images = covariance.multiply_segment(np.vstack([item.influences, direction]), item.own_locus)
            influence_image -= own_images[: len(item.values)]
            direction_image -= own_images[len(item.values) :]
        damping = np.diag(_DAMPING * item.gram.diagonal()[: len(direction)] + _EPSILON)
        lengths = -np.linalg.solve(direction @ direction_image.T + damping, direction @ influence_image.T).T
        step = lengths @ direction
        gram = (item.influences + step) @ (influence_image + lengths @ direction_image).T
        yield item._replace(
            values=item.values + step @ item.residuals,
            variances=item.variances * gram.diagonal() / (item.gram.diagonal() + _EPSILON),
            gram=gram,
        )


def _map_rows(function: Callable[[np.ndarray], np.ndarray], arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Apply `function` to the rows of all `arrays` in one call."""
    return np.split(function(np.vstack(arrays)).astype(float), np.cumsum([*map(len, arrays)])[:-1])
