"""`islands cluster` and `islands.cluster`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import islands
from islands.config.clustering import METHOD_TITLES
from islands.errors import IslandsError
from islands.parallel import checkpoint
from islands.parallel.signals import RunInterrupted
from tests.support.launcher import run_in_process
from tests.support.subtypes import build_frame, draw_cloud, draw_expression, draw_signs

QUICK = {"permutations": 19, "resamples": 2, "generations": 10}
QUICK_FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def expression(rng, tmp_path):
    frame, classes = draw_expression(rng, [20, 12, 8])
    frame.to_csv(tmp_path / "genes.tsv", sep="\t")
    return frame, classes


@pytest.mark.parametrize("method", METHOD_TITLES)
def test_method_finds_classes_and_markers(method, expression):
    frame, classes = expression
    summary = islands.cluster(frame, method=method, **QUICK).summary()
    assert summary["clusters"] == {
        name: f"C{label + 1}" for name, label in zip(frame.index, classes, strict=True)
    }
    assert (summary["cluster_count"], summary["p_value"]) == (3, 0.05)
    assert all(row["stability"] > 0.9 for row in summary["classes"])
    assert all(row["class"] == f"C{int(row['feature'][4:]) // 10 + 1}" for row in summary["markers"])


def test_cloud_has_no_classes_unless_requested(rng, tmp_path):
    cloud = draw_cloud(rng, 40, 60)
    exploration = islands.cluster(cloud, **QUICK)
    assert exploration.summary()["cluster_count"] == 1 and "no evidence of classes" in str(exploration)
    assert exploration.table("labels").IID.tolist() == [*map(str, range(40))]
    forced = islands.cluster(cloud, clusters=4, **QUICK)
    assert forced.summary()["cluster_count"] == 4 and "no evidence of classes" in str(forced)


def test_command_writes_labels_summary_and_report(expression, tmp_path, capsys):
    expression[0].rename(columns={"gene0": "<b>gene0"}).assign(status=expression[1]).to_csv(
        tmp_path / "t.csv"
    )
    run_path, labels_path = tmp_path / "run.h5", tmp_path / "labels.tsv"
    run_in_process(
        "cluster",
        tmp_path / "t.csv",
        "--method=sota",
        *QUICK_FLAGS,
        "--labels",
        labels_path,
        "--out",
        run_path,
    )
    output = capsys.readouterr()
    assert "form 3 classes" in output.out and "Labels, so not features: status" in output.err
    run_in_process("summary", run_path, "--json")
    labels = pd.read_csv(labels_path, sep="\t", index_col="IID").cluster
    assert json.loads(capsys.readouterr().out)["clusters"] == labels.to_dict()
    assert islands.load_study(tmp_path / "genes.tsv", pheno=labels_path).trait.labels == ("C1", "C2", "C3")
    run_in_process("report", run_path, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 2 and "&lt;b&gt;gene0" in page and "<b>gene0" not in page


def test_layout_and_row_order_do_not_change_result(expression, tmp_path):
    frame, _ = expression
    frame.iloc[::-1].T.rename_axis("gene").to_csv(tmp_path / "transposed.csv", sep=";", decimal=",")
    expected, actual = (islands.cluster(tmp_path / name, **QUICK) for name in ("genes.tsv", "transposed.csv"))
    pd.testing.assert_frame_equal(actual.table("samples"), expected.table("samples"))


def test_read_counts_and_mixed_phenotypes_are_clustered(expression, rng):
    frame, classes = expression
    counts = rng.poisson(np.exp(frame + 3) * rng.uniform(0.3, 3, (len(frame), 1)))
    assert islands.cluster(counts, **QUICK).results.samples.label.tolist() == classes.tolist()
    classes = np.arange(200) % 2
    signs = draw_signs(rng, classes).assign(age=rng.normal(50, 9, 200) + 10 * classes)
    exploration = islands.cluster(signs.mask(rng.random(signs.shape) < 0.02), **QUICK)
    assert adjusted_rand_score(classes, exploration.results.samples.label) > 0.9
    assert {"sign0: missing", "sign0: yes"} < {*exploration.table("categories").category}


def test_interrupted_run_gives_same_result(expression, tmp_path, monkeypatch):
    outputs = {"out": tmp_path / "run.h5", "labels": tmp_path / "labels.tsv"}
    expected = islands.cluster(tmp_path / "genes.tsv", labels=outputs["labels"], **QUICK)
    outputs["labels"].unlink()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "is_stop_requested", lambda: True)
        patch.setattr(checkpoint, "BATCH_SECONDS", 0)
        for _ in range(25):  # one step each: through the test, and into the evolution
            with pytest.raises(RunInterrupted):
                islands.cluster(tmp_path / "genes.tsv", **outputs, **QUICK)
    assert islands.resume(tmp_path / "run.h5").summary() == expected.summary()
    pd.testing.assert_frame_equal(pd.read_csv(outputs["labels"], sep="\t"), expected.table("labels"))


def test_stop_request_interrupts_parsing(expression, tmp_path, monkeypatch):
    monkeypatch.setattr("islands.io.feature_table.is_stop_requested", lambda: True)
    with pytest.raises(RunInterrupted, match="while reading"):
        islands.cluster(tmp_path / "genes.tsv")


def test_ranks_give_same_result(expression, tmp_path, mpirun):
    mpirun(2)("cluster", tmp_path / "genes.tsv", *QUICK_FLAGS, "--out", tmp_path / "run.h5")
    assert (
        islands.open_run(tmp_path / "run.h5").summary()
        == islands.cluster(tmp_path / "genes.tsv", **QUICK).summary()
    )


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"clusters": 14}, "14 classes need at least 42"),
        ({"counts": True}, "must hold numbers that are at least 0"),
        ({"labels": "genes.tsv"}, "one of the inputs; give --labels"),
        ({"labels": "run.h5", "out": "run.h5"}, "must be different files"),
        ({"exclude": "names.txt"}, "no name in names.txt is a feature"),
    ],
)
def test_invalid_settings_are_rejected(settings, message, expression, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.txt").write_text("s1\n")
    with pytest.raises(IslandsError, match=message):
        islands.cluster("genes.tsv", **settings)


@pytest.mark.parametrize("method", METHOD_TITLES)
def test_coincident_samples_are_clustered(method):
    signs = build_frame(np.repeat([[0, 0, 1], [1, 1, 0]], 3, axis=0), "sign")
    labels = islands.cluster(signs, method=method, clusters=2, **QUICK).results.samples.label
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
