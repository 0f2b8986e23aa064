"""The reported loci, interactions and formula, from the search on all samples."""

from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from islands.methods.networks.conditioning import FoldConditioner, FoldState
from islands.methods.networks.context import SearchContext
from islands.methods.networks.final_search import (
    FoldEvidence,
    ResponseSearch,
    list_interacting_sets,
    search_response,
)
from islands.methods.networks.pipeline import Selection, iterate_responses
from islands.methods.networks.response_fit import (
    VARIANCE_COMPONENTS,
    estimate_variance_fractions,
    fit_response,
)
from islands.methods.networks.significance import create_comparisons
from islands.model import Model
from islands.parallel.checkpoint import Task
from islands.preprocessing.covariates import build_covariate_features
from islands.preprocessing.null_model import NullModelFit
from islands.stats.conditional_model import ConditionalModel
from islands.stats.consistency import count_loci, count_regions
from islands.stats.covariate_interactions import CovariateFinding, find_covariate_interactions
from islands.stats.findings import Findings, SetFinding, assess_loci, assess_sets
from islands.stats.interactions import InteractionTester
from islands.stats.regions import find_regions, merge_regions
from islands.stats.terms import add_lower_order_terms, get_members


def select_final_model(
    task: Task, context: SearchContext, evidence: Sequence[FoldEvidence], fold_models: list[Model]
) -> Selection:
    """Search all samples of `context` as the checkpointed `task`, given each response's `evidence`.

    `fold_models` give the loci's consistency. All ranks must call this, and all get the result.
    """
    all_samples, searches = np.ones(context.study.sample_count, bool), []
    for subtask, index, response in iterate_responses(task, context.study.trait):
        (null_fit,) = context.fit_null_models(response, [all_samples])
        searches.append(
            search_response(subtask, FoldConditioner(context, null_fit), response, evidence[index])
        )
    return task.comm.broadcast_from_root(lambda: _build_selection(context, searches, evidence, fold_models))


def _build_selection(
    context: SearchContext,
    searches: list[ResponseSearch],
    evidence: Sequence[FoldEvidence],
    fold_models: list[Model],
) -> Selection:
    study, sources = context.study, context.candidates.input_indices
    null_fits = [search.conditioner.null_fit for search in searches]
    offsets = [search.state.offset for search in searches]
    tester = context.create_tester(
        dict(ChainMap(*(search.conditioner.list_anchors(search.state) for search in searches))),
        max(search.state.pair_inflation for search in searches),
    )
    all_terms = [term for search in searches for term in search.state.terms]
    certain_terms = (
        term for search in searches for term in (*search.state.main_effects, *search.consistent_terms)
    )
    certain_loci = list(dict.fromkeys(member for term in certain_terms for member in get_members(term)))
    comparisons = create_comparisons(context, null_fits, offsets, all_terms)
    covariate_findings = _test_covariates(context, comparisons, tester, null_fits)
    fold_sets = (members for item in evidence for members in list_interacting_sets(item))
    set_findings = assess_sets(
        comparisons,
        tester,
        certain_loci,
        filter(set(certain_loci).issuperset, fold_sets),
        (get_members(term) for search in searches for term in search.suggestive_terms),
        context.background if any(search.state.is_polygenic for search in searches) else None,
    )

    inputs_by_fold = [study.indices(model.loci) for model in fold_models]
    consistent_names = {study.input_names[index] for index in count_loci(study, inputs_by_fold)[1]}
    states = [_keep_supported_terms(search, set_findings) for search in searches]
    fits = [
        fit_response(search.conditioner, search.response, state, consistent_names)
        for search, state in zip(searches, states, strict=True)
    ]
    names = {name for fit in fits for network in fit.ensemble for name in network.inputs}
    input_indices = study.indices(sorted(names.difference(study.covariates.names)))
    terms = [term for state in states for term in state.terms]
    tested_inputs = sources[[member for term in terms for member in get_members(term)]]
    terms += (
        (2 * int(np.searchsorted(sources, index)),) for index in input_indices if index not in tested_inputs
    )
    terms += ((2 * finding.snp,) for finding in covariate_findings)
    comparisons = create_comparisons(context, null_fits, offsets, terms)

    def list_members(indices: Collection[int]) -> list[int]:
        return [member for member in comparisons[0].loci if sources[member] in indices]

    chi_squares = _rank_inputs(comparisons, tester, sources, sources[certain_loci].tolist(), input_indices)
    regions = find_regions(study, context.background.inputs, chi_squares)
    loci, groups = count_regions(
        study, inputs_by_fold, [*chi_squares], merge_regions(comparisons[0].encoder, regions)
    )
    locus_findings = assess_loci(
        comparisons,
        tester,
        [*map(list_members, groups)],
        set_findings,
        covariate_findings,
        ChainMap(*(dict(state.mixed_model_ps) for state in states)),
    )
    fractions = [
        estimate_variance_fractions(search.conditioner, search.response, state, fit)
        for search, state, fit in zip(searches, states, fits, strict=True)
    ]
    return Selection(
        loci,
        Findings(locus_findings, set_findings, covariate_findings),
        fits if input_indices or any(state.is_polygenic for state in states) else [],
        variance_fractions=dict(zip(VARIANCE_COMPONENTS, np.mean(fractions, axis=0).tolist(), strict=True)),
    )


def _rank_inputs(
    comparisons: list[ConditionalModel],
    tester: InteractionTester,
    sources: np.ndarray,
    certain_inputs: list[int],
    other_inputs: list[int],
) -> dict[int, float]:
    """Return the inputs' chi-squares: `certain_inputs` first, and then the strongest first.

    A merged region takes its first SNP as the lead. `sources` gives each candidate's input.
    """
    chi_squares = dict.fromkeys([*certain_inputs, *other_inputs], 0.0)
    for model in comparisons:
        for member, chi_square in tester.measure_loci(model).items():
            index = int(sources[member])
            chi_squares[index] = max(chi_squares.get(index, 0.0), chi_square)
    return dict(sorted(chi_squares.items(), key=lambda item: (item[0] not in certain_inputs, -item[1])))


def _test_covariates(
    context: SearchContext,
    comparisons: list[ConditionalModel],
    tester: InteractionTester,
    null_fits: list[NullModelFit],
) -> list[CovariateFinding]:
    """Find the SNPs that interact with a covariate that the user gave, unless the search excludes pairs."""
    if context.get_screen_orders(context.candidates)[0] < 2 or context.settings.has_anchors:
        return []
    row_count = len(build_covariate_features(context.study.covariates, null_fits[0].train_mask))
    linear_count = (
        row_count + len(context.adjustment_design.sex) + min(fit.component_count for fit in null_fits)
    )
    return find_covariate_interactions(comparisons, tester, row_count, linear_count)


def _keep_supported_terms(search: ResponseSearch, set_findings: list[SetFinding]) -> FoldState:
    own_sets = set(map(get_members, add_lower_order_terms((*search.state.terms, *search.suggestive_terms))))
    interactions = (
        finding.term
        for finding in set_findings
        if finding.significant and get_members(finding.term) in own_sets
    )
    return replace(search.state, terms=(*search.state.main_effects, *search.consistent_terms, *interactions))
