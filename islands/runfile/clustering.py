"""The results of class discovery, as /results of a run file."""

from dataclasses import dataclass

import numpy as np

from islands.runfile.schema import declare_dataset, declare_group


@dataclass(frozen=True)
class ClusteredSamples:
    id: np.ndarray = declare_dataset("[samples]")
    label: np.ndarray = declare_dataset("[samples]: the index of the class; the largest class is 0")
    coordinates: np.ndarray = declare_dataset("[samples, axes]: the points that were clustered")
    silhouette: np.ndarray = declare_dataset("[samples]: by squared Euclidean distance")
    membership: np.ndarray = declare_dataset("[samples, classes]: probabilities by logistic regression")


@dataclass(frozen=True)
class GeneFilters:
    feature_count: np.ndarray = declare_dataset("[filters]")
    z: np.ndarray = declare_dataset("[filters]: explained variance, standardised by the structureless clouds")
    p: np.ndarray = declare_dataset("[filters]: corrected for all filters and numbers of classes")
    chosen: int = declare_dataset("the index of the filter that gave the labels")


@dataclass(frozen=True)
class Markers:
    name: np.ndarray = declare_dataset("[markers]")
    label: np.ndarray = declare_dataset("[markers]: the class that it marks")
    difference: np.ndarray = declare_dataset("[markers]: that class's mean minus the rest's, in SDs")
    heat_map: np.ndarray = declare_dataset("[markers, bins]: the mean z-score in each bin of samples")
    bin_label: np.ndarray = declare_dataset("[bins]: the class of its samples")


@dataclass(frozen=True)
class CorrespondenceAxes:
    inertia: np.ndarray = declare_dataset("[all axes]: squared singular values")
    category: np.ndarray = declare_dataset("[categories]")
    coordinates: np.ndarray = declare_dataset("[categories, axes]: principal coordinates")
    contribution: np.ndarray = declare_dataset("[categories, axes]: the fraction of an axis's inertia")
    chi_square: float | None = declare_dataset("Pearson's statistic of a contingency table", default=None)
    chi_square_p: float | None = declare_dataset("its p-value", default=None)


@dataclass(frozen=True)
class ClusteringResults:
    p_value: float = declare_dataset("against one structureless cloud")
    preprocessing: str = declare_dataset("how the table was embedded")
    fitness: str = declare_dataset("the score that chose among partitions")
    stability: np.ndarray = declare_dataset("[classes]: the mean Jaccard index over subsamples")
    nodes: np.ndarray = declare_dataset("[nodes, axes]: of the map, mesh or tree, if the method has one")
    edges: np.ndarray = declare_dataset("[edges, 2]: indices of nodes")
    samples: ClusteredSamples = declare_group()
    filters: GeneFilters = declare_group()
    markers: Markers | None = declare_group(default=None)
    correspondence: CorrespondenceAxes | None = declare_group(default=None)


def format_label(index: int) -> str:
    """Return the name of class `index`. It is text, so that `islands run` never reads it as a quantity."""
    return f"C{index + 1}"


def list_labels(samples: ClusteredSamples) -> dict[str, list[str]]:
    """Return the classes of `samples` as the columns of a trait table."""
    return {"IID": samples.id.tolist(), "cluster": list(map(format_label, samples.label))}
