"""Corrections for the sets that a search could have chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import comb, prod

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
MAX_REPORTED_Q = 0.1
_FAMILY_WEIGHT = 0.5  # of alpha, for each of the two families
_ALL_ANCHORS_WEIGHT = 0.4  # of the second family's alpha, for the few sets whose members are all anchors
_EQUAL_ANCHOR_WEIGHT = 0.5  # so that no anchor gets under half of an equal share
_MIN_SET_COUNT = 20  # of those: the link function alone gives strong loci a weak interaction
_EXPOSURE_WEIGHT = 0.2  # of the main effects' alpha, for the exposures together
ORDER_WEIGHTS = {2: 0.8, 3: 0.12, 4: 0.05, 5: 0.03}  # of a family's alpha


@dataclass(frozen=True)
class SetFamilies:
    """Two families of tests: all sets, and the far fewer sets that include one of `anchors`.

    Strong loci interact more often, so they get more of the second family's alpha. That is valid because
    an interaction's test is independent of the main effects that it is adjusted for.
    """

    input_count: int  # the effective number, given LD
    anchors: Mapping[int, float]  # exposures and loci, each with the chi-square of its main effect

    def count_sets(self, order: int) -> int:
        """Return the number of sets of `order` inputs."""
        return comb(max(self.input_count, order), order)

    def includes_set(self, members: tuple[int, ...]) -> bool:
        """Return whether the search may test the set `members`."""
        return True

    def compute_e_value(self, members: tuple[int, ...], p: float) -> float:
        """Return the number of false sets expected at the p-value `p` of the set `members`.

        Up to 1, it is the Bonferroni-corrected p-value.
        """
        order = len(members)
        input_count = max(self.input_count, order)
        weights = [self._anchor_weights[member] for member in members if member in self.anchors]
        set_counts: list[float] = [self.count_sets(order)]  # each divided by the set's weight in a family
        if weights:
            set_counts.append(comb(input_count - 1, order - 1) / sum(weights) / (1 - _ALL_ANCHORS_WEIGHT))
        if len(weights) == order:
            set_count = self._anchor_set_weights[order] / prod(weights)
            set_counts.append(max(set_count, _MIN_SET_COUNT) / _ALL_ANCHORS_WEIGHT)
        return p * min(set_counts) / (_FAMILY_WEIGHT * ORDER_WEIGHTS[order])

    @cached_property
    def _anchor_weights(self) -> dict[int, float]:
        """They sum to 1. One part is divided equally, and the rest by the anchors' chi-squares."""
        sizes = np.maximum([*self.anchors.values()], 1.0)
        weights = _EQUAL_ANCHOR_WEIGHT / len(sizes) + (1 - _EQUAL_ANCHOR_WEIGHT) * sizes / sizes.sum()
        return dict(zip(self.anchors, weights.tolist(), strict=True))

    @cached_property
    def _anchor_set_weights(self) -> list[float]:
        """By order: the sum, over all sets of anchors, of the product of their members' weights."""
        return np.poly(-np.array([*self._anchor_weights.values()])).tolist()


def count_main_effect_tests(input_count: int, exposure_count: int) -> tuple[float, float]:
    """Return the Bonferroni factors of the main effect of a SNP and of an exposure, among `input_count`.

    An exposure was chosen for a reason, so `exposure_count` of them share a part of alpha of their own.
    """
    if not 0 < exposure_count < _EXPOSURE_WEIGHT * input_count:
        return input_count, input_count
    return (input_count - exposure_count) / (1 - _EXPOSURE_WEIGHT), exposure_count / _EXPOSURE_WEIGHT


def compute_q_values(e_values: np.ndarray) -> np.ndarray:
    """Return the Benjamini-Hochberg q-values of the best tests, from their `e_values`."""
    order = np.argsort(e_values, kind="stable")
    rates = e_values[order] / np.arange(1, len(order) + 1)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return np.minimum(q_values, 1.0)
