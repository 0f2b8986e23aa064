"""Loci as regions: a lead input, an interval, and the inputs that represent it in the folds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from islands.data.study import Study
from islands.polygenic.features import StandardizedInputs
from islands.stats.linkage import may_be_one_signal, normalize_rows
from islands.stats.terms import TermEncoder

# A marker with r² to the causal variant loses about (1 - r²) of the chi-square. The lead SNP's loss is below
# this value in 95% of studies with dense markers.
_MAX_CHI_SQUARE_LOSS = 12.0
_MIN_INTERVAL_R2 = 0.2
_WINDOW_SIZE = 256  # SNPs on each side of the lead


class Region(NamedTuple):
    chromosome: str
    first: int  # base pairs
    last: int
    signals: tuple[int, ...] = ()  # the selected SNPs that may tag the same variant as the lead

    def contains(self, study: Study, index: int) -> bool:
        """Return whether input `index` of `study` is a SNP in this region."""
        variants = study.variants
        if index >= study.variant_count or variants.chromosome[index] != self.chromosome:
            return False
        return bool(self.first <= variants.position[index] <= self.last)


def find_regions(
    study: Study, inputs: StandardizedInputs, chi_squares: Mapping[int, float]
) -> dict[int, Region]:
    """Return the support interval of each mapped SNP of `study` in `chi_squares`, keyed by its index.

    It spans the SNPs of `inputs` that could explain the signal as well, up to the next marker on each side.
    """
    chromosomes, positions, regions = study.variants.chromosome, study.variants.position, {}
    for index, chi_square in chi_squares.items():
        if index >= study.variant_count or chromosomes[index] in ("", "0"):
            continue
        linked = np.flatnonzero(chromosomes == chromosomes[index])
        linked = linked[np.argsort(positions[linked], kind="stable")]
        lead_offset = int(np.flatnonzero(linked == index)[0])
        window = linked[max(lead_offset - _WINDOW_SIZE, 0) : lead_offset + _WINDOW_SIZE + 1]
        (lead_values,) = normalize_rows(inputs.read_values(np.array([index])))
        correlations = np.concatenate(
            [normalize_rows(block) @ lead_values for block in inputs.iterate_blocks(window)]
        )
        min_r2 = max(1 - _MAX_CHI_SQUARE_LOSS / max(chi_square, 1), _MIN_INTERVAL_R2)
        supported = np.flatnonzero((correlations**2 >= min_r2) | (window == index))
        # A haplotype shares the position of its middle SNP, and spans its others.
        alleles = study.haplotypes.get(str(study.variants.name[index]), ())
        span = np.r_[positions[window[supported]], [allele.position for allele in alleles]]
        low, high, nearby = span.min(), span.max(), positions[window]
        first, last = max(nearby[nearby < low], default=low), min(nearby[nearby > high], default=high)
        regions[index] = Region(str(chromosomes[index]), int(first), int(last))
    return regions


def merge_regions(encoder: TermEncoder, regions: Mapping[int, Region]) -> dict[int, Region]:
    """Extend each of `regions` over those, later in order, that one untyped variant could explain with it.

    `regions` are keyed by their lead SNP, a candidate of `encoder`.
    """
    merged: dict[int, Region] = {}
    for index, region in regions.items():
        leads = (
            lead
            for lead, other in merged.items()
            if other.chromosome == region.chromosome
            and any(may_be_one_signal(encoder, signal, index) for signal in (lead, *other.signals))
        )
        lead = next(leads, None)
        if lead is None:
            merged[index] = region
        else:
            chromosome, first, last, signals = merged[lead]
            merged[lead] = Region(
                chromosome, min(first, region.first), max(last, region.last), (*signals, index)
            )
    return merged
