"""The published analysis: evolve in each fold, select by vote, and evolve again on the selected inputs."""

from collections.abc import Sequence
from itertools import chain, combinations

import numpy as np

from islands.kernels.program import Unit
from islands.kernels.term_set import MAX_ORDER
from islands.methods.networks.classic import ClassicStrategy
from islands.methods.networks.context import SearchContext
from islands.methods.networks.pipeline import (
    CROSS_VALIDATION,
    FINAL,
    FittedResponse,
    Pipeline,
    SearchResult,
    Selection,
    iterate_responses,
    summarize_adjustment,
)
from islands.methods.networks.significance import create_comparisons
from islands.methods.networks.terms import fit_network
from islands.model import Model, Network
from islands.parallel.checkpoint import Task
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.regression import WEAK_RIDGE
from islands.stats.consistency import count_loci
from islands.stats.findings import Findings, assess_loci, assess_sets
from islands.stats.interaction_selection import InteractionSelector
from islands.stats.terms import create_term
from islands.traits import get_trait_model
from islands.traits.families import Response

_MAX_CONDITIONING_E_VALUE = 1.0  # the other tests are conditional on an interaction this strong


class ClassicPipeline(Pipeline):
    def search_folds(
        self,
        task: Task,
        context: SearchContext,
        index: int,
        response: Response,
        train_masks: list[np.ndarray],
    ) -> SearchResult:
        return self.run_search(
            task, context, (CROSS_VALIDATION, index), response, train_masks, context.candidates
        )

    def select_model(
        self, task: Task, context: SearchContext, searches: Sequence[SearchResult], fold_models: list[Model]
    ) -> Selection:
        study = context.study
        loci, input_indices = count_loci(study, [study.indices(model.loci) for model in fold_models])
        if not input_indices:
            return Selection(loci, Findings([], []), [])
        candidates, all_samples = (
            context.candidates.select_inputs(input_indices),
            np.ones(study.sample_count, bool),
        )
        final_searches = [
            self.run_search(subtask, context, (FINAL, index), response, [all_samples], candidates)
            for subtask, index, response in iterate_responses(task, study.trait)
        ]
        fits = (fit for search in (*searches, *final_searches) for fit in search.fits)
        networks = [network for fit in fits for network in fit.ensemble]
        return Selection(
            loci,
            task.comm.broadcast_from_root(lambda: _test_inputs(context, input_indices, networks)),
            [search.fits[0] for search in final_searches],
            sum(search.generation_count for search in final_searches),
        )

    def run_search(
        self,
        task: Task,
        context: SearchContext,
        stream_key: tuple[int, ...],
        response: Response,
        train_masks: list[np.ndarray],
        candidates: Candidates,
    ) -> SearchResult:
        """Evolve networks of `candidates` for `response` in each of `train_masks`, as `task`.

        `stream_key` selects the random streams.
        """
        with task.comm.share_on_node(lambda: context.fit_null_models(response, train_masks)) as folds:
            strategy = ClassicStrategy(context.settings, context.grammar, candidates, folds)
            evolution_task = task.create_subtask("evolution", 0, 1)
            individuals, fitness = context.evolve_demes(evolution_task, stream_key, strategy, len(folds))

            def calibrate_network(index: int) -> FittedResponse:
                term = strategy.build_term(individuals[index : index + 1], index, context.study)
                network = fit_network(
                    [term], WEAK_RIDGE, response, context.study.covariates, train_masks[index]
                )
                return FittedResponse([network])

            fits = task.comm.broadcast_from_root(lambda: [*map(calibrate_network, range(len(folds)))])
            adjustments = np.array([*map(summarize_adjustment, folds)])
        return SearchResult(
            fits, fitness, np.nanmax(fitness, axis=(1, 2)), adjustments, int(np.isfinite(fitness).sum())
        )


def _test_inputs(context: SearchContext, input_indices: list[int], networks: list[Network]) -> Findings:
    """Test the selected inputs, their pairs, and the sets of them that `networks` combine."""
    study, sources = context.study, context.candidates.input_indices
    loci = [np.flatnonzero(sources == index).tolist() for index in input_indices]
    members = sorted(chain(*loci))
    joined_sets = {
        subset
        for names in {names for network in networks for names in _list_addend_inputs(network)}
        for order in range(2, MAX_ORDER + 1)
        for subset in combinations(
            [member for member in members if study.input_names[sources[member]] in names], order
        )
    }
    all_samples = np.ones(study.sample_count, bool)
    responses = get_trait_model(study.trait).build_responses(study.trait.values)
    null_fits = [context.fit_null_models(response, [all_samples])[0] for response in responses]
    main_effects = [create_term([member], True) for member in members]
    tester, sets = context.create_tester({}), sorted({*joined_sets, *combinations(members, 2)})
    offsets = [np.zeros(study.sample_count)] * len(responses)
    terms = [
        term
        for model in create_comparisons(context, null_fits, offsets, main_effects)
        for term in InteractionSelector(tester, _MAX_CONDITIONING_E_VALUE).select_terms(model, sets).terms
    ]
    comparisons = create_comparisons(context, null_fits, offsets, terms)
    set_tests = assess_sets(comparisons, tester, members, joined_sets)
    return Findings(assess_loci(comparisons, tester, loci, set_tests), set_tests)


def _list_addend_inputs(network: Network) -> list[frozenset[str]]:
    """Return the inputs under each operand of the root node, which is a sum."""
    stack: list[frozenset[str]] = []
    for node in network.nodes[:-1]:
        if node.unit == Unit.INPUT:
            stack.append(frozenset([network.features[node.argument].input]))
        else:
            operand_count = 0 if node.unit == Unit.CONSTANT else node.argument
            stack.append(frozenset().union(*(stack.pop() for _ in range(operand_count))))
    return stack
