"""The strand of a SNP: from its alleles, or from its allele frequency if they are A/T or C/G."""

from typing import Literal

import numpy as np

from islands.data.variables import VariableInfo

Strand = Literal["same", "opposite", "unknown"]

_PALINDROMIC_PAIRS = frozenset({"AT", "TA", "CG", "GC"})
_COMPLEMENTS = str.maketrans("ACGTacgt", "TGCAtgca")
_MIN_SAMPLE_COUNT = 20  # with fewer, the carriers of a rare allele could pass for a flip
_DRIFT = 0.02  # the squared difference between two cohorts' frequencies, as a fraction of p(1 - p)
_MIN_FREQUENCY_VARIANCE = 0.05  # the floor of p(1 - p), since a rare allele's drift is not normal
_MAX_Z = 3  # standard deviations between the observed frequency and the one that a strand predicts
_MIN_LOG_LIKELIHOOD_RATIO = 8


def complement_alleles(alleles: tuple[str, str]) -> tuple[str, str]:
    """Return the single-base `alleles` of a SNP as they read on the opposite strand."""
    return alleles[0].translate(_COMPLEMENTS), alleles[1].translate(_COMPLEMENTS)


def infer_strand(snp: VariableInfo, dosages: np.ndarray) -> Strand:
    """Return the strand of `dosages`[samples], aligned by allele name, relative to that of `snp`."""
    if (snp.counted + snp.other).upper() not in _PALINDROMIC_PAIRS:
        return "same"
    observed = dosages[~np.isnan(dosages)]
    if snp.frequency is None or len(observed) < _MIN_SAMPLE_COUNT:
        return "unknown"
    allele_variance = max(snp.frequency * (1 - snp.frequency), _MIN_FREQUENCY_VARIANCE)
    variance = allele_variance * (_DRIFT + 1 / (2 * len(observed)))
    frequency = float(observed.mean()) / 2
    same_chi2 = (frequency - snp.frequency) ** 2 / variance
    opposite_chi2 = (1 - frequency - snp.frequency) ** 2 / variance
    if (
        min(same_chi2, opposite_chi2) > _MAX_Z**2
        or abs(same_chi2 - opposite_chi2) / 2 < _MIN_LOG_LIKELIHOOD_RATIO
    ):
        return "unknown"
    return "same" if same_chi2 < opposite_chi2 else "opposite"
