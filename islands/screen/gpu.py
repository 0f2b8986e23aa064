"""Scores sets on a GPU. It discards those that cannot enter a top list, and the CPU scores the rest.

The card counts every fold's table exactly, so the lists are those of the CPU alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from islands.kernels.cell_counts import StratifiedGenotypes
from islands.kernels.exhaustive import PrefixList, TopKHeap
from islands.screen import gpu_kernels
from islands.screen.backend import SetScorer
from islands.screen.cpu import ExactScorer, Selection, split_prefixes
from islands.screen.stratification import list_segments
from islands.screen.top_k import split_heap

COUNT_OPTIONS = {"ROWS": 128, "COLUMNS": 256, "DEPTH": 128, "GROUP": 16, "num_warps": 8, "num_stages": 3}
FILTER_OPTIONS = {2: {"BLOCK": 128, "num_warps": 1}, 3: {"BLOCK": 32, "num_warps": 1}}  # by order
# The limits of one block of sets. They bound the card's workspace, and keep offsets within int32.
_MAX_ROW_COUNT, _MAX_OPERAND_BYTES, _MAX_COUNT_BYTES, _MAX_SET_COUNT = 8192, 1 << 30, 1 << 31, 1 << 26
_MAX_SURVIVOR_COUNT = 2048  # after the CPU has scored so many, their block is filtered again
_STEP_SIZE = COUNT_OPTIONS["DEPTH"]
_MAX_STRATUM_SIZE = np.iinfo(np.int16).max // _STEP_SIZE * _STEP_SIZE
_UNPACK_BLOCK = 128


class _Strata(NamedTuple):
    """The strata of the CPU's layout, split where a count would overflow, and padded to whole steps."""

    samples: np.ndarray  # their indices, or -1 for padding
    steps: np.ndarray  # [strata + 1]
    scores: np.ndarray
    segments: np.ndarray


class GpuScorer(SetScorer):
    """Scores sets of `order` inputs for `responses` on `device`, which holds a packed copy for each."""

    def __init__(self, responses: Sequence[StratifiedGenotypes], order: int, device: torch.device) -> None:
        self._scorers = [_ResponseScorer(genotypes, order, device) for genotypes in responses]

    def score_sets(self, prefixes: PrefixList, heap: TopKHeap) -> None:
        for scorer, response_heap in zip(self._scorers, split_heap(heap, len(self._scorers)), strict=True):
            scorer.score_sets(prefixes, response_heap)


class _ResponseScorer(SetScorer):
    def __init__(self, genotypes: StratifiedGenotypes, order: int, device: torch.device) -> None:
        self._order, self._device, self._exact_scorer = order, device, ExactScorer(genotypes, order)
        self._cell_count = 3 ** (order - 1) - 1
        strata, held_out = _pad_strata(genotypes), genotypes.held_out_segments
        self._sample_count = len(strata.samples)
        self._stratum_steps = self._upload(strata.steps, np.int32)
        self._scores = self._upload(strata.scores, np.float32)
        self._held_out_strata = self._upload(
            np.searchsorted(strata.segments, np.c_[held_out, held_out + 1]), np.int32
        )

        step_strata = np.repeat(np.arange(len(strata.scores)), np.diff(strata.steps))
        is_training = strata.segments[step_strata, None] != held_out
        sample_counts = (strata.samples >= 0).reshape(-1, _STEP_SIZE).sum(1) @ is_training
        self._fold_constants = self._upload(np.c_[sample_counts, genotypes.mean, genotypes.ridge], np.float32)
        centered_scores = strata.scores[step_strata, None].astype(float) - genotypes.mean
        self._step_weights = self._upload(
            np.stack([is_training, is_training * centered_scores], -1), np.float64
        ).flatten(1)

        self._max_operand_rows = max(_MAX_OPERAND_BYTES // self._sample_count, COUNT_OPTIONS["COLUMNS"])
        self._planes, self._input_sums = self._upload_inputs(genotypes, strata.samples)

    def score_sets(self, prefixes: PrefixList, heap: TopKHeap) -> None:
        block_size = min(_MAX_ROW_COUNT, self._max_operand_rows) // self._cell_count
        for block in split_prefixes(prefixes, block_size):
            self._score_block(block, heap)

    def _score_block(self, prefixes: PrefixList, heap: TopKHeap) -> None:
        left = self._unpack_masks(self._build_cell_masks(prefixes.inputs), COUNT_OPTIONS["ROWS"])
        prefix_sums, starts = self._sum_training_samples(left), self._upload(prefixes.starts, np.int32)
        max_input_count = min(
            self._max_operand_rows // 2,
            _MAX_COUNT_BYTES // (4 * len(self._scores) * len(left)),
            _MAX_SET_COUNT // len(prefixes.ranks),
        )
        tile_inputs, stop = COUNT_OPTIONS["COLUMNS"] // 2, int(prefixes.stops[0])
        step = max(max_input_count // tile_inputs, 1) * tile_inputs
        for first_input in range(int(prefixes.starts[0]), stop, step):
            inputs = range(first_input, min(first_input + step, stop))
            right = self._unpack_masks(self._planes[inputs.start : inputs.stop], COUNT_OPTIONS["COLUMNS"])
            counts, scored_count = self._count_cells(left, right), 0
            while True:
                is_kept = self._filter_sets(counts, prefix_sums, starts, inputs, heap)
                survivors = scored_count + is_kept.flatten()[scored_count:].nonzero()[:_MAX_SURVIVOR_COUNT, 0]
                positions = survivors.cpu().numpy()
                rows, columns = np.divmod(positions, is_kept.shape[1])
                self._exact_scorer.score_selection(prefixes, Selection(rows, first_input + columns), heap)
                if len(positions) < _MAX_SURVIVOR_COUNT:
                    break
                scored_count = int(positions[-1]) + 1

    def _count_cells(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        """Return int32[strata, rows of `left`, inputs of `right`], with two levels in an element."""
        counts = torch.empty(
            (len(self._scores), len(left), len(right)), dtype=torch.int16, device=self._device
        )
        row_tiles, column_tiles = len(left) // COUNT_OPTIONS["ROWS"], len(right) // COUNT_OPTIONS["COLUMNS"]
        gpu_kernels.count_cells[row_tiles * column_tiles, len(counts)](
            left,
            right,
            counts,
            self._stratum_steps,
            row_tiles,
            column_tiles,
            self._sample_count,
            **COUNT_OPTIONS,
        )
        return counts.view(torch.int32)

    def _filter_sets(
        self,
        counts: torch.Tensor,
        prefix_sums: torch.Tensor,
        starts: torch.Tensor,
        inputs: range,
        heap: TopKHeap,
    ) -> torch.Tensor:
        """Return [prefixes, columns of `counts`]: whether each set may enter `heap`."""
        stratum_count, row_count, column_count = counts.shape
        input_sums = self._input_sums[..., inputs.start : inputs.stop]
        is_kept = torch.empty((len(starts), column_count), dtype=torch.int8, device=self._device)
        options = FILTER_OPTIONS[self._order]
        gpu_kernels.filter_sets[len(starts), column_count // options["BLOCK"]](
            counts,
            self._scores,
            self._held_out_strata,
            self._fold_constants,
            self._upload(heap.gain[:, 0], np.float32),
            prefix_sums,
            torch.nn.functional.pad(input_sums, (0, column_count - len(inputs))).contiguous(),
            starts,
            is_kept,
            stratum_count,
            len(heap.gain),
            row_count,
            column_count,
            inputs.start,
            inputs.stop,
            self._cell_count,
            **options,
        )
        return is_kept

    def _upload_inputs(self, genotypes: StratifiedGenotypes, samples: np.ndarray) -> tuple[torch.Tensor, ...]:
        """Return `samples` of `genotypes` as int32[inputs, 2, words], and their sums, [folds, 4, inputs]."""
        shape = len(genotypes.inputs), 2, len(samples) // 32
        planes, sums = torch.empty(shape, dtype=torch.int32, device=self._device), []
        word_indices, shifts = (self._upload(values, np.int32) for values in np.divmod(samples.clip(0), 32))
        is_used, new_shifts = self._upload(samples >= 0, np.int32), self._upload(range(32), np.int32)
        step = max(min(_MAX_ROW_COUNT, self._max_operand_rows // 8) // 2, 1)
        for start in range(0, len(planes), step):
            words = self._upload(genotypes.planes[genotypes.inputs[start : start + step]], np.int32)
            bits, block = words[..., word_indices] >> shifts & is_used, planes[start : start + step]
            block[:] = (bits.view(*block.shape, 32) << new_shifts).sum(-1, dtype=torch.int32)
            sums.append(self._sum_training_samples(self._unpack_masks(block, 1)))
        return planes, torch.cat(sums).view(len(planes), 2, -1, 2).permute(2, 1, 3, 0).flatten(1, 2)

    def _build_cell_masks(self, inputs: np.ndarray) -> torch.Tensor:
        """Return int32[prefixes, cells, words]: the samples in cells 1 and up of the prefixes `inputs`."""
        planes = self._planes[self._upload(inputs, np.int64)]
        levels = torch.cat([~(planes[:, :, :1] | planes[:, :, 1:]), planes], 2)
        masks = levels[:, 0]
        for index in range(1, inputs.shape[1]):
            masks = (levels[:, index, :, None] & masks[:, None]).flatten(1, 2)
        return masks[:, 1:]

    def _unpack_masks(self, masks: torch.Tensor, tile_size: int) -> torch.Tensor:
        """Return the bits of `masks` as int8[rows, samples], padded to a multiple of `tile_size`."""
        row_count = masks.shape[0] * masks.shape[1]
        shape = row_count + -row_count % tile_size, self._sample_count
        indicators = torch.empty(shape, dtype=torch.int8, device=self._device)
        indicators[row_count:] = 0
        gpu_kernels.unpack_bits[(-(-masks.numel() // _UNPACK_BLOCK),)](
            masks.contiguous(), indicators, masks.numel(), _UNPACK_BLOCK
        )
        return indicators

    def _sum_training_samples(self, indicators: torch.Tensor) -> torch.Tensor:
        """Return float32[rows, folds * 2]: the count and centered score sum of each row of `indicators`."""
        step_counts = (
            indicators.view(torch.uint8)
            .view(len(indicators), len(self._step_weights), -1)
            .sum(2, dtype=torch.uint8)
        )
        return (step_counts.double() @ self._step_weights).float()

    def _upload(self, values: ArrayLike, dtype: type) -> torch.Tensor:
        return torch.from_numpy(np.array(values, dtype, order="C")).to(self._device)


def estimate_card_bytes(responses: Sequence[StratifiedGenotypes]) -> int:
    """Return the card memory for a screen of `responses`: their packed copies, and the workspace."""
    packed_bytes = sum(
        len(response.inputs) * len(_pad_strata(response).samples) // 4 for response in responses
    )
    return packed_bytes + 3 * _MAX_OPERAND_BYTES + 2 * _MAX_COUNT_BYTES + 10 * _MAX_SET_COUNT


def _pad_strata(genotypes: StratifiedGenotypes) -> _Strata:
    segments = list_segments(genotypes)
    sample_lists, strata = [], []
    for stratum in range(len(segments)):
        members = np.flatnonzero(genotypes.strata == stratum)
        for samples in np.split(members, range(_MAX_STRATUM_SIZE, len(members), _MAX_STRATUM_SIZE)):
            sample_lists.append(np.r_[samples, np.full(-len(samples) % _STEP_SIZE, -1)])
            strata.append(stratum)
    steps = np.cumsum([0, *map(len, sample_lists)]) // _STEP_SIZE
    return _Strata(np.concatenate(sample_lists), steps, genotypes.scores[0, strata], segments[strata])
