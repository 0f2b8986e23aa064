"""An array that each node's ranks compute together, in their shared memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod

import numpy as np

from islands.parallel.checkpoint import Task

_BLOCK_BYTES = 1 << 24  # Python handles signals between blocks


@contextmanager
def fill_on_node(
    task: Task, label: str, shape: tuple[int, ...], fill_rows: Callable[[int, np.ndarray], None]
) -> Iterator[np.ndarray]:
    """Yield a uint32 array of `shape`, of which each node has one copy. All ranks of `task` must call this.

    `fill_rows(start, rows)` sets `rows`, the array's rows from `start`, under the progress `label`.
    """
    comm, row_byte_count = task.comm, 4 * prod(shape[1:])
    block_size = max(_BLOCK_BYTES // row_byte_count, 1)

    def fill_local_rows(memory: np.ndarray) -> None:
        array = memory.view(np.uint32).reshape(shape)
        with task.open_bar(label) as update_bar:
            for start in range(comm.node_rank * block_size, len(array), comm.node_size * block_size):
                fill_rows(start, array[start : start + block_size])
                update_bar((start + block_size) / len(array))

    with comm.allocate_on_node(shape[0] * row_byte_count, fill_local_rows) as memory:
        yield memory.view(np.uint32).reshape(shape)
