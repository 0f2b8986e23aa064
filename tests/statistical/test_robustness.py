"""Unequal variances, scale, modifiers and untyped variants must neither give a finding nor hide one."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from islands.io import load_study_from_arrays
from islands.preprocessing.candidates import build_candidates
from islands.preprocessing.pca import compute_principal_components
from islands.report.html import render_report
from islands.report.summary import format_summary
from islands.stats.confirmation import remove_unsupported_loci
from islands.stats.interaction_selection import InteractionSelector
from islands.stats.linkage import are_in_one_region, may_be_one_signal
from islands.stats.multiple_testing import SetFamilies
from islands.stats.prior_candidates import find_variance_loci, list_prior_candidates
from islands.stats.terms import create_term
from islands.stats.variance_model import add_variance_model
from islands.traits.families import GAUSSIAN
from islands.traits.ranks import compute_normal_scores
from tests.support.datasets import build_conditional_model, create_tester, run_analysis

SAMPLE_COUNT = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def draw_genotypes(rng, snp_count, frequency=0.3):
    return rng.binomial(2, frequency, (snp_count, SAMPLE_COUNT))


def list_significant_sets(results):
    return [sorted(test["loci"]) for test in results.evidence.interactions if test["significant"]]


def build_scored_model(inputs, values):
    model = build_conditional_model(inputs, compute_normal_scores(values), GAUSSIAN)
    return replace(model, original_response=values)


def test_variance_model_recovers_variances(rng):
    genotypes, covariate = draw_genotypes(rng, 50), rng.normal(size=SAMPLE_COUNT)
    stds = (1 + 0.5 * genotypes[7]) * np.exp(0.3 * covariate)
    model = add_variance_model(build_conditional_model(genotypes, rng.normal(0, stds), GAUSSIAN, [covariate]))
    assert np.median(abs(np.log(model.relative_variances * np.mean(stds**2) / stds**2))) < 0.1
    assert find_variance_loci(model).tolist() == [7]


def test_snp_of_an_exposure_is_a_prior_candidate_unless_ancestry_explains_it(rng):
    ancestry = np.arange(SAMPLE_COUNT) % 2
    genotypes = draw_genotypes(rng, 20, 0.2 + 0.5 * ancestry)
    exposures = rng.normal([0.5 * genotypes[7], 2 * ancestry])
    model = build_conditional_model(
        np.r_[genotypes, exposures], rng.integers(2, size=SAMPLE_COUNT), covariates=[ancestry]
    )
    assert list_prior_candidates(model, range(20, 22)) == (7, 20, 21)


def test_equal_variances_give_no_variance_model(rng):
    model = build_conditional_model(draw_genotypes(rng, 50), rng.normal(size=SAMPLE_COUNT), GAUSSIAN)
    assert add_variance_model(model).relative_variances is None


@pytest.mark.parametrize("is_modelled", [False, True])
def test_statistic_matches_sandwich_estimate(rng, is_modelled):
    inputs = np.array([draw_genotypes(rng, 1)[0], rng.random(SAMPLE_COUNT) < 0.2])
    values = rng.normal(inputs.prod(0), 1 + 2 * inputs[1])
    model = build_conditional_model(inputs, values, GAUSSIAN)
    model = add_variance_model(model) if is_modelled else model
    fit = sm.OLS(values, sm.add_constant(np.c_[inputs.T, inputs[0] == 1, inputs.prod(0)])).fit(cov_type="HC0")
    assert model.test_term(create_term((0, 1), False)).chi_square == pytest.approx(fit.tvalues[-1] ** 2, 0.15)


def test_variance_by_exposure_hides_no_interaction_and_adds_none(rng):
    genotypes, exposure = draw_genotypes(rng, 300, 0.15), rng.random(SAMPLE_COUNT) < 0.15
    product = (genotypes[0] - 0.3) * (genotypes[1] - 0.3)
    values = rng.normal(0.8 * exposure + product, 1 + 2 * exposure)
    inputs = np.c_[genotypes.T, np.where(exposure, 10, 0)]
    results = run_analysis(load_study_from_arrays(inputs, values), folds=3).results
    assert sorted(results.selected) == ["x0", "x1", "x300"]
    assert list_significant_sets(results) == [["x0", "x1"]]
    assert results.beats_chance


def test_interaction_of_normal_scores_only_is_not_significant(rng):
    genotypes = draw_genotypes(rng, 2)
    model = build_scored_model(genotypes, rng.normal(genotypes.sum(0), 0.05))
    result = create_tester(2, 10).test_set(model, (0, 1))
    assert result.test.p < 1e-10 and result.e_value > 1


def test_outliers_do_not_hide_interaction(rng):
    genotypes = draw_genotypes(rng, 2)
    values = rng.normal(0.5 * genotypes.prod(0))
    values[:3] = 1e4
    assert create_tester(2, 10).test_set(build_scored_model(genotypes, values), (0, 1)).e_value < 1e-6


def test_locus_of_normal_scores_only_is_removed(rng):
    genotypes = draw_genotypes(rng, 3)
    genotypes[2] = genotypes[:2].sum(0) == 0
    model = build_scored_model(genotypes, genotypes[:2].sum(0).astype(float))
    model = model.add_terms(*(create_term([locus], False) for locus in range(3)))
    assert model.test_removal({2}).p < 1e-10
    assert remove_unsupported_loci(model).loci == [0, 1]


def test_tags_of_untyped_variant_are_one_locus(rng):
    founders = rng.random((40, 6)) < 0.5
    genotypes = founders[:, rng.integers(6, size=(2, SAMPLE_COUNT))].sum(1)
    r2 = np.corrcoef(genotypes[genotypes.std(1) > 0])[0] ** 2
    causal, tags = genotypes[genotypes.std(1) > 0][0], genotypes[genotypes.std(1) > 0][r2 < 0.45][:12]
    model = build_conditional_model(np.vstack([tags, draw_genotypes(rng, 20)]), rng.normal(causal), GAUSSIAN)
    assert are_in_one_region(model.encoder, 0, 11) and may_be_one_signal(model.encoder, 0, 3)
    assert not are_in_one_region(model.encoder, 11, 14)
    assert create_tester(32, 32).test_set(model, (0, 11)).e_value == np.inf


def test_linked_loci_of_cross_are_separate_signals(rng):
    haplotypes = (rng.random((20, SAMPLE_COUNT)) < np.r_[0.5, np.full(19, 0.03)][:, None]).cumsum(0) % 2
    encoder = build_conditional_model(2 * haplotypes, rng.normal(size=SAMPLE_COUNT), GAUSSIAN).encoder
    assert are_in_one_region(encoder, 2, 14) and not may_be_one_signal(encoder, 2, 14)


def test_components_represent_ancestry_and_not_ld(rng):
    ancestry, hidden = rng.random(SAMPLE_COUNT) < 0.5, draw_genotypes(rng, 1)
    genotypes = rng.binomial(2, 0.4 + rng.normal(0, 0.05, (600, 1)) * np.where(ancestry, 1, -1))
    genotypes[100:140] = np.where(rng.random((40, SAMPLE_COUNT)) < 0.6, hidden, genotypes[100:140])
    candidates = build_candidates(load_study_from_arrays(genotypes.T, ancestry), 0)
    (component,) = compute_principal_components(candidates, 600, None, 0)
    assert np.corrcoef(component, ancestry)[0, 1] ** 2 > 0.8


@pytest.mark.parametrize("is_binary", [False, True])
def test_interaction_with_covariate_is_reported_as_that(rng, is_binary):
    genotypes, age = draw_genotypes(rng, 30), rng.normal(50, 10, SAMPLE_COUNT)
    exposure = 0.06 * age + 0.8 * rng.normal(size=SAMPLE_COUNT)
    effect = 0.06 * (genotypes[3] - 0.6) * (age - 50) + (age > 55)
    values = rng.logistic(effect) > 0 if is_binary else rng.normal(effect)
    study = load_study_from_arrays(np.c_[genotypes.T, exposure], values, covariates=age)
    analysis = run_analysis(study, folds=3)
    assert analysis.results.selected == ["x3"]
    assert list_significant_sets(analysis.results) == [["c0", "x3"]]
    effect_size = analysis.results.evidence.get_effect_size(["x3", "c0"])
    assert effect_size["beta"] == pytest.approx(0.06, abs=3 * effect_size["se"]) and effect_size["se"] < 0.01
    assert "Interaction: x3 x c0" in format_summary(analysis)
    assert "x3 \u00d7 c0" in render_report(analysis)


def test_weak_product_with_continuous_exposure_is_found_among_many_snps(rng):
    genotypes, exposure = draw_genotypes(rng, 1500), rng.normal(size=SAMPLE_COUNT)
    product = (genotypes[9] - genotypes[9].mean()) * exposure
    noise = sm.OLS(rng.normal(size=SAMPLE_COUNT), product).fit().resid
    model = build_conditional_model(
        np.vstack([genotypes, exposure]), noise + 4.7 * product / np.linalg.norm(product), GAUSSIAN
    )
    tester = replace(create_tester(1501, 1501), families=SetFamilies(1501, {1500: 1.0}))
    assert InteractionSelector(tester, 0.05).select_terms(model, []).loci == [9, 1500]


def test_product_with_exposure_is_found_if_ancestry_masks_it(rng):
    ancestry, exposure = np.arange(SAMPLE_COUNT) % 2 - 0.5, rng.normal(size=SAMPLE_COUNT)
    genotypes = draw_genotypes(rng, 20, 0.5 + 0.4 * ancestry)
    values = rng.normal((0.3 * (genotypes[9] - 1) - 0.8 * ancestry) * exposure)
    model = build_conditional_model(np.vstack([genotypes, exposure]), values, GAUSSIAN, [ancestry])
    tester = replace(create_tester(21, 21, anchors=[20]), is_snp=np.arange(21) < 20)
    assert tester.score_set(model, (9, 20)).e_value > 5
    assert InteractionSelector(tester, 0.05).select_terms(model, []).loci == [9, 20]


def test_covariate_that_modifies_snp_gives_no_pair_with_its_own_locus(rng):
    genotypes = draw_genotypes(rng, 6)
    covariate = rng.normal(genotypes[1] - 0.6)
    model = build_conditional_model(
        genotypes, rng.normal((genotypes[0] - 0.6) * covariate), GAUSSIAN, [covariate]
    )
    assert model.test_term(create_term((0, 1), False)).p < 1e-10
    assert create_tester(6, 6).test_set(model, (0, 1)).test.p > 0.01


def test_outliers_in_a_sparse_cell_give_no_interaction(rng):
    genotypes = draw_genotypes(rng, 2, 0.2)
    in_cell = (genotypes == 2).all(0)
    model = build_conditional_model(genotypes, rng.normal(6 * in_cell), GAUSSIAN)
    assert in_cell.sum() < 6 and model.test_term(create_term((0, 1), True)).p < 1e-4
    assert create_tester(2, 2).test_set(model, (0, 1)).test.p > 0.01


def test_true_pair_keeps_its_statistic_if_a_covariate_correlates_with_a_member(rng):
    genotypes = draw_genotypes(rng, 6)
    values = rng.normal(0.5 * (genotypes[:2] - 0.6).prod(0))
    model = build_conditional_model(genotypes, values, GAUSSIAN, [rng.normal(genotypes[1], 1.3)])
    expected = model.test_term(create_term((0, 1), False)).chi_square
    assert create_tester(6, 6).test_set(model, (0, 1)).test.chi_square == pytest.approx(expected)


@pytest.mark.parametrize("is_discrete", [False, True])
def test_proxy_of_exposure_with_missing_values_is_not_selected(rng, is_discrete):
    exposure = rng.normal(size=SAMPLE_COUNT)
    exposure = np.where(exposure > 0, 10.0, 8.0) if is_discrete else exposure
    proxy, values = rng.normal(exposure, 0.7), rng.normal(exposure)
    exposure[rng.random(SAMPLE_COUNT) < 0.1] = np.nan
    study = load_study_from_arrays(np.c_[draw_genotypes(rng, 5).T, exposure, proxy], values)
    assert run_analysis(study, folds=3).results.selected == ["x5"]


def test_proxy_of_product_of_covariates_is_not_selected(rng):
    covariates = rng.normal(size=(SAMPLE_COUNT, 2))
    proxy, values = rng.normal(covariates.prod(1), size=(2, SAMPLE_COUNT))
    study = load_study_from_arrays(np.c_[draw_genotypes(rng, 5).T, proxy], values, covariates=covariates)
    assert run_analysis(study, folds=3).results.selected == []


def test_only_sample_of_extremes_is_binarized(rng):
    values = rng.normal(size=SAMPLE_COUNT)
    extremes, bimodal = values[abs(values) > 1], values + 12 * (rng.random(SAMPLE_COUNT) < 0.5)
    binarized = GAUSSIAN.binarize_boundary_inflated(extremes, np.ones(len(extremes), bool))
    np.testing.assert_array_equal(binarized, extremes > 0)
    for other in (values, bimodal):
        assert GAUSSIAN.binarize_boundary_inflated(other, np.ones(SAMPLE_COUNT, bool)) is None


def test_ancestry_in_small_panel_gives_no_locus(rng):
    ancestry = rng.random(SAMPLE_COUNT) < 0.5
    frequencies = 0.5 + rng.uniform(-0.2, 0.2, (120, 1)) * np.where(ancestry, 1, -1)
    study = load_study_from_arrays(rng.binomial(2, frequencies).T, rng.normal(0.6 * ancestry))
    assert run_analysis(study, folds=3).results.selected == []


@pytest.mark.parametrize("is_swapped", [False, True])
def test_snp_with_swapped_alleles_in_some_cases_is_excluded(rng, is_swapped):
    genotypes = draw_genotypes(rng, 1500, 0.2)
    genotypes[4] = np.where(rng.random(SAMPLE_COUNT) < 0.8, genotypes[3], genotypes[4])
    is_case = rng.logistic(0 if is_swapped else 3 * (genotypes[3] == 2), size=SAMPLE_COUNT) > 0
    in_batch = is_swapped & is_case & (rng.random(SAMPLE_COUNT) < 0.4)
    genotypes[[3, 9]] = np.where(in_batch, 2 - genotypes[[3, 9]], genotypes[[3, 9]])  # a faulty neighbour too
    assert ("x3" not in load_study_from_arrays(genotypes.T, is_case).input_names) == is_swapped
