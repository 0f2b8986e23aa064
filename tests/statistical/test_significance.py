"""The tests of inputs and interactions, against statsmodels and simulated effects."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, chi2_contingency, norm, rankdata
from statsmodels.stats.anova import anova_lm

from islands.io import load_study_from_arrays
from islands.methods.networks.conditioning import FoldConditioner
from islands.preprocessing.transforms import build_spline_basis
from islands.stats.contrasts import ResidualCovariance
from islands.stats.findings import assess_loci, assess_sets
from islands.stats.interaction_selection import InteractionSelector
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.stats.terms import create_term, get_members
from islands.traits.families import GAUSSIAN, Response
from tests.support.datasets import (
    build_conditional_model,
    compute_xor,
    create_tester,
    open_test_context,
    run_analysis,
    simulate_genotypes,
)

PAIR_TABLE = create_term((0, 1), by_levels=True)
CODING_COUNT = 2  # a set's p-value is corrected for the choice between its product and its table
PAIR_ALPHA_FRACTION = 0.5 * 0.8  # of one family, for sets of two


def select_interactions(model, tester, sets):
    """Return `model` with all main effects and the `sets` that `tester` selects, and the sets' findings."""
    loci = range(len(tester.is_snp))
    model = model.add_terms(*(create_term([locus], by_levels=True) for locus in loci))
    model = InteractionSelector(tester, SIGNIFICANCE_LEVEL).select_terms(model, sets)
    return model, assess_sets([model], tester, loci)


def compute_likelihood_ratio(data, reduced_formula, full_formula):
    null, full = (smf.logit(f"y ~ {terms}", data).fit(disp=0) for terms in (reduced_formula, full_formula))
    return 2 * (full.llf - null.llf), full.df_model - null.df_model


def compute_corrected_statistic(data, reduced_formula, full_formula, is_extension=True):
    """Return the likelihood ratio over its bias, 1 + parameters / informative samples, and its df."""
    statistic, df = compute_likelihood_ratio(data, reduced_formula, full_formula)
    full = smf.logit(f"y ~ {full_formula}", data).fit(disp=0)
    informative_count = 4 * full.predict() @ (1 - full.predict())
    return statistic / (1 + (len(full.params) + is_extension * df) / informative_count), df


def compute_evidence(genotypes, trait, settings=None, **options):
    return run_analysis(
        load_study_from_arrays(np.transpose(genotypes), trait, **options), **settings or {}
    ).results.evidence


def get_significant_sets(evidence):
    return [sorted(test["loci"]) for test in evidence.interactions if test["significant"]]


def test_binary_run_matches_logistic_regression():
    rng, genotypes = simulate_genotypes(1, 1500)
    age = rng.normal(50 + 3 * genotypes[0], 10)
    y = (rng.logistic(compute_xor(*genotypes[:2]) + genotypes[2] - 1 + (age - 53) / 10) > 0).astype(int)
    evidence = compute_evidence(genotypes, y, covariates=age)
    data = pd.DataFrame({"y": y, "age": age, "a": genotypes[0], "b": genotypes[1], "c": genotypes[2]})
    full_formula = "age + C(a) * C(b) + c"

    assert get_significant_sets(evidence) == [["x0", "x1"]]
    statistic, df = compute_corrected_statistic(data, "age + C(a) + C(b) + c", full_formula)
    test = evidence.interactions[0]
    assert (test["chi_square"], test["freedom"]) == (pytest.approx(statistic, abs=1e-3), df)
    assert np.log(test["p_corrected"]) == pytest.approx(
        chi2.logsf(statistic, 4) + np.log(CODING_COUNT * comb(8, 2) / PAIR_ALPHA_FRACTION)
    )
    assert evidence.effects.name.tolist() == ["x0", "x1", "x2"]
    reduced_formulas = ["age + C(b) + c", "age + C(a) + c", "age + C(a) * C(b)"]
    expected = [
        chi2.logsf(*compute_corrected_statistic(data, terms, full_formula, is_extension=False))
        for terms in reduced_formulas
    ]
    assert np.log(evidence.effects.p) == pytest.approx(expected, abs=1e-3)
    assert evidence.effects.significant.all()


def test_quantitative_run_matches_anova_of_normal_scores():
    rng, genotypes = simulate_genotypes(2)
    site = rng.choice(["north", "south", "west"], 900)
    trait = np.exp(rng.normal(0.4 * compute_xor(*genotypes[:2]) + (site == "west")))
    (test,) = compute_evidence(genotypes, trait, covariates=site).interactions
    data = pd.DataFrame(
        {"y": norm.ppf((rankdata(trait) - 0.5) / 900), "s": site, "a": genotypes[0], "b": genotypes[1]}
    )
    table = anova_lm(*(smf.ols(f"y ~ s + C(a) {sign} C(b)", data).fit() for sign in "+*"))
    assert test["chi_square"] / 4 == pytest.approx(table["F"][1])
    assert np.log(test["p"]) == pytest.approx(np.log(CODING_COUNT * table["Pr(>F)"][1]))


def test_continuous_factor_has_slope_and_tertiles():
    rng, genotypes = simulate_genotypes(3, 900, 1)
    exposure = rng.normal(1000, 30, 900)
    y = (rng.logistic((genotypes[0] - 1) * (exposure - 1000) / 60) > 0).astype(float)
    model = build_conditional_model([genotypes[0], exposure], y)
    (cuts,) = model.encoder.inputs.candidates.cuts
    result = model.test_term(PAIR_TABLE)
    values = (exposure - exposure.mean()) / exposure.std()
    data = pd.DataFrame({"y": y, "a": genotypes[0], "e": values, "t": np.searchsorted(cuts, exposure)})
    splines = {f"s{index}": column for index, column in enumerate(build_spline_basis(values))}
    data, curvature = data.assign(**splines), " + ".join(["I(e**2)", *splines])
    expected = compute_likelihood_ratio(
        data, f"C(a) + e + C(t) + {curvature}", f"C(a) * (e + C(t)) + {curvature}"
    )
    assert result[:2] == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.sampled_from([0, 0, 1, 3, 40]), min_size=18, max_size=18))
def test_sparse_table_matches_g_test(counts):
    table = np.reshape(counts, (9, 2))
    table[[0, 4]] += 3  # a constant input would be dropped
    cell, y = np.divmod(np.repeat(np.arange(18), table.ravel()), 2)
    model = build_conditional_model(np.divmod(cell, 3), y)
    result = model.add_terms(PAIR_TABLE).test_against(model)
    expected = chi2_contingency(table[table.any(1)], correction=False, lambda_="log-likelihood")
    assert result[:2] == pytest.approx((expected.statistic, expected.dof), abs=1e-3)


def test_noiseless_additive_trait_has_no_interaction():
    _, genotypes = simulate_genotypes(4, 900, 2)
    model = build_conditional_model(genotypes, genotypes[0] + 0.3 * genotypes[1], family=GAUSSIAN)
    assert (
        model.test_term(PAIR_TABLE).p > 0.99
        and model.test_term(create_term((0, 1), by_levels=False)).p > 0.99
    )
    assert (
        model.add_terms(create_term([0], by_levels=True)).test_term(create_term([1], by_levels=True)).p
        < 1e-100
    )


def test_statistic_in_relatives_matches_generalized_least_squares():
    rng, ancestry, family = np.random.default_rng(5), np.arange(1000) // 500, np.arange(1000) // 10
    drift = 0.12 * rng.normal(size=(300, 1)) * ancestry + 0.12 * rng.normal(size=(300, 100))[:, family]
    drift[:2] = 0
    genotypes = rng.binomial(2, (0.5 + drift).clip(0.05, 0.95))
    trait = rng.normal(compute_xor(*genotypes[:2]) + 2 * ancestry + 2 * rng.normal(size=100)[family])
    study, response, all_samples = (
        load_study_from_arrays(genotypes.T, trait),
        Response(trait, GAUSSIAN),
        np.ones(1000, bool),
    )
    with open_test_context(study, pcs=1) as context:
        (null_fit,) = context.fit_null_models(response, [all_samples])
        conditioner = FoldConditioner(context, null_fit)
        state = conditioner.fit_additive_model()
        model = conditioner.create_model(replace(state, offset=0 * state.offset)).add_terms(PAIR_TABLE)
        covariance = ResidualCovariance.fit(context.background, model, order=2).multiply(np.eye(1000))
        pc = context.adjustment_design.components[0]
    data = pd.DataFrame({"y": model.response, "pc": pc, "a": genotypes[0], "b": genotypes[1]})
    reduced, full = (smf.gls(f"y ~ pc + C(a) {sign} C(b)", data, sigma=covariance).fit() for sign in "+*")
    (test,) = run_analysis(study, pcs=1).results.evidence.interactions
    assert null_fit.final_inflation > 1.3 and state.is_polygenic and state.offset.std() > 0.1
    assert test["chi_square"] == pytest.approx(4 * full.compare_f_test(reduced)[0], rel=0.02)


def test_only_simulated_interactions_are_significant():
    rng, genotypes = simulate_genotypes(6, 4000, 20)
    risk = (
        0.3 * (genotypes - 1).sum(0)
        + 0.6 * compute_xor(genotypes[3], genotypes[17])
        + 0.6 * compute_xor(genotypes[5] + genotypes[6], genotypes[7])
    )
    tester = create_tester(20, 1000)
    sets = [*combinations(range(20), 2), (5, 6, 7), *combinations(range(4), 3), (0, 1, 2, 3)]
    model, findings = select_interactions(
        build_conditional_model(genotypes, rng.logistic(risk) > 0), tester, sets
    )
    assert {get_members(finding.term) for finding in findings if finding.significant} == {(3, 17), (5, 6, 7)}
    locus_findings = assess_loci([model], tester, [[locus] for locus in range(20)], findings)
    assert max(finding.test.p for finding in locus_findings) < 0.01


def test_ld_proxy_does_not_inherit_interaction():
    rng, genotypes = simulate_genotypes(7, 4000, 3)
    genotypes[0] = np.where(rng.random(4000) < 0.7, genotypes[2], genotypes[0])
    model = build_conditional_model(genotypes, rng.logistic(compute_xor(genotypes[1], genotypes[2])) > 0)
    assert model.test_term(PAIR_TABLE).p < 1e-20
    _, findings = select_interactions(model, create_tester(3, 10), combinations(range(3), 2))
    assert [get_members(finding.term) for finding in findings if finding.significant] == [(1, 2)]


def test_interaction_of_loci_in_ld_is_not_significant():
    rng, genotypes = simulate_genotypes(8, 2000)
    genotypes[1] = np.where(rng.random(2000) < 0.45, genotypes[0], genotypes[1])
    evidence = compute_evidence(
        genotypes, rng.normal(compute_xor(*genotypes[:2]) + compute_xor(*genotypes[2:4]))
    )
    by_loci = {tuple(sorted(interaction["loci"])): interaction for interaction in evidence.interactions}
    assert [loci for loci, interaction in by_loci.items() if interaction["significant"]] == [("x2", "x3")]
    assert by_loci["x0", "x1"]["in_ld"] and not by_loci["x2", "x3"]["in_ld"]
    assert by_loci["x0", "x1"]["r2"] == pytest.approx(np.corrcoef(genotypes[:2])[0, 1] ** 2)


def test_loci_of_different_classes_do_not_interact():
    rng, genotypes = simulate_genotypes(9, 4000)
    odds = np.array(
        [
            np.zeros(4000),
            2.5 * (genotypes[0] - 1),
            2.5 * (genotypes[1] - 1),
            1.5 * compute_xor(*genotypes[2:4]) - 0.5,
        ]
    )
    trait = np.array(list("abcd"))[(odds + rng.gumbel(size=odds.shape)).argmax(0)]
    evidence = compute_evidence(genotypes, trait, kind="classes")
    assert set(evidence.effects.name[evidence.effects.significant]) == {"x0", "x1", "x2", "x3"}
    assert get_significant_sets(evidence) == [["x2", "x3"]]
    assert evidence.operating_point is None
    assert np.shape(evidence.risks[0]["counts"]) == (9, 4)


def test_categorical_input_is_tested_by_level_and_named_once():
    rng, genotypes = simulate_genotypes(10, 2000)
    diet = rng.choice(list("vwxyz"), 2000)
    y = (rng.logistic(2.0 * (diet == "x") * (genotypes[0] - 1)) > 0).astype(int)
    table = pd.DataFrame({"a": genotypes[0], "b": genotypes[1], "diet": diet})
    (test,) = run_analysis(load_study_from_arrays(table, y)).results.evidence.interactions
    expected = compute_corrected_statistic(
        table.assign(y=y, x=1 * (diet == "x")), "C(a) + x", "C(a) + x + a:x"
    )
    assert test["loci"] == ["a", "diet"] and test["significant"]
    candidate_count = 2 + 5  # each level counts in the correction
    assert np.log(test["p_corrected"] / test["p"]) >= np.log(comb(candidate_count, 2))
    assert (test["chi_square"], test["freedom"]) == pytest.approx(expected, abs=1e-3)


def test_classic_run_tests_interactions():
    rng, genotypes = simulate_genotypes(11, 400, 4)
    classic_settings = {"preset": "classic", "screen_order": None, "population": 300, "generations": 30}
    assert get_significant_sets(
        compute_evidence(genotypes, rng.logistic(2 * compute_xor(*genotypes[:2])) > 0, classic_settings)
    ) == [["x0", "x1"]]
