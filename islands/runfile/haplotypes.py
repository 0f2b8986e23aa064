"""The /results group of `islands haplotypes`."""

from dataclasses import dataclass

import numpy as np

from islands.runfile.association import NullModel
from islands.runfile.schema import declare_dataset, declare_group


@dataclass(frozen=True)
class Curve:
    score: np.ndarray = declare_dataset("[markers] the statistic")
    p: np.ndarray = declare_dataset("[markers] its permutation p-value")
    p_corrected: np.ndarray = declare_dataset("[markers] its p-value against the maxima over the map")
    permuted_maxima: np.ndarray = declare_dataset("[permutations] the greatest statistic of each permutation")

    @property
    def p_value(self) -> float:
        return float(self.p_corrected.min())


@dataclass(frozen=True)
class AssociatedHaplotypes:
    first_marker: np.ndarray = declare_dataset("[sets] index of the first marker of a set of haplotypes")
    last_marker: np.ndarray = declare_dataset("[sets] index of its last marker")
    alleles: np.ndarray = declare_dataset("[sets] its consensus alleles, with * where its haplotypes differ")
    carriers: np.ndarray = declare_dataset("[sets] number of haplotypes in it")
    carrier_mean: np.ndarray = declare_dataset("[sets] their mean trait, or the fraction that are cases'")
    other_mean: np.ndarray = declare_dataset("[sets] the same for all other haplotypes")
    z: np.ndarray = declare_dataset("[sets] the adjusted z-score, not corrected for the search")


@dataclass(frozen=True)
class Scan:
    marker: np.ndarray = declare_dataset("[markers] name")
    chromosome: np.ndarray = declare_dataset("[markers] chromosome")
    position: np.ndarray = declare_dataset("[markers] position")
    curve: Curve = declare_group()
    single_marker: Curve = declare_group()
    peak: int = declare_dataset("index of the greatest statistic")
    interval: np.ndarray = declare_dataset("[2] bootstrap 95% interval of the peak's position")
    haplotype_count: int = declare_dataset("number of haplotypes scanned")
    haplotypes: AssociatedHaplotypes = declare_group()


@dataclass(frozen=True)
class HaplotypeResults:
    null_model: NullModel = declare_group()
    unit: str = declare_dataset("the unit of positions; empty if they are column numbers")
    statistic: str = declare_dataset("what the method's curve measures")
    scan: Scan = declare_group()
    second_scan: Scan | None = declare_group(default=None)  # with --two-loci
