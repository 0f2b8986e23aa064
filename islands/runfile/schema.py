"""The run file's schema, from which the writer, the reader and docs/run-file.md are derived.

A dataclass is a group, and its fields are datasets. Dictionaries, lists and models are JSON text.
A field that is added must default to None, so that older files remain readable.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from islands.data.variables import SequenceEncoder, VariableInfo
from islands.model import Model

FORMAT = "islands run"
FORMAT_VERSION = 1
UNRECORDED_VERSION = "0.1.0"  # the only islands version that wrote no `version` datasets


def declare_dataset(description: str, **field_options: Any) -> Any:
    """Declare a dataset with its `description`; `field_options` are passed to `dataclasses.field`."""
    return dataclasses.field(metadata={"description": description}, **field_options)


def declare_group(**field_options: Any) -> Any:
    """Declare a subgroup; `field_options` are passed to `dataclasses.field`."""
    return dataclasses.field(**field_options)


@dataclass(frozen=True)
class Setup:
    settings: dict[str, Any] = declare_dataset("every setting, by the name that it has in a job file")
    grammar: str = declare_dataset("the text of the grammar; GPNN does not use it")
    digests: dict[str, str] = declare_dataset("SHA-256 of each file that was read, by path")
    versions: dict[str, str] = declare_dataset(
        "versions of islands, Python and the libraries that started the search"
    )
    notes: list[str] = declare_dataset("how the input files were interpreted")
    quality: dict[str, int] = declare_dataset(
        "counts of the samples and inputs that were read, dropped and kept"
    )
    study: dict[str, Any] | None = declare_dataset(
        "the study as loaded: its SHA-256, and the names of its trait, covariates and non-genetic inputs",
        default=None,
    )
    excluded_snps: dict[str, list[str]] | None = declare_dataset(
        "the SNPs with genotyping errors, by the test that excluded them", default=None
    )
    sequence_encoder: SequenceEncoder | None = declare_dataset(
        "the column, alphabet and encoding of the study's sequences", default=None
    )


@dataclass(frozen=True)
class SampleResults:
    id: np.ndarray = declare_dataset("[samples] IID")
    trait: np.ndarray = declare_dataset(
        "[samples] the value, an index into the levels of the model's trait, or a time, negated if censored"
    )
    fold: np.ndarray = declare_dataset("[samples] the fold that held the sample out, from 0")
    score: np.ndarray = declare_dataset("[samples, targets] held-out probability, value or log ratio")
    predicted: np.ndarray = declare_dataset("[samples] held-out prediction, coded as the trait")
    covariate_score: np.ndarray = declare_dataset("[samples, targets] held-out score of the covariates alone")
    group: np.ndarray | None = declare_dataset(
        "[samples] the label of the --fold-by group, or of the genome if there are duplicates", default=None
    )
    network_score: np.ndarray | None = declare_dataset(
        "[samples, targets] held-out score without the polygenic background, if a fold has one", default=None
    )


@dataclass(frozen=True)
class Folds:
    models: tuple[Model, ...] = declare_dataset("[folds] each fold's model")
    formula: np.ndarray = declare_dataset("[folds] each model as a formula")
    scores: list[dict[str, float | None]] = declare_dataset(
        "[folds] each model's accuracy on its held-out samples"
    )
    fitness: np.ndarray = declare_dataset(
        "[targets, folds] fitness of the best model; in the default preset, 0 is the empty model's"
    )
    components: np.ndarray = declare_dataset("[targets, folds] number of principal components adjusted for")
    inflation: np.ndarray = declare_dataset(
        "[targets, folds, 2] genomic inflation before and after that adjustment; NaN where not measured"
    )
    divisor: np.ndarray = declare_dataset(
        "[targets, folds] what the statistics of interactions were divided by; in 0.1.0, all statistics"
    )


@dataclass(frozen=True)
class Loci:
    name: np.ndarray = declare_dataset(
        "[groups] each locus's lead input: the selected ones, then the folds' others, by fold count"
    )
    chromosome: np.ndarray = declare_dataset("[groups] empty where unknown")
    position: np.ndarray = declare_dataset("[groups] base pairs")
    folds: np.ndarray = declare_dataset("[groups] number of folds whose network contains a member")
    selected: np.ndarray = declare_dataset("[groups] whether the locus is reported")
    proxies: list[list[str]] = declare_dataset("[groups] the other members")
    interval: np.ndarray | None = declare_dataset(
        "[groups, 2] first and last base pair of a selected SNP's support interval; else its position",
        default=None,
    )

    def get_interval(self, index: int) -> list[int] | None:
        """Return the first and last base pair of locus `index`, or None if it has no interval."""
        if self.interval is None or not self.selected[index] or self.chromosome[index] in ("", "0"):
            return None
        return self.interval[index].tolist()


@dataclass(frozen=True)
class Evolution:
    fitness: np.ndarray = declare_dataset(
        "[targets, folds, demes, generations + 1] the first round's best fitness so far; NaN after zero error"
    )
    evaluations: int = declare_dataset("networks in all generations of all demes, including the final search")
    candidates: int = declare_dataset(
        "inputs searched, with a category of over three levels counted by level"
    )
    exhaustive_order: int = declare_dataset("all sets up to this size were screened")
    extended_order: int = declare_dataset("the best sets were extended up to this size")


@dataclass(frozen=True)
class Chromosomes:
    name: np.ndarray = declare_dataset(
        "[chromosomes] in the order of the genotype file; empty if it has no positions"
    )
    first: np.ndarray = declare_dataset("[chromosomes] the lowest position of a SNP that was searched")
    last: np.ndarray = declare_dataset("[chromosomes] the highest such position")
    snps: np.ndarray = declare_dataset("[chromosomes] number of SNPs searched")


@dataclass(frozen=True)
class Effects:
    name: np.ndarray = declare_dataset("[selected] the selected inputs, in the order of /results/loci")
    p: np.ndarray = declare_dataset(
        "[selected] p-value for dropping the input and its interactions, given the others"
    )
    p_corrected: np.ndarray = declare_dataset(
        "[selected] p corrected for the search: of that test, or of one term if lower"
    )
    significant: np.ndarray = declare_dataset("[selected] whether p_corrected is at most 0.05")
    contribution: np.ndarray = declare_dataset(
        "[selected] held-out accuracy that the input adds to the covariates and the other selected inputs"
    )


class Interaction(TypedDict):
    """A test of an interaction of selected inputs against the model with all its lower-order terms."""

    loci: list[str]
    chi_square: float
    freedom: int  # degrees of freedom
    p: float
    p_corrected: float  # for the search
    q: NotRequired[float]  # false discovery rate; absent if written by 0.1.0
    significant: bool  # whether p_corrected is at most 0.05
    r2: float  # the highest between two of its SNPs
    in_ld: bool  # so the set may only tag one variant that was not typed
    has_covariate: NotRequired[bool]  # the second of `loci` is a covariate, and not an input


class EffectEstimate(TypedDict):
    """A coefficient on the link scale. All values are None if it is not estimable."""

    beta: float | None
    se: float | None
    ci: list[float] | None  # 95%
    p_beta: float | None  # Wald test


class StratumEffect(EffectEstimate):
    """The effect of `locus` in the samples whose `partner` has `level`."""

    locus: str
    partner: str
    level: str
    samples: int


class CellEstimate(TypedDict):
    """The adjusted mean of one cell of a pair or, on a nonlinear link scale, its difference from the mean."""

    levels: list[str]
    samples: int
    value: float
    se: float


class ScaleEffect(EffectEstimate):
    """The effect of the product of a set's inputs. Only a pair has `strata` and `cells`."""

    strata: list[StratumEffect]
    cells: list[CellEstimate]


class EffectSize(ScaleEffect):
    """The adjusted effect of a locus or a set. Lists follow `loci`."""

    loci: list[str]
    effect_alleles: list[str]  # or the indicated level of a category; "" for a number
    other_alleles: list[str]
    frequencies: list[float | None]  # of `effect_alleles`
    comparison: str  # the class that is compared with the most frequent one, or ""
    samples: int  # with no missing value in `loci`
    risk_difference: ScaleEffect | None  # of a binary trait


class RiskTable(TypedDict):
    """The unadjusted trait in each cell of `loci`, over the samples with no missing value in them."""

    loci: list[str]
    levels: list[list[str]]  # of each input: genotypes, categories or tertiles. Cells are their `product`
    counts: list[list[int]]  # [cells, classes]: (controls, cases) if binary; one column if quantitative
    mean: list[float | None]  # [cells] if quantitative, else empty; None for a cell of under 3 samples
    sd: list[float | None]


@dataclass(frozen=True)
class OperatingPoint:
    prevalence: float = declare_dataset("--prevalence or, without it, the study's fraction of cases")
    threshold: float = declare_dataset(
        "scores above it predict a case; without costs, it is the final model's own"
    )
    sensitivity: np.ndarray = declare_dataset("[3] held-out, and its 95% bootstrap interval")
    specificity: np.ndarray = declare_dataset("[3] held-out, and its 95% bootstrap interval")
    positive_predictive_value: np.ndarray = declare_dataset(
        "[3] at that prevalence; NaN if no case is predicted"
    )
    negative_predictive_value: np.ndarray = declare_dataset(
        "[3] at that prevalence; NaN if no control is predicted"
    )


@dataclass(frozen=True)
class Evidence:
    effects: Effects = declare_group()
    interactions: list[Interaction] = declare_dataset(
        "the sets tested, significant ones first: loci, chi_square, freedom, p, p_corrected, q, "
        "significant, r2, in_ld"
    )
    risks: list[RiskTable] = declare_dataset(
        "the trait by genotype, for each significant set and each selected input in none: loci, levels, "
        "counts, mean, sd"
    )
    intervals: dict[str, list[float]] = declare_dataset(
        "95% bootstrap interval of each metric in /results/heldout"
    )
    calibration: np.ndarray = declare_dataset(
        "[3] slope of the trait on the held-out score, ideally 1, and its interval; NaN if scores do not vary"
    )
    operating_point: OperatingPoint | None = declare_group(default=None)  # of a binary trait
    effect_sizes: list[EffectSize] | None = declare_dataset(
        "of each selected input, then each tested set: loci, effect_alleles, other_alleles, frequencies, "
        "comparison, samples, beta, se, ci, p_beta, strata, cells, risk_difference",
        default=None,
    )
    inputs: list[dict[str, Any]] | None = declare_dataset(
        "name, kind, chromosome, position and coding of each input in effect_sizes", default=None
    )

    @property
    def input_interactions(self) -> list[Interaction]:
        """The interactions without a covariate."""
        return [test for test in self.interactions if not test.get("has_covariate")]

    def get_effect_size(self, loci: list[str]) -> EffectSize | None:
        """Return the effect size of the locus or set `loci`, or None if the run has none."""
        return next((effect for effect in self.effect_sizes or () if effect["loci"] == loci), None)


class RegionScan(TypedDict):
    """Each SNP near `locus`, tested in its place given the other findings. Lists follow `names`."""

    locus: str
    partners: list[str]  # of the interaction that is tested; empty for the main effect
    names: list[str]
    positions: list[int]
    r2: list[float]  # with `locus`
    log_p: list[float]  # -log10


@dataclass(frozen=True)
class Association:
    chromosome: np.ndarray = declare_dataset("[SNPs] index into /results/chromosomes, or -1 if unknown")
    position: np.ndarray = declare_dataset("[SNPs] base pairs")
    z: np.ndarray = declare_dataset(
        "[comparisons, SNPs] score test of the effect allele's count, in a LOCO mixed model if polygenic"
    )
    regions: list[RegionScan] = declare_dataset(
        "tests around each selected SNP, given the other findings: "
        "locus, partners, names, positions, r2, log_p"
    )
    components: int | None = declare_dataset(
        "principal components in these tests and the effect sizes", default=None
    )


class Gene(TypedDict):
    name: str
    chromosome: str  # as the study spells it
    first: int  # base pairs, from 1
    last: int
    strand: str  # "+", "-" or ""


class EpistaticFeatures(TypedDict):
    """The weights of seeded random features; see `polygenic.features.RandomFeatures`."""

    target: int
    inputs: list[int]  # indices into the background's inputs
    scales: list[float]
    direction: list[float]
    seed: int
    phase_step: float
    weights: list[float]


@dataclass(frozen=True)
class Background:
    inputs: list[list[Any]] = declare_dataset("[inputs] name, kind, chromosome, position and coding of each")
    center: np.ndarray = declare_dataset("[inputs] the mean that is subtracted")
    scale: np.ndarray = declare_dataset("[inputs] the standard deviation by which the result is divided")
    weights: np.ndarray = declare_dataset("[targets, inputs] of the standardised inputs, on the link scale")
    intercept: np.ndarray = declare_dataset("[targets] on the link scale")
    epistasis: list[EpistaticFeatures] = declare_dataset(
        "random features of the inputs: target, inputs, scales, direction, seed, phase_step, weights"
    )
    hubs: np.ndarray = declare_dataset("[hubs, 2] target and input of each locus that multiplies all inputs")
    hub_weights: np.ndarray = declare_dataset("[hubs, inputs] of those products of standardised inputs")


@dataclass(frozen=True)
class Results:
    people: SampleResults = declare_group()
    folds: Folds = declare_group()
    loci: Loci = declare_group()
    evolution: Evolution = declare_group()
    heldout: dict[str, float | None] = declare_dataset(
        "accuracy of the fold models, over all their held-out samples"
    )
    covariates_alone: dict[str, float | None] = declare_dataset("held-out accuracy of the covariates alone")
    beats_chance: bool = declare_dataset(
        "whether the fold models are significantly more accurate than the covariates alone"
    )
    model: Model = declare_dataset("the final model")
    formula: str = declare_dataset("the final model as a formula")
    chromosomes: Chromosomes = declare_group()
    evidence: Evidence = declare_group()
    test: dict[str, float | None] | None = declare_dataset(
        "the final model's accuracy on the --test set, if any", default=None
    )
    version: str | None = declare_dataset(
        "the islands version that computed the results; absent if 0.1.0", default=None
    )
    heldout_network: dict[str, float | None] | None = declare_dataset(
        "held-out accuracy of the fold models without their polygenic backgrounds", default=None
    )
    variance: dict[str, float] | None = declare_dataset(
        "fractions of the covariate-adjusted variance: additive, epistatic, epistatic_or_familial",
        default=None,
    )
    background: Background | None = declare_group(default=None)  # of a polygenic trait
    association: Association | None = declare_group(default=None)  # of a study with SNPs
    genes: list[Gene] | None = declare_dataset(
        "the genes of --genes near the selected SNPs: name, chromosome, first, last, strand", default=None
    )
    interval_model: Model | None = declare_dataset(
        "a classifier's multinomial regression on its terms and their lower-order terms", default=None
    )
    weight_deviations: np.ndarray | None = declare_dataset(
        "[weights, weights] a square root of the covariance of the interval model's weights", default=None
    )

    @property
    def trait(self) -> VariableInfo:
        return self.model.trait

    @property
    def selected(self) -> list[str]:
        return self.loci.name[self.loci.selected].tolist()


@dataclass(frozen=True)
class Comparison:
    method: list[str] = declare_dataset("[methods] as --methods names it; the first is the run itself")
    title: list[str] = declare_dataset("[methods] display name")
    heldout: list[dict[str, float | None]] = declare_dataset("[methods] accuracy on the run's own folds")
    intervals: list[dict[str, list[float]]] = declare_dataset(
        "[methods] 95% interval of each metric that has one"
    )
    named: list[list[str]] = declare_dataset(
        "[methods] the inputs that it selected in at least 70% of the folds"
    )
    rule: list[str] = declare_dataset("[methods] how it selects inputs within a fold")
    seconds: list[float | None] = declare_dataset(
        "[methods] processor time of all folds; None where not measured"
    )
    importance: list[dict[str, float]] | None = declare_dataset(
        "[methods] relative importance of the top inputs, if any: a network's contribution values",
        default=None,
    )
    version: list[str] | None = declare_dataset(
        "[methods] the islands version that computed each row; absent if 0.1.0", default=None
    )


@dataclass(frozen=True)
class Permutations:
    observed: float = declare_dataset("the folds' mean fitness of their best network that has an input")
    permuted: np.ndarray = declare_dataset(
        "[permutations] that statistic, from the whole search on each permuted trait"
    )
    scheme: str = declare_dataset("how the trait was permuted, as a phrase")
    version: str | None = declare_dataset(
        "the islands version that computed `observed` and `permuted`; absent if 0.1.0", default=None
    )

    @property
    def p_value(self) -> float:
        return float(((self.permuted >= self.observed).sum() + 1) / (len(self.permuted) + 1))


@dataclass(frozen=True)
class Run:
    setup: Setup = declare_group()
    progress: float = declare_dataset("the completed fraction of the run", default=0.0)
    results: Results | None = declare_group(default=None)
    permutations: Permutations | None = declare_group(default=None)  # after `islands permute`
    comparison: Comparison | None = declare_group(default=None)
