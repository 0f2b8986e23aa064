"""The regressions in which terms are selected and tested, with the scale and adjustment of a search."""

from collections.abc import Iterable, Sequence

import numpy as np

from islands.methods.networks.context import SearchContext
from islands.preprocessing.covariates import build_covariate_features
from islands.preprocessing.null_model import NullModelFit
from islands.stats.conditional_model import ConditionalModel
from islands.stats.modifiers import add_covariate_products
from islands.stats.terms import Term, TermEncoder
from islands.stats.variance_model import add_variance_model
from islands.traits import get_trait_model


def create_conditional_model(
    context: SearchContext,
    null_fit: NullModelFit,
    offset: np.ndarray,
    terms: Iterable[Term],
    sample_mask: np.ndarray | None = None,
) -> ConditionalModel:
    """Add `offset`, [samples], and `terms` to `null_fit`, on its training set or else on `sample_mask`."""
    design = context.adjustment_design
    columns = design.build_columns(null_fit.train_mask, null_fit.component_count, null_fit.spline_covariates)
    encoder = TermEncoder(
        context.background.inputs, null_fit.train_mask if sample_mask is None else sample_mask
    )
    indices = encoder.sample_indices
    is_transformed = null_fit.family.has_constant_variance
    model = ConditionalModel(
        encoder,
        null_fit.family,
        null_fit.response.values[indices].astype(float),
        np.vstack([np.ones(len(indices)), columns[:, indices]]),
        offset[indices].astype(float),
        original_response=context.study.trait.values[indices].astype(float) if is_transformed else None,
        spare_components=design.components[null_fit.component_count :],
        observed_masks=context.observed_masks,
    )
    if design.apply_transforms:
        row_count = len(build_covariate_features(design.covariates, null_fit.train_mask)) + len(design.sex)
        model = add_covariate_products(model, row_count)
    return add_variance_model(model.replace_terms(terms))


def create_comparisons(
    context: SearchContext,
    null_fits: Sequence[NullModelFit],
    offsets: Sequence[np.ndarray],
    terms: Sequence[Term],
) -> list[ConditionalModel]:
    """Return a model with `terms` for each comparison of the trait in `context`.

    `null_fits` and `offsets` are by response, and fitted to all samples.
    """
    trait, independent_mask = context.study.trait, context.study.independent_mask
    return [
        create_conditional_model(
            context, null_fits[index], offsets[index], terms, sample_mask & independent_mask
        )
        for index, sample_mask in get_trait_model(trait).build_tested_comparisons(trait.values)
    ]
