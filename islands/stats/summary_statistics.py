"""Tests of many inputs at once: of their trends, or of their products with an anchor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from islands.polygenic.background import BackgroundModel
from islands.stats.association import estimate_familial_slopes
from islands.stats.conditional_model import ConditionalModel
from islands.stats.effect_sizes import reduce_model
from islands.stats.interactions import InteractionTester
from islands.stats.terms import create_term

_REFIT_P = 1e-4  # below it, a score test is replaced by the refitted model's test
_BLOCK_VALUE_COUNT = 1 << 20  # unpacked at once, so that they stay in the cache
_RIDGE = 1e-5  # of a column's sum of squares, since a partner may be in the model already
_MIN_UNEXPLAINED_FRACTION = 1e-3  # of the tested column's sum of squares; with less it is collinear


class Estimate(NamedTuple):
    """`beta` is per unit of each input's values, such as allele counts. All are NaN if it is untestable."""

    beta: float
    se: float
    p: float


def estimate_product(
    model: ConditionalModel, tester: InteractionTester, members: tuple[int, ...]
) -> Estimate:
    """Fit the product of `members`, or one member's trend, in `model` with the adjustments of `tester`.

    The standard error is the one that gives the p-value of the likelihood ratio or F test.
    """
    term = create_term(members, False)
    reduced = reduce_model(model, tester, members)
    extended = reduced.add_terms(term)
    test = extended.test_against(reduced)
    if not test.chi_square:
        return Estimate(np.nan, np.nan, np.nan)
    chi_square = test.chi_square / tester.inflation
    beta = extended.compute_coefficient(extended.rows[term].start) / _get_units(model, members).prod()
    return Estimate(beta, abs(beta) / chi_square**0.5, extended.create_test(chi_square, 1).p)


def estimate_products(
    model: ConditionalModel, tester: InteractionTester, anchors: tuple[int, ...], partners: np.ndarray
) -> np.ndarray:
    """Return [3, partners]: the `Estimate` of each of `partners` times `anchors`, which is one input or none.

    `model` and `tester` are as for `estimate_product`. `partners` are all SNPs or all exposures.
    """
    base, modifiers = model, model.covariates[:1]
    if anchors:
        base = model.add_terms(create_term(anchors, True))
        anchor_values = model.encoder.get_contrasts(2 * anchors[0])
        if not tester.is_snp[[*anchors, partners[0]]].all():  # as in `adjust_for_modifiers`
            modifiers = model.covariates
            base = replace(base, covariates=np.vstack([modifiers, modifiers[1:] * anchor_values]))
        modifiers = np.vstack([modifiers, anchor_values])
    score_test = _ProductScoreTest(base, modifiers)
    block_count = -(-len(partners) * len(model.response) // _BLOCK_VALUE_COUNT)
    blocks = map(model.encoder.read_values, np.array_split(partners, min(block_count, len(partners))))
    beta, variance = np.hstack([*map(score_test.estimate_block, blocks)])
    variance *= tester.inflation
    units = _get_units(model, partners) * _get_units(model, anchors).prod()
    estimates = np.array([beta / units, np.sqrt(variance) / units, chdtrc(1, beta**2 / variance)])
    for index in np.flatnonzero(estimates[2] < _REFIT_P).tolist():
        estimates[:, index] = estimate_product(model, tester, tuple(sorted([*anchors, partners[index]])))
    return estimates


def estimate_mixed_effects(model: ConditionalModel, background: BackgroundModel) -> np.ndarray:
    """Return [3, SNPs]: the `Estimate` of each SNP in `model`, with the kinship of `background` on the other
    chromosomes. Unlike an offset, this allows for a SNP's own correlation with the kinship."""
    slopes, errors = estimate_familial_slopes(model, background)
    units = _get_units(model, np.arange(len(slopes)))
    estimates = [slopes / units, errors / units, chdtrc(1, (slopes / errors) ** 2)]
    return np.where(np.isfinite(errors), estimates, np.nan)


def confirm_mixed_effects(
    model: ConditionalModel, tester: InteractionTester, snps: np.ndarray, estimates: np.ndarray
) -> np.ndarray:
    """Return the mixed model's `estimates` of `snps`, refitted in `model` where they are significant.

    A score test is exact only for a linear model, and a refit with the background as its offset is inflated
    in relatives. So a refit has the larger of the two p-values. `tester` is as for `estimate_product`.
    """
    if model.family.has_constant_variance:
        return estimates
    estimates = estimates.copy()
    for index in np.flatnonzero(estimates[2] < _REFIT_P).tolist():
        beta, se, p = estimate_product(model, tester, (snps[index],))
        mixed_beta, mixed_se, mixed_p = estimates[:, index]
        estimates[:, index] = beta, max(se, abs(beta / mixed_beta) * mixed_se), max(p, mixed_p)
    return estimates


class _ProductScoreTest:
    """Tests an input times the last of `modifiers`, given `model` and its products with the other modifiers.

    Every sum over samples is linear in the input or in its square, so a block takes two matrix products.
    """

    def __init__(self, model: ConditionalModel, modifiers: np.ndarray) -> None:
        self._dispersion, self._modifier_count = model.dispersion, len(modifiers)
        weighted = modifiers * model.root_weights
        # The sums are needed without and with the residual variances, for the sandwich estimate.
        variances = np.ones((1, len(model.response)))
        if model.relative_variances is not None:
            variances = np.vstack([variances, model.relative_variances])
        self._basis_gram = (model.basis * variances[-1]) @ model.basis.T
        self._variance_count = len(variances)

        def build_factors(others: np.ndarray) -> np.ndarray:
            factors = variances[:, None, None] * weighted[:, None] * others
            return factors.reshape(-1, factors.shape[-1])

        linear_factors = np.vstack([modifiers * model.residuals, build_factors(model.basis)])
        self._linear_factors = linear_factors.astype(np.float32)
        self._square_factors = build_factors(weighted).astype(np.float32)

    def estimate_block(self, values: np.ndarray) -> np.ndarray:
        """Return [2, inputs]: the one-step coefficient of each of `values`, and its variance."""
        count = self._modifier_count
        shape = (len(values), self._variance_count, count, -1)
        sums = (values @ self._linear_factors.T).astype(float)
        scores, projections = sums[:, :count], sums[:, count:].reshape(shape)
        grams = (np.square(values, out=values) @ self._square_factors.T).astype(float).reshape(shape)
        sums_of_squares = np.einsum("ijj->ij", grams[:, 0]) + 1
        information = grams[:, 0] - projections[:, 0] @ projections[:, 0].mT
        information += _RIDGE * sums_of_squares[:, None] * np.eye(count)
        contrasts = np.linalg.solve(information, np.eye(count)[-1])
        first, last = (np.einsum("ij,ijk->ik", contrasts, projections[:, index]) for index in (0, -1))
        variances = np.einsum("ij,ijk,ik->i", contrasts, grams[:, -1], contrasts)
        variances += ((first @ self._basis_gram - 2 * last) * first).sum(1)
        unexplained_fractions = 1 / (contrasts[:, -1] * sums_of_squares[:, -1])
        estimates = np.array([(contrasts * scores).sum(1), variances * self._dispersion])
        return np.where(unexplained_fractions > _MIN_UNEXPLAINED_FRACTION, estimates, np.nan)


def _get_units(model: ConditionalModel, members: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """Return the standard deviations by which the candidates `members` were divided."""
    inputs, indices = model.encoder.inputs, np.array(members, int)
    rows = inputs.candidates.packed_inputs.continuous_rows[indices]
    return inputs.moments[1, indices] * np.r_[inputs.candidates.standardization[:, 1], 1][rows]
