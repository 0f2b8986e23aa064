"""What the mapping methods share: windows of distinct haplotypes, and the scores of sets of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from islands.kernels.carrier_sets import add_excess_chi_squares
from islands.stats.carrier_scores import (
    PermutedResiduals,
    join_blocks,
    pack_labels,
    standardize_sums,
    sum_sets,
    unpack_sets,
)

KEY_BYTES = 8  # a haplotype of up to this many markers is one integer
# Pairwise similarities take memory and time in the square of this. Rarer haplotypes join no cluster.
MAX_CLUSTERED_COUNT = 512


@dataclass(frozen=True)
class Chromosome:
    """The data of one scan."""

    alleles: np.ndarray  # uint8[markers, haplotypes], with none missing
    residuals: PermutedResiduals
    families: np.ndarray | None  # int64[haplotypes], if permutation flips the sign of whole families
    seed: int

    def create_window(self, start: int, stop: int, max_count: int | None = None) -> "Window":
        """Return the `max_count` most frequent haplotypes at the markers from `start` to `stop`, clipped."""
        markers = range(max(start, 0), min(stop, len(self.alleles)))
        padded = np.zeros((self.alleles.shape[1], KEY_BYTES), np.uint8)
        padded[:, : len(markers)] = self.alleles[markers.start : markers.stop].T
        keys, labels, counts = np.unique(padded.view("<u8").ravel(), return_inverse=True, return_counts=True)
        if max_count and len(keys) > max_count:
            kept = np.sort(np.argsort(-counts, kind="stable")[:max_count])
            new_labels = np.full(len(keys), -1)
            new_labels[kept] = np.arange(max_count)
            keys, labels, counts = keys[kept], new_labels[labels], counts[kept]
        return Window(self, markers, keys, labels, counts)


@dataclass(frozen=True)
class Window:
    """The distinct haplotypes at consecutive markers. A set of carriers is a bitset over them."""

    chromosome: Chromosome
    markers: range
    keys: np.ndarray  # uint64[distinct]: a byte for each marker's allele
    labels: np.ndarray  # int64[haplotypes]: index into `keys`, or -1
    counts: np.ndarray  # int64[distinct]

    @cached_property
    def alleles(self) -> np.ndarray:
        """uint8[distinct, markers]"""
        return self.keys.view(np.uint8).reshape(-1, KEY_BYTES)[:, : len(self.markers)]

    @cached_property
    def sums(self) -> np.ndarray:
        """int32[blocks, distinct, BLOCK_COLUMNS]: the sums of the residuals."""
        return sum_sets(pack_labels(self.labels[None], len(self.keys)), self.chromosome.residuals.blocks)

    def count_carriers(self, bitsets: np.ndarray) -> np.ndarray:
        """Return the number of haplotypes in each of `bitsets`."""
        return unpack_sets(bitsets, len(self.keys)) @ self.counts

    def sum_sets(self, bitsets: np.ndarray) -> np.ndarray:
        """Return float32[sets, columns]: the sum of the residuals in each of `bitsets`."""
        return join_blocks(sum_sets(bitsets, self.sums))

    def build_scaling(self, bitsets: np.ndarray) -> np.ndarray:
        """Return the offset and the scale that turn the sum of each of `bitsets` into a z-score.

        In families that is the pedigree disequilibrium statistic, sum(U) / sqrt(sum(U^2)) over families.
        """
        residuals, families, null_sd = self.chromosome.residuals, self.chromosome.families, None
        if families is not None:
            family_sums = np.zeros((len(self.keys) + 1, families.max() + 1))  # the last row is label -1
            np.add.at(family_sums, (self.labels, families), residuals.observed)
            null_sd = np.linalg.norm(unpack_sets(bitsets, len(self.keys)) @ family_sums[:-1], axis=1)
        return residuals.build_scaling(self.count_carriers(bitsets), null_sd)

    def score_sets(self, bitsets: np.ndarray) -> np.ndarray:
        """Return float32[sets, columns]: the z-score of each of `bitsets`."""
        return standardize_sums(self.sum_sets(bitsets), self.build_scaling(bitsets))

    def sum_chi_squares(
        self,
        bitsets: np.ndarray,
        scaling: np.ndarray,
        groups: np.ndarray,
        group_count: int,
        threshold: float = 0,
    ) -> np.ndarray:
        """Return float32[`group_count`, columns]: sums within `groups` of squared scores less `threshold`.

        The scores are those of `bitsets` by `scaling`. A square below `threshold` adds nothing.
        """
        totals = np.zeros((group_count, self.chromosome.residuals.column_count), np.float32)
        add_excess_chi_squares(bitsets, self.sums, scaling, float(threshold), groups, totals)
        return totals

    def expand_sets(self, bitsets: np.ndarray) -> "CarrierSets":
        """Return `bitsets` as sets of individual haplotypes."""
        masks = unpack_sets(bitsets, len(self.keys))[:, self.labels] & (self.labels >= 0)
        return CarrierSets(masks, [self.markers] * len(masks))

    def compare_alleles(self) -> np.ndarray:
        """Return bool[markers, distinct, distinct]: whether two haplotypes have the same allele."""
        alleles = np.ascontiguousarray(self.alleles.T)
        return alleles[:, :, None] == alleles[:, None, :]


@dataclass(frozen=True)
class CarrierSets:
    """Sets of haplotypes to report."""

    masks: np.ndarray  # bool[sets, haplotypes]
    markers: list[range]  # the span of each set


class Scanner(ABC):
    """A mapping method. It scores loci, of which locus i is marker i.

    Every statistic is two-sided, so that it does not matter which class is called the case.
    """

    statistic_name: ClassVar[str]

    def __init__(self, chromosome: Chromosome) -> None:
        self.chromosome = chromosome

    def score_loci(self, loci: range) -> np.ndarray:
        """Return float32[loci, columns]: the statistic of each of `loci`."""
        return np.array([self.score_locus(locus) for locus in loci], np.float32)

    @abstractmethod
    def score_locus(self, locus: int) -> np.ndarray:
        """Return [columns]: the statistic of `locus`."""

    @abstractmethod
    def list_sets(self, locus: int) -> CarrierSets:
        """Return the sets of haplotypes that the statistic of `locus` rests on."""


class BestSetScanner(Scanner):
    """A method whose statistic is the greatest z-score of a locus's sets."""

    @abstractmethod
    def generate_sets(self, locus: int) -> tuple[Window, np.ndarray]:
        """Return the window of `locus`, and bitsets over its distinct haplotypes."""

    def score_locus(self, locus: int) -> np.ndarray:
        window, bitsets = self.generate_sets(locus)
        return np.abs(window.score_sets(bitsets)).max(0, initial=0)

    def list_sets(self, locus: int) -> CarrierSets:
        window, bitsets = self.generate_sets(locus)
        return window.expand_sets(bitsets)


class SingleMarkerScanner(BestSetScanner):
    """Tests each allele against the others. At a SNP, that is the allelic test."""

    statistic_name = "z-score of the best allele"

    def generate_sets(self, locus: int) -> tuple[Window, np.ndarray]:
        window = self.chromosome.create_window(locus, locus + 1)
        return window, pack_labels(np.arange(len(window.keys))[None], len(window.keys))
