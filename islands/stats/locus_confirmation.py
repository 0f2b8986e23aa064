"""Tests of a polygenic trait's main effects by generalised least squares.

The search treats the background as known, although it was fitted to what those same effects leave. Where
relatives resemble each other closely, that makes any SNP that differs between families significant.
"""

from dataclasses import replace

import numpy as np

from islands.polygenic.background import BackgroundModel
from islands.stats.conditional_model import ConditionalModel
from islands.stats.contrasts import ResidualCovariance, build_term_contrasts, compute_wald_tests
from islands.stats.main_effects import MainEffectSelector
from islands.stats.terms import Term, get_members

_THRESHOLD_FACTOR = 5  # relaxes the search's threshold, so that noise between two tests loses few loci
_MAX_ALPHA = 0.02


def confirm_main_effects(
    model: ConditionalModel, background: BackgroundModel, selector: MainEffectSelector
) -> dict[Term, float]:
    """Return the p-values under `background` of the terms of `model` near `selector`'s threshold or below."""
    if not model.terms:
        return {}
    model = replace(model, offset=np.zeros_like(model.offset))
    requests = (build_term_contrasts(model, term, *get_members(term)) for term in model.blocks)
    tests = compute_wald_tests(requests, ResidualCovariance.fit(background, model, order=2))
    alphas = _THRESHOLD_FACTOR * selector.get_alpha(len(model.blocks), np.array(model.loci))
    return {
        term: test.p
        for term, test, alpha in zip(model.blocks, tests, alphas.clip(max=_MAX_ALPHA), strict=True)
        if test.p <= alpha
    }
