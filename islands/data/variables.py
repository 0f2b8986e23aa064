"""Metadata of one variable: an input, a covariate or the trait."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

import numpy as np

VariableKind = Literal["snp", "continuous", "categorical", "ordinal", "survival"]  # the last two for traits


class HaplotypeAllele(NamedTuple):
    """A haplotype's allele at one SNP. The other fields are those of the SNP's `VariableInfo`."""

    name: str
    position: int
    counted: str
    other: str
    frequency: float | None
    is_effect_allele: bool

    @classmethod
    def from_snp(cls, snp: "VariableInfo", is_effect_allele: bool) -> "HaplotypeAllele":
        """Return the effect allele of `snp` if `is_effect_allele`, and otherwise its other allele."""
        return cls(snp.name, snp.position, snp.counted, snp.other, snp.frequency, is_effect_allele)

    @property
    def label(self) -> str:
        return self.counted if self.is_effect_allele else self.other

    def describe_snp(self, chromosome: str) -> "VariableInfo":
        """Return the metadata of the SNP, which is on `chromosome`."""
        return VariableInfo(
            self.name, "snp", chromosome, self.position, self.counted, self.other, frequency=self.frequency
        )


@dataclass(frozen=True)
class VariableInfo:
    """The metadata that locates and encodes a model's variable in another file.

    The field names are keys of the model's JSON.
    """

    name: str
    kind: VariableKind
    chromosome: str = ""
    position: int = 0
    counted: str = ""  # the effect allele, whose copies a genotype counts
    other: str = ""  # the non-effect allele
    levels: tuple[str, ...] = ()  # labels of the values 0, 1, ...: categories, or a SNP's genotypes
    signed: bool = False  # integers of either sign, so -9 is a value and not a missing code
    frequency: float | None = field(default=None, compare=False)  # of a SNP's effect allele in the study
    event: str | None = None  # the event column of a survival trait, whose `levels` are (censored, event)
    haplotype: tuple[HaplotypeAllele, ...] | None = None  # if a "snp" counts these alleles in phase

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))  # JSON gives a list
        if self.haplotype:
            object.__setattr__(self, "haplotype", tuple(map(HaplotypeAllele._make, self.haplotype)))


class SequenceEncoder(TypedDict):
    """How a study's sequences became inputs, so that new sequences are encoded alike."""

    column: str
    alphabet: str  # "DNA" or "protein"
    encoding: str
    length: int  # that a positional encoding requires, or 0 for N-grams
    projection: list[list[float]]  # [components][words] of a reduction by SVD; otherwise empty


def describe_continuous_variable(name: str, values: np.ndarray) -> VariableInfo:
    """Return the metadata of the continuous variable `name`, inferring `signed` from its `values`."""
    is_signed = bool((values < -1).any() and not (values % 1 > 0).any())
    return VariableInfo(name, "continuous", signed=is_signed)
