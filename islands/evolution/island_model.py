"""Distributes the demes of all folds over the ranks, and runs their migration."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from islands.evolution.deme import (
    create_deme,
    insert_migrants,
    pack_deme,
    pack_individuals,
    rank_individuals,
    unpack_deme,
)
from islands.kernels.generations import Deme
from islands.kernels.genomes import INDIVIDUAL, WORST_FITNESS
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.communicator import Communicator
from islands.random_streams import Stream, create_rng_state


class DemeEvolver(Protocol):
    """The part of an evolutionary search that depends on the genome and the fitness function."""

    def evolve_deme(self, deme: Deme, fold_index: int, deme_index: int, start: int, stop: int) -> None:
        """Run generations `start` to `stop` - 1 of `deme`, which is deme `deme_index` of fold `fold_index`.

        Generation 0 initializes the population.
        """

    def is_optimal(self, fitness: np.ndarray) -> np.ndarray:
        """Return a mask of the values in `fitness` that cannot be improved, which stop a fold early."""

    def check_best_individuals(self, individuals: np.ndarray) -> None:
        """Raise IslandsError if `individuals`, the final best of each fold, are not a usable result."""


@dataclass(frozen=True)
class IslandConfig:
    fold_count: int  # folds evolve independently
    deme_count: int  # per fold
    population_size: int  # per deme
    generation_count: int  # after generation 0
    migration_interval: int  # in generations
    seed: int
    is_generation_slow: bool = False  # if so, a checkpoint may fall between the folds of a generation


class IslandModel:
    """An island is one deme of one fold. All ranks must call each method.

    Island `fold_index * deme_count + deme_index` is on rank `island_index % rank_count`, so with one rank
    per deme, each rank holds the same deme of every fold.
    """

    def __init__(
        self, comm: Communicator, evolver: DemeEvolver, config: IslandConfig, stream_key: tuple[int, ...]
    ) -> None:
        """`stream_key` distinguishes the random streams of this search from those of the run's others."""
        self.comm, self.evolver, self.config = comm, evolver, config
        self._island_count = config.fold_count * config.deme_count
        self.islands: dict[int, Deme] = {
            island_index: create_deme(
                config.population_size,
                config.generation_count,
                create_rng_state(
                    config.seed, Stream.DEME, *stream_key, *divmod(island_index, config.deme_count)
                ),
            )
            for island_index in comm.get_local_indices(0, self._island_count)
        }
        self._solved_mask = np.zeros(config.fold_count, bool)

    def evolve(self, task: Task) -> TaskState:
        """Run all generations, resuming from the checkpoint of `task` if it has one.

        The root rank gets "best_individuals" (one per fold, packed) and "fitness"
        [folds, demes, generations + 1]. The other ranks get an empty state.
        """
        config = self.config
        self._restore_snapshot(task)
        busy_fold_count = min(-(-self.comm.size // config.deme_count), config.fold_count)
        task.run_batches(
            "Evolving",
            (config.generation_count + 1) * config.fold_count,
            self._run_steps,
            self._create_snapshot,
            min_batch_size=busy_fold_count if config.is_generation_slow else config.fold_count,
        )
        best_by_fold = np.array([best[rank_individuals(best)[0]] for best in self._gather_best_individuals()])
        self.evolver.check_best_individuals(best_by_fold)
        histories = self._gather_on_root([deme.history for deme in self.islands.values()])
        if not histories:
            return {}
        return {
            "best_individuals": pack_individuals(best_by_fold),
            "fitness": np.reshape(histories, (config.fold_count, config.deme_count, -1)),
        }

    def migrate(self) -> None:
        """Send each deme's best individual so far to every other deme of its fold."""
        best_individuals = self._gather_best_individuals()
        for island_index, deme in self.islands.items():
            fold_index, deme_index = divmod(island_index, self.config.deme_count)
            migrants = np.delete(best_individuals[fold_index], deme_index)
            # A deme may have no valid individual yet.
            insert_migrants(deme, migrants[migrants["fitness"] > WORST_FITNESS])
        self._solved_mask[:] = self.evolver.is_optimal(best_individuals["fitness"]).any(1)

    def _run_steps(self, start: int, stop: int) -> None:
        """Step `generation * fold_count + fold_index` is one generation of that fold's demes."""
        interval, fold_count = self.config.migration_interval, self.config.fold_count
        while start < stop and not self._solved_mask.all():
            migration_generation = max(-(-(start // fold_count) // interval), 1) * interval
            migration_step = (migration_generation + 1) * fold_count  # migration precedes it
            end = min(stop, migration_step)
            for island_index, deme in self.islands.items():
                fold_index, deme_index = divmod(island_index, self.config.deme_count)
                first, last = (-((fold_index - step) // fold_count) for step in (start, end))
                if first < last and not self._solved_mask[fold_index]:
                    self.evolver.evolve_deme(deme, fold_index, deme_index, first, last)
            if end == migration_step and migration_generation < self.config.generation_count:
                self.migrate()
            start = end

    def _gather_best_individuals(self) -> np.ndarray:
        """Return INDIVIDUAL[folds, demes] on every rank."""
        local_best = np.zeros(-(-self._island_count // self.comm.size), INDIVIDUAL)
        for index, deme in enumerate(self.islands.values()):
            local_best[index] = deme.best[0]
        by_island = self.comm.all_gather(local_best).T.ravel()[: self._island_count]
        return by_island.reshape(self.config.fold_count, self.config.deme_count)

    def _gather_on_root(self, local_arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Return one array per island, in island order, on the root rank, and an empty list elsewhere."""
        by_rank, rank_count = self.comm.gather(local_arrays), self.comm.size
        if not by_rank:
            return []
        return [by_rank[index % rank_count][index // rank_count] for index in range(self._island_count)]

    def _create_snapshot(self) -> TaskState:
        packed_demes = self._gather_on_root([pack_deme(deme) for deme in self.islands.values()])
        if not packed_demes:
            return {}
        return {
            "islands": np.concatenate(packed_demes),
            "ends": np.cumsum([len(packed) for packed in packed_demes]),
            "solved": self._solved_mask,
        }

    def _restore_snapshot(self, task: Task) -> None:
        def split_by_rank() -> list[tuple[list[np.ndarray], np.ndarray]]:
            snapshot, rank_count = task.get_saved_state(), self.comm.size
            packed_demes = np.split(snapshot["islands"], snapshot["ends"][:-1]) if snapshot else []
            solved_mask = snapshot.get("solved", self._solved_mask)
            return [(packed_demes[rank::rank_count], solved_mask) for rank in range(rank_count)]

        packed_demes, self._solved_mask[:] = self.comm.scatter(split_by_rank)
        for deme, packed in zip(self.islands.values(), packed_demes, strict=False):
            unpack_deme(packed, deme)
