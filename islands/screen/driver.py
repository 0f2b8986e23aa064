"""Distributes the screen over the ranks, with checkpoints. All ranks must call each method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from islands.kernels.cell_counts import StratifiedGenotypes
from islands.kernels.exhaustive import TopKHeap
from islands.parallel.checkpoint import Task, TaskState
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.null_model import NullModelFit
from islands.screen.devices import Devices
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import ClassPass, ScreenPass, plan_residual_pass
from islands.screen.search_space import SET_NAMES
from islands.screen.shortlist import TOP_K, build_shortlists
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import create_heap, merge_heaps
from islands.stats.set_space import SetSpace


@dataclass(frozen=True)
class Screen:
    """The screen of the sets `space` of `candidates`, on `devices`."""

    candidates: Candidates
    space: SetSpace
    devices: Devices

    def shortlist_folds(
        self,
        task: Task,
        folds: Sequence[NullModelFit],
        passes: Sequence[ScreenPass | ClassPass],
        exhaustive_order: int,
        max_order: int,
    ) -> TaskState:
        """Shortlist sets for each of `folds`, as the checkpointed `task`.

        All sets up to `exhaustive_order` are scored in each of `passes`, and the best are extended up to
        `max_order`. The root rank gets "sets": int32[folds, sets, MAX_ORDER].
        """
        if exhaustive_order >= 2:
            sets_by_fold = self._run_passes(
                task.create_subtask("passes", 0, 2), passes, range(2, exhaustive_order + 1)
            )
        else:
            sets_by_fold = [[] for _ in folds]
        subtask = task.create_subtask("shortlist", 1, 2)
        return {"sets": build_shortlists(subtask, self.candidates, folds, sets_by_fold, max_order)}

    def shortlist_residuals(self, task: Task, fold: NullModelFit, max_order: int) -> TaskState:
        """Shortlist sets against the residuals of `fold`, as the checkpointed `task`.

        All pairs are scored, and the best are extended up to `max_order`. The root rank gets "sets":
        int32[sets, MAX_ORDER].
        """
        pair_lists = []
        if self.space.count_sets(2):
            pair_lists = [
                *self.run_pass(task.create_subtask("pass", 0, 2), plan_residual_pass(fold), [2], TOP_K)["2"]
            ]
        subtask = task.create_subtask("shortlist", 1, 2)
        return {"sets": build_shortlists(subtask, self.candidates, [fold], [pair_lists], max_order)[0]}

    def run_pass(self, task: Task, screen_pass: ScreenPass, orders: Sequence[int], top_k: int) -> TaskState:
        """Score all sets of each of `orders` in `screen_pass`, as the checkpointed `task`.

        Returns int32[folds, `top_k`, order], best first and padded with -1, under the key `str(order)`.
        """
        return self._run_joint_pass(task, [screen_pass], orders, top_k)

    def _run_joint_pass(
        self, task: Task, passes: Sequence[ScreenPass], orders: Sequence[int], top_k: int
    ) -> TaskState:
        """As `run_pass`, for the `passes` of several responses. It returns the folds of each in turn."""
        sets_by_order, planes = {}, self.candidates.packed_inputs.planes
        responses = [build_stratified_genotypes(planes, self.space.indices, part) for part in passes]
        for index, order in enumerate(orders):
            state = task.create_subtask(f"order {order}", index, len(orders)).run_cached(
                partial(self._find_top_sets, responses=responses, order=order, top_k=top_k)
            )
            sets_by_order[str(order)] = state["sets"]
        return sets_by_order

    def _run_passes(
        self, task: Task, passes: Sequence[ScreenPass | ClassPass], orders: range
    ) -> list[list[np.ndarray]]:
        """Return the top sets by fold, then by order."""
        sets_by_fold: list[list[np.ndarray]] = []
        for index, screen_pass in enumerate(passes):
            subtask = task.create_subtask(f"pass {index}", index, len(passes))
            name, parts, own_index = (
                screen_pass if isinstance(screen_pass, ClassPass) else (subtask.name, [screen_pass], 0)
            )
            sets_by_order = replace(subtask, name=name, repetition=(index, len(passes))).run_cached(
                partial(self._run_joint_pass, passes=parts, orders=orders, top_k=TOP_K)
            )
            own_sets = (np.split(sets_by_order[str(order)], len(parts))[own_index] for order in orders)
            sets_by_fold += map(list, zip(*own_sets, strict=True))
        return sets_by_fold

    def _find_top_sets(
        self, task: Task, responses: Sequence[StratifiedGenotypes], order: int, top_k: int
    ) -> TaskState:
        comm, enumeration = task.comm, SetEnumeration(self.space, order)
        scorer, worker_index, worker_count = self.devices.assign_scorer(
            responses, order, self.space.count_sets(order)
        )
        heap = create_heap(sum(len(response.held_out_segments) for response in responses), top_k)
        if snapshot := task.get_saved_state():
            heap = TopKHeap(snapshot["gain"].copy(), snapshot["key"].copy())

        def create_snapshot() -> TaskState:
            heaps = comm.gather(heap)
            return merge_heaps(heaps, top_k)._asdict() if heaps else {}

        def score_local_batches(start: int, stop: int) -> None:
            if scorer:
                scorer.score_sets(
                    enumeration.list_prefixes(range(start + worker_index, stop, worker_count)), heap
                )

        task.run_batches(
            f"Screening {SET_NAMES[order]}",
            enumeration.batch_count,
            score_local_batches,
            create_snapshot,
            enumeration.get_completed_fraction,
            worker_count,
        )
        merged = create_snapshot()
        return {"sets": enumeration.decode_sets(TopKHeap(**merged))} if merged else {}
