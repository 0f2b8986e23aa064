"""Effect sizes and single-SNP tests, against statsmodels and a dense mixed model."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

from islands.data.study import Trait
from islands.io import load_study_from_arrays
from islands.methods.networks.effects import list_comparisons, list_members
from islands.methods.networks.evidence import _build_interactions
from islands.stats.association import compute_z_scores, estimate_mixed_slopes
from islands.stats.conditional_model import TermTest
from islands.stats.findings import SetFinding
from islands.stats.summary_statistics import estimate_mixed_effects
from islands.stats.terms import create_term
from islands.traits.cox import encode_survival
from tests.support.datasets import open_test_context, simulate_genotypes

SAMPLE_COUNT = 900
LOWER_ORDER_TERMS = "age + C(a) + C(b)"


def simulate_table(seed=1):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: rng.binomial(2, 0.4, SAMPLE_COUNT).astype(float) for name in "abc"})
    table["age"] = rng.normal(50, 10, SAMPLE_COUNT)
    table["dose"] = rng.normal(10, 3, SAMPLE_COUNT)
    table["smoker"] = rng.choice(["no", "yes"], SAMPLE_COUNT)
    predictor = table.eval("0.3 * a + 0.35 * (a - 1) * (b - 1) + 0.02 * (age - 50)")
    table["quantitative"] = 100 + 7 * rng.normal(predictor)
    table["binary"] = (rng.random(SAMPLE_COUNT) < expit(predictor)).astype(int)
    table.loc[:59, "a"] = np.nan
    return table


def estimate_effects(table, trait, sets, covariates=("age",), **options):
    study = load_study_from_arrays(
        table[["a", "b", "c", "dose", "smoker"]],
        table[trait],
        covariates=table[list(covariates)] if covariates else None,
        **options,
    )
    with open_test_context(study) as context:
        members = [item for names in sets for item in list_members(context, study.indices(names))]
        return list_comparisons(context)[0].estimate_effects(members, with_strata=True)


def assert_matches_fit(estimate, fit, term, tolerance=1e-3):
    assert estimate["beta"] == pytest.approx(fit.params[term], rel=tolerance)
    assert estimate["se"] == pytest.approx(fit.bse[term], rel=tolerance)
    assert np.log(estimate["p_beta"]) == pytest.approx(np.log(fit.pvalues[term]), rel=3 * tolerance)


@pytest.mark.parametrize(("trait", "regression"), [("quantitative", smf.ols), ("binary", smf.logit)])
def test_effects_match_statsmodels(trait, regression):
    table = simulate_table()

    def fit_formula(terms):
        return regression(f"{trait} ~ {terms}", table).fit(disp=False)

    sets = [["a"], ["dose"], ["smoker"], ["a", "b"], ["a", "b", "c"]]
    locus, dose, smoker, pair, triple = estimate_effects(table, trait, sets)
    assert_matches_fit(locus, fit_formula("age + a"), "a")
    assert_matches_fit(dose, fit_formula("age + dose"), "dose")
    assert_matches_fit(smoker, fit_formula("age + smoker"), "smoker[T.yes]")
    assert_matches_fit(pair, fit_formula(f"{LOWER_ORDER_TERMS} + a:b"), "a:b")
    assert_matches_fit(triple, fit_formula("age + (C(a) + C(b) + C(c))**2 + a:b:c"), "a:b:c")
    assert (locus["samples"], dose["samples"], smoker["effect_alleles"]) == (840, 900, ["yes"])
    assert pair["ci"] == pytest.approx(
        [pair["beta"] + sign * 1.96 * pair["se"] for sign in (-1, 1)], rel=1e-3
    )
    assert len(pair["strata"]) == 6 and not triple["strata"]
    for stratum in pair["strata"]:
        slope, factor = stratum["locus"], f"C({stratum['partner']})"
        fit = fit_formula(f"age + {factor} + {factor}:{slope}")
        assert_matches_fit(stratum, fit, f"{factor}[{stratum['level']}.0]:{slope}")


@pytest.mark.parametrize("trait_type", ["survival", "ordinal"])
def test_profile_families_match_statsmodels(trait_type):
    table, rng = simulate_table().dropna(), np.random.default_rng(2)
    predictor = table.eval("0.5 * a + 0.7 * (a - 1) * (b - 1) + 0.03 * (age - 50)").to_numpy()
    columns = pd.get_dummies(table[["age", "a", "b"]], columns=["a", "b"], drop_first=True, dtype=float)
    columns["a:b"] = table["a"] * table["b"]
    if trait_type == "survival":
        times, is_event = rng.exponential(np.exp(-predictor)).round(2) + 0.01, rng.random(len(table)) < 0.7
        trait = Trait("y", trait_type, encode_survival(times, is_event), event="event")
        fit = PHReg(times, columns, is_event, ties="efron").fit()
    else:
        levels = np.digitize(rng.logistic(predictor), [-1, 0.5, 2])
        trait = Trait("y", trait_type, levels.astype(float), tuple("0123"))
        fit = OrderedModel(levels, columns, distr="logit").fit(method="newton", disp=False)
    study = load_study_from_arrays(table[["a", "b"]], predictor, covariates=table[["age"]])
    with open_test_context(replace(study, trait=trait)) as context:
        (pair,) = list_comparisons(context)[0].estimate_effects([*list_members(context, [0, 1])], True)
    arrays = {name: np.asarray(getattr(fit, name)) for name in ("params", "bse", "pvalues")}
    assert_matches_fit(pair, SimpleNamespace(**arrays), len(columns.columns) - 1)
    assert len(pair["cells"]) == 9 and pair["risk_difference"] is None


def test_cells_are_unadjusted_means_without_covariates():
    table = simulate_table()
    (pair,) = estimate_effects(table, "quantitative", [["a", "b"]], covariates=())
    groups = table.groupby(["a", "b"])["quantitative"]
    assert [cell["value"] for cell in pair["cells"]] == pytest.approx(groups.mean().tolist())
    assert [cell["samples"] for cell in pair["cells"]] == groups.size().tolist()


def test_risk_difference_matches_linear_probability_model():
    table = simulate_table()
    (pair,) = estimate_effects(table, "binary", [["a", "b"]])
    fit = smf.ols(f"binary ~ {LOWER_ORDER_TERMS} + a:b", table).fit(cov_type="HC1")
    assert pair["risk_difference"]["beta"] == pytest.approx(fit.params["a:b"], rel=1e-4)
    assert pair["risk_difference"]["se"] == pytest.approx(fit.bse["a:b"], rel=0.05)


def test_standard_error_allows_for_unequal_variance():
    table = simulate_table()
    table["y"] = np.random.default_rng(2).normal(0, np.exp((table["dose"] - 10) / 5))
    (pair,) = estimate_effects(table, "y", [["b", "dose"]], covariates=())
    model = smf.ols("y ~ b * dose", table)
    assert pair["se"] == pytest.approx(model.fit(cov_type="HC3").bse["b:dose"], rel=0.2)
    assert pair["se"] > 1.3 * model.fit().bse["b:dose"]


def test_separation_and_unordered_levels_give_no_beta():
    table = simulate_table()
    table["y"] = (table["b"] == 2) & (table["c"] > 0)
    table["smoker"] = np.resize(["never", "former", "current"], SAMPLE_COUNT)
    separated, unordered = estimate_effects(table, "y", [["b"], ["smoker"]])
    assert separated["beta"] is separated["ci"] is unordered["beta"] is None
    assert separated["risk_difference"]["beta"] > 0.2


@settings(max_examples=5)
@given(st.floats(0.01, 100), st.floats(0.01, 100))
def test_effects_follow_units(trait_factor, dose_factor):
    table = simulate_table()
    rescaled = table.assign(
        quantitative=table["quantitative"] * trait_factor, dose=table["dose"] * dose_factor
    )
    (expected,), (actual,) = (
        estimate_effects(item, "quantitative", [["b", "dose"]]) for item in (table, rescaled)
    )
    for key, factor in {
        "beta": trait_factor / dose_factor,
        "se": trait_factor / dose_factor,
        "p_beta": 1,
    }.items():
        assert actual[key] == pytest.approx(expected[key] * factor, rel=1e-3)


@pytest.fixture(scope="module")
def sibships():
    """A comparison of 60 sibships of 10 with a polygenic trait, and their calls as [SNPs, samples]."""
    rng = np.random.default_rng(3)
    haplotypes = rng.random((2, 2, 300, 60)).repeat(10, axis=-1) < 0.4
    calls = np.where(rng.random(haplotypes[0].shape) < 0.5, *haplotypes).sum(0)
    trait = rng.normal(rng.normal(0, 0.1, len(calls)) @ calls)
    with open_test_context(load_study_from_arrays(calls.T, trait), pcs=0) as context:
        yield replace(list_comparisons(context)[0], is_polygenic=True), calls


def test_segments_sum_to_additive_covariance(sibships):
    comparison, _ = sibships
    covariance = comparison.fit_covariance(comparison.search_model, 1)
    vectors = np.random.default_rng(1).normal(size=(2, len(comparison.sample_mask))) * [[1], [0]]
    starts = comparison.context.background.segment_bounds[:-1]
    noise = covariance.mixed_model.noise_variance * vectors / covariance.dispersion
    expected = noise + sum(covariance.multiply_segment(vectors, start) for start in starts)
    assert covariance.multiply(vectors) == pytest.approx(expected, abs=1e-3)
    assert covariance.multiply(covariance.solve(vectors)) == pytest.approx(vectors, abs=0.15)


def test_mixed_model_matches_generalised_least_squares(sibships):
    comparison, calls = sibships
    model, trait = comparison.search_model, comparison.response.values
    covariance = comparison.fit_covariance(model, 1)
    matrix = covariance.multiply(np.eye(len(trait)))
    whitening = np.linalg.inv(np.linalg.cholesky(matrix))
    fits = [sm.OLS(whitening @ trait, whitening @ sm.add_constant(row)).fit() for row in calls[:40]]
    sets = [members for index in range(len(fits)) for members in list_members(comparison.context, [index])]
    effects = pd.DataFrame(comparison.estimate_effects(sets, with_strata=False))
    errors = np.array([fit.bse[1] for fit in fits])
    assert np.abs((effects["beta"] - [fit.params[1] for fit in fits]) / errors).max() < 0.25
    assert effects["se"].tolist() == pytest.approx(errors, rel=0.05)
    tests = comparison.test_tables(sets[:10])
    designs = (whitening @ (row[:, None] == np.arange(3)) for row in calls[:10])
    expected = [
        sm.OLS(whitening @ model.response, design).fit().f_test(np.diff(np.eye(3), axis=0))
        for design in designs
    ]
    assert [test.chi_square for test in tests] == pytest.approx(
        [2 * test.fvalue for test in expected], abs=0.6
    )


@pytest.mark.parametrize("variance_factor", [0, 1])
def test_snp_scan_matches_mixed_model_without_own_segment(sibships, variance_factor):
    comparison, calls = sibships
    model, bounds = comparison.search_model, comparison.context.background.segment_bounds
    covariance = comparison.fit_covariance(model, 1)
    mixed_model = replace(
        covariance.mixed_model, variances=variance_factor * covariance.mixed_model.variances
    )
    covariance, identity = replace(covariance, mixed_model=mixed_model), np.eye(len(model.response))
    z_scores = np.divide(*estimate_mixed_slopes(model, covariance))
    for start, stop in bounds[[[0, 1], [-2, -1]]]:
        matrix = model.dispersion * (
            covariance.multiply(identity) - covariance.multiply_segment(identity, start)
        )
        rows = np.vstack([np.ones(len(identity)), model.response, calls[start:stop]])
        intercept, *rows = np.linalg.solve(np.linalg.cholesky(matrix), rows.T).T
        residuals, *snps = rows - np.outer(rows @ intercept, intercept) / (intercept @ intercept)
        expected = snps @ residuals / np.linalg.norm(snps, axis=1)
        assert z_scores[start:stop] == pytest.approx(expected, abs=0.15)
    if not variance_factor:
        scale = np.sqrt(model.dispersion / mixed_model.noise_variance)
        assert z_scores == pytest.approx(scale * compute_z_scores(model, np.arange(len(calls))), abs=1e-3)


def test_summary_statistics_are_per_allele(sibships):
    comparison, calls = sibships
    model = comparison.search_model
    beta, se, p = estimate_mixed_effects(model, comparison.context.background)
    slopes, errors = estimate_mixed_slopes(model, comparison.fit_covariance(model, 1))
    assert beta * calls.std(1) == pytest.approx(slopes, rel=1e-4)
    scales = se * calls.std(1) / errors
    assert scales == pytest.approx(scales[0], rel=1e-4) and 0.999 < scales[0] < 1.1
    assert p == pytest.approx(2 * norm.sf(np.abs(beta / se)))


def test_interaction_takes_name_of_lead_only_in_ld():
    """x0 leads a region with its copy x1 and the uncorrelated x2. x3 is their partner."""
    rng, calls = simulate_genotypes(1, 200, 3)
    study = load_study_from_arrays(calls[[0, 0, 1, 2]].T, rng.normal(size=200))
    loci = SimpleNamespace(name=["x0"], selected=[True], proxies=[["x1", "x2"]])
    findings = [
        SetFinding(create_term((snp, 3), False), TermTest(40, 1, 0), 0, 0, 0, False) for snp in (1, 2)
    ]
    with open_test_context(study) as context:
        interactions = _build_interactions(context, loci, findings)
    assert [item["loci"] for item in interactions] == [["x0", "x3"], ["x2", "x3"]]
