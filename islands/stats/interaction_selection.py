"""Forward selection of interactions: score tests of many sets, then exact tests of the promising ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from islands.preprocessing.null_model import compute_input_gains
from islands.stats.conditional_model import ConditionalModel
from islands.stats.interactions import InteractionTester, SetTest
from islands.stats.linkage import list_neighbours
from islands.stats.modifiers import add_modifiers
from islands.stats.terms import Term, get_members

_PARTNERS_PER_ANCHOR, _MIN_PARTNER_GAIN = 6, 14.0
_MIN_ANCHOR_PAIR_GAIN = 7.0
_TABLE_GAIN_PENALTY = 4  # for the degrees of freedom that a table has beyond a trend
_SCORE_MARGIN = 30  # a set is refined and refitted if its score test is within this factor of the limit
_RESCORED_PROXY_COUNT = 2  # of a member's proxies, for a product, after an approximate score of all
_NEIGHBOUR_COUNT = 6  # on each side, among which a member may move


@dataclass(frozen=True)
class InteractionSelector:
    tester: InteractionTester
    max_e_value: float

    def select_terms(self, model: ConditionalModel, sets: Iterable[tuple[int, ...]]) -> ConditionalModel:
        """Add to `model` each interaction whose e-value, given the others, is at most `max_e_value`.

        The candidates are `sets` and every anchor's pairs, rescanned until nothing is added.
        """
        sets = list(sets)
        rejected_sets: set[tuple[int, ...]] = set()
        while True:
            term_count = len(model.terms)
            pool = {*sets, *self._scan_anchors(model)} - {*map(get_members, model.blocks), *rejected_sets}
            for score in sorted(self._score_sets(model, pool), key=_rank_test):
                if score.e_value > _SCORE_MARGIN * self.max_e_value:
                    rejected_sets.add(get_members(score.term))
                elif term := self._confirm_set(model, get_members(score.term)):
                    model = model.add_terms(term)
            if len(model.terms) == term_count:
                return model

    def _scan_anchors(self, model: ConditionalModel) -> Iterator[tuple[int, ...]]:
        """Yield each anchor with other anchors, and with its best partners, at most one in each LD block."""
        ld_blocks, anchors = model.encoder.inputs.candidates.ld_blocks, sorted(self.tester.families.anchors)
        for anchor in anchors:
            for statistics in _scan_partners(self.tester.adjust_for_modifiers(model, (anchor,)), anchor):
                gains = statistics / self.tester.inflation
                partners = np.flatnonzero(gains > _MIN_PARTNER_GAIN)
                partners = partners[np.argsort(-gains[partners], kind="stable")]
                first_indices = np.sort(np.unique(ld_blocks[partners], return_index=True)[1])
                others = (other for other in anchors if gains[other] > _MIN_ANCHOR_PAIR_GAIN)
                for partner in (*partners[first_indices[:_PARTNERS_PER_ANCHOR]].tolist(), *others):
                    yield min(anchor, partner), max(anchor, partner)

    def _score_sets(self, model: ConditionalModel, sets: Iterable[tuple[int, ...]]) -> Iterator[SetTest]:
        """Score the eligible `sets` given their exposures' modifiers, which can also mask an interaction."""
        eligible_sets = sorted(members for members in sets if self.tester.is_eligible(model, members))
        for exposures, group in groupby(
            sorted(eligible_sets, key=self._list_exposures), self._list_exposures
        ):
            adjusted = add_modifiers(model, exposures, has_exposure=False) if exposures else model
            yield from (self.tester.score_set(adjusted, members) for members in group)

    def _list_exposures(self, members: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(member for member in members if not self.tester.is_snp[member])

    def _confirm_set(self, model: ConditionalModel, members: tuple[int, ...]) -> Term | None:
        """Return the term of `members`, or of their best proxies, if its exact test passes."""
        (best,) = self._score_sets(model, [members])
        if best.e_value > _SCORE_MARGIN * self.max_e_value:  # a proxy of a set that entered before it
            return None
        for member in members:  # the screen's tag SNP, or an anchor, may be beside the best position
            moved_sets = _list_moved_sets(model, best.term, member)
            best = min([best, *self._score_sets(model, moved_sets)], key=_rank_test)
        if get_members(best.term) in map(get_members, model.blocks):
            return None
        # The further adjustment of a set with an exposure may also raise its statistic.
        if best.e_value > self.max_e_value and not self._list_exposures(members):
            return None
        result = self.tester.test_set(model, get_members(best.term))
        return result.term if result.e_value <= self.max_e_value else None


def _rank_test(result: SetTest) -> tuple[float, float]:
    return result.e_value, -result.test.chi_square


def _scan_partners(model: ConditionalModel, anchor: int) -> Iterator[np.ndarray]:
    """Yield each candidate's statistic within the levels of `anchor`, and with its value if that differs."""
    arrays = model.create_kernel_arrays(model.homoscedastic_residuals)
    packed_inputs = model.encoder.inputs.candidates.packed_inputs
    by_levels, by_trend = compute_input_gains(packed_inputs, np.array([anchor]), arrays)
    yield np.maximum(by_levels - _TABLE_GAIN_PENALTY, by_trend)
    values, *other_contrasts = model.encoder.get_contrasts(2 * anchor + 1)
    if other_contrasts:
        yield model.scan_products(values)


def _list_moved_sets(model: ConditionalModel, term: Term, member: int) -> list[tuple[int, ...]]:
    """Return the members of `term` with each promising proxy in place of `member`."""
    others = tuple(other for other in get_members(term) if other != member)
    proxies = np.setdiff1d(list_neighbours(model.encoder, member, _NEIGHBOUR_COUNT), [member, *others])
    if not term[0] % 2 and len(proxies) > _RESCORED_PROXY_COUNT:
        proxies = proxies[np.argsort(-model.score_products(others, proxies))[:_RESCORED_PROXY_COUNT]]
    return [tuple(sorted((*others, proxy))) for proxy in proxies.tolist()]
