"""Independent items of a task, divided over the ranks."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.signals import RunInterrupted

Item = TypeVar("Item")
Value = TypeVar("Value")


def map_items(
    task: Task, label: str, item_count: int, compute: Callable[[int], TaskState]
) -> list[TaskState]:
    """Return `compute(index)` for `item_count` indices, as the checkpointed `task` with the progress `label`.

    Each item is computed once, on one rank. All ranks must call this, and all get the results.
    """

    def compute_all(subtask: Task) -> TaskState:
        comm, arrays = subtask.comm, dict(subtask.get_saved_state())

        # An aborted batch leaves the items that some ranks completed.
        saved_keys = comm.broadcast_from_root(lambda: {key.split(" ", 1)[0] for key in arrays})

        def compute_batch(start: int, stop: int) -> None:
            local_arrays: TaskState = {}

            def compute_local_items() -> None:
                for index in comm.get_local_indices(start, stop):
                    if str(index) not in saved_keys:
                        local_arrays.update(
                            {f"{index} {name}": array for name, array in compute(index).items()}
                        )

            try:
                comm.run_on_all(compute_local_items)
            except RunInterrupted:
                collect_arrays(local_arrays)
                raise
            collect_arrays(local_arrays)

        def collect_arrays(local_arrays: TaskState) -> None:
            for rank_arrays in comm.gather(local_arrays):
                arrays.update(rank_arrays)

        subtask.run_batches(label, item_count, compute_batch, lambda: arrays, min_batch_size=comm.size)
        arrays.pop("done", None)
        return arrays

    items: list[TaskState] = [{} for _ in range(item_count)]
    for key, array in task.run_cached(compute_all).items():
        index, name = key.split(" ", 1)
        items[int(index)][name] = array
    return items


def share_items(
    task: Task, label: str, items: Sequence[Item], compute: Callable[[Item], Value]
) -> AbstractContextManager[list[Value]]:
    """Share `compute(item)` for each of `items`, as `share_on_node` does, with the progress `label`.

    Each is computed on one rank of `task`, all of which must call this. Nothing is checkpointed.
    """
    comm, local_values = task.comm, {}

    def compute_local_items() -> None:
        with task.open_bar(label) as update_bar:
            for index in comm.get_local_indices(0, len(items)):
                local_values[index] = compute(items[index])
                update_bar((index + comm.size) / len(items))

    comm.run_on_all(compute_local_items)
    values = ChainMap(*comm.gather(local_values))
    return comm.share_on_node(lambda: [values[index] for index in range(len(items))])
