"""Chooses where sets are scored, and gives each GPU to one rank. All ranks must call each method."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

import numpy as np

from islands.errors import IslandsError
from islands.kernels.cell_counts import StratifiedGenotypes
from islands.parallel.communicator import Communicator
from islands.screen.backend import SetScorer
from islands.screen.cpu import CpuScorer

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

MAX_GPU_ORDER = 3
# Sets x samples for each rank, about 10 s on a core. With less, loading PyTorch takes longer than it saves.
_MIN_AUTOMATIC_GPU_WORK = 5e11


class Assignment(NamedTuple):
    """This rank's part in a screen."""

    scorer: SetScorer | None  # None if it is idle
    worker_index: int
    worker_count: int


@dataclass(frozen=True)
class Devices:
    """The devices of the ranks of `comm`. `setting` is the value of --device."""

    comm: Communicator
    setting: str

    def has_gpu(self) -> bool:
        """Return whether --device allows a GPU, and a rank has one that works. It may load PyTorch."""
        return self.setting != "cpu" and bool(self.comm.allreduce_max(self._card[0] is not None)[0])

    def check_setting(self) -> None:
        """Raise IslandsError if --device requires a GPU, and no rank has one that works."""
        if self.setting == "cuda" and not self.has_gpu():
            reason = self.comm.broadcast_from_root(lambda: self._card[1])
            raise IslandsError(f"--device is cuda, but {reason}; or use --device cpu")

    def assign_scorer(
        self, responses: Sequence[StratifiedGenotypes], order: int, set_count: int
    ) -> Assignment:
        """Return this rank's part in scoring `set_count` sets of `order` inputs for `responses`."""
        work = set_count * 3.0 ** (order - 2) * len(responses[0].strata) / self.comm.size
        uses_gpu = self.setting == "cuda" or (self.setting == "auto" and work >= _MIN_AUTOMATIC_GPU_WORK)
        if uses_gpu and order <= MAX_GPU_ORDER:
            scorer = self._create_gpu_scorer(responses, order)
            has_scorer = self.comm.all_gather(np.array([scorer is not None])).ravel()
            if has_scorer.any():
                return Assignment(scorer, int(has_scorer[: self.comm.rank].sum()), int(has_scorer.sum()))
        return Assignment(CpuScorer(responses, order), self.comm.rank, self.comm.size)

    def _create_gpu_scorer(self, responses: Sequence[StratifiedGenotypes], order: int) -> SetScorer | None:
        if (device := self._card[0]) is None:
            return None
        from islands.screen.cards import measure_free_bytes
        from islands.screen.gpu import GpuScorer, estimate_card_bytes

        if (required_bytes := estimate_card_bytes(responses)) > measure_free_bytes(device):
            logger.warning("The GPU is not used: this screen needs %.0f GB free on it.", required_bytes / 1e9)
            return None
        return GpuScorer(responses, order, device)

    @cached_property
    def _card(self) -> tuple[Any, str]:
        """This rank's torch.device, or None and the reason."""
        is_installed = bool(find_spec("torch") and find_spec("triton"))
        visible_cards, error = _call_library(_list_cards) if is_installed else (None, "")
        cards_by_rank = self.comm.gather(visible_cards or {})
        index = self.comm.scatter(lambda: assign_cards(cards_by_rank))
        if not is_installed:
            return None, "PyTorch or Triton is not installed; run pip install 'islands[gpu]'"
        if index is None:
            return None, error or "no NVIDIA GPU of compute capability 8.0 or later is visible; request one"
        from islands.screen.cards import open_card

        device, error = _call_library(lambda: open_card(index))
        if error:
            logger.warning("The GPU is not used: %s", error)
        else:
            logger.info("Screening on a GPU.")
        return device, error


def assign_cards(cards_by_rank: Sequence[dict[int, str]]) -> list[int | None]:
    """Return the index of each rank's own card, or None. `cards_by_rank` has the unique IDs by index."""
    assigned_ids: set[str] = set()
    indices = []
    for cards in cards_by_rank:
        index = next((index for index, card_id in cards.items() if card_id not in assigned_ids), None)
        indices.append(index)
        if index is not None:
            assigned_ids.add(cards[index])
    return indices


def _list_cards() -> dict[int, str]:
    from islands.screen.cards import list_cards

    return list_cards()


def _call_library(function: Callable[[], Value]) -> tuple[Value | None, str]:
    """Return the result of `function`, or why it failed. A faulty driver or compiler raises any type."""
    try:
        return function(), ""
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return None, f"the GPU libraries failed ({first_line}); repair their installation"
