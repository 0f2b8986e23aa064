"""The interface between the screen's driver and the code that scores sets on a device."""

from typing import Protocol

from islands.kernels.exhaustive import PrefixList, TopKHeap


class SetScorer(Protocol):
    """Scores the sets of one order, for every fold of a pass and each response that shares it."""

    def score_sets(self, prefixes: PrefixList, heap: TopKHeap) -> None:
        """Push the best sets of `prefixes` to `heap`, which has the folds of each response in turn."""
