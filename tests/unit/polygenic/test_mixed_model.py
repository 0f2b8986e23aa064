"""The mixed model against dense linear algebra, and the background of a simulated polygenic trait."""

import numpy as np
import pytest

from islands.io import load_study_from_arrays
from islands.polygenic import background, covariance
from islands.polygenic.background import BackgroundModel
from islands.polygenic.covariance import (
    DenseCovariance,
    FamilyCovariance,
    FeatureCovariance,
    create_covariance,
)
from islands.polygenic.features import StandardizedInputs
from islands.polygenic.mixed_model import MixedModel, fit_mixed_model
from islands.preprocessing.candidates import build_candidates
from islands.traits.families import GAUSSIAN
from tests.support.datasets import simulate_genotypes

SAMPLE_COUNT = 300
TRAIN_MASK = np.arange(SAMPLE_COUNT) % 4 > 0


def draw_features(rng, feature_count, sample_count=SAMPLE_COUNT):
    return (rng.normal(size=(feature_count, sample_count)) / np.sqrt(feature_count)).astype(np.float32)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_solver_matches_dense_solve_within_each_mask():
    rng = np.random.default_rng(0)
    matrices = [features.T @ features for features in (draw_features(rng, 60), draw_features(rng, 400))]
    root_weights = rng.uniform(0.5, 1, SAMPLE_COUNT).astype(np.float32)
    residuals = rng.normal(size=SAMPLE_COUNT).astype(np.float32)
    model = MixedModel([*map(DenseCovariance, matrices)], np.array([0.6, 0.3]), 0.5, residuals, root_weights)
    masks, total = np.array([TRAIN_MASK, ~TRAIN_MASK]), 0.6 * matrices[0] + 0.3 * matrices[1]
    dual_weights = model.solve_dual(residuals, masks)
    for mask, actual, effects in zip(masks, dual_weights, model.predict_effects(dual_weights), strict=True):
        working_covariance = (total + np.diag(0.5 / root_weights**2))[np.ix_(mask, mask)]
        expected = np.linalg.solve(working_covariance, (residuals / root_weights)[mask])
        assert compute_relative_error(actual[mask], expected) < 0.03 and not actual[~mask].any()
        assert compute_relative_error(effects, total[:, mask] @ expected) < 0.05
    assert not model.solve_dual(0 * residuals, masks).any()


def test_feature_covariance_matches_dense_covariance(monkeypatch):
    rng = np.random.default_rng(1)
    features, vectors = draw_features(rng, 50), draw_features(rng, 3)
    expected, indices = features.T @ features, rng.permutation(SAMPLE_COUNT)[:40]
    for limit, expected_class in [(SAMPLE_COUNT, DenseCovariance), (SAMPLE_COUNT - 1, FeatureCovariance)]:
        monkeypatch.setattr(covariance, "MAX_DENSE_SAMPLE_COUNT", limit)
        actual = create_covariance(lambda: np.array_split(features, 3), SAMPLE_COUNT)
        assert isinstance(actual, expected_class)
        np.testing.assert_allclose(actual.multiply(vectors), vectors @ expected, atol=1e-4)
        np.testing.assert_allclose(
            actual.get_blocks([indices]), [expected[np.ix_(indices, indices)]], atol=1e-5
        )


@pytest.mark.parametrize("variances", [(0, 0), (0.5, 0), (0.2, 0.6)])
@pytest.mark.parametrize("weight", [1, 0.2])
def test_variance_components_are_recovered(variances, weight):
    rng, sample_count, noise_variance = np.random.default_rng(2), 2000, 1 - sum(variances)
    feature_sets = [draw_features(rng, 150, sample_count) for _ in variances]
    effects = sum(
        np.sqrt(variance) * rng.choice([-1, 1], 150) @ features
        for variance, features in zip(variances, feature_sets, strict=True)
    )
    noise = rng.normal(size=sample_count)
    residuals = 0.5 * np.sqrt(weight) * (effects + np.sqrt(noise_variance) * noise / noise.std())
    covariances = [FeatureCovariance(lambda features=features: [features]) for features in feature_sets]
    model = fit_mixed_model(
        covariances, residuals, np.full(sample_count, weight), np.ones(sample_count, bool), GAUSSIAN
    )
    assert model.variances * weight / 0.25 == pytest.approx(variances, abs=0.05)
    assert model.noise_variance / 0.25 == pytest.approx(noise_variance, abs=0.05)


def create_background_model(heritability):
    """Return the model of 100 SNPs with equal effects, their standardised values, and the trait."""
    rng, genotypes = simulate_genotypes(3, SAMPLE_COUNT, 100)
    study = load_study_from_arrays(genotypes.T, np.arange(SAMPLE_COUNT) % 2)
    values = (genotypes - genotypes.mean(1, keepdims=True)) / genotypes.std(1, keepdims=True)
    trait = rng.normal(np.sqrt(heritability / 100) * values.sum(0), np.sqrt(1 - heritability))
    return (
        BackgroundModel(study, StandardizedInputs(build_candidates(study, 0), study.genotypes), 0),
        values,
        trait,
    )


def test_large_sample_path_matches_dense_path_and_ridge_regression(monkeypatch):
    monkeypatch.setattr(background, "MAX_DENSE_SAMPLE_COUNT", 0)  # omits genome-wide epistasis in both paths
    offsets, weights = [], np.ones(SAMPLE_COUNT)
    for limit, expected_class in [(SAMPLE_COUNT, DenseCovariance), (0, FeatureCovariance)]:
        monkeypatch.setattr(covariance, "MAX_DENSE_SAMPLE_COUNT", limit)
        model, values, trait = create_background_model(0.6)
        search_fit = model.fit_for_search(trait, weights, TRAIN_MASK, GAUSSIAN)
        fit = model.fit_for_prediction(trait, weights, TRAIN_MASK, GAUSSIAN, {})
        mixed_model, train_values = (
            model.fit_variances(trait, weights, TRAIN_MASK, GAUSSIAN),
            values[:, TRAIN_MASK],
        )
        assert [*map(type, mixed_model.covariances)] == [expected_class]
        ridge = 100 * mixed_model.noise_variance / mixed_model.variances[0] * np.eye(100)
        expected = np.linalg.solve(train_values @ train_values.T + ridge, train_values @ trait[TRAIN_MASK])
        assert compute_relative_error(fit.input_weights, expected) < 0.06
        np.testing.assert_allclose(fit.input_weights @ values, fit.offset, atol=1e-4)
        np.testing.assert_allclose(search_fit.segment_offsets.sum(0), search_fit.offset, atol=1e-4)
        offsets.append([search_fit.offset, fit.offset])
    np.testing.assert_allclose(*offsets, atol=1e-3)


def test_search_offset_is_not_fitted_to_own_noise():
    model, values, trait = create_background_model(0.5)
    noise, weights = trait - np.sqrt(0.5 / 100) * values.sum(0), np.ones(SAMPLE_COUNT)
    all_samples = np.ones(SAMPLE_COUNT, bool)
    search_offset = model.fit_for_search(trait, weights, all_samples, GAUSSIAN).offset
    fitted_offset = model.fit_for_prediction(trait, weights, all_samples, GAUSSIAN, {}).offset
    assert abs(np.corrcoef(search_offset, noise)[0, 1]) < 0.15 < np.corrcoef(fitted_offset, noise)[0, 1]
    assert np.corrcoef(search_offset, trait - noise)[0, 1] > 0.6


def test_family_covariance_is_one_within_sibships():
    families = np.repeat(np.arange(4), [1, 2, 3, 5])
    expected = (families == families[:, None]).astype(np.float32)
    covariance = FamilyCovariance.from_kinship((expected + np.eye(11)) / 2)
    assert covariance.multiply(np.eye(11, dtype=np.float32)) == pytest.approx(expected)
    assert covariance.get_blocks([np.arange(2, 7)])[0] == pytest.approx(expected[2:7, 2:7])
    assert FamilyCovariance.from_kinship(np.eye(11)) is None
