"""`islands test`: named sets, replication in a second cohort, and calibration."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import kstest

import islands
from tests.support.datasets import QUICK_SETTINGS
from tests.support.launcher import REPOSITORY_ROOT
from tests.support.study_files import get_error_message, write_bed

SNP_COUNT, SAMPLE_COUNT, PAIR_BETA = 12, 1500, 1.0
NAMES = [f"rs{index}" for index in range(SNP_COUNT)]


def simulate_cohort(seed):
    """rs0 and rs1 interact, and rs2 has a main effect."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, 0.3, (SNP_COUNT, SAMPLE_COUNT)).astype(float)
    log_odds = PAIR_BETA * (calls[0] - 0.6) * (calls[1] - 0.6) + 0.6 * calls[2] - 0.5
    return calls, rng.random(SAMPLE_COUNT) < expit(log_odds)


def write_cohort(path, calls, is_case, **properties):
    ids = [f"{path.stem}{index}" for index in range(SAMPLE_COUNT)]
    defaults = {
        "fid": ids,
        "iid": ids,
        "pheno": (is_case + 1).astype(str),
        "sid": NAMES,
        "chromosome": [str(index + 1) for index in range(SNP_COUNT)],
        "allele_2": ["G", "G", "T", *"G" * (SNP_COUNT - 3)],
    }
    return write_bed(path, calls, **defaults | properties)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cohorts")


@pytest.fixture(scope="module")
def discovery(directory):
    path = write_cohort(directory / "first.bed", *simulate_cohort(1))
    return islands.run(path, out=directory / "first.h5", **QUICK_SETTINGS)


@pytest.fixture(scope="module")
def second_path(directory):
    return write_cohort(directory / "second.bed", *simulate_cohort(2))


def test_discovery_cohort_reproduces_run(discovery, directory, caplog):
    with caplog.at_level(logging.INFO, "islands"):
        table = islands.test_sets(directory / "first.bed", discovery).set_index("loci")
    assert "1,500 sample IDs are also in the run" in caplog.text
    summary = discovery.summary()
    pair, locus = (
        summary["interactions"][0],
        next(item for item in summary["effects"] if item["name"] == "rs2"),
    )
    assert table.loc["rs0,rs1", ["beta", "se", "p"]].tolist() == pytest.approx(
        [pair["beta"], pair["se"], pair["p_beta"]], rel=1e-3, abs=0
    )
    assert table.loc["rs2", ["beta", "se"]].tolist() == pytest.approx([locus["beta"], locus["se"]])
    assert (locus["effect_allele"], locus["frequency"]) == ("A", pytest.approx(0.3, abs=0.03))


def test_pair_replicates_with_other_names_alleles_and_strand(discovery, second_path, cli, tmp_path):
    expected = islands.test_sets(second_path, discovery)
    calls, is_case = simulate_cohort(2)
    calls[[0, 2]] = 2 - calls[[0, 2]]
    recoded_path = write_cohort(
        tmp_path / "recoded.bed",
        calls,
        is_case,
        sid=[f"chr{index + 1}:variant" for index in range(SNP_COUNT)],
        allele_1=["G", "T", *"A" * (SNP_COUNT - 2)],  # rs0 is swapped; rs1 and rs2, an A/T SNP, are flipped
        allele_2=["A", "C", "T", *"G" * (SNP_COUNT - 3)],
    )
    process = cli("test", recoded_path, "--sets", discovery.path, "--out", tmp_path / "tests.tsv")
    assert "On the opposite strand: rs1, rs2." in process.stderr
    table = pd.read_table(tmp_path / "tests.tsv")
    pd.testing.assert_frame_equal(
        table.drop(columns="note"), expected.drop(columns="note"), check_dtype=False, rtol=1e-4
    )
    pair = table.iloc[0]
    assert (pair["loci"], pair["effect_alleles"], pair["df_table"]) == ("rs0,rs1", "A,A", 4)
    assert abs(pair["beta"] - PAIR_BETA) < 3 * pair["se"] and max(pair["p"], pair["p_table"]) < 1e-6


def test_absent_input_leaves_explained_row(discovery, second_path, tmp_path):
    (tmp_path / "exclude.txt").write_text("rs1\n")
    table = islands.test_sets(second_path, discovery, exclude=tmp_path / "exclude.txt").set_index("loci")
    assert np.isnan(table.loc["rs0,rs1", "p"]) and "rs1 is not in the study" in table.loc["rs0,rs1", "note"]
    assert table.loc["rs2", "p"] < 1e-6


def test_set_file_is_read_as_known_sets(second_path, tmp_path):
    path = tmp_path / "sets.txt"
    path.write_bytes(b"\xef\xbb\xbf# prior pairs\r\nRS1,rs0,2.5\r\nrs2\r\nrs3 rs4 rs5\r\n")
    table = islands.test_sets(second_path, path, out=tmp_path / "tests.tsv")
    assert table["loci"].tolist() == ["rs1,rs0", "rs2", "rs3,rs4,rs5"]
    assert table["df_table"].tolist() == [4, 2, 8]
    pd.testing.assert_frame_equal(islands.test_sets(second_path, [["rs1", "rs0"], "rs2"])[:1], table[:1])
    assert "one of the inputs" in get_error_message(islands.test_sets, second_path, path, out=path)
    islands.test_sets(second_path, path, out=tmp_path / "tests.tsv")  # replaces its own kind of file


@pytest.mark.parametrize(
    ("sets", "expected"),
    [
        ([], "has 0 sets"),
        ([["rs1", "rs1"]], "distinct inputs"),
        ([NAMES[:6]], "from 1 to 5"),
        ([["rs1", "rs_11"]], 'did you mean "rs11"?'),
        ("absent.txt", "does not exist"),
    ],
)
def test_invalid_sets_are_explained(second_path, sets, expected):
    assert expected in get_error_message(islands.test_sets, second_path, sets)


def test_other_trait_coding_is_rejected(discovery, second_path):
    study = islands.load_study(second_path)
    trait = replace(study.trait, labels=study.trait.labels[::-1])
    assert "--case" in get_error_message(islands.test_sets, replace(study, trait=trait), discovery)
    trait = replace(study.trait, kind="quantitative", labels=())
    assert "--trait-type" in get_error_message(islands.test_sets, replace(study, trait=trait), discovery)


def test_classes_and_categories_get_row_each():
    calls, _ = simulate_cohort(3)
    rng = np.random.default_rng(3)
    inputs = pd.DataFrame({"snp": calls[0], "site": rng.choice([*"abcd"], SAMPLE_COUNT)})
    trait = rng.choice(["low", "mid", "top"], SAMPLE_COUNT, p=[0.5, 0.25, 0.25])
    table = islands.test_sets(islands.load_arrays(inputs, trait), [["snp", "site"]])
    assert table["comparison"].tolist() == ["mid"] * 4 + ["top"] * 4
    assert table["effect_alleles"].tolist() == [f".,{level}" for level in "abcd" * 2]
    assert table["p"].between(0.001, 1).all()


def test_inputs_without_common_samples_are_not_tested():
    calls, is_case = simulate_cohort(3)
    calls[0, ::2] = calls[1, 1::2] = np.nan
    (row,) = islands.test_sets(islands.load_arrays(calls.T, is_case), [["x0", "x1"]]).to_dict("records")
    assert (row["samples"], row["beta"], row["p"], row["p_table"]) == (0, None, None, None)


def test_findings_of_first_format_version_are_tested():
    directory = REPOSITORY_ROOT / "tests/data/format_v1"
    table = islands.test_sets(directory / "test.tsv", directory / "run.h5")
    assert set(islands.open_run(directory / "run.h5").loci) <= set(table.dropna(subset="p")["loci"])


@pytest.mark.parametrize("is_binary", [False, True])
def test_null_cohorts_are_calibrated(is_binary):
    """x0 has a large main effect, which a model of the variances must not take for heteroscedasticity."""
    rng, tables = np.random.default_rng(4), []
    for _ in range(6):
        calls = rng.binomial(2, 0.3, (600, 41))
        values = rng.normal(calls[:, 0])
        study = islands.load_arrays(calls, values > 0.5 if is_binary else values)
        tables.append(islands.test_sets(study, [["x0", name] for name in study.input_names[1:]]))
    for name in ("p", "p_table"):
        p_values = pd.concat(tables)[name]
        assert kstest(p_values, "uniform").pvalue > 0.01 and (p_values < 0.05).mean() < 0.09
