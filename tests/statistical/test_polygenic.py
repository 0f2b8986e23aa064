"""Whole analyses of simulated traits on a genome in LD."""

from dataclasses import replace

import numpy as np
import pytest

from islands.io import load_study_from_arrays
from islands.kernels.program import Unit
from tests.support.datasets import compute_xor, run_analysis, simulate_linked_genotypes

SAMPLE_COUNT, BLOCK_COUNT, BLOCK_SIZE = 600, 60, 5
GENOTYPES = simulate_linked_genotypes(np.random.default_rng(0), BLOCK_COUNT, BLOCK_SIZE, SAMPLE_COUNT)
LARGE_EFFECT_BLOCKS = [5, 25, 45]


def get_block_indices(names):
    return sorted(int(name[1:]) // BLOCK_SIZE for name in names)


def has_product(model):
    (ensemble,) = model.networks
    return any(node.unit == Unit.PRODUCT for network in ensemble for node in network.nodes)


def simulate_liability(seed, background_variance, large_effect=0.0):
    """The middle SNP of each block is causal, and the noise has variance 1."""
    rng = np.random.default_rng(seed)
    effects = rng.choice([-1, 1], BLOCK_COUNT) * np.sqrt(2 * background_variance / BLOCK_COUNT)
    effects[LARGE_EFFECT_BLOCKS] = large_effect
    return rng.normal(effects @ (GENOTYPES[BLOCK_SIZE // 2 :: BLOCK_SIZE] - 1))


def create_study(liability, kind="quantitative"):
    """Groups make the folds independent of the trait."""
    trait = (liability > 0) * 1 if kind == "binary" else liability
    return load_study_from_arrays(GENOTYPES.T, trait, kind=kind, groups=np.arange(SAMPLE_COUNT) // 2)


@pytest.fixture(scope="module", params=["quantitative", "binary"])
def polygenic_study(request):
    return create_study(simulate_liability(1, 3.0, 1.5), request.param)


@pytest.fixture(scope="module")
def polygenic_results(polygenic_study):
    return run_analysis(polygenic_study).results


def test_background_improves_held_out_accuracy(polygenic_results):
    results = polygenic_results
    metric = results.model.trait_model.primary_metric
    assert results.background is not None
    assert results.heldout[metric] > results.heldout_network[metric] + 0.03
    assert set(LARGE_EFFECT_BLOCKS) <= set(get_block_indices(results.selected))


def test_fold_model_and_background_are_independent_of_held_out_traits(polygenic_study, polygenic_results):
    first, trait = polygenic_results, polygenic_study.trait
    held_out_mask = first.people.fold == 1
    altered_values = np.where(
        held_out_mask, GENOTYPES[0] > 0 if trait.labels else 100.0 * GENOTYPES[0], trait.values
    )
    second = run_analysis(replace(polygenic_study, trait=replace(trait, values=altered_values))).results
    assert first.folds.models[1].loci and first.folds.models[0] != second.folds.models[0]
    assert first.folds.models[1].networks == second.folds.models[1].networks
    assert first.folds.models[1].threshold == second.folds.models[1].threshold
    np.testing.assert_array_equal(first.evolution.fitness[:, 1], second.evolution.fitness[:, 1])

    # The scores are the model's plus the background, which gives each sample a distinct value.
    scores = first.people.score[held_out_mask]
    assert len(np.unique(scores)) == len(scores) and first.heldout != first.heldout_network
    np.testing.assert_array_equal(scores, second.people.score[held_out_mask])


def test_formula_of_additive_trait_has_no_product(polygenic_results):
    assert polygenic_results.model.loci and not has_product(polygenic_results.model)
    assert not any(interaction["significant"] for interaction in polygenic_results.evidence.interactions)


def test_interaction_is_detected_in_polygenic_trait():
    liability = simulate_liability(2, 3.0) + compute_xor(*GENOTYPES[[12 * BLOCK_SIZE, 40 * BLOCK_SIZE]])
    results = run_analysis(create_study(liability)).results
    significant_sets = [test["loci"] for test in results.evidence.interactions if test["significant"]]
    assert results.background is not None and [*map(get_block_indices, significant_sets)] == [[12, 40]]
    assert has_product(results.model)


@pytest.mark.parametrize("kind", ["quantitative", "binary"])
@pytest.mark.parametrize(
    ("large_effect", "expected_blocks"), [(0, []), (0.8, LARGE_EFFECT_BLOCKS)], ids=["null", "sparse"]
)
def test_null_or_sparse_trait_has_no_background(kind, large_effect, expected_blocks):
    results = run_analysis(create_study(simulate_liability(3, 0.0, large_effect), kind)).results
    assert get_block_indices(results.selected) == expected_blocks
    assert results.background is None
    assert results.heldout == pytest.approx(results.heldout_network, abs=0.01)


@pytest.mark.parametrize("seed", [104, 105])
def test_strong_family_environment_gives_no_locus(seed):
    rng, families = np.random.default_rng(seed), np.arange(500) // 10
    parents = rng.binomial(2, 0.3, (2, 50, 240))
    genotypes = rng.binomial(1, parents[:, families] / 2).sum(0)
    trait = rng.normal(size=50)[families] + 0.45 * rng.normal(size=500)
    assert run_analysis(load_study_from_arrays(genotypes, trait), folds=2).results.selected == []


def test_locus_is_selected_if_folds_split_between_neighbours():
    """The causal variant is untyped, and its markers have an r² of about 0.4 with each other."""
    rng = np.random.default_rng(1)
    causal_calls, genotypes = rng.binomial(2, 0.5, SAMPLE_COUNT), GENOTYPES[:40].copy()
    genotypes[20:25] = np.where(
        rng.random((5, SAMPLE_COUNT)) < 0.8, causal_calls, rng.binomial(2, 0.5, (5, SAMPLE_COUNT))
    )
    results = run_analysis(
        load_study_from_arrays(genotypes.T, rng.normal(0.45 * causal_calls)), folds=5
    ).results
    fold_loci = [model.loci for model in results.folds.models]
    assert all(get_block_indices(loci) == [4] for loci in fold_loci)
    assert np.unique(fold_loci, return_counts=True)[1].max() <= 3
    assert get_block_indices(results.selected) == [4] and results.evidence.effects.significant.all()
