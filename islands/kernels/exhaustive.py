"""The exhaustive screen: score every input set of one order, for all folds in one pass.

A fold's training table is the total minus the table of one segment of the samples. A set is a prefix of
inputs plus one later input; the 16 lanes hold 16 later inputs.

Short names in the formulas: n is a sample count, s a sum of scores and d a sum of mean-centered scores.
A digit after them is the level of the lane's input.
"""

from typing import NamedTuple

import numpy as np

from islands.kernels.cell_counts import (
    COUNT,
    SUM,
    TILE_SIZE,
    CellRuns,
    StratifiedGenotypes,
    count_runs,
    get_slot,
    list_runs,
    pack_tile,
    sum_cells,
    sum_runs,
)
from islands.kernels.contingency import compute_cell_indices
from islands.kernels.jit import jit_entry, jit_inline, jit_internal
from islands.kernels.simd import (
    LANES,
    Vector,
    extract_lane,
    load_vector,
    pack_mask,
    select_lanes,
    store_vector,
    to_floats,
)

PREFIX_BLOCK_SIZE = 64  # prefixes that share one pass over the tiles
_PAIR_CELL_COUNT = 3  # of the prefix
_BOUND_MARGIN = 1.0001  # keeps rounding error in the upper bound from discarding a set


class PrefixList(NamedTuple):
    """Sets, as prefixes that each have a range of a list of last inputs. `starts` and `stops` ascend."""

    inputs: np.ndarray  # int64[prefixes, order - 1]
    ranks: np.ndarray  # int64[prefixes]: their indices in the full enumeration
    starts: np.ndarray  # int64[prefixes]
    stops: np.ndarray  # int64[prefixes]


class ScreenWorkspace(NamedTuple):
    """Scratch arrays."""

    runs: CellRuns  # of each prefix of a block, and last of all samples
    rows: np.ndarray  # int64[TILE_SIZE]: in `planes`, of one prefix or tile
    words: np.ndarray  # uint32[32, LANES]
    tile: np.ndarray  # uint32[samples + 1, LANES]
    sums: np.ndarray  # float32[segments + 1, cells, 2]: n and s of one prefix alone
    counts: np.ndarray  # uint32[runs, 8, LANES]: of one prefix and tile
    joint: np.ndarray  # float32[segments + 1, slots - 1, 4, LANES]: n1, s1, n2, s2 of one prefix and field
    base: np.ndarray  # float32[prefixes, folds, slots, 2]: n and d of each prefix alone
    base_statistic: np.ndarray  # float32[prefixes, folds]
    margins: np.ndarray  # float32[fields, folds, 5, LANES]: n1, d1, n2, d2 and statistic of each input alone
    table: np.ndarray  # float32[cells, 6, LANES]: n, d, n1, d1, n2, d2 of one fold


class TopKHeap(NamedTuple):
    """For each fold, a min-heap of the best sets. Ties in gain go to the lower key."""

    gain: np.ndarray  # float32[folds, top_k]
    key: np.ndarray  # int64[folds, top_k]: the prefix's rank * the number of inputs + the last input


@jit_internal
def _push_to_heap(gains: np.ndarray, keys: np.ndarray, gain: float, key: int) -> None:
    """Replace the root by (`gain`, `key`) if that ranks higher, and sift it down."""
    if (gain, -key) <= (gains[0], -keys[0]):
        return
    index = 0
    while 2 * index + 1 < len(gains):
        child = 2 * index + 1
        if child + 1 < len(gains) and (gains[child + 1], -keys[child + 1]) < (gains[child], -keys[child]):
            child += 1
        if (gain, -key) <= (gains[child], -keys[child]):
            break
        gains[index], keys[index] = gains[child], keys[child]
        index = child
    gains[index], keys[index] = gain, key


@jit_internal
def _prepare_prefix(
    genotypes: StratifiedGenotypes, prefix: np.ndarray, workspace: ScreenWorkspace, index: int
) -> None:
    """Fill entry `index` of the runs, `base` and `base_statistic` of `workspace` for `prefix`."""
    runs, sums, base = workspace.runs, workspace.sums, workspace.base[index]
    for position in range(len(prefix)):
        workspace.rows[position] = genotypes.inputs[prefix[position]]
    compute_cell_indices(genotypes.planes, workspace.rows, len(prefix), runs.cells)
    list_runs(genotypes, runs, index, not len(prefix))
    for fold, segment in enumerate(genotypes.held_out_segments):
        if _starts_response(genotypes, fold):
            sum_cells(genotypes, runs, genotypes.responses[fold], sums)
        statistic = np.float32(0)
        for slot in range(base.shape[1]):
            cell = get_slot(slot, runs.largest_cell[index], base.shape[1])
            n = sums[-1, cell, COUNT] - sums[segment, cell, COUNT]
            d = sums[-1, cell, SUM] - sums[segment, cell, SUM] - n * genotypes.mean[fold]
            base[fold, slot, COUNT], base[fold, slot, SUM] = n, d
            statistic += d * d / (n + genotypes.ridge[fold])
        workspace.base_statistic[index, fold] = statistic


@jit_inline
def _starts_response(genotypes: StratifiedGenotypes, fold: int) -> bool:
    return not fold or genotypes.responses[fold] != genotypes.responses[np.uint64(fold - 1)]


@jit_inline
def _sum_field(
    genotypes: StratifiedGenotypes, workspace: ScreenWorkspace, index: int, field: int, fold: int
) -> None:
    """Fill `workspace.joint` for prefix `index` and `field`, unless `fold` has the previous one's scores."""
    if _starts_response(genotypes, fold):
        scores = genotypes.scores[np.uint64(genotypes.responses[fold])]
        sum_runs(workspace.counts, workspace.runs, index, field, scores, workspace.joint)


@jit_inline
def _get_training_level(
    counts: np.ndarray, held_out_segment: int, cell: int, level: int, mean: float
) -> tuple[Vector, Vector]:
    """Return the lanes' n and d at `level` within `cell`, excluding `held_out_segment`."""
    total_row, count_offset = len(counts) - 1, 2 * (level - 1) * LANES
    sum_offset = count_offset + LANES
    total_count = load_vector(counts, (total_row, cell, 0, count_offset))
    total_sum = load_vector(counts, (total_row, cell, 0, sum_offset))
    n = total_count - load_vector(counts, (held_out_segment, cell, 0, count_offset))
    s = total_sum - load_vector(counts, (held_out_segment, cell, 0, sum_offset))
    return n, s - n * mean


@jit_inline
def _compute_sum_of_squares(
    n: Vector, d: Vector, n1: Vector, d1: Vector, n2: Vector, d2: Vector, ridge: float
) -> Vector:
    """Sum d^2 / (n + ridge) over a cell's three levels, with a common denominator: division is expensive."""
    d0, n0 = d - d1 - d2, (n + ridge) - n1 - n2
    n1, n2 = n1 + ridge, n2 + ridge
    n1_n2 = n1 * n2
    return (d0 * d0 * n1_n2 + n0 * (d1 * d1 * n2 + d2 * d2 * n1)) / (n0 * n1_n2)


@jit_inline
def _compute_statistic(
    genotypes: StratifiedGenotypes,
    workspace: ScreenWorkspace,
    index: int,
    field: int,
    fold: int,
    cell_count: int,
    store_table: bool,
) -> Vector:
    """Return each lane's between-cell sum of squares. The last slot is the margins minus the other slots."""
    segment, mean = genotypes.held_out_segments[fold], genotypes.mean[fold]
    base, margins = workspace.base[np.uint64(index), np.uint64(fold)], workspace.margins
    remaining_n1, remaining_d1 = (
        load_vector(margins, (field, fold, 0, 0)),
        load_vector(margins, (field, fold, 1, 0)),
    )
    remaining_n2, remaining_d2 = (
        load_vector(margins, (field, fold, 2, 0)),
        load_vector(margins, (field, fold, 3, 0)),
    )
    statistic = to_floats(0)
    for slot in range(cell_count):
        n1, d1, n2, d2 = remaining_n1, remaining_d1, remaining_n2, remaining_d2
        if slot < cell_count - 1:
            n1, d1 = _get_training_level(workspace.joint, segment, slot, 1, mean)
            n2, d2 = _get_training_level(workspace.joint, segment, slot, 2, mean)
            remaining_n1, remaining_d1 = remaining_n1 - n1, remaining_d1 - d1
            remaining_n2, remaining_d2 = remaining_n2 - n2, remaining_d2 - d2
        n, d = base[slot, COUNT], base[slot, SUM]
        statistic += _compute_sum_of_squares(n, d, n1, d1, n2, d2, genotypes.ridge[fold])
        if store_table:
            cell = get_slot(slot, workspace.runs.largest_cell[index], cell_count)
            for column, vector in enumerate((to_floats(n), to_floats(d), n1, d1, n2, d2)):
                store_vector(workspace.table, (cell, column, 0), vector)
    return statistic


@jit_inline
def _sum_over_levels(table: np.ndarray, cell: int, stride: int, column: int) -> Vector:
    """Marginalize `column` of `table` over the prefix input whose levels are `stride` cells apart."""
    return (
        load_vector(table, (cell, column, 0))
        + load_vector(table, (cell + stride, column, 0))
        + load_vector(table, (cell + 2 * stride, column, 0))
    )


@jit_internal
def _push_candidate_sets(
    genotypes: StratifiedGenotypes,
    workspace: ScreenWorkspace,
    prefix_index: int,
    field: int,
    fold: int,
    lane_mask: int,
    first_key: int,
    tile_inputs: np.ndarray,
    heap: TopKHeap,
) -> None:
    """Push the sets in `lane_mask` to `heap`, each with its gain over its best drop-one subset."""
    statistic = _compute_statistic(
        genotypes, workspace, prefix_index, field, fold, len(workspace.table), True
    )
    best_subset, table, stride = to_floats(workspace.base_statistic[prefix_index, fold]), workspace.table, 1
    while stride < len(table):
        subset = to_floats(0)
        for cell in range(len(table)):
            if cell // stride % 3 == 0:
                n, d = _sum_over_levels(table, cell, stride, 0), _sum_over_levels(table, cell, stride, 1)
                n1, d1 = _sum_over_levels(table, cell, stride, 2), _sum_over_levels(table, cell, stride, 3)
                n2, d2 = _sum_over_levels(table, cell, stride, 4), _sum_over_levels(table, cell, stride, 5)
                subset += _compute_sum_of_squares(n, d, n1, d1, n2, d2, genotypes.ridge[fold])
        best_subset, stride = select_lanes(subset > best_subset, subset, best_subset), 3 * stride
    gain = statistic - best_subset
    for lane in range(LANES):
        if lane_mask >> lane & 1:
            key = first_key + tile_inputs[field * LANES + lane]
            _push_to_heap(heap.gain[fold], heap.key[fold], extract_lane(gain, lane), key)


@jit_internal
def _prepare_tile(
    genotypes: StratifiedGenotypes, workspace: ScreenWorkspace, tile_inputs: np.ndarray
) -> None:
    """Fill `workspace.tile` and `workspace.margins` for `tile_inputs`. The last of them pads the tile."""
    for position in range(TILE_SIZE):
        workspace.rows[position] = genotypes.inputs[tile_inputs[min(position, len(tile_inputs) - 1)]]
    pack_tile(genotypes.planes, workspace.rows, workspace.words, workspace.tile)
    all_samples = len(workspace.base) - 1
    count_runs(workspace.tile, workspace.runs, all_samples, workspace.counts)
    for field in range((len(tile_inputs) - 1) // LANES + 1):
        for fold, segment in enumerate(genotypes.held_out_segments):
            _sum_field(genotypes, workspace, all_samples, field, fold)
            n = workspace.base[all_samples, fold, 0, COUNT]
            n1, d1 = _get_training_level(workspace.joint, segment, 0, 1, genotypes.mean[fold])
            n2, d2 = _get_training_level(workspace.joint, segment, 0, 2, genotypes.mean[fold])
            statistic = _compute_sum_of_squares(n, np.float32(0), n1, d1, n2, d2, genotypes.ridge[fold])
            for column, vector in enumerate((n1, d1, n2, d2, statistic)):
                store_vector(workspace.margins, (field, fold, column, 0), vector)


@jit_inline
def _bound_gains(
    genotypes: StratifiedGenotypes, workspace: ScreenWorkspace, index: int, field: int, fold: int
) -> Vector:
    """Return upper bounds of the gains in `fold` of prefix `index` with the inputs of `field`."""
    _sum_field(genotypes, workspace, index, field, fold)
    # Any drop-one subset bounds the gain: the prefix and, for pairs, the lane's input.
    # Smaller subsets do not, because with a ridge a larger table may have a lower statistic.
    subset = to_floats(workspace.base_statistic[index, fold])
    if len(workspace.table) == _PAIR_CELL_COUNT:  # a constant, so that the loop over cells is unrolled
        statistic = _compute_statistic(genotypes, workspace, index, field, fold, _PAIR_CELL_COUNT, False)
        lane_statistic = load_vector(workspace.margins, (field, fold, 4, 0))
        subset = select_lanes(lane_statistic > subset, lane_statistic, subset)
    else:
        statistic = _compute_statistic(genotypes, workspace, index, field, fold, len(workspace.table), False)
    return statistic * _BOUND_MARGIN - subset


@jit_entry
def score_sets(
    genotypes: StratifiedGenotypes,
    prefixes: PrefixList,
    last_inputs: np.ndarray,
    workspace: ScreenWorkspace,
    heap: TopKHeap,
    marks: np.ndarray,
) -> None:
    """Score the sets `prefixes` of `last_inputs` in `genotypes`, and push the best to `heap`.

    Unless `marks` is empty, `heap` is not changed, and the sets that may enter it are marked instead. It is
    uint16[folds, prefixes, words], a bit for each of `last_inputs` from the first of `prefixes.starts` on.
    `prefixes` is one block: at most as many as `workspace` holds.
    """
    _prepare_prefix(genotypes, prefixes.inputs[0, :0], workspace, len(workspace.base) - 1)
    for index in range(len(prefixes.ranks)):
        _prepare_prefix(genotypes, prefixes.inputs[index], workspace, index)
    for tile_start in range(prefixes.starts[0], prefixes.stops[-1], TILE_SIZE):
        tile_inputs = last_inputs[tile_start : min(tile_start + TILE_SIZE, prefixes.stops[-1])]
        first_word = (tile_start - prefixes.starts[0]) // LANES
        _prepare_tile(genotypes, workspace, tile_inputs)
        for index in range(len(prefixes.ranks)):
            start = max(prefixes.starts[index] - tile_start, 0)
            stop = min(prefixes.stops[index] - tile_start, TILE_SIZE)
            if start >= stop:
                continue
            count_runs(workspace.tile, workspace.runs, index, workspace.counts)
            key = prefixes.ranks[index] * len(genotypes.inputs)
            for field in range(start // LANES, (stop - 1) // LANES + 1):
                lanes = (1 << min(stop - field * LANES, LANES)) - (1 << max(start - field * LANES, 0))
                for fold in range(len(genotypes.held_out_segments)):
                    bounds = _bound_gains(genotypes, workspace, index, field, fold)
                    mask = lanes & pack_mask(bounds >= heap.gain[fold, 0])
                    if len(marks):
                        marks[fold, index, first_word + field] = mask
                    elif mask:
                        _push_candidate_sets(
                            genotypes, workspace, index, field, fold, mask, key, tile_inputs, heap
                        )
