"""The GPU's top lists are the CPU's, bit for bit."""

import numpy as np
import pytest

import islands
from islands.screen import gpu
from islands.screen.cpu import ExactScorer
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import plan_passes
from islands.screen.stratification import build_stratified_genotypes
from islands.stats.set_space import SetSpace
from tests.support import reference
from tests.support.datasets import QUICK_SETTINGS
from tests.support.screen import enumerate_all_sets, score_all_sets


def simulate_pass(input_count, sample_count, fold_count, is_binary):
    """Inputs 0 and 1 are duplicates, input 2 is rare, and the last has a strong main effect."""
    rng = np.random.default_rng(0)
    calls = reference.draw_genotypes(rng, input_count, sample_count)
    calls[1], calls[2] = calls[0], np.arange(sample_count) < 3
    trait = calls[-1] + rng.normal(size=sample_count)
    trait = (trait > np.median(trait)).astype(int) if is_binary else trait
    train_masks = [np.arange(sample_count) % fold_count != fold for fold in range(fold_count)]
    candidates, folds, response, design = reference.prepare_folds(
        calls, trait, train_masks if fold_count > 1 else [~train_masks[0]]
    )
    (screen_pass,) = plan_passes(folds, response, design)
    return build_stratified_genotypes(candidates.packed_inputs.planes, np.arange(input_count), screen_pass)


def assert_equal_top_sets(genotypes, enumeration, top_k, device):
    scorer = gpu.GpuScorer([genotypes], enumeration.order, device)
    expected = score_all_sets(genotypes, enumeration, top_k)
    np.testing.assert_equal(score_all_sets(genotypes, enumeration, top_k, scorer), expected)


@pytest.mark.parametrize(
    ("order", "input_count", "fold_count", "is_binary"),
    [(2, 17, 3, True), (2, 19, 1, False), (2, 3, 2, False), (3, 6, 2, True)],
)
def test_top_sets_equal_those_of_the_cpu(device, monkeypatch, order, input_count, fold_count, is_binary):
    monkeypatch.setattr(gpu, "_MAX_SURVIVOR_COUNT", 24)  # so that the list of survivors overflows
    genotypes = simulate_pass(input_count, 301, fold_count, is_binary)
    assert_equal_top_sets(genotypes, enumerate_all_sets(genotypes, order), 5, device)


def test_anchored_sets_span_blocks_and_split_strata(device, monkeypatch):
    for name, value in {"_MAX_ROW_COUNT": 6, "_MAX_SET_COUNT": 1, "_MAX_STRATUM_SIZE": 128}.items():
        monkeypatch.setattr(gpu, name, value)
    space = SetSpace(np.arange(150), anchor_count=5, partner_start=3)
    assert_equal_top_sets(simulate_pass(150, 700, 2, True), SetEnumeration(space, 2), 8, device)


@pytest.mark.parametrize(("order", "input_count"), [(2, 20), (3, 8)])
def test_few_sets_reach_the_cpu_once_the_list_is_full(device, monkeypatch, order, input_count):
    genotypes = simulate_pass(input_count, 301, 1, True)
    enumeration, survivor_counts = enumerate_all_sets(genotypes, order), []
    heap = score_all_sets(genotypes, enumeration, 5)
    monkeypatch.setattr(
        ExactScorer,
        "score_selection",
        lambda _, __, selection, heap: survivor_counts.append(len(selection.rows)),
    )
    gpu.GpuScorer([genotypes], order, device).score_sets(enumeration.list_prefixes(range(1)), heap)
    assert 5 <= sum(survivor_counts) <= 8


def test_run_does_not_depend_on_the_device(caplog):
    calls = np.random.default_rng(0).integers(3, size=(400, 10))
    study = islands.load_arrays(calls, (calls[:, 3] + calls[:, 7]) % 2)
    with caplog.at_level("INFO", "islands"):
        on_cpu, on_gpu = (islands.run(study, device=name, **QUICK_SETTINGS) for name in ("cpu", "cuda"))
    assert "Screening on a GPU." in caplog.messages
    assert on_gpu.summary() == on_cpu.summary() and sorted(on_gpu.loci) == ["x3", "x7"]
