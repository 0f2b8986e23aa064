"""Scores sets on the CPU: bit counts over samples that are stratified by score."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from islands.kernels.cell_counts import (
    FIELD_COUNT,
    GROUP_SIZE,
    MAX_RUN_SIZE,
    TILE_SIZE,
    CellRuns,
    StratifiedGenotypes,
)
from islands.kernels.exhaustive import PREFIX_BLOCK_SIZE, PrefixList, ScreenWorkspace, TopKHeap, score_sets
from islands.kernels.simd import LANES, allocate_aligned
from islands.screen.backend import SetScorer
from islands.screen.prefilter import Prefilter
from islands.screen.top_k import create_heap, split_heap

# The prefixes of a block share the packing of each tile, but each has a list of all samples.
_BLOCK_SIZE_RANGE, _BLOCK_SAMPLE_COUNT = (PREFIX_BLOCK_SIZE, 3 * PREFIX_BLOCK_SIZE), 1 << 22
_NO_MARKS = np.empty((0, 0, 0), np.uint16)


class CpuScorer(SetScorer):
    """Scores sets of `order` inputs for `responses`. Several folds or responses share a first stage."""

    def __init__(self, responses: Sequence[StratifiedGenotypes], order: int) -> None:
        self._scorers = [ExactScorer(genotypes, order) for genotypes in responses]
        self._prefilter = None
        if len(responses[0].held_out_segments) > 1:
            self._prefilter = Prefilter(responses, order)
            self._pooled_scorer = ExactScorer(self._prefilter.pooled, order)

    def score_sets(self, prefixes: PrefixList, heap: TopKHeap) -> None:
        heaps = split_heap(heap, len(self._scorers))
        for block in split_prefixes(prefixes, self._scorers[0].block_size):
            thresholds = self._prefilter.compute_thresholds(heap.gain[:, 0]) if self._prefilter else None
            if thresholds is None:
                for scorer, response_heap in zip(self._scorers, heaps, strict=True):
                    scorer.score_block(block, response_heap)
            else:
                selections = self._pooled_scorer.select_sets(block, thresholds)
                for scorer, response_heap, selection in zip(self._scorers, heaps, selections, strict=True):
                    scorer.score_selection(block, selection, response_heap)


class Selection(NamedTuple):
    """Some of the sets of a `PrefixList`."""

    rows: np.ndarray  # int64[sets]: the index of each one's prefix, ascending
    last_inputs: np.ndarray  # int64[sets]


class ExactScorer:
    """Counts the tables of sets of `order` inputs in every fold of `genotypes`."""

    def __init__(self, genotypes: StratifiedGenotypes, order: int) -> None:
        self.block_size = int(np.clip(_BLOCK_SAMPLE_COUNT // len(genotypes.strata), *_BLOCK_SIZE_RANGE))
        self._genotypes, self._all_inputs = genotypes, np.arange(len(genotypes.inputs))
        self._workspace = _allocate_workspace(genotypes, order, self.block_size)

    def score_block(self, block: PrefixList, heap: TopKHeap) -> None:
        """Push the best sets of `block`, at most `block_size` prefixes, to `heap`."""
        score_sets(self._genotypes, block, self._all_inputs, self._workspace, heap, _NO_MARKS)

    def score_selection(self, prefixes: PrefixList, selection: Selection, heap: TopKHeap) -> None:
        """Push the best sets of the `selection` from `prefixes` to `heap`."""
        starts = np.flatnonzero(np.diff(selection.rows, prepend=-1))
        rows, stops = selection.rows[starts], np.r_[starts[1:], len(selection.rows)]
        selected = PrefixList(prefixes.inputs[rows], prefixes.ranks[rows], starts, stops)
        for block in split_prefixes(selected, self.block_size):
            score_sets(self._genotypes, block, selection.last_inputs, self._workspace, heap, _NO_MARKS)

    def select_sets(self, block: PrefixList, thresholds: np.ndarray) -> Iterator[Selection]:
        """Yield, for each fold, the sets of `block` whose gain may reach its entry of `thresholds`."""
        heap, word_count = create_heap(len(thresholds), 1), -(-(block.stops[-1] - block.starts[0]) // LANES)
        heap.gain[:, 0] = thresholds
        marks = np.zeros((len(thresholds), len(block.ranks), word_count), np.uint16)
        score_sets(self._genotypes, block, self._all_inputs, self._workspace, heap, marks)
        for words in marks:
            bits = np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)
            rows, columns = np.divmod(np.flatnonzero(bits), LANES * word_count)
            yield Selection(rows, block.starts[0] + columns)


def split_prefixes(prefixes: PrefixList, block_size: int) -> Iterator[PrefixList]:
    """Yield `prefixes` in blocks of `block_size`."""
    for start in range(0, len(prefixes.ranks), block_size):
        yield PrefixList(*(array[start : start + block_size] for array in prefixes))


def _allocate_workspace(genotypes: StratifiedGenotypes, order: int, block_size: int) -> ScreenWorkspace:
    fold_count, segment_count = len(genotypes.held_out_segments), len(genotypes.segment_start) - 1
    sample_count, padded_count = len(genotypes.strata), 32 * genotypes.planes.shape[2]
    stratum_count, cell_count = genotypes.scores.shape[1], 3 ** (order - 1)
    run_count = min(cell_count * stratum_count, sample_count) + sample_count // MAX_RUN_SIZE
    entry_count = block_size + 1
    runs = CellRuns(
        np.zeros((entry_count, sample_count + GROUP_SIZE * (run_count + 1)), np.uint32),
        np.zeros((entry_count, run_count + 1), np.int32),
        np.zeros((entry_count, run_count), np.uint32),
        np.zeros((entry_count, (cell_count - 1) * segment_count + 1), np.int32),
        np.zeros(entry_count, np.int32),
        allocate_aligned((padded_count,), np.uint32),
        np.zeros((stratum_count + 1, cell_count), np.uint32),
        np.zeros((stratum_count + 1, cell_count), np.uint32),
    )
    return ScreenWorkspace(
        runs,
        np.zeros(TILE_SIZE, np.int64),
        allocate_aligned((32, LANES), np.uint32),
        allocate_aligned((padded_count + 1, LANES), np.uint32),
        np.zeros((segment_count + 1, cell_count, 2), np.float32),
        allocate_aligned((run_count, 8, LANES), np.uint32),
        allocate_aligned((segment_count + 1, cell_count - 1, 4, LANES), np.float32),
        np.zeros((entry_count, fold_count, cell_count, 2), np.float32),
        np.zeros((entry_count, fold_count), np.float32),
        allocate_aligned((FIELD_COUNT, fold_count, 5, LANES), np.float32),
        allocate_aligned((cell_count, 6, LANES), np.float32),
    )
