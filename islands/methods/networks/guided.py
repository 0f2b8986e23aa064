"""The default search: demes are seeded, weights are trained, and fitness is a penalised likelihood."""

from collections.abc import Sequence
from math import comb

import numpy as np

from islands.config.search import SearchConfig
from islands.kernels.encoding import CHOICE_POINT, MAX_DERIVATION_STEPS
from islands.kernels.generations import Deme, evolve_deme
from islands.kernels.genomes import MAX_TREE_NODES, GenomeConfig
from islands.kernels.guided_mutation import CURRENT, GuidedSearchState, expand_first_genome
from islands.kernels.likelihood import CACHE_ENTRY, MAX_SLOTS, MAX_WEIGHTS, LikelihoodEvaluator
from islands.kernels.nodes import Grammar
from islands.kernels.random import GOLDEN_GAMMA
from islands.kernels.regression import SparseDesign
from islands.kernels.simd import allocate_aligned
from islands.kernels.term_set import MAX_ORDER, MAX_TERMS, TERM_SET
from islands.methods.networks.strategy import NetworkStrategy
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.null_model import NullModelFit, allocate_table_workspace
from islands.preprocessing.regression import allocate_fit_workspace
from islands.stats.terms import Term

MUTATION_RATE = 0.001  # per bit; low, because guided mutations explore and seeds must survive
FOLD_ALPHA = 0.008  # probability, in one fold, that some null neuron with 1 df exceeds its penalty
SEARCH_RIDGE = 0.1  # weaker than for prediction: epistasis has its largest effects in its rarest cells
_MIN_SET_COUNT = 10  # assumed number of alternatives for a neuron that adds no new input
_MAX_ALPHA_MULTIPLIER = 3  # except for single inputs
# A search visits only some of the triples and larger sets. Beyond this count, their effective number is
# divided by (count / _REACHABLE_SET_COUNT) ** _UNREACHABLE_DISCOUNT.
_REACHABLE_SET_COUNT, _UNREACHABLE_DISCOUNT = 1e9, 0.15
_FITNESS_CACHE_SIZE = 1 << 17
_SUGGESTIONS_PER_TERM = 4


class GuidedStrategy(NetworkStrategy):
    def __init__(
        self,
        settings: SearchConfig,
        grammar: Grammar,
        candidates: Candidates,
        folds: list[NullModelFit],
    ) -> None:
        super().__init__(settings, grammar, candidates, folds, MUTATION_RATE)
        self._deme_count = settings.demes
        self._fold_states = create_guided_states(candidates, folds)
        self._sets_by_fold = [state.sets for state in self._fold_states]
        self._deme_states: dict[tuple[int, int], GuidedSearchState] = {}

    def set_seed_sets(self, sets_by_fold: Sequence[np.ndarray]) -> None:
        """Provide `sets_by_fold`, each int32[sets, MAX_ORDER] of candidate indices, before evolution."""
        self._sets_by_fold = [
            _encode_sets(sets, self._candidates, self.genome_config) for sets in sets_by_fold
        ]

    def evolve_deme(self, deme: Deme, fold_index: int, deme_index: int, start: int, stop: int) -> None:
        key = fold_index, deme_index
        if key not in self._deme_states:
            self._deme_states[key] = self._create_deme_state(fold_index, deme_index)
        evolve_deme(deme, start, stop, self.genome_config, self._buffers, None, self._deme_states[key])

    def is_optimal(self, fitness: np.ndarray) -> np.ndarray:
        return np.zeros(fitness.shape, bool)  # the likelihood ratio has no upper bound

    def extract_terms(self, individual: np.ndarray, fold_index: int) -> list[Term]:
        """Return the neurons of `individual` from fold `fold_index`, if it beats the empty model."""
        if individual["fitness"][0] <= 0:
            return []
        state = self._fold_states[fold_index]
        expand_first_genome(individual, self.genome_config, self._buffers.decode_buffers, state)
        term_set = state.term_sets[CURRENT]
        terms = []
        for mask in term_set["term_masks"][: term_set["term_count"]].tolist():
            variables = sorted(
                variable for bit, variable in enumerate(term_set["variables"].tolist()) if mask >> bit & 1
            )
            # An input that enters both as a number and by levels is kept by levels, which sort later.
            terms.append(tuple({variable // 2: variable for variable in variables}.values()))
        return terms

    def _create_deme_state(self, fold_index: int, deme_index: int) -> GuidedSearchState:
        state, sets = self._fold_states[fold_index], self._sets_by_fold[fold_index]
        return state._replace(
            sets=sets,
            seeds=np.ascontiguousarray(sets[deme_index :: self._deme_count]),
            suggested_inputs=state.suggested_inputs.copy(),
            suggestion_key=state.suggestion_key.copy(),
        )


def compute_critical_values(input_count: int) -> np.ndarray:
    """Return a neuron's penalty among `input_count` inputs, as float32[new inputs, degrees of freedom]."""
    from scipy.special import chdtri

    orders = np.arange(MAX_ORDER + 1)
    set_counts = np.array([max(comb(input_count, order), _MIN_SET_COUNT) for order in orders.tolist()], float)
    set_counts[3:] /= np.maximum(set_counts[3:] / _REACHABLE_SET_COUNT, 1) ** _UNREACHABLE_DISCOUNT
    df = np.arange(MAX_WEIGHTS).clip(1)
    # A table that passes by chance in one fold seldom passes in seven, so alpha grows with the df.
    # The growth is capped for sets of several inputs, because one false set gives several false loci.
    alpha_multiplier = np.minimum(np.sqrt(df), np.where(orders == 1, np.inf, _MAX_ALPHA_MULTIPLIER)[:, None])
    return chdtri(df, FOLD_ALPHA * alpha_multiplier / set_counts[:, None]).astype(np.float32)


def create_guided_states(candidates: Candidates, folds: list[NullModelFit]) -> list[GuidedSearchState]:
    """Create a search state over `candidates`, with no seed sets, for each of `folds`.

    The states share one workspace.
    """
    packed_inputs = candidates.packed_inputs
    padded_sample_count = 32 * packed_inputs.planes.shape[2]
    critical_values = compute_critical_values(len(candidates))
    table, gains = allocate_table_workspace(packed_inputs)
    design_shape = (MAX_SLOTS, padded_sample_count)
    evaluator_workspace = (
        np.zeros(_FITNESS_CACHE_SIZE, CACHE_ENTRY),
        table,
        SparseDesign(
            np.zeros(MAX_SLOTS + 1, np.int32),
            allocate_aligned(design_shape, np.uint32),
            allocate_aligned(design_shape, np.float32),
        ),
        allocate_fit_workspace(np.full(MAX_WEIGHTS, SEARCH_RIDGE), padded_sample_count),
        np.zeros(MAX_TERMS + 1, np.int32),
        np.zeros(1, TERM_SET),
    )
    mutation_workspace = (
        gains,
        np.zeros(2, TERM_SET),
        np.zeros(MAX_TREE_NODES, np.int64),
        np.zeros((MAX_DERIVATION_STEPS, 2), np.int32),
        np.zeros(MAX_DERIVATION_STEPS, CHOICE_POINT),
    )
    no_sets = np.zeros((0, MAX_ORDER), np.int32)
    suggested_inputs = np.zeros((MAX_TERMS + 1, _SUGGESTIONS_PER_TERM), np.int32)
    salts = np.arange(1, len(folds) + 1, dtype=np.uint64) * GOLDEN_GAMMA  # separate the folds' cache keys
    evaluators = [
        LikelihoodEvaluator(
            packed_inputs,
            fold.training,
            fold.null_deviance,
            fold.residual_df,
            fold.pair_inflation,
            critical_values,
            salt,
            *evaluator_workspace,
        )
        for fold, salt in zip(folds, salts, strict=True)
    ]
    return [
        GuidedSearchState(
            evaluator, no_sets, no_sets, suggested_inputs, np.zeros(1, np.uint64), *mutation_workspace
        )
        for evaluator in evaluators
    ]


def _encode_sets(sets: np.ndarray, candidates: Candidates, genome_config: GenomeConfig) -> np.ndarray:
    """Convert `sets` of candidates to distinct sets of variables.

    Each set gets two codings: with single and continuous inputs as numbers, and with all inputs by levels.
    """
    sets = sets[sets[:, 0] >= 0]
    is_numeric = (candidates.packed_inputs.continuous_rows[sets] >= 0) | (sets[:, 1:2] < 0)
    level_bit = 2 // genome_config.variable_step - 1  # 0 with --encoding additive
    variables = np.stack([2 * sets + level_bit * ~is_numeric, 2 * sets + level_bit], axis=1)
    variables = np.where(sets[:, None] >= 0, variables, -1).reshape(-1, MAX_ORDER)
    _, first_indices = np.unique(variables, axis=0, return_index=True)
    return variables[np.sort(first_indices)].astype(np.int32)
