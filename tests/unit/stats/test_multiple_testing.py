"""The two families of tests, and q-values."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from islands.kernels.term_set import MAX_ORDER
from islands.stats.multiple_testing import SetFamilies, compute_q_values


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_match_benjamini_hochberg(p_values):
    e_values = np.array(p_values) * len(p_values)
    assert compute_q_values(e_values) == pytest.approx(false_discovery_control(p_values))


@given(st.lists(st.floats(0, 1e-3), max_size=10))
def test_q_values_count_unlisted_tests(p_values):
    expected = false_discovery_control([*p_values, *[1.0] * (2000 - len(p_values))])[: len(p_values)]
    assert compute_q_values(np.array(p_values) * 2000) == pytest.approx(expected)


@pytest.mark.parametrize("anchor_count", [0, 1, 2, 5, 14])
def test_thresholds_of_all_sets_sum_to_at_most_alpha(anchor_count):
    """A set with e-value `e` at p = 1 is significant with the probability alpha / `e` under the null."""
    families = SetFamilies(14, {anchor: 3.0**anchor for anchor in range(anchor_count)})
    sets = (members for order in range(2, MAX_ORDER + 1) for members in combinations(range(14), order))
    assert 0.5 - 1e-9 <= sum(1 / families.compute_e_value(members, 1.0) for members in sets) <= 1


def test_anchored_sets_have_smaller_correction():
    families = SetFamilies(1000, {3: 40.0, 7: 40.0})
    anchored, other = (families.compute_e_value(pair, 1e-8) for pair in [(3, 500), (4, 500)])
    assert other / anchored == pytest.approx(0.6 * comb(1000, 2) / (2 * 999))
    assert other / families.compute_e_value((3, 7), 1e-8) == pytest.approx(0.4 * comb(1000, 2) / 20)
    assert other == SetFamilies(1000, {}).compute_e_value((4, 500), 1e-8) >= 2e-8 * comb(1000, 2)


def test_strong_anchor_gets_more_alpha_and_weak_one_keeps_half_of_an_equal_share():
    equal, unequal = (SetFamilies(1000, {0: size, 1: 1, 2: 1, 3: 1}) for size in (1, 1e9))
    gains = [equal.compute_e_value(pair, 1) / unequal.compute_e_value(pair, 1) for pair in [(0, 9), (1, 9)]]
    assert gains == pytest.approx([2.5, 0.5])


def test_correction_with_fewer_effective_inputs_than_members_is_at_least_p():
    assert SetFamilies(1, {0: 40.0}).compute_e_value((0, 1, 2), 0.01) >= 0.01
