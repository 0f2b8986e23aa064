"""Sums over sets of carriers, for many permutations of a trait at once.

A set is a row of uint64 words. A matrix of values has a column for each permutation, and is stored as
int32[blocks, rows, BLOCK_COLUMNS] so that one block stays in cache. Integer sums are exact, so a permutation
that ties with the observed trait ties on every processor.
"""

import numpy as np

from islands.kernels.jit import jit_entry, jit_inline
from islands.kernels.simd import LANES, load_vector, popcount, select_lanes, store_vector, to_floats, to_words

BLOCK_COLUMNS = 4 * LANES  # their sums fit in registers
WORD_BITS = 64


@jit_inline
def _sum_rows(bitset: np.ndarray, block: np.ndarray) -> tuple:
    """Return the sum of the rows of `block` that are in `bitset`, as four vectors."""
    one = np.uint64(1)
    sum0 = sum1 = sum2 = sum3 = to_words(0)
    for word_index in range(len(bitset)):
        word = bitset[word_index]
        while word:
            row = block[np.uint64(word_index * WORD_BITS) + popcount(~word & (word - one))]
            sum0 += load_vector(row, 0)
            sum1 += load_vector(row, LANES)
            sum2 += load_vector(row, 2 * LANES)
            sum3 += load_vector(row, 3 * LANES)
            word &= word - one
    return sum0, sum1, sum2, sum3


@jit_entry
def sum_over_sets(bitsets: np.ndarray, blocks: np.ndarray, sums: np.ndarray) -> None:
    """Write to `sums`, [blocks, sets, BLOCK_COLUMNS], the sums of `blocks` over each of `bitsets`."""
    for block_index in range(len(blocks)):
        for set_index in range(len(bitsets)):
            for index, total in enumerate(_sum_rows(bitsets[set_index], blocks[block_index])):
                store_vector(sums[block_index, set_index], index * LANES, total)


@jit_entry
def add_excess_chi_squares(
    bitsets: np.ndarray,
    blocks: np.ndarray,
    scaling: np.ndarray,
    threshold: float,
    groups: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each set's squared score less `threshold`, if that is positive, to its row of `totals` in `groups`.

    A set of `bitsets` scores (its sum of `blocks` - offset) * scale, by its row of `scaling`.
    """
    for block_index in range(len(blocks)):
        for set_index in range(len(bitsets)):
            row = totals[groups[set_index]]
            for index, total in enumerate(_sum_rows(bitsets[set_index], blocks[block_index])):
                score = (to_floats(total) - scaling[set_index, 0]) * scaling[set_index, 1]
                excess, column = score * score - threshold, block_index * BLOCK_COLUMNS + index * LANES
                store_vector(row, column, load_vector(row, column) + select_lanes(excess > 0.0, excess, 0.0))


@jit_entry
def update_table_maxima(
    bitsets: np.ndarray,
    blocks: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
    scaling: np.ndarray,
    table: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Raise `maxima`, float32[columns], to the absolute scores of the cells of some 3 x 3 tables.

    `blocks` is summed over the four cells in `bitsets`, [tables, 2, 2, words]. The last row and column follow
    from `row_sums`, [blocks, 3, BLOCK_COLUMNS], and `column_sums`, [blocks, tables, 3, BLOCK_COLUMNS].
    `scaling` is [tables, 3, 3, 2], as for a set. The workspace `table` is int32[3, 3, BLOCK_COLUMNS].
    """
    for block_index in range(len(blocks)):
        for table_index in range(len(bitsets)):
            for row in range(2):
                for column in range(2):
                    totals = _sum_rows(bitsets[table_index, row, column], blocks[block_index])
                    for index, total in enumerate(totals):
                        store_vector(table[row, column], index * LANES, total)
            for lane in range(0, BLOCK_COLUMNS, LANES):
                for row in range(2):
                    others = load_vector(table[row, 0], lane) + load_vector(table[row, 1], lane)
                    store_vector(table[row, 2], lane, load_vector(row_sums[block_index, row], lane) - others)
                for column in range(3):
                    others = load_vector(table[0, column], lane) + load_vector(table[1, column], lane)
                    margin = load_vector(column_sums[block_index, table_index, column], lane)
                    store_vector(table[2, column], lane, margin - others)
                greatest = load_vector(maxima, block_index * BLOCK_COLUMNS + lane)
                for row in range(3):
                    for column in range(3):
                        cell_scaling = scaling[table_index, row, column]
                        score = to_floats(load_vector(table[row, column], lane)) - cell_scaling[0]
                        score = select_lanes(score > 0.0, score, 0.0 - score) * cell_scaling[1]
                        greatest = select_lanes(score > greatest, score, greatest)
                store_vector(maxima, block_index * BLOCK_COLUMNS + lane, greatest)


@jit_entry
def add_set_members(labels: np.ndarray, bitsets: np.ndarray) -> None:
    """Add row j to the set `labels[i, j]` of `bitsets`, for each i. A negative label adds it to no set."""
    for partition in labels:
        for row_index, label in enumerate(partition):
            if label >= 0:
                bitsets[label, row_index // WORD_BITS] |= np.uint64(1) << np.uint64(row_index % WORD_BITS)


@jit_entry
def select_disjoint_ranges(
    order: np.ndarray,
    ranges: np.ndarray,
    scaling: np.ndarray,
    blocks: np.ndarray,
    cumulative: np.ndarray,
    table: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Write to `totals[k - 1]`, float32[columns], the greatest total score of at most k disjoint `ranges`.

    A range is (start, stop, the number of ranges that end by its start) over the rows of `blocks` in `order`,
    and ranges are sorted by stop. It scores |sum - offset| * scale, by its row of `scaling`. The workspaces
    are int32[rows + 1, BLOCK_COLUMNS] and float32[ranges + 1, len(totals) + 1, BLOCK_COLUMNS], of zeros.
    """
    for block_index in range(len(blocks)):
        for rank in range(len(order)):
            row = blocks[block_index, order[rank]]
            for lane in range(0, BLOCK_COLUMNS, LANES):
                total = load_vector(cumulative[rank], lane) + load_vector(row, lane)
                store_vector(cumulative[rank + 1], lane, total)
        for index in range(len(ranges)):
            start, stop, disjoint_count = ranges[index, 0], ranges[index, 1], ranges[index, 2]
            for lane in range(0, BLOCK_COLUMNS, LANES):
                total = load_vector(cumulative[stop], lane) - load_vector(cumulative[start], lane)
                score = (to_floats(total) - scaling[index, 0]) * scaling[index, 1]
                score = select_lanes(score > 0.0, score, 0.0 - score)
                for count in range(1, len(totals) + 1):
                    included = load_vector(table[disjoint_count, count - 1], lane) + score
                    excluded = load_vector(table[index, count], lane)
                    best = select_lanes(included > excluded, included, excluded)
                    store_vector(table[index + 1, count], lane, best)
        for count in range(len(totals)):
            for lane in range(0, BLOCK_COLUMNS, LANES):
                best = load_vector(table[len(ranges), count + 1], lane)
                store_vector(totals[count], block_index * BLOCK_COLUMNS + lane, best)
