"""The default search within a deme: seeding, mutations that edit term sets, and likelihood scoring."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from islands.kernels.contingency import compute_extension_gains
from islands.kernels.encoding import encode_tree
from islands.kernels.genomes import (
    MAX_GENES,
    WORST_FITNESS,
    DecodeBuffers,
    GenomeConfig,
    Individual,
    copy_genes,
    copy_individual,
    is_fitter,
)
from islands.kernels.jit import jit_entry, jit_inline, jit_internal
from islands.kernels.likelihood import (
    LikelihoodEvaluator,
    compute_first_fitness,
    estimate_fitness,
    fit_term_set,
    list_inputs,
)
from islands.kernels.random import draw_integer, draw_uniform
from islands.kernels.simd import popcount
from islands.kernels.term_set import (
    MAX_TERMS,
    TermSet,
    build_tree,
    copy_term_set,
    count_trailing_zeros,
    expand_program,
    hash_term_set,
    normalize_terms,
    register_variable,
)
from islands.kernels.variation import UNSCORED, decode_genome

CURRENT, BEST = 0, 1  # indices into `GuidedSearchState.term_sets`: the working copy, and the deme's best
_FIT_REQUIRED = -2  # sentinel `size` of a child that is fitted regardless of its estimated fitness
# Per generation, this many children are edits of the best network, and as many more may be fitted.
_FITTED_FRACTION, _MIN_FITTED_COUNT = 0.03, 24
_EDITED_FRACTION = 0.2  # of the children, edited in place
_SWAP_WINDOW = 8  # a swap looks for a better LD proxy within this many inputs on each side
_SET_RANK_EXPONENT = 4  # skews the choice of a screened set towards the top ranks
_SPLIT_OVERLAP_PROBABILITY = 0.25  # that both parts of a split term contain the selected variable
_FULL_MERGE_PROBABILITY = 0.5  # that a merge copies the whole term rather than one variable
_SUGGESTED_SWAP_PROBABILITY = 0.5  # that a swap takes a suggested input rather than an adjacent one


class Edit(IntEnum):
    ADD_SUGGESTED_INPUT = 0
    ADD_SET = 1
    DROP_TERM = 2
    DROP_INPUT = 3
    SPLIT = 4
    MERGE = 5
    RECODE = 6
    SWAP = 7


_EDIT_CHOICES = np.array([Edit.ADD_SUGGESTED_INPUT] * 2 + list(Edit), np.int64)  # sampled uniformly


class GuidedSearchState(NamedTuple):
    evaluator: LikelihoodEvaluator
    sets: np.ndarray  # int32[sets, MAX_ORDER]: the screen's top variable sets, best first, padded with -1
    seeds: np.ndarray  # the rows of `sets` that seed this deme
    suggested_inputs: np.ndarray  # int32[MAX_TERMS + 1, suggestions]: per term of the best, then a new term
    suggestion_key: np.ndarray  # uint64[1]: hash of the term set that `suggested_inputs` was computed for
    gains: np.ndarray  # float32[2, inputs]
    term_sets: np.ndarray  # TERM_SET[2]
    term_stack: np.ndarray  # int64[MAX_TREE_NODES]
    links: np.ndarray  # int32[MAX_DERIVATION_STEPS, 2]
    choice_points: np.ndarray  # CHOICE_POINT[MAX_DERIVATION_STEPS]


@jit_internal
def _expand_genome(
    genome: Individual,
    term_set: TermSet,
    config: GenomeConfig,
    buffers: DecodeBuffers,
    term_stack: np.ndarray,
) -> int:
    """Expand `genome` into `term_set`. Return the network's size, or 0 if it has no valid term set."""
    length = decode_genome(genome, config, buffers)
    return length if expand_program(buffers.program, length, term_set, term_stack, buffers.stack) else 0


@jit_entry
def expand_first_genome(
    genomes: np.ndarray, config: GenomeConfig, buffers: DecodeBuffers, state: GuidedSearchState
) -> int:
    """Expand `genomes[0]` into `state.term_sets[CURRENT]`. Return the network's size, or 0 if invalid."""
    return _expand_genome(genomes[0], state.term_sets[CURRENT], config, buffers, state.term_stack)


@jit_internal
def _encode_current_term_set(
    genome: Individual,
    scratch: Individual,
    config: GenomeConfig,
    buffers: DecodeBuffers,
    state: GuidedSearchState,
) -> bool:
    """Encode `state.term_sets[CURRENT]` in `genome`. On failure, return False and leave it unchanged."""
    term_set = state.term_sets[CURRENT]
    normalize_terms(term_set)
    node_count = build_tree(term_set, buffers.tree) if term_set.term_count else 0
    if not 0 < node_count <= MAX_GENES:
        return False
    if not config.has_codons:
        genome.length = copy_genes(buffers.tree, 0, node_count, genome.genes, 0)
        return True
    for match_shape in (True, False):
        if encode_tree(
            buffers.tree, node_count, match_shape, scratch, config, state.links, state.choice_points
        ):
            copy_individual(scratch, genome)
            return True
    return False


@jit_inline
def _add_term(term_set: TermSet, term_mask: int) -> None:
    if term_set.term_count < MAX_TERMS:
        term_set.term_masks[term_set.term_count] = term_mask
        term_set.term_count += 1


@jit_internal
def _add_set(term_set: TermSet, sets: np.ndarray, set_index: int) -> None:
    term_mask = 0
    for index in range(sets.shape[1]):
        if sets[set_index, index] >= 0:
            term_mask |= register_variable(term_set, np.int64(sets[set_index, index]))
    _add_term(term_set, term_mask)


@jit_internal
def _apply_random_edit(
    term_set: TermSet,
    sets: np.ndarray,
    suggested_inputs: np.ndarray,
    config: GenomeConfig,
    rng_state: np.ndarray,
) -> None:
    edit, term_masks = _EDIT_CHOICES[draw_integer(rng_state, len(_EDIT_CHOICES))], term_set.term_masks
    term_index = draw_integer(rng_state, term_set.term_count)
    merge_index = draw_integer(rng_state, term_set.term_count)
    remaining_mask = term_masks[term_index]
    for _ in range(draw_integer(rng_state, popcount(remaining_mask))):  # select one of the term's variables
        remaining_mask &= remaining_mask - 1
    variable_bit, variable_index = remaining_mask & -remaining_mask, count_trailing_zeros(remaining_mask)
    coding_count, suggestion_count = 2 // config.variable_step, suggested_inputs.shape[1]
    if edit == Edit.ADD_SUGGESTED_INPUT:
        term_index = draw_integer(rng_state, term_set.term_count + 1)
        is_new_term = term_index == term_set.term_count
        row = MAX_TERMS if is_new_term else term_index
        suggestion = suggested_inputs[row, draw_integer(rng_state, suggestion_count)]
        added_bit = register_variable(term_set, 2 * suggestion + draw_integer(rng_state, coding_count))
        if is_new_term:
            _add_term(term_set, added_bit)
        else:
            term_masks[term_index] |= added_bit
    elif edit == Edit.ADD_SET and len(sets):
        _add_set(term_set, sets, int(len(sets) * draw_uniform(rng_state) ** _SET_RANK_EXPONENT))
    elif edit == Edit.DROP_TERM:
        term_masks[term_index] = 0
    elif edit == Edit.DROP_INPUT:
        term_masks[term_index] ^= variable_bit
    elif edit == Edit.SPLIT:
        split_mask = (term_masks[term_index] & draw_integer(rng_state, 1 << 30)) | variable_bit
        term_masks[term_index] ^= split_mask
        if draw_uniform(rng_state) < _SPLIT_OVERLAP_PROBABILITY:
            term_masks[term_index] |= variable_bit
        _add_term(term_set, split_mask)
    elif edit == Edit.MERGE:
        is_full_merge = draw_uniform(rng_state) < _FULL_MERGE_PROBABILITY
        term_masks[merge_index] |= term_masks[term_index] if is_full_merge else variable_bit
    elif edit == Edit.RECODE:
        term_set.variables[variable_index] ^= coding_count - 1
    else:  # SWAP, or ADD_SET when there are no sets
        variable = term_set.variables[variable_index]
        input_index = (variable >> 1) + draw_integer(rng_state, 2 * _SWAP_WINDOW + 1) - _SWAP_WINDOW
        if draw_uniform(rng_state) < _SUGGESTED_SWAP_PROBABILITY:
            input_index = suggested_inputs[MAX_TERMS, draw_integer(rng_state, suggestion_count)]
        input_count = config.variable_count // coding_count
        term_set.variables[variable_index] = 2 * (input_index % input_count) + (variable & 1)


@jit_inline
def _select_top_inputs(gains: np.ndarray, input_count: int, top_inputs: np.ndarray) -> None:
    """Fill `top_inputs` without repetition, alternating between the categorical and the trend `gains`."""
    for rank in range(len(top_inputs)):
        best_index, row = 0, rank & 1
        for index in range(input_count):
            best_index = index if gains[row, index] > gains[row, best_index] else best_index
        top_inputs[rank] = best_index
        gains[0, best_index] = gains[1, best_index] = -2  # below the -1 of the term's own inputs


@jit_internal
def _update_suggested_inputs(state: GuidedSearchState) -> None:
    """Find the inputs that best explain the best network's residuals: alone, and added to each term."""
    best_term_set, evaluator = state.term_sets[BEST], state.evaluator
    suggested_inputs = state.suggested_inputs
    key = hash_term_set(best_term_set)
    if state.suggestion_key[0] == key:
        return
    state.suggestion_key[0] = key
    fit_term_set(best_term_set, evaluator)
    packed_inputs, fit, table = evaluator.packed_inputs, evaluator.fit, evaluator.table
    gains, input_count = state.gains, len(packed_inputs.planes)
    for row in range(MAX_TERMS, -1, -1):
        if best_term_set.term_count <= row < MAX_TERMS:
            copy_genes(suggested_inputs[MAX_TERMS], 0, suggested_inputs.shape[1], suggested_inputs[row], 0)
            continue
        term_mask = best_term_set.term_masks[row] if row < MAX_TERMS else 0
        order = list_inputs(best_term_set, term_mask, table.inputs)
        compute_extension_gains(
            packed_inputs, order, fit.residual, fit.variance, table, gains, 0, input_count
        )
        _select_top_inputs(gains, input_count, suggested_inputs[row])


@jit_internal
def seed_population(
    population: np.ndarray,
    scratch: np.ndarray,
    config: GenomeConfig,
    buffers: DecodeBuffers,
    state: GuidedSearchState,
) -> None:
    """Replace up to half of `population` by networks built from `state.seeds`. `scratch` is INDIVIDUAL[1]."""
    term_set = state.term_sets[CURRENT]
    for index in range(min(len(state.seeds), (len(population) + 1) // 2)):
        term_set.variable_count = term_set.term_count = 0
        _add_set(term_set, state.seeds, index)
        if _encode_current_term_set(population[index], scratch[0], config, buffers, state):
            population[index].size = _FIT_REQUIRED


@jit_inline
def _compute_fit_budget(population_size: int) -> int:
    return max(int(population_size * _FITTED_FRACTION), min(population_size // 2, _MIN_FITTED_COUNT))


@jit_internal
def mutate_offspring(
    children: np.ndarray,
    scratch: np.ndarray,
    best: np.ndarray,
    config: GenomeConfig,
    buffers: DecodeBuffers,
    state: GuidedSearchState,
    rng_state: np.ndarray,
) -> None:
    """Replace the first `children` by random edits of `best[0]`, and edit the following ones in place."""
    if best[0].fitness == WORST_FITNESS:
        return
    term_set, best_term_set = state.term_sets[CURRENT], state.term_sets[BEST]
    _expand_genome(best[0], best_term_set, config, buffers, state.term_stack)
    _update_suggested_inputs(state)
    best_edit_count = _compute_fit_budget(len(children))
    for index in range(best_edit_count + int(len(children) * _EDITED_FRACTION)):
        child, is_best_edit = children[index], index < best_edit_count
        if is_best_edit or not _expand_genome(child, term_set, config, buffers, state.term_stack):
            copy_term_set(best_term_set, term_set)
        _apply_random_edit(term_set, state.sets, state.suggested_inputs, config, rng_state)
        if _encode_current_term_set(child, scratch[0], config, buffers, state):
            child.size = _FIT_REQUIRED if is_best_edit else UNSCORED


@jit_internal
def score_by_likelihood(
    population: np.ndarray,
    best: np.ndarray,
    config: GenomeConfig,
    buffers: DecodeBuffers,
    state: GuidedSearchState,
) -> None:
    """Score the changed genomes of `population` with `state.evaluator`, and update `best[0]`.

    Fitting is expensive, so a child is fitted only if its estimated fitness reaches the best network's, and
    within a budget, because LD proxies inflate estimates. The other children rank below the best network, by
    the distance between the two estimates.
    """
    term_set, evaluator, best_individual = state.term_sets[CURRENT], state.evaluator, best[0]
    threshold = WORST_FITNESS
    if best_individual.fitness > WORST_FITNESS and _expand_genome(
        best_individual, term_set, config, buffers, state.term_stack
    ):
        threshold = estimate_fitness(term_set, evaluator)
    fit_budget = _compute_fit_budget(len(population))
    for index in range(len(population)):
        child = population[index]
        if child.size >= 0:
            continue
        should_fit = child.size == _FIT_REQUIRED
        child.size = _expand_genome(child, term_set, config, buffers, state.term_stack)
        child.fitness = WORST_FITNESS
        if not child.size:
            continue
        estimate = estimate_fitness(term_set, evaluator)
        if not should_fit and estimate > threshold and fit_budget:
            should_fit, fit_budget = True, fit_budget - 1
        if not should_fit and estimate != threshold:
            child.fitness = best_individual.fitness - abs(estimate - threshold)
            continue
        fitness = compute_first_fitness(state.term_sets, evaluator, np.float64(best_individual.fitness))
        child.fitness = max(fitness, WORST_FITNESS)
        if is_fitter(child, best_individual):
            copy_individual(child, best_individual)
            threshold = estimate
