"""Tests of whether sets of inputs interact, and the LD that could explain them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from math import inf, prod
from typing import NamedTuple

import numpy as np

from islands.polygenic.background import BackgroundModel
from islands.preprocessing.ld import PROXY_R2
from islands.stats.conditional_model import UNTESTABLE, ConditionalModel, TermTest
from islands.stats.confirmation import CONFIRMATION_ALPHA, CONFIRMATION_COUNT, create_confirmation_model
from islands.stats.contrasts import ResidualCovariance, build_term_contrasts, compute_wald_tests
from islands.stats.linkage import are_in_one_region, is_significant_ld
from islands.stats.modifiers import add_modifiers
from islands.stats.multiple_testing import SetFamilies
from islands.stats.terms import Term, create_term, get_members

_SMALL_TABLE_CELL_COUNT = 16  # a table of at most this size is tested whatever the sample count
_MAX_CELL_COUNT = 3**5
_MIN_SAMPLES_PER_CELL = 10  # with fewer, the chi-square approximation is anticonservative
_MIN_CELL_SIZE = 6  # samples, for a quantitative trait
_MIN_UNLINKED_LD_R2 = 0.1  # case-control sampling correlates unlinked loci slightly


class SetLd(NamedTuple):
    r2: float  # the highest between two SNPs
    in_ld: bool
    may_tag_one_variant: bool  # whose main effect, if it is untyped, looks like their interaction


class SetTest(NamedTuple):
    """The better of the tests of a set's product and of its table."""

    term: Term
    test: TermTest  # `p` allows for that choice
    e_value: float


@dataclass(frozen=True)
class InteractionTester:
    families: SetFamilies
    chromosomes: np.ndarray  # str[candidates]: "" if unknown
    is_snp: np.ndarray  # bool[candidates]
    inflation: float = 1.0  # divides the statistics
    tests_tables: bool = True

    def test_set(self, model: ConditionalModel, members: tuple[int, ...]) -> SetTest:
        """Test the interaction of `members` by refitting `model` with and without it."""
        reduced = self._reduce_model(model, members)
        tests = map(reduced.test_extension, self._list_terms(model, members))
        return self._confirm_test(reduced, self._combine_tests(model, members, *tests))

    def test_sets(
        self, model: ConditionalModel, sets: Sequence[tuple[int, ...]], background: BackgroundModel | None
    ) -> list[SetTest]:
        """Test each of `sets` in `model`, by generalised least squares if `background` allows it.

        The background as an offset absorbs a part of each interaction. As a covariance it does not, but
        that is exact only for a linear model, and calibrated only with the genome-wide epistatic effect.
        """
        if not (
            sets and background and background.has_epistatic_effect and model.family.has_constant_variance
        ):
            return [self.test_set(model, members) for members in sets]
        no_offset = np.zeros_like(model.offset)
        reduced_models = (replace(self._reduce_model(model, members), offset=no_offset) for members in sets)
        requests = (
            build_term_contrasts(reduced, term, None)
            for members, reduced in zip(sets, reduced_models, strict=True)
            for term in self._list_terms(model, members)
        )
        covariance = ResidualCovariance.fit(background, replace(model, offset=no_offset), order=2)
        tests = compute_wald_tests(requests, covariance)
        calibrated, results = replace(self, inflation=1.0), []
        for members in sets:
            set_tests = islice(tests, len(self._list_terms(model, members)))
            result = calibrated._combine_tests(model, members, *set_tests)
            results.append(self._confirm_test(self._reduce_model(model, members), result))
        return results

    def adjust_for_modifiers(self, model: ConditionalModel, members: tuple[int, ...]) -> ConditionalModel:
        """Add to `model` the products of `members` with covariates that their test needs."""
        return add_modifiers(model, members, not self.is_snp[list(members)].all())

    def test_new_loci(self, model: ConditionalModel, term: Term) -> float:
        """Return the p-value of all that `term` adds to `model` through its members that are not loci yet.

        It is 1 if the second test does not confirm the effect.
        """
        members = get_members(term)
        known_members = set(members).intersection(model.loci)
        model = _absorb_sparse_cells(self.adjust_for_modifiers(model, members), members)
        if known_members and len(known_members) < len(members):
            model = model.add_terms(create_term(known_members, True))
        second = create_confirmation_model(model)
        is_confirmed = second is model or second.test_extension(term).p < CONFIRMATION_ALPHA
        return self.correct_test(model, model.test_extension(term)).p if is_confirmed else 1.0

    def score_set(self, model: ConditionalModel, members: tuple[int, ...]) -> SetTest:
        """Approximate `test_set` for a set `members` that is not in `model`, without a fit."""
        product, table = model.score_set(members)
        is_testable = self._has_testable_table(model, members)
        return self._combine_tests(model, members, product, table if is_testable else UNTESTABLE)

    def measure_ld(self, model: ConditionalModel, members: tuple[int, ...]) -> SetLd:
        """Return the LD between the SNPs of `members` in the samples of `model`."""
        max_r2, is_correlated, may_tag_one_variant = 0.0, False, False
        for first, second in combinations([member for member in members if self.is_snp[member]], 2):
            r2 = _compute_r_squared(model, first, second)
            chromosomes = {self.chromosomes[first], self.chromosomes[second]}
            is_linked = len(chromosomes) == 1 and "" not in chromosomes
            is_pair_correlated = is_significant_ld(r2, len(model.response)) and (
                is_linked or r2 >= _MIN_UNLINKED_LD_R2
            )
            max_r2, is_correlated = max(max_r2, r2), is_correlated or is_pair_correlated
            if len(chromosomes) == 1:
                may_tag_one_variant |= is_pair_correlated or are_in_one_region(model.encoder, first, second)
        return SetLd(max_r2, is_correlated or may_tag_one_variant, may_tag_one_variant)

    def find_lead(self, model: ConditionalModel, leads: list[int], member: int) -> int:
        """Return the one of `leads` that `member` is the best proxy for in `model`, or else `member`."""
        if member in leads:
            return member
        linked_leads = (lead for lead in leads if self._may_be_linked(lead, member))
        r2, lead = max(
            ((_compute_r_squared(model, member, lead), lead) for lead in linked_leads), default=(0, 0)
        )
        return lead if r2 >= PROXY_R2 else member

    def measure_loci(self, model: ConditionalModel) -> dict[int, float]:
        """Return the chi-square of each locus of `model`, for all terms of it and of its proxies."""
        loci = model.loci
        groups = (
            {other for other in loci if self.find_lead(model, [locus], other) == locus} for locus in loci
        )
        return {
            locus: model.test_removal(group).chi_square for locus, group in zip(loci, groups, strict=True)
        }

    def is_eligible(self, model: ConditionalModel, members: tuple[int, ...]) -> bool:
        """Return whether `members` are distinct inputs of `model`'s study, with no LD between them."""
        if not self.families.includes_set(members):
            return False
        input_indices = model.encoder.inputs.candidates.input_indices[list(members)]
        return len(set(input_indices)) == len(members) > 1 and not self.measure_ld(model, members).in_ld

    def can_test_table(self, model: ConditionalModel, members: tuple[int, ...]) -> bool:
        """Return whether the table of `members` is small enough for the samples of `model`."""
        max_cell_count = max(len(model.response) / _MIN_SAMPLES_PER_CELL, _SMALL_TABLE_CELL_COUNT)
        return _count_cells(model, members) <= min(max_cell_count, _MAX_CELL_COUNT)

    def correct_test(self, model: ConditionalModel, test: TermTest) -> TermTest:
        """Return `test`, of an extension of `model`, corrected for inflation and small-sample bias."""
        return model.create_test(test.chi_square / (self.inflation * model.estimate_bias(test.df)), test.df)

    def _reduce_model(self, model: ConditionalModel, members: tuple[int, ...]) -> ConditionalModel:
        return _absorb_sparse_cells(self.adjust_for_modifiers(model.remove_set(members), members), members)

    def _list_terms(self, model: ConditionalModel, members: tuple[int, ...]) -> list[Term]:
        """Return the product of `members`, then their table if that is tested too."""
        codings = (False, True) if self._has_testable_table(model, members) else (False,)
        return [create_term(members, by_levels) for by_levels in codings]

    def _confirm_test(self, reduced: ConditionalModel, result: SetTest) -> SetTest:
        """Raise the e-value of `result` if LD explains it, or if the second test in `reduced` is weaker."""
        if self.measure_ld(reduced, get_members(result.term)).may_tag_one_variant:
            return result._replace(e_value=inf)
        if result.e_value >= CONFIRMATION_COUNT or (second := create_confirmation_model(reduced)) is reduced:
            return result
        p = second.test_extension(result.term).p
        return result._replace(e_value=max(result.e_value, CONFIRMATION_COUNT * p))

    def _may_be_linked(self, first: int, second: int) -> bool:
        return bool(
            self.is_snp[first] and self.is_snp[second] and self.chromosomes[first] == self.chromosomes[second]
        )

    def _has_testable_table(self, model: ConditionalModel, members: tuple[int, ...]) -> bool:
        exceeds_product = _count_cells(model, members) > 2 ** len(members)
        return self.tests_tables and exceeds_product and self.can_test_table(model, members)

    def _combine_tests(
        self,
        model: ConditionalModel,
        members: tuple[int, ...],
        product: TermTest,
        table: TermTest = UNTESTABLE,
    ) -> SetTest:
        product, table = self.correct_test(model, product), self.correct_test(model, table)
        # Both p-values may underflow to 0.
        table_rank, product_rank = ((test.p, test.df - test.chi_square) for test in (table, product))
        by_levels = table.df > 0 and table_rank < product_rank
        best = table if by_levels else product
        p = min(best.p * (2 if table.df else 1), 1.0)
        return SetTest(
            create_term(members, by_levels), best._replace(p=p), self.families.compute_e_value(members, p)
        )


def _absorb_sparse_cells(model: ConditionalModel, members: tuple[int, ...]) -> ConditionalModel:
    """Give each sparse cell of the table of `members` a mean of its own, so that no test rests on it.

    Two outliers, or two relatives, can make a linear model's test significant. A likelihood bounds them.
    """
    if len(members) < 2 or not model.family.has_constant_variance:
        return model
    cells = np.ravel_multi_index([*map(model.encoder.read_levels, members)], [3] * len(members))
    counts = np.bincount(cells)
    sparse_cells = np.flatnonzero((counts > 0) & (counts < _MIN_CELL_SIZE))
    if not len(sparse_cells):
        return model
    return replace(model, covariates=np.vstack([model.covariates, cells == sparse_cells[:, None]]))


def _count_cells(model: ConditionalModel, members: tuple[int, ...]) -> int:
    return prod(len(model.encoder.get_contrasts(2 * member + 1)) + 1 for member in members)


def _compute_r_squared(model: ConditionalModel, first: int, second: int) -> float:
    (first_values,), (second_values,) = (
        model.encoder.get_contrasts(2 * member) for member in (first, second)
    )
    variance_product = (first_values @ first_values) * (second_values @ second_values)
    return float((first_values @ second_values) ** 2 / max(variance_product, 1e-12))
