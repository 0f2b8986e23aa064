"""The conditional search on all samples.

It repeats the steps of a fold, but takes the sets that evolution proposed from the folds.
"""

from collections import Counter
from dataclasses import replace
from itertools import combinations, count
from typing import NamedTuple

from islands.methods.networks.conditioning import FoldConditioner, FoldState, pack_terms, unpack_terms
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.task_map import map_items
from islands.stats.conditional_model import ConditionalModel
from islands.stats.confirmation import remove_unsupported_loci
from islands.stats.consistency import get_required_fold_count
from islands.stats.interactions import InteractionTester
from islands.stats.multiple_testing import MAX_REPORTED_Q
from islands.stats.terms import Term, add_lower_order_terms, get_members
from islands.traits.families import Response

_CONSISTENT_TERM_ALPHA = 0.01  # for the joint test of a term and its lower-order terms
_POLYGENIC_E_VALUE = 2.0  # for a suggestive set: the search's offset absorbs a part of each interaction


class FoldEvidence(NamedTuple):
    """What the folds found for one response."""

    terms: list[tuple[Term, ...]]  # by fold: those beyond its main effects
    screened_sets: list[tuple[int, ...]]  # in any fold's shortlist


class ResponseSearch(NamedTuple):
    conditioner: FoldConditioner
    response: Response
    state: FoldState
    consistent_terms: tuple[Term, ...]  # kept in the formula even if the interaction is not significant
    suggestive_terms: tuple[Term, ...]  # may pass the false discovery rate; no test is conditional on them


def search_response(
    task: Task, conditioner: FoldConditioner, response: Response, evidence: FoldEvidence
) -> ResponseSearch:
    """Search the samples of `conditioner` for `response` as the checkpointed `task`, given `evidence`."""
    context = conditioner.context
    (arrays,) = map_items(
        task.create_subtask("main effects", 0, 3),
        "Selecting main effects",
        1,
        lambda _: conditioner.fit_additive_model(is_reported=True).to_arrays(),
    )
    state = FoldState.from_arrays(arrays)
    sets = {*evidence.screened_sets, *list_interacting_sets(evidence)}
    for round_index in count():
        round_task = task.create_subtask("search", 1, 3).create_round(round_index)
        if state.needs_screen:
            sets.update(_screen_sets(round_task.create_subtask("screen", 0, 2), conditioner, state))
        (arrays,) = map_items(
            round_task.create_subtask("interactions", 1, 2),
            "Testing interactions",
            1,
            lambda _, state=state: conditioner.add_interactions(state, (), 0.0, sorted(sets)).to_arrays(),  # type: ignore[misc]
        )
        state = FoldState.from_arrays(arrays)
        if not state.needs_screen:
            break

    def complete_state(_: int) -> TaskState:
        model = remove_unsupported_loci(conditioner.create_model(state))
        main_effects = {term: size for term, size in state.main_effects.items() if term in model.terms}
        consistent_terms = _find_consistent_terms(
            context.create_tester({}, state.pair_inflation), model, evidence
        )
        model = model.add_terms(*consistent_terms)
        final_state = replace(
            state,
            main_effects=main_effects,
            terms=model.terms,
            pair_inflation=conditioner.update_inflation(state, model),
        )
        return final_state.to_arrays() | {
            "consistent_terms": pack_terms(consistent_terms),
            "suggestive_terms": pack_terms(_find_suggestive_terms(conditioner, final_state, sorted(sets))),
        }

    (arrays,) = map_items(task.create_subtask("discoveries", 2, 3), "Testing interactions", 1, complete_state)
    return ResponseSearch(
        conditioner,
        response,
        FoldState.from_arrays(arrays),
        unpack_terms(arrays["consistent_terms"]),
        unpack_terms(arrays["suggestive_terms"]),
    )


def list_interacting_sets(evidence: FoldEvidence) -> set[tuple[int, ...]]:
    """Return the sets that interact in any fold of `evidence`, with their subsets."""
    terms = add_lower_order_terms(term for fold_terms in evidence.terms for term in fold_terms)
    return {get_members(term) for term in terms if len(term) > 1}


def _screen_sets(task: Task, conditioner: FoldConditioner, state: FoldState) -> set[tuple[int, ...]]:
    """Return the best pairs and triples in what `state` leaves, or none if the search excludes pairs."""
    context = conditioner.context
    if context.get_screen_orders(context.candidates)[0] < 2:
        return set()
    with task.comm.share_on_node(lambda: conditioner.create_residual_fit(state)) as fold:
        shortlist = context.screen_residuals(task, fold)
    return {members for members in unpack_terms(shortlist) if 2 <= len(members) <= 3}


def _find_suggestive_terms(
    conditioner: FoldConditioner, state: FoldState, sets: list[tuple[int, ...]]
) -> tuple[Term, ...]:
    """Return the interactions beyond `state` that may pass the false discovery rate."""
    model, max_e_value = conditioner.create_model(state), 0.0
    while True:  # the Benjamini-Hochberg threshold rises with each discovery
        previous_e_value = max_e_value
        max_e_value = MAX_REPORTED_Q * (sum(len(term) > 1 for term in model.terms) + 1)
        if state.is_polygenic:
            max_e_value = max(max_e_value, _POLYGENIC_E_VALUE)
        if max_e_value == previous_e_value:
            return model.terms[len(state.terms) :]
        model = conditioner.select_interactions(state, model, sets, max_e_value)


def _find_consistent_terms(
    tester: InteractionTester, model: ConditionalModel, evidence: FoldEvidence
) -> list[Term]:
    """Return the terms, or parts of terms, that most folds found and whose new loci improve `model`."""
    loci = model.loci
    votes = Counter(member for terms in evidence.terms for term in terms for member in get_members(term))
    leads = [*loci]
    for member, _ in sorted(votes.items(), key=lambda item: (-item[1], item[0])):
        if tester.find_lead(model, leads, member) == member:
            leads.append(member)
    lead_by_member = {member: tester.find_lead(model, leads, member) for member in votes}
    fold_counts: Counter[tuple[int, ...]] = Counter()
    codings: Counter[Term] = Counter()
    for terms in evidence.terms:
        lead_terms = ({lead_by_member[variable // 2]: variable % 2 for variable in term} for term in terms)
        parts = {
            part
            for by_levels in lead_terms
            for order in range(1, len(by_levels) + 1)
            for part in combinations(sorted(2 * lead + coding for lead, coding in by_levels.items()), order)
        }
        codings.update(sorted(parts))
        fold_counts.update(set(map(get_members, parts)))
    required_count, consistent_terms = get_required_fold_count(len(evidence.terms)), []
    for term in sorted(codings, key=lambda term: (-len(term), -codings[term], term)):
        new_count = len(set(get_members(term)).difference(model.loci))
        if new_count and fold_counts[get_members(term)] >= required_count:
            # Folds overlap, so their agreement is no evidence by itself.
            p = tester.test_new_loci(model, term)
            if p * tester.families.count_sets(new_count) <= _CONSISTENT_TERM_ALPHA:
                consistent_terms.append(term)
                model = model.add_terms(term)
    return consistent_terms
