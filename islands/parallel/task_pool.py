"""Distributes independent tasks over the ranks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from islands.errors import IslandsError
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.parallel.signals import RunInterrupted, call_abortably
from islands.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

SAVE_INTERVAL_SECONDS = 10.0


def distribute_tasks(
    items: Sequence[Item],
    process_item: Callable[[Item], Result],
    save_results: Callable[[list[Result]], None],
    label: str,
    comm: Communicator,
    progress: Progress,
) -> None:
    """Call `process_item` for each of `items`, each on one rank of `comm`, under `label` in `progress`.

    The root calls `save_results` with all results so far: periodically, at the end, and on any stop.
    """
    results: list[Result] = []

    def collect_results(rank_outputs: list[tuple[list[Result], IslandsError | None]]) -> None:
        results.extend(result for rank_results, _ in rank_outputs for result in rank_results)
        errors = [error for _, error in rank_outputs if error]
        if errors:
            save_results(results)
            raise errors[0]

    def process_batch(start: int, stop: int) -> None:
        local_results, local_error = [], None
        try:
            with suppress(RunInterrupted):  # all ranks stop together at the next synchronization
                for index in comm.get_local_indices(start, stop):
                    local_results.append(call_abortably(partial(process_item, items[index])))
        except IslandsError as error:
            local_error = error
        rank_outputs = comm.gather((local_results, local_error))
        comm.run_on_root(lambda: collect_results(rank_outputs))

    checkpoints = CheckpointManager(
        comm, progress, save=lambda *_: save_results(results), save_interval=SAVE_INTERVAL_SECONDS
    )
    checkpoints.create_task(label).run_batches(
        label, len(items), process_batch, dict, min_batch_size=comm.size
    )
    comm.run_on_root(lambda: save_results(results))
