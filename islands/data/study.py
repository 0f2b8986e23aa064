"""A study as validated arrays. All per-sample arrays have the same sample order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from islands.data.genotype_store import MISSING, GenotypeStore, read_calls
from islands.data.variables import (
    HaplotypeAllele,
    SequenceEncoder,
    VariableInfo,
    describe_continuous_variable,
)
from islands.data.variants import Variants

TraitKind = Literal["binary", "classes", "quantitative", "ordinal", "survival"]


@dataclass(frozen=True)
class Columns:
    """Named columns of a table. A categorical column holds indices into its `levels`."""

    names: tuple[str, ...]
    values: np.ndarray  # float64[columns, samples]; NaN is missing
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def create_empty(cls, sample_count: int) -> "Columns":
        """Return a table of `sample_count` samples and no columns."""
        return cls((), np.empty((0, sample_count)))

    def get_variable_info(self, index: int) -> VariableInfo:
        """Return the metadata of column `index`."""
        name = self.names[index]
        if name in self.levels:
            return VariableInfo(name, "categorical", levels=self.levels[name])
        return describe_continuous_variable(name, self.values[index])


@dataclass(frozen=True)
class Trait:
    """The response variable."""

    name: str
    kind: TraitKind
    values: np.ndarray  # float64[samples]: continuous values, indices into `labels`, or as in `traits.cox`
    labels: tuple[str, ...] = ()  # as in the input file; (control, case) for a binary trait
    event: str | None = None  # the event column of a survival trait, whose `labels` are (censored, event)

    def get_variable_info(self) -> VariableInfo:
        """Return the metadata that a model stores for this trait."""
        if self.kind in ("ordinal", "survival"):
            return VariableInfo(self.name, self.kind, levels=self.labels, event=self.event)
        if self.labels:
            return VariableInfo(self.name, "categorical", levels=self.labels)
        return describe_continuous_variable(self.name, self.values)


@dataclass(frozen=True)
class Study:
    """Samples with their inputs and trait. Input indices cover the variants, then the non-genetic inputs."""

    ids: np.ndarray  # str[samples]: the IID
    genotypes: GenotypeStore
    non_genetic_inputs: Columns
    covariates: Columns  # no missing values
    trait: Trait  # no missing values
    groups: np.ndarray | None = None  # int64[samples]: samples of one group share a fold
    notes: tuple[str, ...] = ()  # how the files were interpreted; printed before the run, one per line
    quality: dict[str, int] = field(default_factory=dict)  # counts of items read, dropped and kept
    digests: dict[str, str] = field(default_factory=dict)  # of every file read, by absolute path
    sex: np.ndarray | None = None  # float32[samples]: P(male), if sex-linked SNPs require adjusting for sex
    # int64[samples]: the sample that stands for each one's genome, if there are duplicates or twins
    representatives: np.ndarray | None = None
    excluded_snps: dict[str, list[str]] = field(default_factory=dict)  # with genotyping errors, by test
    sequence_encoder: SequenceEncoder | None = None
    haplotypes: dict[str, tuple[HaplotypeAllele, ...]] = field(default_factory=dict)  # by variant name

    @property
    def independent_mask(self) -> np.ndarray:
        """A mask with one sample of each genome. The search and the tests use only these."""
        if self.representatives is None:
            return np.ones(self.sample_count, bool)
        return self.representatives == np.arange(self.sample_count)

    @property
    def fold_groups(self) -> np.ndarray | None:
        """Labels of the samples that must share a fold: `groups`, which never split a genome, or genomes."""
        return self.representatives if self.groups is None else self.groups

    @property
    def has_word_frequencies(self) -> bool:
        """Whether the inputs are N-grams. They overlap, so their interactions stand for longer words."""
        return self.sequence_encoder is not None and not self.sequence_encoder["length"]

    @property
    def sample_count(self) -> int:
        return len(self.ids)

    @property
    def variants(self) -> Variants:
        return self.genotypes.variants

    @property
    def variant_count(self) -> int:
        return len(self.variants.name)

    @cached_property
    def input_names(self) -> list[str]:
        return [*self.variants.name.tolist(), *self.non_genetic_inputs.names]

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.input_names)}

    def indices(self, names: Iterable[str]) -> list[int]:
        """Return the input index of each of `names`."""
        return [self._index_by_name[name] for name in names]

    def values(self, index: int) -> np.ndarray:
        """Return input `index` as float64[samples], with NaN for a missing value."""
        if index >= self.variant_count:
            return self.non_genetic_inputs.values[index - self.variant_count]
        (calls,) = read_calls(self.genotypes, np.array([index]))
        return np.where(calls == MISSING, np.nan, calls)

    def get_variable_info(self, index: int) -> VariableInfo:
        """Return the metadata of input `index`."""
        if index >= self.variant_count:
            return self.non_genetic_inputs.get_variable_info(index - self.variant_count)
        calls = self.values(index)
        frequency = np.nansum(calls) / max(2 * np.count_nonzero(~np.isnan(calls)), 1)
        return self.describe_variant(index, float(frequency))

    def describe_variant(self, index: int, frequency: float) -> VariableInfo:
        """Return the metadata of variant `index`, whose effect allele has `frequency`."""
        variant = self.variants.get_variable_info(index)
        return replace(variant, frequency=round(frequency, 4), haplotype=self.haplotypes.get(variant.name))


@dataclass(frozen=True)
class PredictionInput:
    """Samples to score, encoded as in the model's training study. NaN is missing."""

    ids: np.ndarray  # str[samples]
    values: np.ndarray  # float64[model inputs, samples]
    covariates: np.ndarray  # float64[model covariates, samples]
    trait: np.ndarray | None  # float64[samples], if the files contain it
    notes: tuple[str, ...] = ()
    has_ids: bool = False  # if False, `ids` are row numbers
    # float32[optional inputs, samples]; the row of an absent or unusable input is NaN
    optional_values: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
