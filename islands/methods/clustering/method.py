"""Class discovery: embed the table, test it for structure, cluster it, and describe the classes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import adjusted_rand_score, contingency_matrix
from threadpoolctl import threadpool_limits

from islands.atomic_write import write_table
from islands.config.clustering import (
    MAX_CLUSTER_COUNT,
    MIN_CLUSTER_SIZE,
    SIGNIFICANCE_LEVEL,
    ClusteringConfig,
    FeatureTableConfig,
)
from islands.data.feature_table import FeatureTable
from islands.errors import IslandsError
from islands.io.feature_table import read_feature_table
from islands.methods.clustering.algorithms import Clustering, cluster_point_sets
from islands.methods.clustering.embedding import Embedding, embed_table
from islands.methods.clustering.markers import find_markers
from islands.methods.clustering.partitions import build_partition, compute_silhouettes
from islands.methods.clustering.structure_test import StructureTest, run_structure_test
from islands.methods.exploratory import ExploratoryMethod
from islands.output_guard import OutputKind, check_output
from islands.parallel.checkpoint import Task
from islands.random_streams import Stream, create_rng
from islands.runfile.clustering import (
    ClusteredSamples,
    ClusteringResults,
    CorrespondenceAxes,
    GeneFilters,
    list_labels,
)

SUBSAMPLE_FRACTION = 0.8
MAX_SUBSAMPLE_SIZE = 2000

_STAGES = _TEST_STAGE, _SEARCH_STAGE, _STABILITY_STAGE = range(3)
_MEMBERSHIP_COST = 10.0  # inverse ridge penalty, on coordinates of unit total variance


class ClassDiscovery(ExploratoryMethod[FeatureTable, ClusteringResults]):
    config_types = (FeatureTableConfig, ClusteringConfig)
    export_names = ("labels",)

    def __init__(self, table_config: FeatureTableConfig, config: ClusteringConfig) -> None:
        self.table_config, self.config = table_config, config

    def read_data(self) -> FeatureTable:
        return read_feature_table(self.table_config)

    def check_data(self, data: FeatureTable) -> None:
        cluster_count = self.config.clusters or 2
        needs_classes = self.config.clusters or data.kind != "counts"
        if needs_classes and len(data.ids) < cluster_count * MIN_CLUSTER_SIZE:
            remedy = "lower --clusters" if self.config.clusters else "for a contingency table, pass --counts"
            raise IslandsError(
                f"the table has {len(data.ids):,} samples, but {cluster_count} classes need at least "
                f"{cluster_count * MIN_CLUSTER_SIZE}; {remedy}"
            )
        if self.config.genes and data.kind != "expression":
            raise IslandsError(f"--genes is for expression, but the table is read as {data.kind}; remove it")

    def analyse_data(self, data: FeatureTable, task: Task) -> ClusteringResults:
        # Categorical samples coincide, and the silhouette would make each common pattern a class.
        fitness = self.config.fitness or ("graph" if data.kind == "phenotypes" else "silhouette")
        self.config = replace(self.config, fitness=fitness)
        with threadpool_limits(1):  # the matrices are small, so threads would only wait
            return self._discover_classes(data, task)

    def check_exports(self, input_paths: Sequence[Path], run_path: Path | None) -> None:
        if not (path := self.config.labels):
            return
        if run_path and path.resolve() == run_path.resolve():
            raise IslandsError(f"--labels and --out are both {path.name}, but must be different files")
        try:
            check_output(path, OutputKind.CLUSTER_LABELS, input_paths)
        except IslandsError as error:
            raise IslandsError(str(error).replace("--out", "--labels")) from None

    def export_results(self, results: ClusteringResults) -> None:
        if self.config.labels:
            columns = list_labels(results.samples)
            write_table(self.config.labels, list(columns), zip(*columns.values(), strict=True))

    def _discover_classes(self, data: FeatureTable, task: Task) -> ClusteringResults:
        embedding = embed_table(data, self.config)
        test = StructureTest(np.zeros(1), np.ones(1))  # of a contingency table too small for two classes
        if len(data.ids) >= 2 * MIN_CLUSTER_SIZE:
            test = run_structure_test(embedding, self.config, _create_stage_task(task, _TEST_STAGE))
        view_index, clustering = self._select_clustering(embedding, test, task)
        points, labels = embedding.views[view_index], _renumber_by_size(clustering.labels)
        cluster_count = labels.max() + 1
        silhouettes = compute_silhouettes(points, build_partition(points, labels, cluster_count))
        return ClusteringResults(
            p_value=float(test.p_values.min()),
            preprocessing=embedding.description,
            fitness=str(self.config.fitness),
            stability=self._measure_stability(points, labels, task),
            nodes=clustering.graph.nodes,
            edges=clustering.graph.edges,
            samples=ClusteredSamples(data.ids, labels, points, silhouettes, _fit_membership(points, labels)),
            filters=GeneFilters(np.array(embedding.feature_counts), *test, view_index),
            markers=find_markers(embedding, labels) if cluster_count > 1 else None,
            correspondence=_describe_axes(embedding, data, self.config.axes),
        )

    def _select_clustering(
        self, embedding: Embedding, test: StructureTest, task: Task
    ) -> tuple[int, Clustering]:
        """Cluster each significant view, and return the one whose labels agree best with the others'.

        Fitness cannot compare views: it always favours the one with the fewest genes.
        """
        sample_count, best_index = len(embedding.views[0]), int(test.z_scores.argmax())
        view_indices = np.flatnonzero(test.p_values <= SIGNIFICANCE_LEVEL).tolist()
        if not (view_indices or self.config.clusters):
            return best_index, Clustering(np.zeros(sample_count, np.int64))
        view_indices = sorted(view_indices or [best_index], key=lambda index: -test.z_scores[index])
        max_count = self.config.clusters or min(MAX_CLUSTER_COUNT, sample_count // MIN_CLUSTER_SIZE)
        clusterings = cluster_point_sets(
            [embedding.views[index] for index in view_indices],
            range(self.config.clusters or 2, max_count + 1),
            self.config,
            _create_stage_task(task, _SEARCH_STAGE),
            _SEARCH_STAGE,
        )
        return max(
            zip(view_indices, clusterings, strict=True),
            key=lambda item: sum(adjusted_rand_score(item[1].labels, other.labels) for other in clusterings),
        )

    def _measure_stability(self, points: np.ndarray, labels: np.ndarray, task: Task) -> np.ndarray:
        """Return each class's mean Jaccard index with its best match in the clustering of a subsample."""
        cluster_count = labels.max() + 1
        if cluster_count == 1:
            return np.ones(1)
        rng = create_rng(self.config.seed, Stream.BOOTSTRAP)
        size = min(round(SUBSAMPLE_FRACTION * len(points)), MAX_SUBSAMPLE_SIZE)
        subsamples = [rng.choice(len(points), size, replace=False) for _ in range(self.config.resamples)]
        clusterings = cluster_point_sets(
            [points[indices] for indices in subsamples],
            range(cluster_count, cluster_count + 1),
            self.config,
            _create_stage_task(task, _STABILITY_STAGE),
            _STABILITY_STAGE,
        )
        jaccard_indices = np.zeros((len(subsamples), cluster_count))
        for row, indices, clustering in zip(jaccard_indices, subsamples, clusterings, strict=True):
            shared = contingency_matrix(labels[indices], clustering.labels)
            union = shared.sum(1, keepdims=True) + shared.sum(0) - shared
            row[np.unique(labels[indices])] = (shared / union).max(1)
        return jaccard_indices.mean(0)


def _create_stage_task(task: Task, stage: int) -> Task:
    return task.create_subtask(
        f"stage {stage}", stage, len(_STAGES), "Stability: " * (stage == _STABILITY_STAGE)
    )


def _renumber_by_size(labels: np.ndarray) -> np.ndarray:
    """Number the classes by descending size, and then by their first sample."""
    _, first_indices, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.lexsort((first_indices, -sizes)).argsort()[codes]


def _fit_membership(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if not labels.any():
        return np.ones((len(labels), 1))
    scaled = points / np.sqrt(points.var(0).sum())
    with warnings.catch_warnings(action="ignore"):  # the classes are separable, so convergence is slow
        return LogisticRegression(C=_MEMBERSHIP_COST).fit(scaled, labels).predict_proba(scaled)


def _describe_axes(embedding: Embedding, table: FeatureTable, axis_count: int) -> CorrespondenceAxes | None:
    if not (analysis := embedding.correspondence):
        return None
    statistic = p_value = None
    if table.kind == "counts":
        statistic = float(table.features.values.sum() * analysis.inertias.sum())
        p_value = float(chi2.sf(statistic, (len(table.ids) - 1) * (len(table.features.names) - 1)))
    return CorrespondenceAxes(
        analysis.inertias,
        np.array(embedding.feature_names),
        analysis.column_coordinates[:, :axis_count],
        analysis.contributions[:, :axis_count],
        statistic,
        p_value,
    )
