"""What all searches of one run share, and the two collective steps: the screen and the evolution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islands.config.presets import PRESETS
from islands.config.search import ResolvedSearchConfig
from islands.data.study import Study
from islands.evolution.deme import unpack_individuals
from islands.evolution.island_model import DemeEvolver, IslandConfig, IslandModel
from islands.kernels.genomes import INDIVIDUAL
from islands.kernels.nodes import Grammar
from islands.kernels.term_set import MAX_ORDER
from islands.parallel.checkpoint import Task
from islands.polygenic.background import BackgroundModel
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.ld import estimate_test_count, find_tag_snps
from islands.preprocessing.null_model import AdjustmentDesign, NullModelFit, fit_null_model
from islands.screen.driver import Screen
from islands.screen.passes import ClassPass, ScreenPass, plan_passes
from islands.screen.search_space import choose_exhaustive_order, compute_max_order
from islands.stats.anchored_families import AnchoredFamilies
from islands.stats.interactions import InteractionTester
from islands.stats.multiple_testing import SetFamilies
from islands.stats.set_space import SetSpace
from islands.stats.terms import Term, get_members
from islands.traits.families import Response

_SLOW_GENERATION_CALL_COUNT = 10**8  # a generation may score all inputs several times in each fold


def create_island_config(settings: ResolvedSearchConfig, fold_count: int) -> IslandConfig:
    """Extract the island model's parameters from `settings`, for `fold_count` training sets."""
    return IslandConfig(
        fold_count=fold_count,
        deme_count=settings.demes,
        population_size=settings.population,
        generation_count=settings.generations,
        migration_interval=settings.migrate_every,
        seed=settings.seed,
    )


class SharedClasses(NamedTuple):
    """The responses of a trait with several classes, whose searches share one pass of the screen."""

    task_name: str
    responses: list[Response]


@dataclass(frozen=True)
class SearchContext:
    study: Study
    settings: ResolvedSearchConfig
    grammar: Grammar
    candidates: Candidates
    adjustment_design: AdjustmentDesign
    background: BackgroundModel
    known_sets: list[tuple[int, ...]]  # indices of the study's inputs
    screen: Screen
    classes: SharedClasses | None = None

    @property
    def set_space(self) -> SetSpace:
        """The sets that may be tested as interactions."""
        return self.screen.space

    @cached_property
    def effective_input_count(self) -> int:
        """The number of independent tests that the candidates amount to, given LD."""
        snp_count = self.study.variant_count
        return (
            estimate_test_count(self._snp_planes, self.study.sample_count) + len(self.candidates) - snp_count
        )

    @cached_property
    def observed_masks(self) -> dict[int, np.ndarray]:
        """By candidate, the samples in which a non-genetic input with missing values is observed."""
        is_observed, first = ~np.isnan(self.study.non_genetic_inputs.values), self.study.variant_count
        rows = enumerate(self.candidates.input_indices[first:] - first, first)
        return {candidate: is_observed[row] for candidate, row in rows if not is_observed[row].all()}

    def get_screen_orders(self, candidates: Candidates) -> tuple[int, int]:
        """Return the set sizes up to which `candidates` are screened exhaustively, and by extension.

        Both are 0 if there is no screen.
        """
        requested_order, shape = self.settings.screen_order, (len(candidates), candidates.sample_count)
        if not PRESETS[self.settings.preset].has_screen or requested_order == 0:
            return 0, 0
        if requested_order is None and self.study.sequence_encoder:
            requested_order = 2
        exhaustive_order = min(requested_order or choose_exhaustive_order(*shape), len(candidates))
        return exhaustive_order, max(exhaustive_order, compute_max_order(*shape))

    def allows_term(self, term: Term) -> bool:
        """Return whether `term` is a main effect, or an interaction that --anchors does not exclude."""
        return (
            len(term) == 1 or not self.settings.has_anchors or self.set_space.includes_set(get_members(term))
        )

    def fit_null_models(self, response: Response, train_masks: Sequence[np.ndarray]) -> list[NullModelFit]:
        """Fit `response` without inputs in each of `train_masks`, with one sample of each genome."""
        masks = [mask & self.study.independent_mask for mask in train_masks]
        return [fit_null_model(self.candidates, response, mask, self.adjustment_design) for mask in masks]

    def create_tester(self, anchors: Mapping[int, float], inflation: float = 1.0) -> InteractionTester:
        """Create a tester whose second family is that of `anchors`, dividing statistics by `inflation`."""
        chromosomes, padding = self.study.variants.chromosome, len(self.candidates) - self.study.variant_count
        return InteractionTester(
            self._create_families(anchors),
            np.concatenate([np.where(chromosomes == "0", "", chromosomes), np.full(padding, "")]),
            self.candidates.input_indices < self.study.variant_count,
            inflation,
            tests_tables=self.settings.encoding == "dummy",
        )

    def screen_candidates(self, task: Task, folds: list[NullModelFit], response: Response) -> np.ndarray:
        """Screen the candidates against `response` in all `folds` at once, as the checkpointed `task`.

        Returns the shortlists, int32[folds, sets, MAX_ORDER].
        """
        orders = self.get_screen_orders(self.candidates)
        passes = task.comm.broadcast_from_root(lambda: self._plan_passes(folds, response))
        return task.run_cached(lambda subtask: self.screen.shortlist_folds(subtask, folds, passes, *orders))[
            "sets"
        ]

    def screen_residuals(self, task: Task, fold: NullModelFit) -> np.ndarray:
        """Screen pairs of tag SNPs against the residuals of `fold`, as the checkpointed `task`.

        Returns the shortlist, int32[sets, MAX_ORDER].
        """
        _, max_order = self.get_screen_orders(self.candidates)
        return task.run_cached(lambda subtask: self.tag_screen.shortlist_residuals(subtask, fold, max_order))[
            "sets"
        ]

    def evolve_demes(
        self, task: Task, stream_key: tuple[int, ...], evolver: DemeEvolver, fold_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evolve `fold_count` folds with `evolver` and the random streams `stream_key`, as `task`.

        Returns each fold's best individual, and the fitness as [folds, demes, generations + 1].
        """
        is_slow = len(self.candidates) * self.study.sample_count >= _SLOW_GENERATION_CALL_COUNT
        config = replace(create_island_config(self.settings, fold_count), is_generation_slow=is_slow)
        state = task.run_cached(
            lambda subtask: IslandModel(task.comm, evolver, config, stream_key).evolve(subtask)
        )
        individuals = np.zeros(fold_count, INDIVIDUAL)
        unpack_individuals(state["best_individuals"], individuals)
        return individuals, state["fitness"]

    def encode_known_sets(self) -> np.ndarray:
        """Return the known sets as candidate indices: int32[sets, MAX_ORDER], padded with -1."""
        sets = np.full((len(self.known_sets), MAX_ORDER), -1, np.int32)
        for row, known_set in zip(sets, self.known_sets, strict=True):
            candidate_indices = np.flatnonzero(np.isin(self.candidates.input_indices, known_set))[:MAX_ORDER]
            row[: len(candidate_indices)] = candidate_indices
        return sets

    def _plan_passes(self, folds: list[NullModelFit], response: Response) -> Sequence[ScreenPass | ClassPass]:
        passes = plan_passes(folds, response, self.adjustment_design)
        if not self.classes or len(passes) > 1:
            return passes
        task_name, responses = self.classes
        parts = [plan_passes(folds, other, self.adjustment_design)[0] for other in responses]
        return [ClassPass(task_name, parts, [other is response for other in responses].index(True))]

    def _create_families(self, anchors: Mapping[int, float]) -> SetFamilies:
        if not self.settings.has_anchors:
            return SetFamilies(self.effective_input_count, anchors)
        return AnchoredFamilies(self.effective_input_count, anchors, self.set_space, self._partner_fraction)

    @cached_property
    def _partner_fraction(self) -> float:
        """The effective number of partners, given LD, over their number."""
        partners = np.sort(self.set_space.partners)
        if len(partners) == len(self.candidates):
            return self.effective_input_count / len(partners)
        snps = partners[partners < self.study.variant_count]
        return 1 + (estimate_test_count(self._snp_planes[snps], self.study.sample_count) - len(snps)) / len(
            partners
        )

    @property
    def _snp_planes(self) -> np.ndarray:
        return self.candidates.packed_inputs.planes[: self.study.variant_count]

    @cached_property
    def tag_screen(self) -> Screen:
        if self.settings.has_anchors:  # the tag of a partner may be no partner
            return self.screen
        tag_snps = find_tag_snps(self._snp_planes, self.study.sample_count)
        tags = np.r_[tag_snps, self.study.variant_count : len(self.candidates)]
        return replace(self.screen, space=SetSpace.create_complete(tags))
