"""Class discovery finds known classes and their loci, and none in a structureless cloud."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import islands
from tests.support.subtypes import build_frame, draw_cloud, draw_signs

CLOUDS = {
    "spikes": lambda rng: (
        draw_cloud(rng, 40, 60) + (rng.random((40, 60)) < 0.01) * rng.normal(0, 15, (40, 60))
    ),
    "sparse counts": lambda rng: rng.poisson(np.exp(rng.normal(-1, 2, 100) + rng.normal(0, 0.5, (60, 1)))),
    "dropouts": lambda rng: (
        rng.poisson(np.exp(rng.normal(3, 2, 200) + 0.3 * draw_cloud(rng, 80, 200)))
        * (rng.random((80, 200)) > 0.2)
    ),
    "outlier": lambda rng: draw_cloud(rng, 30, 50) * np.r_[6, [1] * 29][:, None],
    "skewed": lambda rng: np.exp(draw_cloud(rng, 100, 3)),
    "censored": lambda rng: draw_cloud(rng, 100, 4).clip(0.5),
    "uniform": lambda rng: rng.random((100, 3)),
    "severity": lambda rng: (rng.normal(size=(150, 8)) + rng.normal(size=(150, 1)) > 0.3).astype(int),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_structureless_clouds_are_rarely_clustered(name):
    rng, settings = np.random.default_rng(1), {"permutations": 19, "resamples": 1, "generations": 1}
    cluster_counts = [
        islands.cluster(CLOUDS[name](rng), seed=seed, **settings).summary()["cluster_count"]
        for seed in range(10)
    ]
    assert cluster_counts.count(1) >= 8


def test_genes_that_one_class_does_not_express_are_not_taken_for_dropouts():
    rng, labels = np.random.default_rng(1), np.arange(20) % 2
    counts = rng.poisson(np.exp(rng.normal(4, 2, 100)), (20, 100))
    counts[:, :5] = rng.poisson(200 * labels[:, None], (20, 5))
    clusters = islands.cluster(counts, seed=1, permutations=19, resamples=1).summary()["clusters"]
    assert adjusted_rand_score(labels, [*clusters.values()]) == 1


def test_leukaemia_lineages_are_recovered(public_data):
    exploration = islands.cluster(public_data / "golub_38/expression.tsv.gz", permutations=39, resamples=1)
    lineages = pd.read_csv(public_data / "golub_38/lineage.tsv", sep="\t").lineage
    assert adjusted_rand_score(lineages, exploration.results.samples.label) >= 0.83


def test_correspondence_analysis_reproduces_published_figures(public_data):
    summary = islands.cluster(public_data / "caithness/table.tsv", counts=True).summary()
    assert summary["singular_values"][:2] == pytest.approx([0.4463684, 0.1734554], abs=1e-7)
    children = pd.read_csv(public_data / "food_poisoning/study.tsv", sep="\t", index_col="ID")
    summary = islands.cluster(children.iloc[:, -11:], resamples=1).summary()
    assert summary["inertias"][:2] == pytest.approx([0.3352, 0.1291], abs=1e-4)
    assert adjusted_rand_score(children.Sick, [*summary["clusters"].values()]) == 1


def test_run_on_labels_finds_each_subtypes_locus(tmp_path):
    rng = np.random.default_rng(1)
    classes = np.repeat([0, 1, 2], [400, 150, 150])  # controls, and two subtypes
    frequencies = np.full((len(classes), 20), 0.3)
    frequencies[classes == 1, 3] = frequencies[classes == 2, 14] = 0.55
    build_frame(rng.binomial(2, frequencies), "rs").to_csv(tmp_path / "snps.csv")
    islands.cluster(draw_signs(rng, classes), labels=tmp_path / "labels.tsv", permutations=19, resamples=1)
    analysis = islands.run(
        tmp_path / "snps.csv", pheno=tmp_path / "labels.tsv", folds=2, generations=2, seed=1
    )
    assert sorted(analysis.results.model.loci) == ["rs14", "rs3"]
