"""Ridge regression, contingency tables and the exhaustive screen."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from islands.data.genotype_store import pack_genotypes
from islands.kernels.contingency import compute_table_statistic
from islands.kernels.packed_inputs import PackedInputs
from islands.kernels.regression import RIDGE, SparseDesign, fit_ridge_regression
from islands.preprocessing.null_model import allocate_table_workspace, compute_input_gains
from islands.preprocessing.regression import (
    allocate_fit_workspace,
    create_training_arrays,
    fit_regression,
    pad_samples,
)
from islands.screen.passes import plan_passes
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import merge_heaps
from tests.support import reference
from tests.support.screen import enumerate_all_sets, score_all_sets

RNGS = st.integers(0, 2**32 - 1).map(np.random.default_rng)
TOP_K = 25


def fit_dense_regression(columns, ridge, trait, offset, logistic):
    """Fit by Newton's method on dense `columns`, and return the weights and the penalized deviance."""
    weights = np.zeros(len(columns))
    for _ in range(50):
        linear = offset + weights @ columns
        mean = expit(linear) if logistic else linear
        hessian = columns * (mean * (1 - mean) if logistic else 1) @ columns.T + ridge * np.eye(len(columns))
        weights += np.linalg.solve(hessian, columns @ (trait - mean) - ridge * weights)
    deviance = -2 * np.log(np.where(trait, mean, 1 - mean)).sum() if logistic else ((trait - mean) ** 2).sum()
    return weights, deviance + ridge * weights @ weights


@given(
    RNGS, st.integers(30, 1100), st.lists(st.sampled_from([1, 3, 9]), min_size=1, max_size=4), st.booleans()
)
def test_sparse_regression_matches_dense_reference(rng, sample_count, slot_widths, logistic):
    cells = np.array([rng.integers(width, size=sample_count) for width in slot_widths])
    values = np.where(rng.random((len(slot_widths), 1)) < 0.5, 1, rng.normal(size=cells.shape))
    columns = np.concatenate(
        [(cells[slot] == np.c_[:width]) * values[slot] for slot, width in enumerate(slot_widths)]
    )
    offset, train_mask = rng.normal(size=sample_count) / 2, rng.random(sample_count) < 0.8
    trait = offset + rng.normal(size=len(columns)) @ columns + rng.logistic(size=sample_count)
    trait = trait > 0 if logistic else trait

    starts = np.cumsum([0, *slot_widths], dtype=np.int32)
    design = SparseDesign(starts, pad_samples(cells).astype(np.uint32), pad_samples(values))
    training = create_training_arrays(trait, train_mask, logistic)._replace(offset=pad_samples(offset))
    fit = allocate_fit_workspace(np.full(len(columns), RIDGE), len(training.train_mask))
    deviance = fit_ridge_regression(design, len(slot_widths), training, fit, 1e-6)
    expected_weights, expected_deviance = fit_dense_regression(
        columns[:, train_mask], RIDGE, trait[train_mask], offset[train_mask], logistic
    )
    assert deviance == pytest.approx(expected_deviance, rel=1e-4)
    np.testing.assert_allclose(fit.weights, expected_weights, atol=5e-3)


def test_regression_handles_separation_and_duplicate_columns():
    trait = np.arange(200) % 2
    columns = np.array([np.ones(200), trait, trait, np.zeros(200)])
    result = fit_regression(columns, 0.02, create_training_arrays(trait, np.ones(200, bool), True))
    np.testing.assert_allclose(
        result.weights, fit_dense_regression(columns, 0.02, trait, 0, True)[0], atol=0.05
    )


@given(RNGS, st.integers(40, 1100), st.integers(0, 4), st.booleans())
def test_table_statistic_and_extension_gains_match_reference(rng, sample_count, order, is_binary):
    genotypes, trait = reference.draw_genotypes(rng, 19, sample_count), rng.normal(size=sample_count)
    train_mask, base_inputs = rng.random(sample_count) < 0.8, rng.permutation(19)[:order]
    covariate = (trait + rng.normal(size=sample_count))[:, None]
    trait = (trait > 0).astype(int) if is_binary else trait
    candidates, (fold,), *_ = reference.prepare_folds(genotypes, trait, [train_mask], covariate)
    packed_inputs, training, levels = candidates.packed_inputs, fold.training, genotypes[:, train_mask]
    residual = training.residual[:sample_count][train_mask]
    variance = training.weight[:sample_count][train_mask]

    table = allocate_table_workspace(packed_inputs)[0]
    table.inputs[:order] = base_inputs
    base_statistic, base_df = reference.compute_table_statistic(
        levels[base_inputs], residual, variance, RIDGE
    )
    actual = compute_table_statistic(packed_inputs.planes, order, training.residual, training.weight, table)
    assert actual == pytest.approx((base_statistic, base_df), abs=1e-4)

    cell_indices = 3 ** np.arange(order) @ levels[base_inputs]
    gains = compute_input_gains(packed_inputs, base_inputs, training)
    assert (gains[:, base_inputs] < 0).all()
    for added_input in set(range(19)) - set(base_inputs):
        extended_levels = levels[[*base_inputs, added_input]]
        statistic = reference.compute_table_statistic(extended_levels, residual, variance, RIDGE)[0]
        trend_gain = 0
        for members in (cell_indices == cell for cell in set(cell_indices)):
            dosage = levels[added_input, members]
            centered = dosage - np.average(dosage, weights=variance[members])
            trend_gain += (centered @ residual[members]) ** 2 / (centered**2 @ variance[members] + RIDGE)
        assert gains[:, added_input] == pytest.approx([statistic - base_statistic, trend_gain], abs=5e-3)


def test_gains_of_a_biobank_are_accurate_and_independent_of_the_step(monkeypatch):
    rng, sample_count = np.random.default_rng(0), 512 * 900
    calls = rng.integers(3, size=(19, sample_count), dtype=np.uint8)
    packed_inputs = PackedInputs(
        pack_genotypes(calls), np.empty((0, 0), np.float32), np.full(19, -1, np.int32)
    )
    residual = rng.normal(size=sample_count).astype(np.float32)
    training = SimpleNamespace(residual=residual, weight=np.full(sample_count, 0.05, np.float32))
    gains = compute_input_gains(packed_inputs, np.empty(0, int), training)
    expected = [(row @ residual) ** 2 / (0.05 * row @ row) for row in (row - row.mean() for row in calls)]
    assert gains[1] == pytest.approx(expected, rel=1e-3, abs=1e-3)
    monkeypatch.setattr("islands.preprocessing.null_model._CALLS_PER_SWEEP_STEP", 16 * sample_count)
    assert np.array_equal(compute_input_gains(packed_inputs, np.empty(0, int), training), gains)


def get_stratum_scores(stratified, sample_count):
    """Return each sample's stratum score in `stratified`."""
    scores = np.full(sample_count, np.nan)
    scores[: len(stratified.strata)] = np.r_[stratified.scores[0], np.nan][stratified.strata]
    return scores


def compute_all_gains(levels, scores, order, ridge):
    """Compute by brute force the gain of each set of `order` inputs over its best drop-one subset."""
    centered, ones = scores - scores.mean(), np.ones(len(scores))
    statistics = {
        inputs: reference.compute_table_statistic(levels[list(inputs)], centered, ones, ridge)[0]
        for size in (order - 1, order)
        for inputs in combinations(range(len(levels)), size)
    }
    return {
        inputs: statistics[inputs] - max(statistics[subset] for subset in combinations(inputs, order - 1))
        for inputs in combinations(range(len(levels)), order)
    }


class ScreenCase:
    """The last screen pass of a simulated three-fold study, whose last variant has an additive `effect`."""

    def __init__(self, rng, variant_count, sample_count, is_binary, effect):
        self.genotypes = reference.draw_genotypes(rng, variant_count, sample_count)
        fold_indices = rng.permutation(sample_count) % 3
        trait = effect * self.genotypes[-1] + rng.normal(size=sample_count)
        trait = (trait > np.median(trait)).astype(int) if is_binary else trait
        train_masks = [fold_indices != fold_index for fold_index in range(3)]
        candidates, self.folds, response, design = reference.prepare_folds(self.genotypes, trait, train_masks)
        passes = plan_passes(self.folds, response, design)
        self.train_masks = train_masks if len(passes) == 1 else train_masks[-1:]
        self.stratified = build_stratified_genotypes(
            candidates.packed_inputs.planes, np.arange(variant_count), passes[-1]
        )
        self.scores = get_stratum_scores(self.stratified, sample_count)

    def run_screen(self, order, top_k, rank=0, rank_count=1):
        enumeration = enumerate_all_sets(self.stratified, order)
        return score_all_sets(self.stratified, enumeration, top_k, rank=rank, rank_count=rank_count)

    def decode_sets(self, order, heap):
        return enumerate_all_sets(self.stratified, order).decode_sets(heap)


@pytest.mark.parametrize(("order", "variant_count"), [(2, 70), (3, 18), (4, 11)])
@settings(max_examples=8)
@given(
    rng=RNGS,
    sample_count=st.sampled_from([70, 200, 600]),
    is_binary=st.booleans(),
    effect=st.sampled_from([0, 3]),
)
def test_screen_returns_top_sets_of_each_fold(order, variant_count, rng, sample_count, is_binary, effect):
    case = ScreenCase(rng, variant_count, sample_count, is_binary, effect)
    heap = case.run_screen(order, TOP_K)
    for fold_index, train_mask in enumerate(case.train_masks):
        scores = case.scores[train_mask]
        gains = compute_all_gains(
            case.genotypes[:, train_mask], scores, order, case.stratified.ridge[fold_index]
        )
        top_gains = [gains[tuple(inputs)] for inputs in case.decode_sets(order, heap)[fold_index].tolist()]
        tolerance = 1e-5 * scores.var() * sample_count
        np.testing.assert_allclose(top_gains, sorted(gains.values(), reverse=True)[:TOP_K], atol=tolerance)
        np.testing.assert_allclose(heap.gain[fold_index, ::-1], top_gains, atol=tolerance)


@pytest.mark.parametrize(("order", "variant_count"), [(2, 300), (3, 40), (4, 18)])
@settings(max_examples=15)
@given(
    rng=RNGS, sample_count=st.sampled_from([70, 200]), is_binary=st.booleans(), effect=st.sampled_from([0, 3])
)
def test_screen_is_independent_of_rank_count(order, variant_count, rng, sample_count, is_binary, effect):
    case = ScreenCase(rng, variant_count, sample_count, is_binary, effect)
    serial = case.run_screen(order, TOP_K)
    rank_heaps = [case.run_screen(order, TOP_K, rank, 3) for rank in range(3)]
    np.testing.assert_equal(merge_heaps(rank_heaps, TOP_K), serial)


@pytest.mark.parametrize("sample_count", [70, 600])
def test_stratum_scores_correlate_with_quantitative_residuals(sample_count):
    case = ScreenCase(np.random.default_rng(0), 5, sample_count, False, 1)
    fold = case.folds[-1]
    residual = fold.training.residual[:sample_count]
    assert np.corrcoef(case.scores[fold.train_mask], residual[fold.train_mask])[0, 1] > 0.9


def test_unused_heap_entries_decode_to_padding():
    case = ScreenCase(np.random.default_rng(0), 3, 100, True, 0)
    sets = case.decode_sets(2, case.run_screen(2, 5))[0].tolist()
    assert sorted(sets) == [[-1, -1], [-1, -1], [0, 1], [0, 2], [1, 2]]


def test_strong_main_effect_does_not_prune_triples():
    """With a ridge, a variant may score higher that contain it, so it does not bound the gain."""
    for seed in range(10):
        case = ScreenCase(np.random.default_rng(seed), 30, 120, True, 3)
        pruned, unpruned = case.run_screen(3, 256), case.run_screen(3, 4060)  # 4060 is all triples
        np.testing.assert_equal(pruned, merge_heaps([unpruned], 256))
