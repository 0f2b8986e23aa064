"""Refits the terms of a conditional search on the user's scale, for prediction and variance shares."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from islands.methods.networks.conditioning import FoldConditioner, FoldState
from islands.methods.networks.formula import build_ensemble
from islands.methods.networks.pipeline import FittedResponse
from islands.polygenic.background import LocusEffect
from islands.stats.conditional_model import ConditionalModel
from islands.stats.terms import get_members
from islands.traits.families import Response

# Relatives share both genome-wide epistasis and environments, so the third component cannot be split.
VARIANCE_COMPONENTS = ("additive", "epistatic", "epistatic_or_familial")
_CHI_SQUARE_PER_DF = 2.5  # by which each further degree of freedom raises a genome-wide threshold


def fit_response(
    conditioner: FoldConditioner,
    response: Response,
    state: FoldState,
    allowed_members: Collection[str] | None = None,
) -> FittedResponse:
    """Fit the formula of `state` to `response`, in the training set of `conditioner`.

    `allowed_members` restricts the one-input members of an ensemble.
    """
    context = conditioner.context
    chi_squares: dict[tuple[int, ...], float] = {}
    # A sequence's composition is a sum of many small effects, so its prediction always has a background.
    effects: dict[int, LocusEffect] | None = {} if context.study.has_word_frequencies else None
    if state.is_polygenic:
        model = _create_unadjusted_model(conditioner, response, state)
        locus_chi_squares = context.create_tester({}).measure_loci(model)
        chi_squares = _measure_sets(model, state, locus_chi_squares)
        effects = _describe_loci(model, locus_chi_squares)
    ensemble = build_ensemble(
        context, conditioner.null_fit, response, state.terms, state.fitness, chi_squares, allowed_members
    )
    return FittedResponse(ensemble, effects)


def estimate_variance_fractions(
    conditioner: FoldConditioner, response: Response, state: FoldState, fit: FittedResponse
) -> list[float]:
    """Return the `VARIANCE_COMPONENTS` of the deviance that the covariates leave, on the user's scale."""
    model = _create_unadjusted_model(conditioner, response, state)
    main_model = model.replace_terms(term for term in model.blocks if len(term) == 1)
    null_deviance = max(model.replace_terms(()).fit.deviance, 1e-12)
    after_main_effects, unexplained = np.array([main_model.fit.deviance, model.fit.deviance]) / null_deviance
    fractions = np.array([1 - after_main_effects, after_main_effects - unexplained, 0])
    if fit.locus_effects is not None:
        residuals, weights = model.expand_samples(np.array([model.residuals, model.root_weights**2]))
        fractions += unexplained * conditioner.context.background.estimate_variance_fractions(
            residuals, weights, model.encoder.sample_mask, model.family, fit.locus_effects
        )
    return fractions.clip(0, 1).tolist()


def _create_unadjusted_model(
    conditioner: FoldConditioner, response: Response, state: FoldState
) -> ConditionalModel:
    """Return the regression on the terms of `state`, on the user's scale and with no background."""
    model = conditioner.create_model(replace(state, offset=np.zeros_like(state.offset)))
    values = response.values[model.encoder.sample_indices]
    center, std = response.family.compute_standardization(values)
    return replace(model, response=(values - center) / std, family=response.family, original_response=None)


def _measure_sets(
    model: ConditionalModel, state: FoldState, locus_chi_squares: dict[int, float]
) -> dict[tuple[int, ...], float]:
    """Return the chi-square by which each set of `model` is shrunk, as if it had one degree of freedom.

    A locus that entered `state` through an interaction has no evidence of a main effect.
    """
    main_loci = {get_members(term)[0] for term in state.main_effects}
    tests = {get_members(term): model.test_term(term) for term in model.blocks if len(term) > 1}
    return {
        **{(locus,): size if locus in main_loci else 0.0 for locus, size in locus_chi_squares.items()},
        **{members: test.chi_square - _CHI_SQUARE_PER_DF * (test.df - 1) for members, test in tests.items()},
    }


def _describe_loci(model: ConditionalModel, chi_squares: dict[int, float]) -> dict[int, LocusEffect]:
    values, predictor = model.encoder.read_values(np.array(model.loci, int)), model.fit.linear_predictor
    slopes = np.linalg.lstsq(values.T, predictor - predictor.mean())[0]
    return {
        locus: LocusEffect(chi_squares[locus] ** 0.5, slope)
        for locus, slope in zip(model.loci, slopes.tolist(), strict=True)
    }
