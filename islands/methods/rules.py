"""`islands rules`: conjunctions of genotypes and exposure levels that are associated with the trait."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islands.config.association import MaxTestConfig, RuleConfig
from islands.config.inputs import InputConfig
from islands.data.genotype_store import unpack_genotypes
from islands.data.independent_samples import select_independent_samples
from islands.data.study import Study
from islands.errors import IslandsError
from islands.io import read_study
from islands.kernels.carrier_sets import BLOCK_COLUMNS, update_table_maxima
from islands.methods.exploratory import ExploratoryMethod
from islands.parallel.checkpoint import Task, TaskState
from islands.preprocessing.candidates import Candidates, build_candidates
from islands.runfile.rules import RuleResults
from islands.stats.carrier_scores import (
    PermutedResiduals,
    join_blocks,
    pack_sets,
    standardize_sums,
    sum_sets,
    unpack_sets,
)
from islands.stats.max_test import (
    MAXIMA,
    TESTED_COUNT,
    adjust_trait,
    check_test_size,
    compute_corrected_p,
    describe_null_model,
    list_described_values,
    permute_residuals,
    run_max_test,
)
from islands.stats.permutation_scheme import PermutationScheme
from islands.traits import get_trait_model

logger = logging.getLogger(__name__)

DEFAULT_MAX_ITEMS = 3
MIN_CARRIER_COUNT = 5
MIN_LISTED_Z = 2.0
MAX_RULE_COUNT = 1000
# Work is sets of inputs times samples. With 999 permutations, 1e9 takes about 20 CPU seconds.
_MAX_DEFAULT_WORK, _MAX_WORK = 1e9, 1e13
_BATCH_WORDS = 1 << 18  # bounds the memory of one extension step
_LEVEL_COUNT = 3  # of a candidate
_NO_ITEM = -1


class Conjunctions(NamedTuple):
    items: np.ndarray  # int64[conjunctions, length], increasing along each row
    bitsets: np.ndarray  # uint64[conjunctions, words]
    counts: np.ndarray  # int64[conjunctions]

    def select_rows(self, indices: slice | np.ndarray) -> "Conjunctions":
        """Return the conjunctions at `indices`."""
        return Conjunctions(*(array[indices] for array in self))


@dataclass(frozen=True)
class Items:
    """An item is one input at one level. Items are sorted by input."""

    bitsets: np.ndarray  # uint64[items, words]: the carriers
    input_indices: np.ndarray  # int64[items]
    candidate_indices: np.ndarray  # int64[items]
    codes: np.ndarray  # int64[items]: the candidate's packed level
    min_count: int  # of the carriers of an item or a conjunction
    levels: np.ndarray  # uint64[candidates, 3, words]: the carriers of all levels, the most frequent last
    is_item: np.ndarray  # bool[candidates, 3], of `levels`

    @classmethod
    def from_candidates(cls, candidates: Candidates, min_count: int) -> "Items":
        """Return the levels of `candidates` that have at least `min_count` carriers."""
        levels = np.array(
            [
                pack_sets(
                    unpack_genotypes(planes, candidates.sample_count) == np.arange(_LEVEL_COUNT)[:, None]
                )
                for planes in candidates.packed_inputs.planes
            ]
        )
        counts = count_members(levels)
        is_level = (candidates.level_indices[:, None] < 0) | (np.arange(_LEVEL_COUNT) == 1)
        is_item = is_level & (counts >= min_count)
        candidate_indices, codes = np.nonzero(is_item)
        order = np.arange(len(levels))[:, None], counts.argsort(1, kind="stable")
        input_indices = candidates.input_indices[candidate_indices]
        return cls(
            levels[is_item], input_indices, candidate_indices, codes, min_count, levels[order], is_item[order]
        )

    def enumerate_conjunctions(self, first_item: int, max_items: int) -> Iterator[Conjunctions]:
        """Yield the frequent conjunctions of up to `max_items` items that start with `first_item`."""
        bitsets = self.bitsets[first_item : first_item + 1]
        return self._extend_conjunctions(
            Conjunctions(np.array([[first_item]]), bitsets, count_members(bitsets)), max_items
        )

    def _extend_conjunctions(self, parents: Conjunctions, max_items: int) -> Iterator[Conjunctions]:
        yield parents
        if parents.items.shape[1] == max_items:
            return
        batch_size = max(_BATCH_WORDS // self.bitsets.size, 1)
        for start in range(0, len(parents.items), batch_size):
            batch = parents.select_rows(slice(start, start + batch_size))
            rows, items = np.nonzero(self.input_indices[batch.items[:, -1], None] < self.input_indices)
            bitsets = batch.bitsets[rows] & self.bitsets[items]
            children = Conjunctions(
                np.column_stack([batch.items[rows], items]), bitsets, count_members(bitsets)
            )
            is_kept = (children.counts >= self.min_count) & (children.counts < batch.counts[rows])
            yield from self._extend_conjunctions(children.select_rows(is_kept), max_items)


def count_members(bitsets: np.ndarray) -> np.ndarray:
    """Return the size of each of `bitsets`."""
    return np.bitwise_count(bitsets).sum(-1, dtype=np.int64)


class PairTables:
    """Scores the cells of the tables of two candidates in all permutations.

    The sums of the most frequent levels follow from the margins, which saves most of the additions.
    """

    def __init__(
        self, levels: np.ndarray, is_item: np.ndarray, min_count: int, residuals: PermutedResiduals
    ) -> None:
        """`levels`, `is_item` and `min_count` are as in `Items`. `residuals` are those of one response."""
        self._levels, self._is_item, self._min_count, self._residuals = levels, is_item, min_count, residuals
        sums = sum_sets(levels.reshape(-1, levels.shape[2]), residuals.blocks)
        self._margins = sums.reshape(len(sums), len(levels), _LEVEL_COUNT, BLOCK_COLUMNS)

    def __len__(self) -> int:
        return len(self._levels)

    def update_maxima(self, index: int, maxima: np.ndarray) -> None:
        """Raise `maxima` to the scores of the frequent item pairs of candidate `index` and later ones."""
        levels, is_item, residuals = self._levels, self._is_item, self._residuals
        batch_size = max(_BATCH_WORDS // (_LEVEL_COUNT * levels[0].size), 1)
        for start in range(index + 1, len(levels), batch_size):
            cells = levels[index, :, None] & levels[start : start + batch_size, None]
            counts = count_members(cells)
            is_rule = (
                is_item[index, :, None]
                & is_item[start : start + batch_size, None]
                & (counts >= self._min_count)
            )
            kept = np.flatnonzero(is_rule.any((1, 2)))
            scaling = residuals.build_scaling(
                (counts * is_rule)[kept].ravel()
            )  # 0 carriers give a score of 0
            update_table_maxima(
                np.ascontiguousarray(cells[kept, :-1, :-1]),
                residuals.blocks,
                np.ascontiguousarray(self._margins[:, index]),
                self._margins.take(start + kept, axis=1),
                scaling.reshape(-1, _LEVEL_COUNT, _LEVEL_COUNT, 2),
                np.empty((_LEVEL_COUNT, _LEVEL_COUNT, BLOCK_COLUMNS), np.int32),
                maxima,
            )


@dataclass(frozen=True)
class RuleScorer:
    items: Items
    responses: list[PermutedResiduals]
    max_items: int

    def score_rules(self, first_item: int) -> TaskState:
        """Score the conjunctions that start with `first_item`, and list those that are not redundant."""
        maxima, records, tested_count = np.zeros(self.responses[0].column_count, np.float32), [], 0
        for conjunctions in self.items.enumerate_conjunctions(first_item, self.max_items):
            tested_count += len(conjunctions.items)
            for response, residuals in enumerate(self.responses):
                sums, _ = residuals.compute_observed_moments(conjunctions.bitsets)
                z = standardize_sums(sums.astype(np.float32), residuals.build_scaling(conjunctions.counts))
                listed = np.abs(z) >= MIN_LISTED_Z
                records.append(
                    self._list_rules(conjunctions.select_rows(listed), response, sums[listed], z[listed])
                )
        for response in range(len(self.responses)):
            self._update_maxima(first_item, response, maxima)
        state = {name: np.concatenate([record[name] for record in records]) for name in records[0]}
        return state | {MAXIMA: maxima, TESTED_COUNT: np.array(tested_count)}

    def _update_maxima(self, first_item: int, response: int, maxima: np.ndarray) -> None:
        """Raise `maxima` to each permutation's greatest score among the rules that start with `first_item`.

        A rule's last two items are a cell of the table of their candidates, among the carriers of the others.
        """
        items, residuals = self.items, self.responses[response]
        bitsets, candidate = items.bitsets[first_item : first_item + 1], items.candidate_indices[first_item]
        sums = join_blocks(sum_sets(bitsets, residuals.blocks))
        (scores,) = standardize_sums(sums, residuals.build_scaling(count_members(bitsets)))
        np.maximum(maxima, np.abs(scores), out=maxima)
        if self.max_items > 1 and first_item == np.searchsorted(items.candidate_indices, candidate):
            self._all_sample_tables[response].update_maxima(candidate, maxima)
        for prefixes in (
            items.enumerate_conjunctions(first_item, self.max_items - 2) if self.max_items > 2 else ()
        ):
            for last_item, bitset in zip(prefixes.items[:, -1], prefixes.bitsets, strict=True):
                later = slice(items.candidate_indices[last_item] + 1, None)
                tables = PairTables(
                    items.levels[later] & bitset, items.is_item[later], items.min_count, residuals
                )
                for index in range(len(tables)):
                    tables.update_maxima(index, maxima)

    @cached_property
    def _all_sample_tables(self) -> list["PairTables"]:
        items = self.items
        return [
            PairTables(items.levels, items.is_item, items.min_count, residuals)
            for residuals in self.responses
        ]

    def _list_rules(self, rules: Conjunctions, response: int, sums: np.ndarray, z: np.ndarray) -> TaskState:
        """A rule is only as strong as its weakest item, tested among the carriers of the other items.

        Otherwise one strong item would make a significant rule with every other item.
        """
        residuals, statistics, length = self.responses[response], np.abs(z), rules.items.shape[1]
        for omitted in range(length if length > 1 else 0):
            bitsets = np.bitwise_and.reduce(
                self.items.bitsets[np.delete(rules.items, omitted, axis=1)], axis=1
            )
            counts = count_members(bitsets)
            fractions = rules.counts / counts
            part_sums, part_sds = residuals.compute_observed_moments(bitsets)
            part_z = standardize_sums(part_sums.astype(np.float32), residuals.build_scaling(counts))
            # The variance of a rare trait is greater among the carriers of a risk item.
            null_sd = np.maximum(part_sds, residuals.sd) * np.sqrt(rules.counts * (1 - fractions))
            item_z = (sums - fractions * part_sums) / np.where(null_sd > 0, null_sd, np.inf)
            statistics = np.minimum(statistics, np.where(np.abs(z) > np.abs(part_z), np.sign(z) * item_z, 0))
        is_listed = statistics >= MIN_LISTED_Z
        items = np.full((len(z), self.max_items), _NO_ITEM)
        items[:, :length] = rules.items
        columns = {"items": items, "response": np.full(len(z), response), "z": z, "statistic": statistics}
        return {name: column[is_listed] for name, column in columns.items()}


class RuleMining(ExploratoryMethod[Study, RuleResults]):
    config_types = (InputConfig, RuleConfig, MaxTestConfig)

    def __init__(self, inputs: InputConfig, options: RuleConfig, test: MaxTestConfig) -> None:
        if inputs.test:
            raise IslandsError('"test" does not apply to association rules; remove it')
        self.inputs, self.options, self.test = inputs, options, test

    def read_data(self) -> Study:
        return read_study(self.inputs)

    def check_data(self, data: Study) -> None:
        check_test_size(
            data.sample_count, self.test.permutations * get_trait_model(data.trait).response_count
        )
        max_items = self._choose_max_items(data)
        if _estimate_work(data, max_items) > _MAX_WORK:
            raise IslandsError(
                f"rules of {max_items} items among {len(data.input_names):,} inputs are too many to test; "
                "lower --max-items, or select inputs with --extract"
            )

    def analyse_data(self, data: Study, task: Task) -> RuleResults:
        comm, max_items = task.comm, self._choose_max_items(data)
        data = select_independent_samples(data)
        if not self.options.max_items and max_items < DEFAULT_MAX_ITEMS:
            logger.info("With this many inputs, --max-items is %d unless it is given.", max_items)
        candidates = comm.share_persistently(lambda: build_candidates(data, self.test.seed))
        min_count = max(math.ceil(self.options.min_support * data.sample_count), MIN_CARRIER_COUNT)
        items = comm.share_persistently(lambda: Items.from_candidates(candidates, min_count))
        if not len(items.bitsets):
            raise IslandsError(f"no input has a level with {min_count:,} samples; lower --min-support")
        adjusted = adjust_trait(task, data, self.test)
        scheme = PermutationScheme(data, adjusted.build_design(data))
        responses = comm.share_persistently(
            lambda: [
                permute_residuals(residuals, np.arange(data.sample_count), scheme.permute_values, self.test)
                for residuals in adjusted.residuals
            ]
        )
        comm.run_once_per_node(lambda: _compile_kernels(items, responses[0]))
        scorer = RuleScorer(items, responses, max_items)
        state = run_max_test(
            task.create_subtask("rules", 0, 1),
            "Testing rules",
            len(items.bitsets),
            scorer.score_rules,
            _rank_rules,
        )

        rules = [row[row != _NO_ITEM] for row in state["items"]]
        values = list_described_values(data)
        summaries = np.empty((len(rules), 3))
        for summary, rule, response in zip(summaries, rules, state["response"], strict=True):
            mask = unpack_sets(np.bitwise_and.reduce(items.bitsets[rule]), data.sample_count)
            summary[:] = mask.sum(), values[response][mask].mean(), values[response][~mask].mean()
        maxima = state[MAXIMA][1 : self.test.permutations + 1]
        return RuleResults(
            null_model=describe_null_model(data, adjusted, scheme.description),
            max_items=max_items,
            tested_count=int(state[TESTED_COUNT]),
            permuted_maxima=maxima,
            items=[dict(_describe_item(data, candidates, items, item) for item in rule) for rule in rules],
            response=state["response"],
            carriers=summaries[:, 0].astype(int),
            carrier_mean=summaries[:, 1],
            other_mean=summaries[:, 2],
            z=state["z"],
            statistic=state["statistic"],
            p_corrected=compute_corrected_p(state["statistic"], maxima),
        )

    def _choose_max_items(self, study: Study) -> int:
        lengths = range(1, DEFAULT_MAX_ITEMS + 1)
        affordable = (length for length in lengths if _estimate_work(study, length) <= _MAX_DEFAULT_WORK)
        return self.options.max_items or max(affordable, default=1)


def _compile_kernels(items: Items, residuals: PermutedResiduals) -> None:
    tables = PairTables(items.levels[:2], items.is_item[:2], items.min_count, residuals)
    tables.update_maxima(0, np.zeros(residuals.column_count, np.float32))


def _estimate_work(study: Study, max_items: int) -> int:
    return (
        sum(math.comb(len(study.input_names), length + 1) for length in range(max_items)) * study.sample_count
    )


def _rank_rules(rules: TaskState) -> np.ndarray:
    return np.lexsort((rules["response"], *rules["items"].T[::-1], -rules["statistic"]))[:MAX_RULE_COUNT]


def _describe_item(study: Study, candidates: Candidates, items: Items, item: int) -> tuple[str, str]:
    """Return the name of the input of `item`, and the label of its level."""
    index, candidate, code = items.input_indices[item], items.candidate_indices[item], items.codes[item]
    name, row = study.input_names[index], candidates.packed_inputs.continuous_rows[candidate]
    if index < study.variant_count:
        return name, study.variants.get_genotype_labels(index)[code]
    if row < 0:
        level = candidates.level_indices[candidate]
        return name, study.non_genetic_inputs.levels[name][code if level < 0 else level]
    low, high = (f"{cut:.4g}" for cut in candidates.cuts[row])
    return name, (f"< {low}", f"{low} to {high}", f"> {high}")[code]
