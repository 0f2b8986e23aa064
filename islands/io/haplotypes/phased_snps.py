"""Reads the phased alleles of given SNPs from genotype files."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.genotype_store import MISSING
from islands.data.haplotypes import MISSING_ALLELE
from islands.data.variables import VariableInfo
from islands.errors import IslandsError
from islands.io.genotypes import open_genotype_files, resolve_genotype_files
from islands.io.genotypes.base import Genotypes, VariantBlock, read_allele_calls
from islands.io.haplotypes.calls import lacks_phase
from islands.io.ploidy import PolyploidCounter
from islands.io.variant_matching import VariantMatcher

PHASING_REMEDY = "give a VCF, BCF, PGEN or BGEN file that Beagle, Eagle or SHAPEIT has phased"


class PhasedSnps:
    """The haplotypes of some samples at some SNPs, which are matched as a model's inputs are."""

    def __init__(self, config: InputConfig, snps: Sequence[VariableInfo], sample_indices: np.ndarray) -> None:
        """Read `snps` for `sample_indices` from the genotype files of `config`. A table has no phase."""
        assert config.genotypes
        paths = resolve_genotype_files(config.genotypes, *config.more_genotypes)
        self.file_name = paths[0].name
        # [SNPs, samples, 2]: 2 for the effect allele, 0 for the other, and NaN if it or its phase is unknown
        self.dosages = np.full((len(snps), len(sample_indices), 2), np.nan, np.float16)
        self._matcher = VariantMatcher(snps, [*self.dosages.reshape(len(snps), -1)], self.file_name)
        self._unphased_count = self._expected_heterozygote_count = 0.0
        source = open_genotype_files(paths, config.sample)
        if source:
            blocks = map(self._split_haplotypes, source.blocks)
            haplotype_ids = [""] * self.dosages[0].size
            self._matcher.read_blocks(blocks, sample_indices, PolyploidCounter(haplotype_ids))
        self.has_phase = bool(source) and not lacks_phase(
            self._unphased_count, self._expected_heterozygote_count
        )
        for index, row in enumerate(self.dosages):
            with suppress(IslandsError):
                self.check_snp(index, snps[index].name)
                continue
            row[:] = np.nan

    def check_snp(self, index: int, name: str) -> None:
        """Raise IslandsError if the SNP at `index`, which is called `name`, is absent or unusable."""
        if not self._matcher.get_rank(index):
            raise IslandsError(
                f"{name}, a marker of the model's haplotypes, is not in {self.file_name}; "
                "SNPs are matched by name or position"
            )

    def _split_haplotypes(self, block: VariantBlock) -> VariantBlock:
        """Return `block` with each haplotype as a homozygous sample."""

        def read_haplotypes(variant_indices: np.ndarray, sample_indices: np.ndarray) -> Genotypes:
            alleles, is_phased = read_allele_calls(block, variant_indices, sample_indices)
            is_effect, is_called = alleles > 1, (alleles != MISSING_ALLELE).all(2)
            is_unphased = is_called & ~is_phased & (is_effect[..., 0] != is_effect[..., 1])
            call_counts, effect_counts = is_called.sum(1), (is_effect & is_called[..., None]).sum((1, 2))
            frequencies = effect_counts / np.maximum(2 * call_counts, 1)
            self._expected_heterozygote_count += effect_counts @ (1 - frequencies)
            self._unphased_count += is_unphased.sum()
            calls = 2 * is_effect.astype(np.uint8)
            calls[is_unphased | ~is_called] = MISSING
            return Genotypes(calls.reshape(len(calls), -1))

        return VariantBlock(block.variants, read_haplotypes)
