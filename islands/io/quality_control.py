"""Pack the variants that pass quality control into a genotype store. No filter uses the trait."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from islands.data.genotype_store import (
    MISSING,
    GenotypeStore,
    encode_calls_as_dosages,
    get_word_count,
    pack_genotypes,
    split_variants,
    unpack_genotypes,
)
from islands.data.mapped_array import RowWriter
from islands.data.variants import Variants, concatenate_variants
from islands.errors import IslandsError
from islands.io import limits
from islands.io.chromosomes import match_chromosomes
from islands.io.genotype_counts import count_planes
from islands.io.genotypes.base import Genotypes, VariantBlock, build_variants
from islands.io.load_report import LoadReport
from islands.io.names import NameDeduplicator
from islands.io.ploidy import PolyploidCounter
from islands.io.selection import VariantSelection
from islands.io.study_cache import StudyCache
from islands.io.text import format_name_list

_DOSAGE_LIMIT = limits.GENOTYPES._replace(maximum=20_000_000_000, unit="dosages")
_MAX_LISTED_CHROMOSOMES = 50
_PASSED = -1  # in place of an index into the drop reasons
_DROP_REASONS = ("all_missing", "low_call_rate", "constant", "rare")


class QualityThresholds(NamedTuple):
    """The minimum call rate and minor allele frequency of a retained variant."""

    call_rate: float
    maf: float


def check_size(variant_count: int, sample_count: int, path: Path) -> None:
    """Raise, naming `path`, if `variant_count` or its product with `sample_count` exceeds its limit."""
    limits.VARIANTS.check_count(variant_count, path)
    limits.GENOTYPES.check_count(variant_count * sample_count, path)


def load_genotypes(
    blocks: Iterable[VariantBlock],
    sample_indices: np.ndarray,
    selection: VariantSelection,
    thresholds: QualityThresholds,
    path: Path,
    report: LoadReport,
    sample_ids: Sequence[str] = (),
    cache: StudyCache | None = None,
) -> GenotypeStore:
    """Read `sample_indices` from the `blocks` of `path`, and count the dropped variants in `report`.

    The store holds the variants that are in `selection` and meet `thresholds`. `sample_ids` name the samples
    of a format that can hold polyploid calls. A large store is written to any `cache`.
    """
    sample_count, selected_count = len(sample_indices), 0
    deduplicate_names, polyploid = NameDeduplicator(), PolyploidCounter(sample_ids)
    buffer = _GenotypeBuffer(sample_count, path, cache)
    variant_parts, reason_parts = [], []
    negative_names: list[str] = []
    chromosome_names: dict[str, None] = {}
    for block in blocks:
        names = deduplicate_names(block.variants.name.tolist())
        variants = replace(block.variants, name=np.array(names, str))
        report.counts["snps_read"] += len(variants.name)
        if selection.chromosomes:
            chromosome_names |= dict.fromkeys(variants.chromosome.tolist())
        variant_indices = selection.select_indices(names, variants.chromosome)
        negative_mask = variants.position[variant_indices] < 0
        negative_names += variants.name[variant_indices[negative_mask]].tolist()
        variant_indices = variant_indices[~negative_mask]
        selected_count += len(variant_indices)
        check_size(selected_count, sample_count, path)
        if len(variant_indices):
            genotypes = block.read_genotypes(variant_indices, sample_indices)
            polyploid.add_calls(genotypes.calls)
            planes = pack_genotypes(genotypes.calls)
            reason_parts.append(_find_drop_reasons(planes, sample_count, thresholds))
            buffer.append_variants(planes, genotypes, reason_parts[-1] == _PASSED)
            variant_parts.append(variants.select_variants(variant_indices))
    polyploid.check_samples(path.name, report)
    variants = concatenate_variants(variant_parts) if variant_parts else build_variants([], path)
    reasons = np.concatenate(reason_parts) if reason_parts else np.empty(0, np.int8)
    if selection.chromosomes and chromosome_names:
        _check_chromosomes(selection.chromosomes, [*chromosome_names], path, report)
    pass_mask = reasons == _PASSED
    report.counts["snps_kept"] = int(pass_mask.sum())
    if read_count := report.counts["snps_read"]:
        report.counts["snps_not_chosen"] = read_count - len(reasons)
        for index, reason in enumerate(_DROP_REASONS):
            report.counts[f"snps_{reason}"] += int(np.count_nonzero(reasons == index))
        report.add_count_summary("snps", _describe_drop_reasons(thresholds))
    report.add_name_list("Not chosen, since a negative position excludes a variant in PLINK", negative_names)
    report.add_name_list(
        "Variants that share a name are numbered, as in rs1 and rs1~2",
        sorted(deduplicate_names.duplicate_names),
    )
    store = buffer.build_store(variants.select_variants(np.flatnonzero(pass_mask)))
    if store.has_dosages:
        report.add_note("The genotypes are dosages. The search uses their best-guess calls.")
    return store


def _check_chromosomes(requested: Set[str], present: list[str], path: Path, report: LoadReport) -> None:
    """Note the `requested` chromosomes that are not `present` in `path`, and raise if none is."""
    names = np.array(sorted(requested, key=lambda name: (len(name), name)))
    absent_names = names[~match_chromosomes(names, present)].tolist()
    if len(absent_names) == len(names) and any(present):
        raise IslandsError(
            f"--chr names {format_name_list(absent_names)}, but the chromosomes of {path.name} are "
            f"{format_name_list(present, _MAX_LISTED_CHROMOSOMES)}; use the file's own names"
        )
    report.add_name_list(f"In --chr, but not in {path.name}", absent_names)


class _GenotypeBuffer:
    """Collects the variants of `sample_count` samples that are read from `path`, in any `cache`."""

    def __init__(self, sample_count: int, path: Path, cache: StudyCache | None) -> None:
        self._sample_count, self._path = sample_count, path
        calls_path, dosages_path = (cache.get_path(name) if cache else None for name in ("calls", "dosages"))
        self._planes = RowWriter((2, get_word_count(sample_count)), "uint32", calls_path)
        self._dosage_codes = RowWriter((sample_count,), "uint8", dosages_path)

    def append_variants(self, planes: np.ndarray, genotypes: Genotypes, mask: np.ndarray) -> None:
        """Append the variants in `mask`, given as `planes` and as the `genotypes` that those pack."""
        if not mask.any():
            return
        if self._dosage_codes or genotypes.dosage_codes is not None:
            _DOSAGE_LIMIT.check_count((len(self._planes) + int(mask.sum())) * self._sample_count, self._path)
            if not self._dosage_codes:
                self._append_calls_as_dosages()
            self._dosage_codes.append_rows(genotypes.get_dosage_codes()[mask])
        self._planes.append_rows(planes if mask.all() else planes[mask])

    def build_store(self, variants: Variants) -> GenotypeStore:
        """Return a store of the appended variants, whose metadata is `variants`."""
        codes = self._dosage_codes.get_array() if self._dosage_codes else None
        return GenotypeStore(variants, self._planes.get_array(), self._sample_count, codes)

    def _append_calls_as_dosages(self) -> None:
        """Give the variants before the first dosage the dosages of their calls."""
        planes = self._planes.get_array()
        for block in split_variants(len(planes), self._sample_count):
            calls = unpack_genotypes(planes[block], self._sample_count)
            self._dosage_codes.append_rows(encode_calls_as_dosages(calls))


def _describe_drop_reasons(thresholds: QualityThresholds) -> dict[str, str]:
    return {
        "not_chosen": "not chosen",
        "all_missing": "with no calls",
        "low_call_rate": f"called in under {100 * thresholds.call_rate:g}% of samples (--min-call-rate)",
        "constant": "constant",
        "rare": f"with a minor allele frequency under {thresholds.maf:g} (--min-maf)",
    }


def _find_drop_reasons(planes: np.ndarray, sample_count: int, thresholds: QualityThresholds) -> np.ndarray:
    """Return the index in `_DROP_REASONS` of the first filter that each variant fails, or `_PASSED`."""
    counts = count_planes(planes, np.ones(sample_count, bool))[:, :MISSING]
    call_count, allele_count = counts.sum(axis=1), counts[:, 1] + 2 * counts[:, 2]
    maf = np.minimum(allele_count, 2 * call_count - allele_count) / np.maximum(2 * call_count, 1)
    fail_masks = {
        "all_missing": call_count == 0,
        "low_call_rate": call_count / sample_count < thresholds.call_rate,
        "constant": counts.max(axis=1) == call_count,
        "rare": maf < thresholds.maf,
    }
    reason_indices = [_DROP_REASONS.index(reason) for reason in fail_masks]
    return np.select(list(fail_masks.values()), reason_indices, _PASSED).astype(np.int8)
