"""The default analysis: background and main effects first, then interactions in what they leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from islands.methods.networks.conditioning import FoldConditioner, FoldState, unpack_terms
from islands.methods.networks.context import SearchContext
from islands.methods.networks.final_search import FoldEvidence
from islands.methods.networks.final_selection import select_final_model
from islands.methods.networks.guided import GuidedStrategy
from islands.methods.networks.pipeline import (
    CROSS_VALIDATION,
    Pipeline,
    SearchResult,
    Selection,
    summarize_adjustment,
)
from islands.methods.networks.response_fit import fit_response
from islands.model import Model
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.task_map import map_items, share_items
from islands.preprocessing.null_model import NullModelFit
from islands.stats.terms import Term
from islands.traits.families import Response

_STAGE_COUNT = 4  # equal parts of the progress: main effects, screen, evolution, later rounds


@dataclass(frozen=True)
class ConditionalSearchResult(SearchResult):
    evidence: FoldEvidence


@dataclass(frozen=True)
class _RoundResult:
    """The screen and the evolution of one fold."""

    screened_sets: list[tuple[int, ...]]  # the shortlist's pairs, and its triples if all were screened
    evolved_terms: list[Term]  # empty if the best network does not beat the empty model
    fitness: np.ndarray  # [demes, generations + 1]


class ConditionalPipeline(Pipeline):
    def search_folds(
        self,
        task: Task,
        context: SearchContext,
        index: int,
        response: Response,
        train_masks: list[np.ndarray],
    ) -> SearchResult:
        with share_items(
            task,
            "Fitting the null models",
            train_masks,
            lambda mask: context.fit_null_models(response, [mask])[0],
        ) as null_fits:
            conditioners = [FoldConditioner(context, null_fit) for null_fit in null_fits]
            return _FoldSearch(self, context, response, conditioners).run(task, (CROSS_VALIDATION, index))

    def select_model(
        self, task: Task, context: SearchContext, searches: Sequence[SearchResult], fold_models: list[Model]
    ) -> Selection:
        evidence = [search.evidence for search in searches if isinstance(search, ConditionalSearchResult)]
        return select_final_model(task, context, evidence, fold_models)

    def evolve_terms(
        self,
        task: Task,
        context: SearchContext,
        stream_key: tuple[int, ...],
        folds: list[NullModelFit],
        seeds: list[np.ndarray],
    ) -> tuple[list[list[Term]], np.ndarray]:
        """Evolve networks on the residuals of `folds` from their `seeds`, with the streams `stream_key`.

        Returns the terms of each fold's best network, and the fitness as [folds, demes, generations + 1].
        """
        strategy = GuidedStrategy(context.settings, context.grammar, context.candidates, folds)
        strategy.set_seed_sets(seeds)
        individuals, fitness = context.evolve_demes(task, stream_key, strategy, len(folds))
        networks = (
            strategy.extract_terms(individuals[index : index + 1], index) for index in range(len(folds))
        )
        return [[*filter(context.allows_term, terms)] for terms in networks], fitness


@dataclass(frozen=True)
class _FoldSearch:
    """The search for one response. No fold depends on another, which has seen its held-out samples."""

    pipeline: ConditionalPipeline
    context: SearchContext
    response: Response
    conditioners: list[FoldConditioner]

    def run(self, task: Task, stream_key: tuple[int, ...]) -> ConditionalSearchResult:
        fold_count = len(self.conditioners)
        arrays = map_items(
            task.create_subtask("main effects", 0, _STAGE_COUNT),
            "Selecting main effects",
            fold_count,
            lambda index: self.conditioners[index].fit_additive_model().to_arrays(),
        )
        states = [*map(FoldState.from_arrays, arrays)]
        first_rounds = self._run_first_round(task, stream_key, states)
        generation_count = sum(result.fitness.size for result in first_rounds)
        screened_sets = {members for result in first_rounds for members in result.screened_sets}
        results = dict(enumerate(first_rounds))
        for round_index in count(1):
            round_task = task.create_subtask("later", 3, _STAGE_COUNT).create_round(round_index - 1)
            self._add_interactions(
                round_task.create_subtask("interactions", 0, fold_count + 1), states, results
            )
            results = {
                index: self._run_later_round(
                    round_task.create_subtask(f"fold {index}", index + 1, fold_count + 1),
                    (*stream_key, round_index, index),
                    index,
                    states[index],
                )
                for index in results
                if states[index].needs_screen and self._has_pair_screen
            }
            generation_count += sum(result.fitness.size for result in results.values())
            if not results:
                break

        local_fits = {
            index: fit_response(self.conditioners[index], self.response, states[index])
            for index in task.comm.get_local_indices(0, fold_count)
        }
        gathered_fits = {index: fit for fits in task.comm.gather(local_fits) for index, fit in fits.items()}
        adjustments = np.array(
            [summarize_adjustment(conditioner.null_fit) for conditioner in self.conditioners]
        )
        adjustments[:, -1] = [state.pair_inflation for state in states]
        return ConditionalSearchResult(
            task.comm.broadcast_from_root(lambda: [gathered_fits[index] for index in range(fold_count)]),
            np.array([result.fitness for result in first_rounds]),
            np.array([state.fitness for state in states], np.float32),
            adjustments,
            generation_count,
            FoldEvidence([state.terms[len(state.main_effects) :] for state in states], sorted(screened_sets)),
        )

    @property
    def _has_pair_screen(self) -> bool:
        return self.context.get_screen_orders(self.context.candidates)[0] >= 2

    def _run_first_round(
        self, task: Task, stream_key: tuple[int, ...], states: list[FoldState]
    ) -> list[_RoundResult]:
        """A fold uses the pass that all folds share, unless conditioning has changed its residuals much."""
        context = self.context
        order, _ = context.get_screen_orders(context.candidates)
        has_own_pass = [state.needs_screen and self._has_pair_screen for state in states]
        uses_shared_pass = [order > 2 or (order > 0 and not has_own) for has_own in has_own_pass]
        seed_lists = [[context.encode_known_sets()] for _ in states]
        screen_task = task.create_subtask("screen", 1, _STAGE_COUNT)
        with task.comm.share_on_node(
            lambda: [
                conditioner.create_residual_fit(state)
                for conditioner, state in zip(self.conditioners, states, strict=True)
            ]
        ) as folds:
            for index in np.flatnonzero(has_own_pass).tolist():
                subtask = screen_task.create_subtask(f"fold {index}", index, 2 * len(folds))
                seed_lists[index].append(context.screen_residuals(subtask, folds[index]))
            if any(uses_shared_pass):
                subtask = screen_task.create_subtask("shared", any(has_own_pass), 1 + any(has_own_pass))
                shortlists = context.screen_candidates(subtask, folds, self.response)
                for index in np.flatnonzero(uses_shared_pass).tolist():
                    seed_lists[index].append(shortlists[index])
            seeds = [np.concatenate(seed_list) for seed_list in seed_lists]
            return self._evolve_folds(
                task.create_subtask("evolution", 2, _STAGE_COUNT), stream_key, folds, seeds
            )

    def _run_later_round(
        self, task: Task, stream_key: tuple[int, ...], index: int, state: FoldState
    ) -> _RoundResult:
        with task.comm.share_on_node(lambda: self.conditioners[index].create_residual_fit(state)) as fold:
            seeds = self.context.screen_residuals(task.create_subtask("screen", 0, 2), fold)
            return self._evolve_folds(task.create_subtask("evolution", 1, 2), stream_key, [fold], [seeds])[0]

    def _evolve_folds(
        self, task: Task, stream_key: tuple[int, ...], folds: list[NullModelFit], seeds: list[np.ndarray]
    ) -> list[_RoundResult]:
        terms, fitness = self.pipeline.evolve_terms(task, self.context, stream_key, folds, seeds)
        max_order = 3 if self.context.get_screen_orders(self.context.candidates)[0] > 2 else 2
        screened_sets: list[list[tuple[int, ...]]] = [
            [members for members in unpack_terms(sets) if 2 <= len(members) <= max_order] for sets in seeds
        ]
        return [_RoundResult(*result) for result in zip(screened_sets, terms, fitness, strict=True)]

    def _add_interactions(
        self, task: Task, states: list[FoldState], results: dict[int, _RoundResult]
    ) -> None:
        """Update `states` with the `results` of a round, by fold index."""
        fold_indices = list(results)

        def update_state(item_index: int) -> TaskState:
            index = fold_indices[item_index]
            state, result = states[index], results[index]
            fitness = float(np.nanmax(result.fitness))
            # A rejected network counts only if there is nothing else, so that null traits do not tie at 0.
            if state.terms:
                fitness = max(fitness, 0.0)
            return (
                self.conditioners[index]
                .add_interactions(state, result.evolved_terms, fitness, result.screened_sets)
                .to_arrays()
            )

        for index, arrays in zip(
            fold_indices, map_items(task, "Testing interactions", len(results), update_state), strict=True
        ):
            states[index] = FoldState.from_arrays(arrays)
