"""Settings of class discovery."""

from dataclasses import dataclass
from pathlib import Path

from islands.config.options import declare_option

METHOD_TITLES = {
    "ga": "a genetic algorithm on an island model",
    "som": "a self-organising map",
    "gcs": "growing cell structures",
    "sota": "a self-organising tree",
    "kmeans": "k-means",
}
MAX_CLUSTER_COUNT = 10  # unless --clusters is given
MIN_CLUSTER_SIZE = 3
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class FeatureTableConfig:
    """The table to cluster, and how to parse it."""

    table: Path | None = declare_option(None, "a table of expression, measurements or clinical signs")
    exclude: Path | None = declare_option(None, "exclude the features that this file names")
    keep: Path | None = declare_option(None, "use only the samples that this file lists")
    id_column: str | None = declare_option(None, "the column of sample IDs", metavar="NAME")
    samples_in: str | None = declare_option(
        None, "the table's orientation (default: inferred from its first column)", choices=("rows", "columns")
    )
    categorical: tuple[str, ...] = declare_option(
        (), "columns whose numbers are category codes", metavar="A,B"
    )
    continuous: tuple[str, ...] = declare_option(
        (), "columns whose whole numbers are measurements, not codes", metavar="A,B"
    )
    missing: tuple[str, ...] = declare_option((), "further codes for a missing value", metavar="CODE")
    counts: bool = declare_option(False, "the table is a contingency table, for correspondence analysis")


@dataclass(frozen=True)
class ClusteringConfig:
    method: str = declare_option("ga", "the clustering algorithm", choices=tuple(METHOD_TITLES))
    clusters: int | None = declare_option(
        None, "the number of classes (default: chosen from the data)", minimum=2, maximum=50, metavar="K"
    )
    fitness: str | None = declare_option(
        None,
        "the score of a partition (default: graph for categories, otherwise silhouette)",
        choices=("silhouette", "graph"),
    )
    genes: int | None = declare_option(
        None, "use this many of the most variable genes (default: chosen from the data)", minimum=2
    )
    axes: int = declare_option(5, "the most axes of a correspondence analysis to cluster on", minimum=1)
    permutations: int = declare_option(
        199, "structureless clouds to test against", minimum=19, maximum=100_000
    )
    resamples: int = declare_option(10, "subsamples that measure stability", minimum=1, maximum=1000)
    demes: int = declare_option(4, "demes of the genetic algorithm", minimum=1, maximum=256)
    generations: int = declare_option(25, "generations of the genetic algorithm", minimum=1, maximum=10_000)
    seed: int = declare_option(1, "random seed", minimum=0, maximum=2**63 - 1)
    labels: Path | None = declare_option(
        None, "write the classes as a table for `run --pheno`", metavar="TRAITS.tsv"
    )
