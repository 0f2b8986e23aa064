"""The screen's first stage changes no fold's top list."""

import numpy as np
import pytest

from islands.data.genotype_store import pack_genotypes
from islands.io import load_study_from_arrays
from islands.methods.networks.conditional_pipeline import ConditionalPipeline
from islands.methods.networks.cross_validation import search_folds
from islands.methods.networks.pipeline import iterate_responses
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.screen import prefilter
from islands.screen.cpu import CpuScorer, ExactScorer, split_prefixes
from islands.screen.driver import Screen
from islands.screen.passes import ScreenPass, Segment
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import create_heap, merge_heaps, split_heap
from tests.support.datasets import open_test_context
from tests.support.screen import enumerate_all_sets

SAMPLE_COUNT, FOLD_COUNT, TOP_K = 1000, 10, 8


def simulate_responses(kind, input_count):
    """SNPs have frequencies from 1% up, come in linked pairs, and two of them have an effect."""
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.01, 0.5, (input_count, 1)), (input_count, SAMPLE_COUNT))
    calls[1::2] = np.where(rng.random(calls[1::2].shape) < 0.8, calls[::2], calls[1::2])
    liability = 0.1 * calls[10] * calls[20] + rng.normal(size=SAMPLE_COUNT)
    classes = 2.0 * (np.digitize(liability, [-0.5, 0.5]) == np.c_[:3])
    scores = {
        "binary": classes[:1],
        "few cases": [2.0 * (liability > 1.5)],
        "quantitative": [liability],
        "adjusted classes": classes + rng.normal(0, 0.2, classes.shape),
    }[kind]
    parts = np.split(rng.permutation(SAMPLE_COUNT), np.cumsum(rng.integers(90, 110, FOLD_COUNT - 1)))
    passes = (
        ScreenPass([Segment(part, row[part]) for part in parts], [*range(FOLD_COUNT)]) for row in scores
    )
    planes = pack_genotypes(calls.astype(np.uint8))
    return [build_stratified_genotypes(planes, np.arange(input_count), part) for part in passes]


@pytest.mark.parametrize(
    ("kind", "order", "input_count"),
    [
        ("binary", 2, 1500),
        ("few cases", 2, 1500),
        ("quantitative", 2, 1500),
        ("adjusted classes", 2, 900),
        ("binary", 3, 100),
    ],
)
def test_top_lists_equal_those_of_one_stage(monkeypatch, kind, order, input_count):
    responses, survivor_counts = simulate_responses(kind, input_count), []
    enumeration = enumerate_all_sets(responses[0], order)
    prefixes = enumeration.list_prefixes(range(enumeration.batch_count))
    expected, actual = (create_heap(FOLD_COUNT * len(responses), TOP_K) for _ in range(2))
    for genotypes, heap in zip(responses, split_heap(expected, len(responses)), strict=True):
        scorer = ExactScorer(genotypes, order)
        for block in split_prefixes(prefixes, scorer.block_size):
            scorer.score_block(block, heap)

    def count_survivors(scorer, block, selection, heap, score_selection=ExactScorer.score_selection):
        survivor_counts.append([len(selection.rows), (block.stops - block.starts).sum()])
        score_selection(scorer, block, selection, heap)

    monkeypatch.setattr(prefilter, "_MAX_KEPT_FRACTION", 0.9)  # so that a small study has two stages
    monkeypatch.setattr(ExactScorer, "score_selection", count_survivors)
    CpuScorer(responses, order).score_sets(prefixes, actual)

    np.testing.assert_equal(merge_heaps([actual], TOP_K), merge_heaps([expected], TOP_K))
    survivor_count, filtered_count = np.sum(survivor_counts, 0)
    assert filtered_count > 0.5 * len(responses) * enumeration.space.count_sets(order)
    assert survivor_count < 0.5 * filtered_count


def test_one_pass_gives_each_class_its_own_shortlists(monkeypatch):
    rng, response_counts = np.random.default_rng(0), []
    study = load_study_from_arrays(rng.integers(3, size=(300, 30)), rng.integers(3, size=300), kind="classes")

    class ShortlistPipeline(ConditionalPipeline):
        def search_folds(self, task, context, index, response, train_masks):
            return context.screen_candidates(task, context.fit_null_models(response, train_masks), response)

    def count_responses(screen, task, responses, find_top_sets=Screen._find_top_sets, **options):
        response_counts.append(len(responses))
        return find_top_sets(screen, task, responses, **options)

    monkeypatch.setattr(Screen, "_find_top_sets", count_responses)
    task, fold_indices = CheckpointManager(Communicator()).create_task("test"), np.arange(300) % 3
    with open_test_context(study) as context:
        actual = search_folds(task.create_subtask("joint", 0, 1), context, fold_indices, ShortlistPipeline())
        assert response_counts == [3]
        expected = [
            ShortlistPipeline().search_folds(subtask, context, index, response, fold_indices != np.c_[:3])
            for subtask, index, response in iterate_responses(task, study.trait)
        ]
    np.testing.assert_equal(actual, expected)
