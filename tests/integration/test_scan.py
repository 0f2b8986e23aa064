"""`islands scan`, and --anchors in it and in a run."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import kstest

import islands
from islands.config.job import read_settings
from islands.report.methods_section import format_methods_section
from tests.support.datasets import QUICK_SETTINGS

SAMPLE_COUNT = 1500


def draw_inputs(rng, snp_count):
    """Return SNPs rs0, rs1, ... and the exposure `dose`."""
    calls = rng.binomial(2, rng.uniform(0.2, 0.5, snp_count), (SAMPLE_COUNT, snp_count))
    return pd.DataFrame(calls).add_prefix("rs").assign(dose=rng.normal(5, 2, SAMPLE_COUNT))


def standardize(column):
    return (column - column.mean()) / column.std()


@pytest.fixture(scope="module")
def inputs():
    return draw_inputs(np.random.default_rng(0), 60)


@pytest.fixture(scope="module")
def trait(inputs):
    """rs3 interacts with `dose`, and rs10 more strongly with rs20."""
    values = inputs.apply(standardize)
    log_odds = -0.4 * values.rs3 * values.dose + 0.7 * values.rs10 * values.rs20
    return (np.random.default_rng(1).logistic(size=SAMPLE_COUNT) < log_odds).astype(int)


@pytest.fixture(scope="module")
def study(inputs, trait):
    return islands.load_arrays(inputs, trait)


def test_scan_lists_interaction_tests_with_their_direction(study):
    sets = islands.scan(study, top=5)
    assert sets[["input1", "input2"]][:2].to_numpy().tolist() == [["rs10", "rs20"], ["rs3", "dose"]]
    assert sets.beta[0] > 0 > sets.beta[1]
    assert (sets.p_corrected <= 0.05).tolist() == [True, True, False, False, False]


def test_anchored_scan_is_corrected_for_its_own_pairs(study, tmp_path):
    sets = islands.scan(study, anchors="dose")
    assert len(sets) == 60 and set(sets.input2) == {"dose"} and sets.input1[0] == "rs3"
    assert sets.p_corrected[0] == pytest.approx(sets.p_interaction[0] * 60 / 0.8, rel=0.05, abs=0)

    (tmp_path / "anchors.txt").write_text("# known hits\nRS10\ndose\nrs999\n")
    (tmp_path / "partners.txt").write_text("rs3\r\nrs20\r\n")
    sets = islands.scan(study, anchors=tmp_path / "anchors.txt", partners=tmp_path / "partners.txt")
    pairs = {*(sets.input1 + " " + sets.input2)}
    assert pairs == {"rs3 rs10", "rs10 rs20", "rs3 dose", "rs20 dose"}
    assert islands.scan(study, anchors="dose", order=3, top=3).input3.tolist() == ["dose"] * 3


@pytest.mark.parametrize("anchors", [None, "dose", "rs10"])
def test_summary_statistics_agree_with_logistic_regression(inputs, trait, tmp_path, anchors):
    age = np.random.default_rng(2).normal(size=SAMPLE_COUNT) + 0.3 * inputs.dose
    study = islands.load_arrays(inputs, trait, covariates=age.to_frame("age"))
    islands.scan(study, anchors=anchors, order=2 if anchors else 1, top=1, sumstats=tmp_path / "tests.tsv")
    tests = pd.read_table(tmp_path / "tests.tsv", index_col="input")
    assert len(tests) == 61 - bool(anchors)
    for name in ("rs1", "rs3", "rs20", "rs40"):
        snp, anchor = inputs[name], inputs[anchors or name]
        columns = [age, snp]
        if anchors:
            columns += [snp * age, anchor * age] * (anchors == "dose") + [anchor, anchor**2, snp * anchor]
        fit = sm.Logit(trait.to_numpy(), sm.add_constant(np.transpose(columns))).fit(disp=0)
        assert tests.beta[name] == pytest.approx(fit.params[-1], abs=0.25 * fit.bse[-1])
        assert tests.se[name] == pytest.approx(fit.bse[-1], rel=0.1)
        assert tests.frequency[name] == pytest.approx(snp.mean() / 2)


def test_summary_statistics_are_calibrated_if_the_variance_depends_on_the_anchor(tmp_path):
    rng = np.random.default_rng(3)
    inputs = draw_inputs(rng, 1000)
    trait = inputs.dose.to_numpy() + rng.normal(size=SAMPLE_COUNT) * (
        0.5 + np.abs(standardize(inputs.dose.to_numpy()))
    )
    islands.scan(islands.load_arrays(inputs, trait), anchors="dose", top=1, sumstats=tmp_path / "tests.tsv")
    assert kstest(pd.read_table(tmp_path / "tests.tsv").p, "uniform").pvalue > 0.001


def test_single_inputs_are_tested_without_their_own_background_or_duplicates(tmp_path):
    rng = np.random.default_rng(4)
    calls = rng.binomial(2, 0.4, (400, 2000))
    trait = calls @ rng.normal(0, 0.03, 2000) + calls[:, 7] + rng.normal(size=400)
    study = islands.load_arrays(np.r_[calls, calls[:5]], np.r_[trait, trait[:5]])
    sets = islands.scan(study, order=1, pcs=1, top=2, sumstats=tmp_path / "tests.tsv")
    assert sets.input1[0] == "x7" and (sets.p_corrected < 0.05).tolist() == [True, False]
    tests = pd.read_table(tmp_path / "tests.tsv", index_col="input")
    assert set(tests.n) == {400} and tests.beta["x7"] == pytest.approx(sets.beta[0])


def test_single_inputs_are_calibrated_if_siblings_share_an_environment(tmp_path):
    rng, family_count, snp_count = np.random.default_rng(5), 80, 1500
    parents = rng.binomial(2, 0.4, (2, family_count, snp_count)).repeat(8, axis=1)
    calls = rng.binomial(1, parents / 2).sum(0)
    liability = rng.normal(0, 0.6, family_count).repeat(8) + rng.normal(size=len(calls))
    for trait in (liability, (liability > 0).astype(int)):
        study = islands.load_arrays(calls, trait)
        sets = islands.scan(study, order=1, pcs=0, top=1, sumstats=tmp_path / "tests.tsv")
        tests = pd.read_table(tmp_path / "tests.tsv")
        assert 0.95 < ((tests.beta / tests.se) ** 2).mean() < 1.08
        assert sets.p[0] == pytest.approx(tests.p.min()) and sets.p_corrected[0] > 0.05


def test_anchored_run_reports_only_anchored_interactions(study):
    analysis = islands.run(study, anchors="dose", **QUICK_SETTINGS)
    (interaction,) = analysis.summary()["interactions"]
    assert sorted(interaction["loci"]) == sorted(analysis.loci) == ["dose", "rs3"]
    assert interaction["p_corrected"] == pytest.approx(interaction["p"] * 60 / 0.8, rel=0.05, abs=0)
    assert "one anchor and its partners" in format_methods_section(analysis.stored)


def test_anchor_file_of_a_job_is_relative_to_the_job_file(tmp_path):
    (tmp_path / "hits.txt").write_text("rs1\n")
    (tmp_path / "job.toml").write_text('genotypes = "study.bed"\nanchors = "hits.txt"\n')
    assert read_settings(tmp_path / "job.toml", {}).search.paths == [tmp_path / "hits.txt"]
    assert read_settings(tmp_path / "job.toml", {"anchors": ["rs1,rs2"]}).search.anchors == ("rs1", "rs2")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"anchors": "dosse"}, 'did you mean "dose"'),
        ({"anchors": "empty.txt"}, "names no input"),
        ({"partners": "dose.txt"}, "add --anchors"),
        ({"anchors": "dose", "partners": "dose.txt"}, "the only partner"),
        ({"anchors": "dose", "partners": "absent.txt"}, "absent.txt"),
        ({"anchors": "dose", "order": 1}, "--order is 1"),
        ({"sumstats": "tests.tsv"}, "use --order 1, or --anchors"),
        ({"order": 1, "sumstats": "dose.txt"}, "is not replaced"),
        ({"order": 1, "sumstats": "sets.tsv", "out": "sets.tsv"}, "different names"),
    ],
)
def test_scan_rejects_invalid_settings(study, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "dose.txt").write_text("dose\n")
    with pytest.raises(islands.IslandsError, match=message):
        islands.scan(study, **settings)


def test_scan_is_the_same_on_ranks_of_separate_nodes(mpirun, inputs, trait, tmp_path):
    inputs.assign(**{"class": trait}).to_csv(tmp_path / "study.tsv", sep="\t", index=False)
    study, anchors = tmp_path / "study.tsv", ",".join(inputs.columns)
    islands.scan(study, anchors=anchors, order=3, top=20, out=tmp_path / "serial.tsv")
    flags = ["--anchors", anchors, "--order", 3, "--top", 20, "--out", tmp_path / "parallel.tsv"]
    mpirun(2)("scan", study, *flags, env={"MPIR_CVAR_NUM_CLIQUES": "2"})
    assert (tmp_path / "parallel.tsv").read_text() == (tmp_path / "serial.tsv").read_text()
