"""Imputation, LD blocks, principal components, locus counting and fold assignment."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from islands.data.genotype_store import pack_genotypes, unpack_genotypes
from islands.io import load_study_from_arrays
from islands.preprocessing.candidates import build_candidates
from islands.preprocessing.ld import compute_r_squared, find_ld_blocks
from islands.preprocessing.pca import compute_principal_components
from islands.stats.consistency import count_loci
from islands.stats.folds import assign_folds
from tests.support import reference
from tests.support.study_files import get_error_message

RNGS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def create_study(genotypes, trait=None, **options):
    return load_study_from_arrays(
        genotypes.T, np.arange(genotypes.shape[1]) % 2 if trait is None else trait, **options
    )


def draw_proxy(genotypes, rng, redrawn_fraction=0.1):
    return np.where(rng.random(len(genotypes)) < redrawn_fraction, rng.permutation(genotypes), genotypes)


@given(RNGS, st.integers(1, 40), st.integers(10, 1100))
def test_imputation_preserves_observed_genotypes_and_padding(rng, snp_count, sample_count):
    genotypes = reference.draw_genotypes(rng, snp_count, sample_count).astype(float)
    genotypes[:, 3:][rng.random((snp_count, sample_count - 3)) < 0.2] = np.nan
    study = create_study(genotypes, keep_faulty_snps=True)
    original_planes, packed_inputs = (
        study.genotypes.read_block(slice(None)).copy(),
        build_candidates(study, 0).packed_inputs,
    )
    imputed, is_observed = (
        unpack_genotypes(packed_inputs.planes, 32 * packed_inputs.planes.shape[2]),
        ~np.isnan(genotypes),
    )
    assert (
        imputed.max() == 2
        and not imputed[:, sample_count:].any()
        and np.array_equal(study.genotypes.read_block(slice(None)), original_planes)
    )
    assert np.array_equal(imputed[:, :sample_count][is_observed], genotypes[is_observed])


def test_imputation_draws_independently_at_genotype_frequencies():
    frequencies = np.array([[0.7, 0.2, 0.1], [0.7, 0.2, 0.1], [0.0, 0.4, 0.6]])
    observed = [np.repeat([0, 1, 2], np.rint(1000 * row).astype(int)) for row in frequencies]
    study = create_study(np.c_[observed, np.full((3, 20_000), np.nan)])
    imputed, repeated, reseeded = (
        unpack_genotypes(build_candidates(study, seed).packed_inputs.planes, 21_000)[:, 1000:]
        for seed in (0, 0, 1)
    )
    np.testing.assert_allclose([np.bincount(row) / 20_000 for row in imputed], frequencies, atol=0.015)
    assert np.array_equal(imputed, repeated)
    assert abs(np.corrcoef([imputed[0], imputed[1], reseeded[0], reseeded[1]]) - np.eye(4)).max() < 0.03


@given(RNGS, st.integers(10, 512))
def test_correlated_neighbours_share_ld_block(rng, sample_count):
    snp_a, independent_snp = reference.draw_genotypes(rng, 2, sample_count)
    snp_b = np.where(rng.random(sample_count) < 0.3, independent_snp, snp_a)
    r2, _ = compute_r_squared(snp_a.astype(float), snp_b.astype(float))
    blocks = find_ld_blocks(pack_genotypes(np.array([snp_a, snp_b], np.uint8)), sample_count)
    assert (blocks[1] == 0) == (r2 >= 0.5) or r2 == pytest.approx(0.5)


@given(RNGS, st.lists(st.integers(1, 15), min_size=1, max_size=6))
def test_ld_block_is_transitive_over_proxies(rng, sizes):
    genotypes = []
    for first_snp, size in zip(reference.draw_genotypes(rng, len(sizes), 700), sizes, strict=True):
        genotypes.append(first_snp)
        for _ in range(size - 1):
            genotypes.append(2 - draw_proxy(genotypes[-1], rng, 0.05))  # with the alleles swapped
    starts = np.cumsum([0, *sizes[:-1]])
    assert (
        find_ld_blocks(pack_genotypes(np.array(genotypes, np.uint8)), 700).tolist()
        == np.repeat(starts, sizes).tolist()
    )


def test_principal_components_match_svd():
    rng = np.random.default_rng(0)
    frequencies = (rng.uniform(0.2, 0.8, (600, 1)) + rng.normal(0, 0.1, (600, 3))).clip(0.05, 0.95)
    genotypes = rng.binomial(2, frequencies[:, np.arange(300) % 4 % 3])
    components = compute_principal_components(build_candidates(create_study(genotypes), 0), 600, None, 0)
    standardised = (genotypes - genotypes.mean(1, keepdims=True)) / genotypes.std(1, keepdims=True)
    expected = np.linalg.svd(standardised, full_matrices=False)[2][:2]
    np.testing.assert_allclose(abs(components @ expected.T) / np.sqrt(300), np.eye(2), atol=0.02)


def test_homogeneous_population_has_only_requested_components():
    candidates = build_candidates(create_study(np.random.default_rng(0).binomial(2, 0.3, (600, 300))), 0)
    component_counts = [
        len(compute_principal_components(candidates, 600, requested_count, 0))
        for requested_count in (None, 0, 3)
    ]
    assert component_counts == [0, 0, 3]


def test_proxies_are_merged_only_within_chromosome():
    rng = np.random.default_rng(0)
    locus, second_locus, noise = reference.draw_genotypes(rng, 3, 500)
    study = create_study(np.array([draw_proxy(locus, rng), locus, second_locus, noise]))
    inputs_by_fold = [[0, 2]] * 2 + [[1, 2]] * 3 + [[0, 1, 2], [1], [3], [3], []]
    loci, selected = count_loci(study, inputs_by_fold)
    assert (loci.name.tolist(), loci.folds.tolist()) == (["x1", "x2", "x3"], [7, 6, 2])
    assert loci.proxies == [["x0"], [], []] and selected == [1]
    variants = replace(study.variants, chromosome=np.array(["1", "2", "2", "2"]))
    unlinked_study = replace(study, genotypes=replace(study.genotypes, variants=variants))
    assert count_loci(unlinked_study, inputs_by_fold)[1] == []


def create_study_with_trait(trait, **options):
    return create_study(np.arange(len(trait))[None] % 3, trait, **options)


@given(RNGS, st.integers(2, 10), st.integers(20, 90), st.integers(10, 30))
def test_folds_balance_sizes_and_cases(rng, fold_count, control_count, case_count):
    trait = rng.permutation(np.repeat([0, 1], [control_count, case_count]))
    fold_indices = assign_folds(create_study_with_trait(trait), fold_count, 0)
    for subset_folds in (fold_indices, fold_indices[trait == 0], fold_indices[trait == 1]):
        assert len(np.bincount(subset_folds)) == fold_count and np.ptp(np.bincount(subset_folds)) <= 1


def test_quantitative_folds_are_stratified_and_seeded():
    study = create_study_with_trait(np.arange(1000) + 0.5)
    fold_indices = assign_folds(study, 10, 0)
    assert (np.sort(fold_indices.reshape(-1, 10)) == np.arange(10)).all()
    assert np.ptp(np.bincount(fold_indices, study.trait.values) / 100) < 2
    assert (fold_indices == assign_folds(study, 10, 0)).all() and (
        fold_indices != assign_folds(study, 10, 1)
    ).any()


@given(RNGS, st.integers(2, 8))
def test_group_is_assigned_to_one_fold(rng, fold_count):
    groups = rng.integers(30, size=200)
    fold_indices = assign_folds(create_study_with_trait(rng.normal(size=200), groups=groups), fold_count, 0)
    assert len(set(zip(groups, fold_indices, strict=True))) == len(set(groups))
    assert (
        len(set(fold_indices)) == fold_count
        and np.ptp(np.bincount(fold_indices)) <= np.bincount(groups).max()
    )


@pytest.mark.parametrize(
    ("trait", "groups", "expected_message"),
    [
        (np.arange(60) % 2, np.arange(60) % 3, "3 groups, fewer than the 5 folds"),
        (np.arange(60) < 4, None, "in 4 of the samples"),
        (np.arange(60) < 10, np.arange(60) // 10, "nothing to train on"),
        (np.arange(8) % 2, None, "8 samples are too few"),
    ],
)
def test_infeasible_folds_are_rejected(trait, groups, expected_message):
    assert expected_message in get_error_message(
        assign_folds, create_study_with_trait(trait * 1, groups=groups), 5, 0
    )
