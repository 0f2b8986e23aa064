"""Settings that name a study's input files and control their parsing and filtering."""

from dataclasses import dataclass
from pathlib import Path

from islands.config.options import declare_option
from islands.traits import TRAIT_TYPES


@dataclass(frozen=True)
class InputConfig:
    """Input files and filters. Each field is a flag, a job-file key and an API keyword."""

    genotypes: Path | None = declare_option(None, "a genotype file, or a table with a row for each sample")
    more_genotypes: tuple[Path, ...] = declare_option((), "further files of the same samples' variants")
    pheno: Path | None = declare_option(None, "a table of traits, joined by ID")
    trait: str | None = declare_option(None, "the trait's column", metavar="NAME")
    trait_type: str | None = declare_option(None, "required if the values are ambiguous", choices=TRAIT_TYPES)
    event: str | None = declare_option(
        None, "of a survival trait: the column that tells events from censored times", metavar="COLUMN"
    )
    levels: tuple[str, ...] = declare_option(
        (), "of an ordinal trait: its labels from lowest to highest, unless they are numbers", metavar="A,B,C"
    )
    inputs: Path | None = declare_option(
        None, "a table of further candidates for the network, such as exposures"
    )
    covar: Path | None = declare_option(None, "a table of covariates: adjusted for, and never selected")
    fold_by: str | None = declare_option(
        None, "keep samples that share this column's value in one fold", metavar="COLUMN"
    )
    case: str | None = declare_option(
        None, "the label of the cases or events, if it cannot be inferred", metavar="LABEL"
    )
    input_name: tuple[str, ...] = declare_option((), "use only these columns of --inputs", metavar="A,B")
    covar_name: tuple[str, ...] = declare_option((), "use only these columns as covariates", metavar="A,B")
    ignore_name: tuple[str, ...] = declare_option(
        (), "columns, such as other traits, that are neither candidates nor covariates", metavar="A,B"
    )
    id_column: str | None = declare_option(
        None, "the tables' column of sample IDs, if several could be", metavar="NAME"
    )
    sequence: str | None = declare_option(
        None, "the table's column of DNA or protein sequences", metavar="COLUMN"
    )
    sequence_encoding: str | None = declare_option(
        None, "bin4, bin20, bin21, two-bit, properties, gencans, or an N-gram such as 3-gram", metavar="NAME"
    )
    haplotype_candidates: bool = declare_option(
        False, "also search haplotypes of neighbouring SNPs, for untyped variants; needs phased genotypes"
    )
    categorical: tuple[str, ...] = declare_option(
        (), "columns whose numbers are category codes", metavar="A,B"
    )
    continuous: tuple[str, ...] = declare_option(
        (), "columns whose whole numbers are measurements, not codes", metavar="A,B"
    )
    missing: tuple[str, ...] = declare_option(
        (), "further codes for a missing value in tables", metavar="CODE"
    )
    extract: Path | None = declare_option(None, "use only the variants that this file names")
    exclude: Path | None = declare_option(None, "exclude the variants that this file names")
    keep: Path | None = declare_option(None, "use only the samples that this file lists")
    chr: tuple[str, ...] = declare_option((), "use only these chromosomes", metavar="1,5-7,X")
    min_call_rate: float = declare_option(0.8, "drop SNPs with a lower call rate", minimum=0, maximum=1)
    min_maf: float = declare_option(
        0.01, "drop SNPs with a lower minor allele frequency", minimum=0, maximum=0.5
    )
    keep_faulty_snps: bool = declare_option(
        False, "keep SNPs that fail the Hardy-Weinberg or differential missingness test"
    )
    assume_distinct: bool = declare_option(False, "treat duplicates and identical twins as unrelated samples")
    sample: Path | None = declare_option(None, "the .sample file of a BGEN file, if it has another stem")
    map: Path | None = declare_option(None, "the chromosome, name and position of a table's SNPs")
    input_map: Path | None = declare_option(None, "names for the columns of --inputs, if it has no header")
    genes: Path | None = declare_option(None, "a GFF3, GTF or BED file, to name the genes at each locus")
    test: Path | None = declare_option(
        None, "genotypes of other samples, to score the final model on", metavar="GENO"
    )
    test_pheno: Path | None = declare_option(None, "their traits, if --pheno does not hold them")
    test_inputs: Path | None = declare_option(
        None, "their further candidates, if --inputs does not hold them"
    )

    @property
    def paths(self) -> list[Path]:
        """Every path that is set."""
        return [*(value for value in vars(self).values() if isinstance(value, Path)), *self.more_genotypes]
