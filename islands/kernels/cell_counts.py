"""Counts the genotypes of 256 inputs at once, within each cell of a prefix of other inputs.

A sample's calls for one tile of inputs are a vector of two-bit fields. Adding the vectors of a cell's samples
counts each bit position. Unlike a masked population count, that reads a sample once whatever the number of
cells, and skips the largest cell, which the margins give.
"""

from typing import NamedTuple

import numpy as np

from islands.kernels.jit import jit_inline, jit_internal
from islands.kernels.simd import (
    LANES,
    Vector,
    interleave_lanes,
    load_vector,
    store_vector,
    to_floats,
    to_words,
)

FIELD_COUNT = 16  # in a lane. Input `LANES * field + lane` of a tile is in that field of that lane
TILE_SIZE = FIELD_COUNT * LANES
GROUP_SIZE = 8  # samples that are added at once
MAX_RUN_SIZE = 255 // GROUP_SIZE * GROUP_SIZE  # so that a count fits in a byte
COUNT, SUM = 0, 1


class StratifiedGenotypes(NamedTuple):
    """Samples are grouped by segment (a fold's held-out samples), then by stratum (those of equal score)."""

    planes: np.ndarray  # as in `PackedInputs`
    inputs: np.ndarray  # int64[inputs]: the rows of `planes` that are screened
    strata: np.ndarray  # uint32[samples]: of each sample; the number of strata for one that is not used
    segment_start: np.ndarray  # int32[segments + 1]: offsets into the strata
    scores: np.ndarray  # float32[responses, strata]: integers, so that total minus segment is exact
    responses: np.ndarray  # int32[folds]: each fold's row of `scores`, ascending
    held_out_segments: np.ndarray  # int32[folds]: each fold's segment, which may be empty
    mean: np.ndarray  # float32[folds]: of the training samples' scores
    ridge: np.ndarray  # float32[folds]: a pseudocount of samples


class CellRuns(NamedTuple):
    """The samples of each prefix, in runs of one cell and stratum. A run is padded to whole groups.

    A slot is a cell, except that the largest cell and the last one are swapped. The last slot has no runs.
    """

    samples: np.ndarray  # uint32[prefixes, samples and padding]
    sample_start: np.ndarray  # int32[prefixes, runs + 1]
    strata: np.ndarray  # uint32[prefixes, runs]
    run_start: np.ndarray  # int32[prefixes, (slots - 1) * segments + 1]: by slot, then by segment
    largest_cell: np.ndarray  # int32[prefixes]
    # These describe the prefix that was listed last.
    cells: np.ndarray  # uint32[samples of `planes`]. `list_runs` adds the offset of each stratum
    cell_sizes: np.ndarray  # uint32[strata + 1, cells]. The last row has the unused samples
    cursors: np.ndarray  # uint32[strata + 1, cells]: scratch


@jit_internal
def pack_tile(planes: np.ndarray, inputs: np.ndarray, words: np.ndarray, tile: np.ndarray) -> None:
    """Store `planes[inputs]`, `TILE_SIZE` inputs, in `tile`: uint32[samples + 1, LANES].

    The last sample stays 0, for padding. `words` is scratch, uint32[32, LANES].
    """
    for first_word in range(0, planes.shape[2], LANES):
        block = tile[32 * first_word : 32 * (first_word + LANES)]
        for row in range(32):
            for lane in range(LANES):
                input_index = inputs[np.uint64(row // 2 * LANES + lane)]
                store_vector(words, (lane, 0), load_vector(planes, (input_index, row % 2, first_word)))
            _transpose_words(words, block[row::32])
        for first_sample in range(0, len(block), 32):
            transpose_bits(block[first_sample : first_sample + 32])


@jit_inline
def _shuffle_rows(source: np.ndarray, target: np.ndarray) -> None:
    """Store in each four rows of `target` the interleaved lanes of four rows of `source` that are 4 apart."""
    for row in range(4):
        ac = interleave_lanes(load_vector(source, (row, 0)), load_vector(source, (row + 8, 0)))
        bd = interleave_lanes(load_vector(source, (row + 4, 0)), load_vector(source, (row + 12, 0)))
        for index, vector in enumerate(interleave_lanes(ac[0], bd[0]) + interleave_lanes(ac[1], bd[1])):
            store_vector(target, (4 * row + index, 0), vector)


@jit_inline
def _transpose_words(words: np.ndarray, target: np.ndarray) -> None:
    """Store the transpose of the first 16 rows of `words` in `target`. The other 16 are scratch."""
    _shuffle_rows(words, words[LANES:])
    _shuffle_rows(words[LANES:], target)


@jit_inline
def _swap_bits(upper: Vector, lower: Vector, size: int, mask: int) -> tuple[Vector, Vector]:
    """Exchange the bits `mask` of `lower` with the bits `mask << size` of `upper`."""
    differences = (upper >> size ^ lower) & mask
    return upper ^ differences << size, lower ^ differences


@jit_inline
def _swap_blocks(bits: np.ndarray, first_row: int, size: int, mask: int, half_mask: int) -> None:
    """Do two steps of a transposition, on the rows of `bits` that are `size` apart from `first_row` on."""
    a, b = load_vector(bits, (first_row, 0)), load_vector(bits, (first_row + size, 0))
    c, d = load_vector(bits, (first_row + 2 * size, 0)), load_vector(bits, (first_row + 3 * size, 0))
    (a, c), (b, d) = _swap_bits(a, c, 2 * size, mask), _swap_bits(b, d, 2 * size, mask)
    for index, vector in enumerate(_swap_bits(a, b, size, half_mask) + _swap_bits(c, d, size, half_mask)):
        store_vector(bits, (first_row + index * size, 0), vector)


@jit_inline
def _transpose_bytes(bits: np.ndarray, first_row: int) -> None:
    """Transpose the 8 x 8 bit matrix in each byte of the 8 rows of `bits` from `first_row`."""
    for row in range(first_row, first_row + 2):
        _swap_blocks(bits, row, 2, 0x0F0F0F0F, 0x33333333)
    for row in range(first_row, first_row + 8, 2):
        upper, lower = _swap_bits(load_vector(bits, (row, 0)), load_vector(bits, (row + 1, 0)), 1, 0x55555555)
        store_vector(bits, (row, 0), upper)
        store_vector(bits, (row + 1, 0), lower)


@jit_internal
def transpose_bits(bits: np.ndarray) -> None:
    """Transpose the 32 x 32 bit matrix in each lane of `bits`, by swapping ever smaller blocks."""
    for row in range(8):
        _swap_blocks(bits, row, 8, 0xFFFF, 0x00FF00FF)
    for row in range(0, 32, 8):
        _transpose_bytes(bits, row)


@jit_inline
def get_slot(cell: int, largest_cell: int, cell_count: int) -> int:
    """Return the slot of `cell`, given the `largest_cell` of `cell_count`. The mapping is its own inverse."""
    return cell_count - 1 if cell == largest_cell else largest_cell if cell == cell_count - 1 else cell


@jit_internal
def list_runs(genotypes: StratifiedGenotypes, runs: CellRuns, index: int, counts_all: bool) -> None:
    """Fill entry `index` of `runs` from `runs.cells`. The largest cell is skipped, unless `counts_all`."""
    keys, sizes, cursors = runs.cells, runs.cell_sizes.flat, runs.cursors.flat
    cell_count, sample_count = runs.cursors.shape[1], len(genotypes.strata)
    for sample in range(sample_count):
        keys[sample] += np.uint32(cell_count) * genotypes.strata[sample]
    for key in range(runs.cell_sizes.size):
        sizes[key] = 0
    for sample in range(sample_count):
        sizes[keys[sample]] += 1
    runs.largest_cell[index] = cell_count - 1 if counts_all else _find_largest_cell(runs.cell_sizes[:-1])
    _allocate_runs(genotypes, runs, index)
    samples = runs.samples[index]
    for sample in range(sample_count):
        key = keys[sample]
        position = cursors[key]
        samples[position], cursors[key] = sample, position + 1


@jit_inline
def _find_largest_cell(cell_sizes: np.ndarray) -> int:
    largest = (0, 0)
    for cell in range(cell_sizes.shape[1]):
        size = 0
        for stratum in range(len(cell_sizes)):
            size += cell_sizes[stratum, cell]
        if size >= largest[0]:
            largest = size, cell
    return largest[1]


@jit_inline
def _allocate_runs(genotypes: StratifiedGenotypes, runs: CellRuns, index: int) -> None:
    """Lay out the runs of entry `index` for `runs.cell_sizes`, and store their offsets in `runs.cursors`."""
    cell_count, segment_count = runs.cursors.shape[1], len(genotypes.segment_start) - 1
    run = offset = 0
    for slot in range(cell_count):
        cell, is_counted = get_slot(slot, runs.largest_cell[index], cell_count), slot < cell_count - 1
        for segment in range(segment_count):
            for stratum in range(genotypes.segment_start[segment], genotypes.segment_start[segment + 1]):
                runs.cursors[stratum, cell], stop = offset, offset + runs.cell_sizes[stratum, cell]
                if is_counted:
                    for position in range(GROUP_SIZE):
                        runs.samples[index, np.uint64(stop + position)] = len(runs.cells)
                    stop += -stop % GROUP_SIZE
                while is_counted and offset < stop:
                    offset = min(offset + MAX_RUN_SIZE, stop)
                    runs.strata[index, run], runs.sample_start[index, run + 1], run = stratum, offset, run + 1
                offset = stop
            if is_counted:
                runs.run_start[index, slot * segment_count + segment + 1] = run
    for cell in range(cell_count):  # unused samples follow the runs
        runs.cursors[-1, cell] = offset


@jit_inline
def sum_cells(genotypes: StratifiedGenotypes, runs: CellRuns, response: int, sums: np.ndarray) -> None:
    """Fill `sums` for the last prefix of `runs` and `response`.

    `sums` is float32[segments + 1, cells, 2]: COUNT and SUM. Its last row is the total.
    """
    for cell in range(sums.shape[1]):
        total_count = total_sum = np.float32(0)
        for segment in range(len(sums) - 1):
            sample_count = score_sum = np.float32(0)
            for stratum in range(genotypes.segment_start[segment], genotypes.segment_start[segment + 1]):
                size = np.float32(runs.cell_sizes[stratum, cell])
                sample_count += size
                score_sum += size * genotypes.scores[response, stratum]
            sums[segment, cell, COUNT], sums[segment, cell, SUM] = sample_count, score_sum
            total_count, total_sum = total_count + sample_count, total_sum + score_sum
        sums[-1, cell, COUNT], sums[-1, cell, SUM] = total_count, total_sum


@jit_inline
def _add_bits(digits: Vector, first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Return the sum and the carry of three bits, at each bit position."""
    partial = first ^ second
    return digits ^ partial, first & second | digits & partial


@jit_inline
def _add_four_samples(
    ones: Vector, twos: Vector, tile: np.ndarray, samples: np.ndarray, position: int
) -> tuple[Vector, Vector, Vector]:
    """Add to `ones` and `twos` the rows of `tile` for 4 `samples` from `position`. Also return the carry."""
    a, b = samples[position], samples[np.uint64(position + 1)]
    c, d = samples[np.uint64(position + 2)], samples[np.uint64(position + 3)]
    ones, first = _add_bits(ones, load_vector(tile, (a, 0)), load_vector(tile, (b, 0)))
    ones, second = _add_bits(ones, load_vector(tile, (c, 0)), load_vector(tile, (d, 0)))
    twos, carry = _add_bits(twos, first, second)
    return ones, twos, carry


@jit_internal
def count_runs(tile: np.ndarray, runs: CellRuns, index: int, counts: np.ndarray) -> None:
    """Count each bit of `tile` in each run of entry `index` of `runs`. This is the hot loop.

    `counts` is uint32[runs, 8, LANES]. The count of bit b is byte b // 8 of row b % 8. While a run is added,
    by carry-save adders, row d holds binary digit d of all counts instead.
    """
    samples, position = runs.samples[index], np.uint64(0)
    for run in range(runs.run_start[index, -1]):
        digits, stop = counts[np.uint64(run)], np.uint64(runs.sample_start[index, run + 1])
        ones = twos = fours = to_words(0)
        for row in range(3, 8):
            store_vector(digits, (row, 0), to_words(0))
        while position < stop:
            ones, twos, first = _add_four_samples(ones, twos, tile, samples, position)
            ones, twos, second = _add_four_samples(ones, twos, tile, samples, position + np.uint64(4))
            fours, carry = _add_bits(fours, first, second)
            for row in range(3, 8):
                digit = load_vector(digits, (row, 0))
                store_vector(digits, (row, 0), digit ^ carry)
                carry &= digit
            position += np.uint64(GROUP_SIZE)
        for row, digit in enumerate((ones, twos, fours)):
            store_vector(digits, (row, 0), digit)
        _transpose_bytes(digits, 0)


@jit_inline
def sum_runs(
    counts: np.ndarray, runs: CellRuns, index: int, field: int, scores: np.ndarray, sums: np.ndarray
) -> None:
    """Sum the `counts` of entry `index` of `runs`, for the inputs in `field`, by segment and slot.

    `scores` are by stratum. `sums` is float32[segments + 1, slots - 1, 4, LANES]: the count and the score sum
    at level 1, then at level 2. Its last row is the total.
    """
    segment_count, zero = len(sums) - 1, to_floats(0)
    row, shift, run = 2 * (field & 3), 8 * (field >> 2), np.uint64(0)
    for slot in range(sums.shape[1]):
        totals = (zero, zero, zero, zero)
        for segment in range(segment_count):
            n1 = s1 = n2 = s2 = zero
            stop = np.uint64(runs.run_start[index, np.uint64(slot * segment_count + segment + 1)])
            while run < stop:
                count1 = to_floats(load_vector(counts, (run, row, 0)) >> shift & 0xFF)
                count2 = to_floats(load_vector(counts, (run, row + 1, 0)) >> shift & 0xFF)
                score, run = scores[runs.strata[index, run]], run + np.uint64(1)
                n1, s1, n2, s2 = n1 + count1, s1 + count1 * score, n2 + count2, s2 + count2 * score
            _store_sums(sums, segment, slot, (n1, s1, n2, s2))
            totals = (totals[0] + n1, totals[1] + s1, totals[2] + n2, totals[3] + s2)
        _store_sums(sums, segment_count, slot, totals)


@jit_inline
def _store_sums(sums: np.ndarray, segment: int, slot: int, vectors: tuple[Vector, ...]) -> None:
    for column in range(4):
        store_vector(sums, (segment, slot, column, 0), vectors[column])
