"""The screen's counts at sizes that fill every field of a tile and overflow a run."""

import numpy as np
import pytest

from islands.data.genotype_store import pack_genotypes
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import ScreenPass, Segment
from islands.screen.stratification import build_stratified_genotypes
from islands.stats.set_space import SetSpace
from tests.support import reference
from tests.support.screen import score_all_sets


@pytest.mark.parametrize("anchor_frequency", [0.1, 0.5, 0.9], ids=lambda value: f"frequency {value}")
def test_gains_match_the_reference_whichever_cell_is_largest(anchor_frequency):
    rng, input_count, sample_count = np.random.default_rng(0), 300, 3001
    frequencies = np.r_[anchor_frequency, 1, rng.uniform(0, 1, input_count - 2)]  # 1 fills the counters
    levels = rng.binomial(2, frequencies[:, None], (input_count, sample_count)).astype(np.uint8)
    is_case = rng.integers(2, size=sample_count)
    training, held_out = np.split(rng.permutation(sample_count), [2700])
    screen_pass = ScreenPass([Segment(part, 1.0 * is_case[part]) for part in (training, held_out)], [1])
    genotypes = build_stratified_genotypes(pack_genotypes(levels), np.arange(input_count), screen_pass)
    pairs = SetEnumeration(SetSpace(np.arange(input_count), anchor_count=1, partner_start=0), 2)
    heap = score_all_sets(genotypes, pairs, input_count - 1)

    residuals = genotypes.scores.max() * is_case[training] - genotypes.mean[0]

    def compute_statistic(*inputs):
        table = levels[[*inputs]][:, training].astype(int)
        return reference.compute_table_statistic(table, residuals, np.ones(2700), genotypes.ridge[0])[0]

    expected = [
        compute_statistic(first, second) - max(compute_statistic(first), compute_statistic(second))
        for first, second in pairs.decode_sets(heap)[0]
    ]
    assert len(set(heap.key[0])) == input_count - 1
    np.testing.assert_allclose(heap.gain[0, ::-1], expected, atol=0.05)
