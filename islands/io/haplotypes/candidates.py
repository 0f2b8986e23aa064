"""Haplotypes of neighbouring SNPs as candidates, which can tag a rare variant that no typed SNP does.

They are listed without the trait, and count as variants with 0, 1 or 2 copies. So each fold's search chooses
among them, and the tests are corrected for them, as for SNPs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.genotype_store import (
    MISSING,
    encode_calls_as_dosages,
    pack_genotypes,
)
from islands.data.study import Study
from islands.data.variables import HaplotypeAllele, VariableInfo
from islands.data.variants import Variants, concatenate_variants
from islands.errors import IslandsError
from islands.io.haplotypes.phased_snps import PHASING_REMEDY, PhasedSnps
from islands.io.limits import Limit
from islands.io.strand import infer_strand

WINDOW_SIZES = (4, 8)  # in SNPs; consecutive windows overlap by half
MAX_WINDOW_BASE_PAIRS = 1_000_000
MIN_FREQUENCY = 0.02
MAX_TAG_R2 = 0.8  # with a nearby SNP or a haplotype that is listed already
GENOTYPE_LIMIT = Limit(200_000_000, "genotypes to list haplotypes of", "select some with --chr or --extract")
_MIN_COPY_COUNT = 10
_TAG_FLANK_SIZE = 16  # SNPs on each side of a window
_MAX_TAG_HAPLOTYPES = 4096  # on which r² is estimated


class Pattern(NamedTuple):
    """A haplotype, as the alleles that define it."""

    snp_indices: np.ndarray
    dosages: np.ndarray  # of each SNP, coded as in `PhasedSnps`


def add_haplotype_candidates(study: Study, config: InputConfig, file_sample_ids: Sequence[str]) -> Study:
    """Return `study` with haplotypes among its variants, each after the SNP at its centre.

    `file_sample_ids` are those of the genotype files of `config`, which are read again for their phase.
    """
    assert config.genotypes
    variants = study.variants
    GENOTYPE_LIMIT.check_count(study.variant_count * study.sample_count, config.genotypes)
    index_by_id = {sample_id: index for index, sample_id in enumerate(file_sample_ids)}
    sample_indices = np.array([index_by_id[sample_id] for sample_id in study.ids.tolist()])
    snps = [*map(variants.get_variable_info, range(study.variant_count))]
    if not (snps and (phased := PhasedSnps(config, snps, sample_indices)).has_phase):
        raise IslandsError(
            f"--haplotype-candidates needs phased SNPs, but {config.genotypes.name} has none; "
            f"{PHASING_REMEDY}"
        )
    min_count = max(max(config.min_maf, MIN_FREQUENCY) * 2 * study.sample_count, _MIN_COPY_COUNT)
    patterns = [
        pattern
        for snp_indices in _list_chromosomes(variants, phased.dosages)
        for pattern in find_patterns(phased.dosages, snp_indices, variants.position, min_count)
    ]
    note = (
        f"Haplotypes of up to {max(WINDOW_SIZES)} SNPs that no SNP tags: {len(patterns):,} more candidates."
    )
    study = replace(study, notes=(*study.notes, note))
    return _insert_patterns(study, patterns, phased.dosages) if patterns else study


def read_haplotype_copies(
    config: InputConfig,
    variables: Sequence[VariableInfo],
    rows: Sequence[np.ndarray],
    required_count: int,
    sample_indices: np.ndarray,
) -> None:
    """Write to `rows` the copies of each haplotype among `variables`, for `sample_indices` of `config`.

    If one of the first `required_count` cannot be counted, raise IslandsError. Another's row is left as is.
    """
    snps = {
        allele.name: allele.describe_snp(variable.chromosome)
        for variable in variables
        for allele in variable.haplotype or ()
    }
    if not snps:
        return
    phased = PhasedSnps(config, [*snps.values()], sample_indices)
    index_by_name = {name: index for index, name in enumerate(snps)}
    for variable in variables[:required_count]:
        if variable.haplotype and not phased.has_phase:
            raise IslandsError(
                f"the model's input {variable.name} is a haplotype, but {phased.file_name} is not phased; "
                f"{PHASING_REMEDY}"
            )
        for allele in variable.haplotype or ():
            phased.check_snp(index_by_name[allele.name], allele.name)
    if not phased.has_phase:
        return
    for snp, dosages in zip(snps.values(), phased.dosages, strict=True):
        if infer_strand(snp, dosages.mean(1, dtype=float)) == "opposite":
            np.subtract(2, dosages, out=dosages)
    is_absent = np.array([np.isnan(dosages).all() for dosages in phased.dosages])
    for variable, row in zip(variables, rows, strict=True):
        alleles = variable.haplotype or ()
        snp_indices = np.array([index_by_name[allele.name] for allele in alleles], int)
        if alleles and not is_absent[snp_indices].any():
            dosages = np.array([2 * allele.is_effect_allele for allele in alleles])
            copies = count_copies(phased.dosages, Pattern(snp_indices, dosages))
            row[:] = np.where(copies == MISSING, np.nan, copies)


def count_copies(dosages: np.ndarray, pattern: Pattern) -> np.ndarray:
    """Return uint8[samples]: the copies of `pattern` in `dosages`, or `MISSING` if that is ambiguous."""
    differences = np.abs(dosages[pattern.snp_indices] - pattern.dosages[:, None, None].astype(dosages.dtype))
    is_match, is_mismatch = (differences == 0).all(0), (differences > 0).any(0)
    return np.where((is_match | is_mismatch).all(1), is_match.sum(1), MISSING).astype(np.uint8)


def find_patterns(
    dosages: np.ndarray, snp_indices: np.ndarray, positions: np.ndarray, min_count: float
) -> Iterator[Pattern]:
    """Yield the untagged haplotypes with `min_count` copies in windows of `snp_indices`, one chromosome.

    `dosages` are as in `PhasedSnps`, and `positions` are in base pairs. Both cover all SNPs.
    """
    haplotypes = dosages.reshape(len(dosages), -1)
    tag_columns = slice(None, None, -(-haplotypes.shape[1] // _MAX_TAG_HAPLOTYPES))
    listed: list[tuple[int, np.ndarray]] = []  # each haplotype's first SNP, and its normalized carriers
    for start in range(0, len(snp_indices) - 2, min(WINDOW_SIZES) // 2):
        first = max(start - _TAG_FLANK_SIZE, 0)
        listed = [item for item in listed if item[0] >= first]
        flank = haplotypes[snp_indices[first : start + max(WINDOW_SIZES) + _TAG_FLANK_SIZE], tag_columns]
        tags = np.vstack([_normalize_rows(flank), *(row for _, row in listed)])
        for size in WINDOW_SIZES:
            window = snp_indices[start : start + size]
            if start % (size // 2) or np.ptp(positions[window]) > MAX_WINDOW_BASE_PAIRS:
                continue
            alleles = haplotypes[window].astype(np.float32)
            keys = (1 << np.arange(len(window))) @ alleles / 2  # NaN if an allele is missing
            distinct_keys, counts = np.unique(keys[~np.isnan(keys)].astype(int), return_counts=True)
            for key in distinct_keys[np.minimum(counts, counts.sum() - counts) >= min_count].tolist():
                (carriers,) = _normalize_rows(
                    np.where(np.isnan(keys), np.nan, keys == key)[None, tag_columns]
                )
                if ((tags @ carriers) ** 2).max() < MAX_TAG_R2:
                    tags = np.vstack([tags, carriers])
                    listed.append((start, carriers))
                    offsets = _find_defining_offsets(key, distinct_keys, len(window))
                    yield Pattern(window[offsets], 2 * (key >> offsets & 1))


def _list_chromosomes(variants: Variants, dosages: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of each chromosome's `variants` that have `dosages`, by position."""
    is_usable = ~np.isnan(dosages).all((1, 2))
    for chromosome in dict.fromkeys(variants.chromosome.tolist()):
        indices = np.flatnonzero((variants.chromosome == chromosome) & is_usable)
        yield indices[np.argsort(variants.position[indices], kind="stable")]


def _normalize_rows(values: np.ndarray) -> np.ndarray:
    """Centre the rows of `values`, with 0 for NaN, and scale them so that products are correlations."""
    rows = np.ma.masked_invalid(values.astype(np.float32))
    centred = (rows - rows.mean(1, keepdims=True)).filled(0)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)


def _find_defining_offsets(key: int, distinct_keys: np.ndarray, size: int) -> np.ndarray:
    """Return a minimal set of the `size` bits of `key` that tells it from the other `distinct_keys`."""
    differences, mask = distinct_keys[distinct_keys != key] ^ key, (1 << size) - 1
    for offset in range(size):
        if (differences & mask & ~(1 << offset)).all():
            mask &= ~(1 << offset)
    return np.flatnonzero(mask >> np.arange(size) & 1)


def _insert_patterns(study: Study, patterns: Sequence[Pattern], dosages: np.ndarray) -> Study:
    store, variants = study.genotypes, study.variants
    snps = {
        index: study.get_variable_info(index)
        for index in np.unique(np.concatenate([pattern.snp_indices for pattern in patterns])).tolist()
    }
    definitions, pattern_by_name = {}, {}
    for pattern in patterns:
        alleles = tuple(
            HaplotypeAllele.from_snp(snps[index], dosage > 0)
            for index, dosage in zip(pattern.snp_indices.tolist(), pattern.dosages.tolist(), strict=True)
        )
        name = "&".join(f"{allele.name}={allele.label}" for allele in alleles)
        definitions[name], pattern_by_name[name] = alleles, pattern
    centres = np.array(
        [pattern.snp_indices[(len(pattern.snp_indices) - 1) // 2] for pattern in pattern_by_name.values()]
    )
    no_alleles = np.full(len(centres), "", object)
    haplotypes = replace(
        variants.select_variants(centres),
        name=np.array([*definitions]),
        effect_allele=no_alleles,
        other_allele=no_alleles,
    )
    calls = np.array([count_copies(dosages, pattern) for pattern in pattern_by_name.values()])
    order, codes = np.argsort(np.r_[: study.variant_count, centres], kind="stable"), store.dosage_codes
    store = replace(
        store,
        variants=concatenate_variants([variants, haplotypes]).select_variants(order),
        planes=np.concatenate([store.planes, pack_genotypes(calls)])[order],
        dosage_codes=None
        if codes is None
        else np.concatenate([codes, encode_calls_as_dosages(calls)])[order],
    )
    return replace(study, genotypes=store, haplotypes=definitions)
