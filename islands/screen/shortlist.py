"""Reduces the screen's top sets to the shortlist that guides evolution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from islands.kernels.term_set import MAX_ORDER
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.task_map import map_items
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.null_model import NullModelFit, compute_input_gains

TOP_K = 256  # sets of each order, before LD proxies of better sets are dropped
SHORTLIST_SIZES = (0, 24, 24, 12, 6, 3)  # by order: large tables are expensive to train, and seldom causal
_EXTENSION_BUDGET = 40_000  # sets scored for each order beyond the exhaustive ones
_MIN_BASE_SETS, _MAX_BASE_SETS = 4, 24  # sets that are extended at each order
_EXTENSIONS_PER_BASE = 3
_CALLS_PER_ITEM = 50_000_000  # the unit of work that is divided over the ranks
_EXTRA_DF_PENALTY = 3  # approximate chi-square cost of the additional degree of freedom of a test by levels


def find_top_inputs(candidates: Candidates, fold: NullModelFit, count: int) -> np.ndarray:
    """Return the `count` `candidates` with the largest marginal effects in `fold`, as int[count, 1]."""
    by_levels, by_trend = compute_input_gains(candidates.packed_inputs, np.empty(0, int), fold.training)
    gains = np.maximum(by_levels - _EXTRA_DF_PENALTY, by_trend).clip(0)
    return _find_top_indices(gains, count)[:, None]


def build_shortlists(
    task: Task,
    candidates: Candidates,
    folds: Sequence[NullModelFit],
    exhaustive_sets: Sequence[Sequence[np.ndarray]],
    max_order: int,
) -> np.ndarray:
    """Return the best sets of `candidates` in each of `folds`: int32[folds, sets, MAX_ORDER] padded with -1.

    `exhaustive_sets` holds each fold's top pairs, triples and so on; the best are then extended one input at
    a time, up to `max_order`. A shortlist has the best set of each order, then the second best, and so on.
    All ranks of the checkpointed `task` must call this.
    """
    shortlists = np.full((len(folds), max(SHORTLIST_SIZES), MAX_ORDER, MAX_ORDER), -1, np.int32)
    exhaustive_order = 1 + len(exhaustive_sets[0])
    step_count = 1 + max(max_order - exhaustive_order, 0)
    sets_by_fold = [np.empty((1, 0), int)] * len(folds)
    for order in range(1, max(max_order, exhaustive_order) + 1):
        if 1 < order <= exhaustive_order:
            sets_by_fold = [fold_sets[order - 2] for fold_sets in exhaustive_sets]
        else:
            step = max(order - exhaustive_order, 0)
            subtask = replace(
                task.create_subtask(str(order), step, step_count), repetition=(step, step_count)
            )
            sets_by_fold = _extend_sets(subtask, candidates, folds, sets_by_fold)
        sets_by_fold = [_drop_proxy_sets(sets, candidates) for sets in sets_by_fold]
        for shortlist, sets in zip(shortlists, sets_by_fold, strict=True):
            top_sets = sets[: SHORTLIST_SIZES[order]]
            shortlist[: len(top_sets), order - 1, :order] = top_sets
    return shortlists.reshape(len(folds), -1, MAX_ORDER)


def count_base_sets(candidate_count: int) -> int:
    """Return the most sets of one order that a fold extends, by a pass over `candidate_count` candidates."""
    return min(max(_EXTENSION_BUDGET // candidate_count, _MIN_BASE_SETS), _MAX_BASE_SETS)


def _find_top_indices(gains: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest non-negative `gains`, largest first."""
    count = min(count, len(gains))
    threshold = np.partition(gains, -count)[-count]
    indices = np.flatnonzero((gains >= threshold) & (gains >= 0))
    return indices[np.argsort(-gains[indices], kind="stable")[:count]]


def _drop_proxy_sets(sets: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Keep the first of each group of `sets` whose inputs lie in the same LD blocks."""
    sets = sets[sets[:, 0] >= 0]
    _, first_indices = np.unique(np.sort(candidates.ld_blocks[sets], axis=1), axis=0, return_index=True)
    return sets[np.sort(first_indices)]


def _extend_sets(
    task: Task, candidates: Candidates, folds: Sequence[NullModelFit], sets_by_fold: list[np.ndarray]
) -> list[np.ndarray]:
    """Add one input to each fold's first sets, on all ranks, and sort its extended sets by gain."""
    base_count, order = count_base_sets(len(candidates)), sets_by_fold[0].shape[1] + 1
    bases = [(index, base_set) for index, sets in enumerate(sets_by_fold) for base_set in sets[:base_count]]
    item_size = -(-_CALLS_PER_ITEM // (len(candidates) * candidates.sample_count))

    def extend_item(item_index: int) -> TaskState:
        rows = [
            (index, *row)
            for index, base_set in bases[item_index * item_size :][:item_size]
            for row in _extend_set(base_set, candidates, folds[index])
        ]
        return {"rows": np.array(rows, float)}

    items = map_items(task, "Extending the best sets", -(-len(bases) // item_size), extend_item)
    rows = np.array(sorted(row for item in items for row in item["rows"].tolist())).reshape(-1, order + 2)
    return [rows[rows[:, 0] == index, 2:].astype(int) for index in range(len(folds))]


def _extend_set(base_set: np.ndarray, candidates: Candidates, fold: NullModelFit) -> list[tuple[float, ...]]:
    """Return the best extensions of `base_set`, each as a sort key followed by its inputs."""
    if not len(base_set):
        return [*enumerate(find_top_inputs(candidates, fold, TOP_K)[:, 0])]
    gains = compute_input_gains(candidates.packed_inputs, base_set, fold.training)[0]
    added_inputs = _find_top_indices(gains, _EXTENSIONS_PER_BASE)
    return [(-gains[added], *sorted([*base_set, added])) for added in added_inputs]
