"""Find SNPs with genotyping errors: Hardy-Weinberg departure, or missingness that differs by trait.

Each test that uses the trait is corrected for the number of SNPs. Under the null hypothesis it therefore
excludes nothing in at least 99% of studies, which bounds its effect on held-out accuracy and on permutations.
"""

from statistics import NormalDist

import numpy as np

from islands.data.genotype_store import MISSING, GenotypeStore, read_calls
from islands.data.study import Trait
from islands.io.genotype_counts import compare_counts, compare_proportions, count_genotypes
from islands.io.hardy_weinberg import HardyWeinbergTest
from islands.traits import get_trait_model

ERROR_DESCRIPTIONS = {
    "differential_missingness": "with missingness that differs by trait",
    "hardy_weinberg": "departing from Hardy-Weinberg proportions",
}

_MISSINGNESS_ALPHA, _PROPORTIONS_ALPHA = 0.001, 0.01  # family-wise
_TRAIT_QUANTILES = (0.25, 0.5, 0.75)
_MIN_MISSING_COUNT = 5
_MIN_MISSING_RATE_DIFFERENCE, _MIN_EXCESS_Z = 0.01, 3.5  # beyond the typical SNP's difference
_MIN_TYPICAL_COUNT = 10  # of SNPs, to estimate that difference
_MIN_GROSS_EXCESS = 0.25  # of F, for an exclusion without evidence that the errors differ by trait
_MIN_NON_MONOTONE_Z = 2.0
_ASSOCIATION_CHI_SQUARE = 13.8  # p = 0.001 on 2 degrees of freedom
_PROXY_RADIUS, _MIN_PROXY_CORRELATION, _MAX_LD_RATIO, _MIN_LD_Z = 20, 0.3, 0.6, 4.0
_MAX_ASSOCIATED_COUNT = 2  # in the window of a miscoded SNP: itself, and one faulty neighbour
_MIN_BATCH_FRACTION, _MAX_HET_Z = 0.15, 3.0
_MAX_DEPARTING_FRACTION, _MIN_DEPARTING_COUNT = 0.05, 10


def find_faulty_variants(
    store: GenotypeStore, trait: Trait, sample_mask: np.ndarray, male_probability: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the indices of the faulty variants of `store`, by disjoint keys of `ERROR_DESCRIPTIONS`.

    `trait` is compared within `sample_mask`. `male_probability` is required if variants are sex-linked.
    """
    splits = _split_samples(trait, sample_mask)
    counts = count_genotypes(store, sample_mask)
    differential = _find_differential_missingness(store, counts[:, MISSING], sample_mask, splits)
    test = HardyWeinbergTest(store, sample_mask, counts, male_probability)
    departing = _find_faulty_proportions(test, splits)
    return {"differential_missingness": differential, "hardy_weinberg": np.setdiff1d(departing, differential)}


def _split_samples(trait: Trait, sample_mask: np.ndarray) -> list[np.ndarray]:
    """Return masks within `sample_mask` that dichotomize `trait`: by class, or at each quartile."""
    splits: list[np.ndarray] = []
    for response in get_trait_model(trait).build_responses(trait.values):
        scores = response.compute_search_scores(sample_mask)
        levels = np.unique(scores[sample_mask])
        if len(levels) > 1:
            quantiles = np.quantile(scores[sample_mask], _TRAIT_QUANTILES, method="lower")
            splits += (sample_mask & (scores > cut) for cut in np.unique(np.minimum(quantiles, levels[-2])))
    return splits


def _find_differential_missingness(
    store: GenotypeStore, missing_counts: np.ndarray, sample_mask: np.ndarray, splits: list[np.ndarray]
) -> np.ndarray:
    """A difference that all SNPs share comes from the samples' DNA, and imputation makes it harmless."""
    variant_count = len(store.variants.name)
    indices = np.flatnonzero(missing_counts >= _MIN_MISSING_COUNT)
    critical_z = -NormalDist().inv_cdf(_MISSINGNESS_ALPHA / (2 * variant_count * max(len(splits), 1)))
    is_faulty = np.zeros(len(indices), bool)
    for split in splits:
        sizes = np.array([[split.sum()], [sample_mask.sum() - split.sum()]])
        upper_counts = count_genotypes(store, split, indices)[:, MISSING]
        counts = np.array([upper_counts, missing_counts[indices] - upper_counts])  # [2, variants]
        z_scores = compare_proportions(*np.stack([counts, sizes - counts], axis=-1))
        rates = counts / sizes
        excess = rates[0] - rates[1]
        if variant_count >= _MIN_TYPICAL_COUNT:
            excess -= np.median(np.pad(excess, (0, variant_count - len(indices))))
        standard_errors = np.sqrt((rates * (1 - rates) / sizes).sum(axis=0))
        min_excess = np.maximum(_MIN_MISSING_RATE_DIFFERENCE, _MIN_EXCESS_Z * standard_errors)
        is_faulty |= (abs(z_scores) > critical_z) & (np.sign(z_scores) * excess >= min_excess)
    return indices[is_faulty]


def _find_faulty_proportions(test: HardyWeinbergTest, splits: list[np.ndarray]) -> np.ndarray:
    """A departure is faulty if it shows allele dropout or swapped alleles, or is gross with no association.

    An association itself causes a departure where cases are oversampled.
    """
    variants = test.store.variants
    indices, z_scores, excess = test.find_departures()
    if not len(indices):
        return indices
    counts = test.count_diploid_genotypes(test.sample_mask, indices)[:, :MISSING]
    is_associated, dropout_z_scores = np.zeros(len(indices), bool), np.zeros(len(indices))
    is_miscoded = np.zeros(len(indices), bool)
    for split in splits:
        upper = test.count_diploid_genotypes(split, indices)[:, :MISSING]
        lower = counts - upper
        differs = compare_counts(upper, lower) > _ASSOCIATION_CHI_SQUARE
        is_associated |= differs
        # Swapped alleles change no heterozygote. A small group may be a family, with LD of its own.
        het_z_scores = compare_proportions(
            *(np.c_[group[:, 1], group[:, [0, 2]].sum(1)] for group in (upper, lower))
        )
        is_large = np.minimum(upper.sum(1), lower.sum(1)) >= _MIN_BATCH_FRACTION * counts.sum(1)
        for row in np.flatnonzero(differs & is_large & (z_scores > 0) & (abs(het_z_scores) < _MAX_HET_Z)):
            is_miscoded[row] |= _has_inconsistent_ld(
                test.store, indices[row], split, test.sample_mask & ~split
            )
        for groups in ((upper, lower), (lower, upper)):
            dropout_z_scores = np.maximum(
                dropout_z_scores, differs * _test_dropout(*groups) / test.null_scale
            )

    # The two statistics are independent, so their squares sum to a chi-square on 2 degrees of freedom.
    critical_chi_square = 2 * np.log(len(variants.name) / _PROPORTIONS_ALPHA)
    has_dropout = (
        (z_scores > 0) & (dropout_z_scores > 0) & (z_scores**2 + dropout_z_scores**2 > critical_chi_square)
    )
    # A column of 0, 1 and 2 with neither alleles nor a chromosome may be an exposure.
    is_snp = (variants.effect_allele[indices] != "") | (variants.chromosome[indices] != "")
    is_gross = (z_scores**2 > critical_chi_square) & (abs(excess) >= _MIN_GROSS_EXCESS) & is_snp
    if is_gross.sum() > max(_MAX_DEPARTING_FRACTION * len(variants.name), _MIN_DEPARTING_COUNT):
        is_gross[:] = False  # the design causes them, as in a cross of two heterozygous parents
    faulty = indices[has_dropout | (is_gross & ~is_associated)]
    isolated = [index for index in faulty.tolist() if not test.is_shared_by_neighbours(index)]
    return np.union1d(np.array(isolated, int), indices[is_miscoded])


def _has_inconsistent_ld(store: GenotypeStore, index: int, *group_masks: np.ndarray) -> bool:
    """Return whether variant `index` loses its LD with a proxy in one of two groups, and that proxy lacks
    its difference between them. Alleles swapped in one batch do that, and a true association does not."""
    start = max(index - _PROXY_RADIUS, 0)
    calls = read_calls(store, slice(start, index + _PROXY_RADIUS + 1))
    groups = [np.where(calls == MISSING, np.nan, calls)[:, mask] for mask in group_masks]
    sizes = np.array([[group.shape[1]] for group in groups])
    means = np.array([np.nansum(group, 1) / np.maximum((~np.isnan(group)).sum(1), 1) for group in groups])
    centered = [np.nan_to_num(group - mean[:, None]) for group, mean in zip(groups, means, strict=True)]
    norms = np.maximum([np.linalg.norm(group, axis=1) for group in centered], 1e-6)
    own = index - start
    correlations = np.array([group @ group[own] for group in centered]) / (norms * norms[:, own, None])
    weaker, stronger = np.sort(correlations * np.sign(correlations.sum(0)), axis=0).clip(-0.999, 0.999)
    ld_z_scores = (np.arctanh(stronger) - np.arctanh(weaker)) / np.sqrt((1 / sizes).sum())
    trend_z_scores = abs(means[0] - means[1]) / np.sqrt(((norms / sizes) ** 2).sum(0))
    if np.count_nonzero(trend_z_scores >= trend_z_scores[own] / 2) > _MAX_ASSOCIATED_COUNT:
        return False
    is_unassociated = trend_z_scores < stronger * trend_z_scores[own] / 2
    is_lost = (stronger >= _MIN_PROXY_CORRELATION) & (weaker < _MAX_LD_RATIO * stronger)
    return bool((is_unassociated & is_lost & (ld_z_scores > _MIN_LD_Z)).any())


def _test_dropout(affected: np.ndarray, unaffected: np.ndarray) -> np.ndarray:
    """Return z-scores for heterozygotes called homozygous in `affected`[variants, 3], or 0 if a risk that is
    monotone in the allele count explains the difference from `unaffected`.

    Dropout depletes heterozygotes relative to both homozygotes, and depletes neither homozygote.
    """

    def compare_levels(level: int, other_levels: list[int]) -> np.ndarray:
        return compare_proportions(
            *(
                np.c_[counts[:, level], counts[:, other_levels].sum(axis=1)]
                for counts in (affected, unaffected)
            )
        )

    non_monotone_z = np.minimum(compare_levels(0, [1]), compare_levels(2, [1]))
    depletion_z = -np.minimum(compare_levels(0, [1, 2]), compare_levels(2, [0, 1]))
    return np.where(non_monotone_z > np.maximum(depletion_z, _MIN_NON_MONOTONE_Z), non_monotone_z, 0)
