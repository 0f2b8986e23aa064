"""Products with covariates, whose omission would be detected as an input or as an interaction."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from islands.stats.conditional_model import ConditionalModel
from islands.stats.glm import compute_whitening
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.stats.terms import create_term
from islands.stats.variance_model import add_variance_model

_MIN_MODIFIER_CHI_SQUARE = 6.6  # p = 0.01; a weaker modifier cannot make a correlated set significant
_RIVAL_FRACTION = 0.5  # of a set's chi-square
_MAX_PAIRED_COVARIATE_COUNT = 16
_MIN_VARIANCE = 1e-6


def add_modifiers(model: ConditionalModel, members: tuple[int, ...], has_exposure: bool) -> ConditionalModel:
    """Add to `model` the products of `members` with the covariates and components that modify their effects.

    Such a modifier would appear as an interaction with any input that is correlated with it. If the set
    `has_exposure`, all of the model's covariates are added (Keller 2014).
    """
    covariates, spare = model.covariates[1:], model.spare_components
    modifiers = (
        covariates if spare is None else np.vstack([covariates, spare[:, model.encoder.sample_indices]])
    )
    if not len(modifiers):
        return model
    values = np.vstack([model.encoder.get_contrasts(2 * member) for member in members])
    centered = modifiers - modifiers.mean(1, keepdims=True)
    scores = (centered * model.homoscedastic_residuals) @ values.T
    variances = (centered * model.root_weights) ** 2 @ values.T**2
    is_added = scores**2 > _MIN_MODIFIER_CHI_SQUARE * model.dispersion * np.maximum(variances, _MIN_VARIANCE)
    if len(members) > 1 and is_added.any():
        modifier_indices, member_indices = np.nonzero(is_added)
        is_added[is_added] = _compete_with_set(
            model, members, centered[modifier_indices] * values[member_indices]
        )
    has_modifier = is_added.any()
    is_added[: len(covariates)] |= has_exposure
    if not is_added.any():
        return model
    modifier_indices, member_indices = np.nonzero(is_added)
    main_effects = modifiers[len(covariates) :][is_added[len(covariates) :].any(1)]
    products = modifiers[modifier_indices] * values[member_indices]
    model = replace(model, covariates=np.vstack([model.covariates, main_effects, products]))
    if has_modifier and model.relative_variances is not None:  # its omission looked like unequal variances
        return add_variance_model(replace(model, relative_variances=None))
    return model


def _compete_with_set(model: ConditionalModel, members: tuple[int, ...], products: np.ndarray) -> np.ndarray:
    """Return which `products` have an effect given the interaction of `members`, or rival that interaction.

    A component is made of SNPs, so a true interaction makes it look like a modifier of each member.
    """
    residuals = model.homoscedastic_residuals / model.root_weights / np.sqrt(model.dispersion)
    table = model.adjust_columns(model.encoder.build_columns(create_term(members, True)))
    table = compute_whitening(table @ table.T) @ table
    columns = model.adjust_columns(products)
    marginal, conditional = (
        (rows @ residuals) ** 2 / np.maximum((rows**2).sum(1), _MIN_VARIANCE)
        for rows in (columns, columns - columns @ table.T @ table)
    )
    set_chi_square = ((table @ residuals) ** 2).sum()
    return (conditional > _MIN_MODIFIER_CHI_SQUARE) | (marginal > _RIVAL_FRACTION * set_chi_square)


def add_covariate_products(model: ConditionalModel, row_count: int) -> ConditionalModel:
    """Add to `model` the significant products of two of its first `row_count` covariates."""
    columns = model.covariates[1 : min(row_count, _MAX_PAIRED_COVARIATE_COUNT) + 1]
    if len(columns) < 2:
        return model
    first, second = np.triu_indices(len(columns), 1)
    products = columns[first] * columns[second]
    weighted = model.adjust_columns(products)
    variances = np.maximum((weighted**2).sum(1), _MIN_VARIANCE) * model.dispersion
    chi_squares = (weighted @ (model.residuals / model.root_weights)) ** 2 / variances
    is_significant = chi_squares > chdtri(1, SIGNIFICANCE_LEVEL / len(products))
    if not is_significant.any():
        return model
    return replace(model, covariates=np.vstack([model.covariates, products[is_significant]]))
