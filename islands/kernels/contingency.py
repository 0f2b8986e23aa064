"""Score statistics of genotype contingency tables: for one input set, and for each one-input extension."""

from typing import NamedTuple

import numpy as np

from islands.kernels.cell_counts import transpose_bits
from islands.kernels.histogram import sum_by_cell
from islands.kernels.jit import jit_entry, jit_inline, jit_internal
from islands.kernels.packed_inputs import PackedInputs, select_by_level
from islands.kernels.regression import RIDGE
from islands.kernels.simd import (
    LANES,
    Vector,
    add_where,
    load_vector,
    store_vector,
    to_floats,
    to_words,
    unpack_indicators,
)

_SUM_BLOCK_SIZE = 4096  # samples for each partial sum: one float32 sum over a biobank is off by 1%


class ContingencyTable(NamedTuple):
    inputs: np.ndarray  # int64[order]: the first is the most significant base-3 digit of a cell index
    cell_indices: np.ndarray  # uint32[samples]
    sums: np.ndarray  # float64[2, cells]: of residuals, and of their variances
    starts: np.ndarray  # int32[cells + 1]: offsets into `members`
    members: np.ndarray  # uint32[samples]: flat indices into `tile_calls`, grouped by cell
    member_values: np.ndarray  # float32[samples, 2]: the residual and variance of each of `members`
    tile_calls: np.ndarray  # uint32[samples / 512, 32, LANES]: from `_transpose_tile`


@jit_internal
def compute_cell_indices(
    planes: np.ndarray, inputs: np.ndarray, order: int, cell_indices: np.ndarray
) -> None:
    """Fill `cell_indices` with each sample's cell in the table of `planes[inputs[:order]]`."""
    for sample_index in range(0, len(cell_indices), LANES):
        cells = to_words(0)
        for index in range(order):
            levels = select_by_level(
                planes, inputs[index], sample_index, to_words(0), to_words(1), to_words(2)
            )
            cells = cells * 3 + levels
        store_vector(cell_indices, sample_index, cells)


@jit_entry
def compute_table_statistic(
    planes: np.ndarray, order: int, residual: np.ndarray, variance: np.ndarray, table: ContingencyTable
) -> tuple[float, float]:
    """Sum `residual` and `variance` over the cells of `planes[table.inputs[:order]]`, into `table`.

    Return the score statistic and its effective degrees of freedom.
    """
    compute_cell_indices(planes, table.inputs, order, table.cell_indices)
    sums = table.sums
    sum_by_cell(table.cell_indices, residual, 3**order, sums[0])
    sum_by_cell(table.cell_indices, variance, 3**order, sums[1])
    statistic, df = 0.0, -1.0
    for cell in range(3**order):
        statistic += sums[0, cell] ** 2 / (sums[1, cell] + RIDGE)
        df += sums[1, cell] / (sums[1, cell] + RIDGE)
    return statistic, df


@jit_inline
def _group_by_cell(
    table: ContingencyTable, cell_count: int, residual: np.ndarray, variance: np.ndarray
) -> None:
    """Counting-sort the training samples (those with positive `variance`) into the members of `table`."""
    starts, cell_indices = table.starts, table.cell_indices
    for cell in range(cell_count + 1):
        starts[cell] = 0
    for sample_index in range(len(variance)):
        starts[cell_indices[sample_index]] += variance[sample_index] > 0
    for cell in range(cell_count):
        starts[cell + 1] += starts[cell]
    for sample_index in range(len(variance) - 1, -1, -1):
        if variance[sample_index] > 0:
            starts[cell_indices[sample_index]] -= 1
            member = starts[cell_indices[sample_index]]
            table.members[member] = sample_index & ~511 | (sample_index & 31) << 4 | sample_index >> 5 & 15
            table.member_values[member, 0] = residual[sample_index]
            table.member_values[member, 1] = variance[sample_index]


@jit_inline
def _transpose_tile(planes: np.ndarray, first_input: int, tile_calls: np.ndarray) -> None:
    """Store the calls of 16 inputs from `first_input` as one word for each sample: level 1 in its low half.

    Sample 512 * block + 32 * lane + row is `tile_calls[block, row, lane]`. The last input pads the tile.
    """
    for block in range(len(tile_calls)):
        bits = tile_calls[block]
        for lane in range(LANES):
            input_index = min(first_input + lane, len(planes) - 1)
            store_vector(bits, (lane, 0), load_vector(planes, (input_index, 0, block * LANES)))
            store_vector(bits, (LANES + lane, 0), load_vector(planes, (input_index, 1, block * LANES)))
        transpose_bits(bits)


@jit_inline
def _sum_by_level(table: ContingencyTable, cell: int) -> tuple[Vector, Vector, Vector, Vector]:
    """For the tile of `table`, sum the residuals and variances in `cell` at level 1, and at level 2."""
    words, stop = table.tile_calls.flat, table.starts[cell + 1]
    sum_1 = variance_1 = sum_2 = variance_2 = to_floats(0)
    for start in range(table.starts[cell], stop, _SUM_BLOCK_SIZE):
        s1 = v1 = s2 = v2 = to_floats(0)
        for member in range(np.uint64(start), np.uint64(min(start + _SUM_BLOCK_SIZE, stop))):
            calls = words[table.members[member]]
            is_one, is_two = unpack_indicators(calls), unpack_indicators(calls >> LANES)
            residual, variance = table.member_values[member, 0], table.member_values[member, 1]
            s1, v1 = add_where(s1, is_one, residual), add_where(v1, is_one, variance)
            s2, v2 = add_where(s2, is_two, residual), add_where(v2, is_two, variance)
        sum_1, variance_1, sum_2, variance_2 = sum_1 + s1, variance_1 + v1, sum_2 + s2, variance_2 + v2
    return sum_1, variance_1, sum_2, variance_2


@jit_entry
def compute_extension_gains(
    packed_inputs: PackedInputs,
    order: int,
    residual: np.ndarray,
    variance: np.ndarray,
    table: ContingencyTable,
    gains: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute the gain in score statistic from adding each of `packed_inputs` to `table.inputs[:order]`.

    `gains[0]` treats the added input as categorical, `gains[1]` as a linear trend. Table inputs get -1.
    Only the inputs from `start`, a multiple of 16, up to `stop` are scored.
    """
    compute_table_statistic(packed_inputs.planes, order, residual, variance, table)
    _group_by_cell(table, 3**order, residual, variance)
    for first_input in range(start, stop, LANES):
        _transpose_tile(packed_inputs.planes, first_input, table.tile_calls)
        categorical_gain = trend_gain = to_floats(0)
        for cell in range(3**order):
            if table.starts[cell] == table.starts[cell + 1]:
                continue
            cell_sum, cell_variance = table.sums[0, cell], table.sums[1, cell]
            # s: residual sum, v: variance sum, at levels 0, 1 and 2
            s1, v1, s2, v2 = _sum_by_level(table, cell)
            s0, v0 = cell_sum - s1 - s2, cell_variance - v1 - v2
            categorical_gain += s0 * s0 / (v0 + RIDGE) + s1 * s1 / (v1 + RIDGE) + s2 * s2 / (v2 + RIDGE)
            categorical_gain -= cell_sum**2 / (cell_variance + RIDGE)
            mean = (v1 + v2 * 2.0) / cell_variance
            trend = s1 + s2 * 2.0 - mean * cell_sum
            trend_gain += trend * trend / (v1 + v2 * 4.0 - mean * mean * cell_variance + RIDGE)
        store_vector(gains, (0, first_input), categorical_gain)
        store_vector(gains, (1, first_input), trend_gain)
    for index in range(order):
        gains[0, table.inputs[index]] = gains[1, table.inputs[index]] = -1
