"""Find a model's SNPs among the variants of another file, and count the model's effect alleles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from islands.data.genotype_store import decode_dosages
from islands.data.variables import VariableInfo
from islands.data.variants import Variants
from islands.errors import IslandsError
from islands.io.allele_matching import Alleles, describe_allele_conflict, is_swapped
from islands.io.chromosomes import normalize_chromosome
from islands.io.genotypes.base import Genotypes, UnusableVariantError, VariantBlock
from islands.io.names import split_duplicate_suffix
from islands.io.ploidy import PolyploidCounter
from islands.io.strand import complement_alleles

_normalize_chromosome = lru_cache(maxsize=1024)(normalize_chromosome)


class MatchRank(NamedTuple):
    """The evidence that a variant with compatible alleles is a model's SNP. Ranks compare in field order."""

    has_same_strand: bool  # otherwise its alleles are the complements
    has_exact_name: bool
    has_name: bool  # ignoring a suffix such as ~2
    has_position: bool
    breaks_tie: bool  # with the name, it is the same occurrence of it; without, it has the same effect allele


class VariantMatcher:
    """Reads a file in one pass, in time linear in its variants and the SNPs. Only matches are decoded."""

    def __init__(self, snps: Sequence[VariableInfo], outputs: Sequence[np.ndarray], file_name: str) -> None:
        """Prepare to write the dosages of each of `snps` in `file_name` to the same row of `outputs`."""
        self._snps, self._outputs, self._file_name = snps, outputs, file_name
        self._indices_by_key: dict[str | tuple[str, int], list[int]] = defaultdict(list)
        for snp_index, snp in enumerate(snps):
            for name in {snp.name, split_duplicate_suffix(snp.name)[0]}:
                self._indices_by_key[name].append(snp_index)
            if snp.chromosome and snp.position > 0 and snp.counted:
                self._indices_by_key[_normalize_chromosome(snp.chromosome), snp.position].append(snp_index)
        self._name_counts: Counter[str] = Counter()
        self._ranks: dict[int, MatchRank] = {}
        self._errors: dict[int, str] = {}  # why the best match is unusable
        self._conflicts: dict[int, Alleles] = {}  # of the first variant with incompatible alleles

    def read_blocks(
        self, blocks: Iterable[VariantBlock], sample_indices: np.ndarray, polyploid: PolyploidCounter
    ) -> None:
        """Write the best match of each SNP in `blocks`, for `sample_indices`, and update `polyploid`."""
        for block in blocks if self._snps else ():
            matches = self.match_variants(block.variants)
            variant_indices = sorted({variant_index for variant_index, _ in matches.values()})
            decoded: dict[int, np.ndarray | str] = {}
            for indices, genotypes in _decode_variants(block, variant_indices, sample_indices):
                if isinstance(genotypes, str):
                    decoded[indices[0]] = genotypes
                else:
                    polyploid.add_calls(genotypes.calls)
                    decoded.update(zip(indices, decode_dosages(genotypes.get_dosage_codes()), strict=True))
            for snp_index, (variant_index, swapped) in matches.items():
                dosages = decoded[variant_index]
                if isinstance(dosages, str):
                    self._errors[snp_index] = dosages
                else:
                    self._outputs[snp_index][:] = 2 - dosages if swapped else dosages

    def get_rank(self, snp_index: int) -> MatchRank | None:
        """Return the rank of the match of `snp_index`, or None if it is absent. Raise if it is unusable."""
        if snp_index in self._errors:
            raise IslandsError(self._errors[snp_index])
        if snp_index not in self._ranks and snp_index in self._conflicts:
            snp, alleles = self._snps[snp_index], self._conflicts[snp_index]
            raise IslandsError(describe_allele_conflict(snp, alleles, self._file_name))
        return self._ranks.get(snp_index)

    def match_variants(self, variants: Variants) -> dict[int, tuple[int, bool]]:
        """Map each SNP whose best match so far is in `variants` to its index and whether it is swapped."""
        matches = {}
        records = zip(
            variants.name.tolist(), variants.chromosome.tolist(), variants.position.tolist(), strict=True
        )
        for variant_index, (name, chromosome, position) in enumerate(records):
            named = self._indices_by_key.get(name, ())
            colocated = self._indices_by_key.get((_normalize_chromosome(chromosome), position), ())
            if position < 0 or not (named or colocated):
                continue
            alleles = variants.effect_allele[variant_index], variants.other_allele[variant_index]
            occurrence = self._name_counts[name]
            self._name_counts[name] += 1
            named_set, colocated_set = set(named), set(colocated)
            for snp_index in named_set | colocated_set:
                snp, has_name = self._snps[snp_index], snp_index in named_set
                swapped = is_swapped(snp, alleles)
                has_same_strand = swapped is not None
                if not has_same_strand and len(snp.counted) == len(snp.other) == 1:
                    swapped = is_swapped(snp, complement_alleles(alleles))
                if swapped is None:
                    if has_name or "," in alleles[0] + snp.counted:  # else it is another variant of that site
                        self._conflicts.setdefault(snp_index, alleles)
                    continue
                breaks_tie = occurrence == split_duplicate_suffix(snp.name)[1] if has_name else not swapped
                has_position = snp_index in colocated_set
                rank = MatchRank(has_same_strand, name == snp.name, has_name, has_position, breaks_tie)
                best_rank = self._ranks.get(snp_index)
                if best_rank is None or rank > best_rank:
                    self._ranks[snp_index], matches[snp_index] = rank, (variant_index, swapped)
                    self._errors.pop(snp_index, None)
                elif rank == best_rank:
                    self._errors[snp_index] = (
                        f"{self._file_name} has several variants that could be {snp.name}; "
                        "remove the duplicates"
                    )
        return matches


def _decode_variants(
    block: VariantBlock, variant_indices: list[int], sample_indices: np.ndarray
) -> Iterator[tuple[list[int], Genotypes | str]]:
    """Yield subsets of `variant_indices` with their genotypes, or one unusable variant with the reason."""
    if not variant_indices:
        return
    try:
        yield variant_indices, block.read_genotypes(np.array(variant_indices), sample_indices)
    except UnusableVariantError as error:
        if len(variant_indices) == 1:
            yield variant_indices, str(error)
        else:
            for variant_index in variant_indices:
                yield from _decode_variants(block, [variant_index], sample_indices)
