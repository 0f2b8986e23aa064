"""The reported tests of loci and of sets, combined over the comparisons of a trait."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from islands.polygenic.background import BackgroundModel
from islands.stats.conditional_model import ConditionalModel, TermTest
from islands.stats.covariate_interactions import CovariateFinding
from islands.stats.interactions import InteractionTester
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL, compute_q_values, count_main_effect_tests
from islands.stats.terms import Term, create_term, get_members

_MIN_SET_COUNT = 10  # the best other sets of loci are tested too, so that a null result is reported
_MAX_PAIRED_LOCUS_COUNT = 24


class SetFinding(NamedTuple):
    term: Term
    test: TermTest
    p_corrected: float
    q: float
    r2: float
    in_ld: bool

    @property
    def significant(self) -> bool:
        return self.p_corrected <= SIGNIFICANCE_LEVEL


class LocusFinding(NamedTuple):
    test: TermTest  # of all its terms
    p_corrected: float


class Findings(NamedTuple):
    loci: list[LocusFinding]  # in the order of the selected loci
    sets: list[SetFinding]  # most significant first
    covariate_sets: Sequence[CovariateFinding] = ()  # all significant

    @property
    def is_any_significant(self) -> bool:
        return any(finding.p_corrected <= SIGNIFICANCE_LEVEL for part in self for finding in part)


def assess_sets(
    comparisons: Sequence[ConditionalModel],
    tester: InteractionTester,
    loci: Sequence[int],
    other_sets: Iterable[tuple[int, ...]] = (),
    suggestive_sets: Iterable[tuple[int, ...]] = (),
    background: BackgroundModel | None = None,
) -> list[SetFinding]:
    """Test every interaction in `comparisons`, and `suggestive_sets`, with `tester`, given the model.

    If there are few, the best of `other_sets` and of the pairs of the candidates `loci` are tested too.
    `background` is that of a polygenic trait.
    """
    first_model = comparisons[0]
    sets = [get_members(term) for term in first_model.blocks if len(term) > 1]
    sets = list(dict.fromkeys([*sets, *suggestive_sets]))
    if len(sets) < _MIN_SET_COUNT:
        pairs = combinations(sorted(loci[:_MAX_PAIRED_LOCUS_COUNT]), 2)
        pool = {*other_sets, *(pair for pair in pairs if tester.is_eligible(first_model, pair))}.difference(
            sets
        )
        scores = {
            members: min(tester.score_set(model, members).test.p for model in comparisons) for members in pool
        }
        sets += sorted(pool, key=lambda members: (scores[members], members))[: _MIN_SET_COUNT - len(sets)]
    by_comparison = (tester.test_sets(model, sets, background) for model in comparisons)
    results = [min(tests, key=lambda result: result.test.p) for tests in zip(*by_comparison, strict=True)]
    results = [result for result in results if result.test.df]
    results.sort(key=lambda result: (result.e_value, -result.test.chi_square))
    e_values = np.array([result.e_value for result in results]) * len(comparisons)
    return [
        SetFinding(
            result.term,
            _correct_for_comparisons(result.test, len(comparisons)),
            min(e_value, 1.0),
            q,
            *tester.measure_ld(first_model, get_members(result.term))[:2],
        )
        for result, e_value, q in zip(
            results, e_values.tolist(), compute_q_values(e_values).tolist(), strict=True
        )
    ]


def assess_loci(
    comparisons: Sequence[ConditionalModel],
    tester: InteractionTester,
    loci: Sequence[Sequence[int]],
    set_findings: Sequence[SetFinding],
    covariate_findings: Sequence[CovariateFinding] = (),
    min_main_ps: Mapping[int, float] = MappingProxyType({}),
) -> list[LocusFinding]:
    """Test each of `loci`, a group of candidates, by removing all its terms from `comparisons`.

    That test is corrected for all of the `tester`'s sets of the size of the largest term. It has many degrees
    of freedom, so the main effect alone, or one of `set_findings`, may give a lower corrected p-value.
    `min_main_ps` bounds the p-values of candidates' main effects.
    """
    input_count, findings = tester.families.input_count, []
    snp_factor, exposure_factor = count_main_effect_tests(input_count, int((~tester.is_snp).sum()))
    for members in map(frozenset, loci):
        main_factor = snp_factor if tester.is_snp[list(members)].any() else exposure_factor
        tests = [_correct_bias(model, model.test_removal(members)) for model in comparisons]
        test = _correct_for_comparisons(min(tests, key=lambda test: test.p), len(comparisons))
        terms = [term for term in comparisons[0].blocks if not members.isdisjoint(get_members(term))]
        order = max(map(len, terms), default=1)
        min_main_p = min((min_main_ps.get(member, 0.0) for member in members), default=0.0)
        if order == 1:
            test = test._replace(p=max(test.p, min_main_p))
        corrected_ps = [test.p * (tester.families.count_sets(order) if order > 1 else main_factor), 1.0]
        corrected_ps += (finding.p_corrected for finding in covariate_findings if finding.snp in members)
        if order > 1:
            main_effects = [create_term([member], False) for member in members]
            main_p = min(model.test_term(term).p for model in comparisons for term in main_effects)
            corrected_ps.append(max(main_p, min_main_p) * len(comparisons) * main_factor)
            corrected_ps += (
                finding.p_corrected
                for finding in set_findings
                if not members.isdisjoint(get_members(finding.term))
            )
        modified_ps = [finding.test.p for finding in covariate_findings if finding.snp in members]
        test = test._replace(p=min([test.p, *modified_ps]))  # the model lacks products with covariates
        findings.append(LocusFinding(test, max(min(corrected_ps), test.p)))
    return findings


def _correct_bias(model: ConditionalModel, removal: TermTest) -> TermTest:
    return model.create_test(removal.chi_square / model.estimate_bias(0), removal.df)


def _correct_for_comparisons(test: TermTest, comparison_count: int) -> TermTest:
    return test._replace(p=min(test.p * comparison_count, 1.0))
