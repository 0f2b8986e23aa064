"""`islands rules`: its enumeration, measures, redundancy filter and test."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import islands
from islands.errors import IslandsError
from islands.methods.rules import Items, RuleScorer
from islands.preprocessing.candidates import build_candidates
from islands.stats.carrier_scores import PermutedResiduals, split_blocks
from tests.support.haplotypes import write_marker_table
from tests.support.launcher import run_in_process


def simulate_calls(seed, sample_count=600, marker_count=8):
    rng = np.random.default_rng(seed)
    return rng, rng.binomial(2, 0.4, (marker_count, sample_count))


def list_significant_items(run):
    return [rule["items"] for rule in run.summary()["rules"] if rule["p_corrected"] <= 0.05]


@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(1, 4))
def test_enumeration_and_permuted_maxima_match_exhaustive_counting(seed, max_items):
    _, calls = simulate_calls(seed, 90, 5)
    calls[4] = np.minimum(calls[0], 1)  # some extensions lose no carrier
    study = islands.load_arrays(calls.T, np.arange(90) % 2)
    items = Items.from_candidates(build_candidates(study, 0), 5)
    masks = [
        study.values(index) == code for index, code in zip(items.input_indices, items.codes, strict=True)
    ]
    expected = {}
    for length in range(1, max_items + 1):
        for rule in itertools.combinations(range(len(masks)), length):
            count = np.all([masks[item] for item in rule], axis=0).sum()
            if count >= 5 and (length == 1 or count < expected.get(rule[:-1], 0)):
                expected[rule] = count
    actual = {
        tuple(rule): count
        for first_item in range(len(masks))
        for batch in items.enumerate_conjunctions(first_item, max_items)
        for rule, count in zip(batch.items.tolist(), batch.counts, strict=True)
    }
    assert actual == expected

    values = np.random.default_rng(seed).permuted(np.tile(np.arange(90)[:, None] ** 2, 128), axis=0)
    scorer = RuleScorer(items, [PermutedResiduals.from_blocks(split_blocks(values))], max_items)
    maxima = np.max([scorer.score_rules(first_item)["maxima"] for first_item in range(len(masks))], axis=0)
    carriers = np.array([np.all([masks[item] for item in rule], axis=0) for rule in expected])
    correlations = np.corrcoef(carriers, values.T)[: len(carriers), len(carriers) :]
    np.testing.assert_allclose(maxima, np.abs(correlations).max(0) * np.sqrt(90), rtol=1e-4)


def test_command_reports_a_pair_with_its_measures(tmp_path, capsys, mpirun):
    rng, calls = simulate_calls(0)
    dose = rng.random(600)
    is_carrier = (calls[2] == 1) & (dose > np.quantile(dose, 2 / 3))
    is_case = rng.random(600) < np.where(is_carrier, 0.9, 0.2)
    cells = np.array(["AA", "AG", "GG"])[calls]
    table = write_marker_table(tmp_path / "study.tsv", cells, status=is_case.astype(int), dose=dose)
    mpirun(2)("rules", table, "--permutations", 199, "--out", tmp_path / "run.h5")
    run_in_process("summary", tmp_path / "run.h5", "--json")
    summary = json.loads(capsys.readouterr().out)
    assert summary == islands.mine_rules(table, permutations=199).summary()
    rule, confidence = summary["rules"][0], is_case[is_carrier].mean()
    assert (
        rule["items"].keys() == {"m2", "dose"}
        and rule["items"]["m2"] == "AG"
        and rule["p_corrected"] == 0.005
    )
    odds = [rate / (1 - rate) for rate in (confidence, is_case[~is_carrier].mean())]
    assert [rule[name] for name in ("support", "confidence", "lift", "odds_ratio")] == pytest.approx(
        [is_carrier.mean(), confidence, confidence / is_case.mean(), odds[0] / odds[1]]
    )
    run_in_process("report", tmp_path / "run.h5", "--out", tmp_path / "report.html")
    assert "m2 = AG &amp; dose &gt; 0." in (tmp_path / "report.html").read_text()


def test_strong_item_of_a_rare_trait_makes_no_longer_rules():
    rng, calls = simulate_calls(1, 3000, 15)
    study = islands.load_arrays(calls.T, rng.random(3000) < np.where(calls[0] == 2, 0.5, 0.005))
    rules = list_significant_items(islands.mine_rules(study, permutations=99))
    assert rules[0] == {"x0": "2"} and all(rule.keys() == {"x0"} for rule in rules)


def test_null_studies_rarely_give_a_rule():
    def has_finding(seed):
        rng, calls = simulate_calls(seed, 200, 5)
        study = islands.load_arrays(calls.T, rng.random(200) < 0.3)
        return bool(list_significant_items(islands.mine_rules(study, permutations=63)))

    assert sum(map(has_finding, range(30))) <= 4


def test_covariate_removes_a_confounded_rule():
    rng = np.random.default_rng(2)
    population = rng.integers(2, size=800)
    calls = rng.binomial(2, np.where(population, 0.7, 0.2), (4, 800)).T
    is_case = rng.random(800) < np.where(population, 0.5, 0.05)
    assert list_significant_items(islands.mine_rules(islands.load_arrays(calls, is_case), permutations=99))
    study = islands.load_arrays(calls, is_case, covariates=population[:, None])
    assert not list_significant_items(islands.mine_rules(study, permutations=99))


def test_each_class_has_its_own_rules():
    _, calls = simulate_calls(3)
    run = islands.mine_rules(
        islands.load_arrays(calls.T, np.array(["x", "y", "z"])[calls[1]]), permutations=19
    )
    best_rules = {(rule["items"]["x1"], rule["class"]) for rule in run.summary()["rules"][:3]}
    assert best_rules == {("0", "x"), ("1", "y"), ("2", "z")}


def test_search_past_the_limit_is_refused():
    rng, calls = simulate_calls(4, 100, 600)
    with pytest.raises(IslandsError, match="lower --max-items"):
        islands.mine_rules(islands.load_arrays(calls.T, rng.random(100) < 0.5), max_items=5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("aldh2_alcoholism/study.tsv", {"EXON12"}),
        ("gametes/GAMETES_Epistasis_2-Way_20atts_0.1H_EDM-1_1.tsv.gz", {"P1", "P2"}),
        ("gametes/GAMETES_Epistasis_3-Way_20atts_0.2H_EDM-1_1.tsv.gz", {"P1", "P2", "P3"}),
    ],
)
def test_published_rules(name, expected, public_data):
    assert (
        list_significant_items(islands.mine_rules(public_data / name, permutations=99))[0].keys() == expected
    )
