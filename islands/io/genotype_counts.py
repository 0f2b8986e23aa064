"""Genotype counts from packed calls, and likelihood-ratio statistics of those counts."""

import numpy as np

from islands.data.genotype_store import GenotypeStore, pack_genotypes, split_variants


def count_planes(planes: np.ndarray, sample_mask: np.ndarray) -> np.ndarray:
    """Count the calls 0, 1, 2 and missing of `planes` among `sample_mask`, as int64[variants, 4]."""
    mask_words = pack_genotypes(sample_mask.view(np.uint8))[0].view(np.uint64)
    words = planes.view(np.uint64) if sample_mask.all() else planes.view(np.uint64) & mask_words
    missing_count = np.bitwise_count(words[:, 0] & words[:, 1]).sum(axis=1, dtype=np.int32)
    het_count, hom_count = np.bitwise_count(words).sum(axis=2, dtype=np.int32).T - missing_count
    reference_count = np.count_nonzero(sample_mask) - het_count - hom_count - missing_count
    return np.stack([reference_count, het_count, hom_count, missing_count], axis=1, dtype=np.int64)


def count_genotypes(
    store: GenotypeStore, sample_mask: np.ndarray, variant_indices: np.ndarray | None = None
) -> np.ndarray:
    """Apply `count_planes` with `sample_mask` to `variant_indices` (default: all) of `store`."""
    variant_count = len(store.variants.name if variant_indices is None else variant_indices)
    counts = np.empty((variant_count, 4), np.int64)
    for block in split_variants(variant_count, store.sample_count):
        planes = store.read_block(block if variant_indices is None else variant_indices[block])
        counts[block] = count_planes(planes, sample_mask)
    return counts


def select_spaced(indices: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced elements of `indices`."""
    return indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices))).round().astype(int)]


def compute_allele_frequency(counts: np.ndarray) -> np.ndarray:
    """Return the frequency of the counted allele in `counts`[variants, 3 or more]."""
    return (counts[:, 1] / 2 + counts[:, 2]) / np.maximum(counts[:, :3].sum(axis=1), 1)


def compute_het_rate(counts: np.ndarray) -> np.ndarray:
    """Return the fraction of heterozygotes among the called genotypes of `counts`[..., 3 or more]."""
    return counts[..., 1] / np.maximum(counts[..., :3].sum(axis=-1), 1)


def compute_inbreeding(counts: np.ndarray) -> np.ndarray:
    """Return F, the relative deficit of heterozygotes, for each row of `counts`."""
    frequency = compute_allele_frequency(counts)
    return 1 - compute_het_rate(counts) / np.maximum(2 * frequency * (1 - frequency), 1e-12)


def compute_g_statistic(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the likelihood-ratio chi-square of `observed` against `expected` counts, over the last axis."""
    log_ratios = np.log(np.maximum(observed, 1) / np.maximum(expected, 1e-9))
    return np.maximum(2 * (observed * log_ratios).sum(axis=-1), 0)


def compare_counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the chi-square for equal proportions in the rows of `first` and `second`[variants, levels]."""
    totals = first + second
    first_fraction = first.sum(axis=1, keepdims=True) / np.maximum(totals.sum(axis=1, keepdims=True), 1)
    expected = totals * first_fraction
    return compute_g_statistic(first, expected) + compute_g_statistic(second, totals - expected)


def compare_proportions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the z-score for a higher proportion of column 0 in `first` than in `second`[variants, 2]."""
    sign = np.sign(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])
    return sign * np.sqrt(compare_counts(first, second))
