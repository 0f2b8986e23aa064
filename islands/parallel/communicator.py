"""Collective operations. This is the only module that imports mpi4py, and only under a launcher."""

import functools
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from islands.errors import IslandsError
from islands.parallel.launcher_env import get_launched_rank_count, is_launched
from islands.parallel.shared_memory import MPICH_BYTES_PER_RANK, check_shared_memory
from islands.parallel.signals import RunInterrupted, call_abortably

Value = TypeVar("Value")

_CACHE_LINE_BYTES = 64
_BROADCAST_BLOCK_BYTES = 1 << 30  # MPI counts are 32-bit


class Communicator:
    """Wraps the mpi4py communicator `mpi_comm`, or represents a single process if that is None.

    Methods that communicate are collective. An IslandsError or a RunInterrupted from a callback is raised on
    all ranks. A callback that computes a value is abortable, as in `call_abortably`.
    """

    def __init__(self, mpi_comm: Any = None) -> None:
        self._comm = mpi_comm if mpi_comm is not None and mpi_comm.size > 1 else None
        self.rank: int = mpi_comm.rank if self._comm else 0
        self.size: int = mpi_comm.size if self._comm else 1
        self.is_root = self.rank == 0
        self.node_rank, self.node_size = 0, 1  # among the ranks that share memory
        if self._comm:
            from mpi4py import MPI
            from mpi4py.util import pkl5

            self._mpi = MPI
            self._large_message_comm = pkl5.Intracomm(mpi_comm)  # a checkpoint's demes may exceed 2 GB
            self._node_comm = mpi_comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
            self.node_rank, self.node_size = self._node_comm.rank, self._node_comm.size
            self._is_node_root = self.node_rank == 0
            self._internode_comm = mpi_comm.Split(0 if self._is_node_root else MPI.UNDEFINED, self.rank)

    def get_local_indices(self, start: int, stop: int) -> range:
        """Return this rank's round-robin subset of the indices from `start` up to `stop`."""
        return range(start + (self.rank - start) % self.size, stop, self.size)

    def run_on_root(self, function: Callable[[], Value]) -> Value | None:
        """Call `function` on the root. Return its result there, and None on the other ranks."""
        result = error = None
        try:
            result = function() if self.is_root else None
        except (IslandsError, RunInterrupted) as root_error:
            error = root_error
        if self._comm:
            error = self._comm.bcast(error)
        if error:
            raise error
        return result

    def broadcast_from_root(self, function: Callable[[], Value]) -> Value:
        """Call `function` on the root, and return its result on all ranks."""
        result: Any = self.run_on_root(lambda: call_abortably(function))
        return self._comm.bcast(result) if self._comm else result

    def scatter(self, create_values: Callable[[], list[Value]]) -> Value:
        """Call `create_values` on the root, and return the element at this rank's index."""
        values: Any = self.run_on_root(create_values)
        return self._large_message_comm.scatter(values) if self._comm else values[0]

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's `value` on the root, and an empty list on the other ranks."""
        return (self._large_message_comm.gather(value) or []) if self._comm else [value]

    def all_gather(self, buffer: np.ndarray) -> np.ndarray:
        """Stack every rank's `buffer`, all of one shape, into an array of shape [ranks, ...]."""
        if not self._comm:
            return buffer[None]
        gathered = np.empty((self.size, *buffer.shape), buffer.dtype)
        self._comm.Allgather(buffer.view(np.uint8), gathered.view(np.uint8))
        return gathered

    def allreduce_max(self, *values: float) -> list[float]:
        """Return the maximum over ranks of each of `values`."""
        maxima = np.array(values, float)
        if self._comm:
            self._comm.Allreduce(self._mpi.IN_PLACE, maxima, self._mpi.MAX)
        return maxima.tolist()

    def run_once_per_node(self, function: Callable[[], object]) -> None:
        """Call `function` on the root, then on one rank of each other node.

        The order lets it fill a cache whether or not the nodes share a file system.
        """
        self.run_on_root(function)
        if self._comm:
            self._run_on_selected_ranks(function, self._is_node_root and not self.is_root)

    def run_on_all(self, function: Callable[[], object]) -> None:
        """Call `function` abortably on every rank."""
        self._run_on_selected_ranks(lambda: call_abortably(function), True)

    def _run_on_selected_ranks(self, function: Callable[[], object], is_selected: bool) -> None:
        local_error = None
        try:
            if is_selected:
                function()
        except (IslandsError, RunInterrupted) as error:
            local_error = error
        errors = self._comm.allgather(local_error) if self._comm else [local_error]
        if first_error := next(filter(None, errors), None):
            raise first_error

    @contextmanager
    def share_on_node(self, create_value: Callable[[], Value]) -> Iterator[Value]:
        """Yield the root's result of `create_value`. Its arrays are in shared memory, freed on exit."""
        value, window = self._copy_to_shared_window(create_value)
        yield value
        if window:  # skipped after an exception: Free is collective, and other ranks may not have raised
            window.Free()

    @contextmanager
    def allocate_on_node(self, byte_count: int, fill: Callable[[np.ndarray], None]) -> Iterator[np.ndarray]:
        """Yield `byte_count` aligned bytes of shared memory, after each rank has called `fill` on them."""
        memory, window = self._allocate_window(byte_count)
        self.run_on_all(lambda: fill(memory))
        if window:
            window.Fence()
        yield memory
        if window:
            window.Free()

    def share_persistently(self, create_value: Callable[[], Value]) -> Value:
        """Return the root's result of `create_value`. Its arrays stay in shared memory until exit."""
        return self._copy_to_shared_window(create_value)[0]

    def _copy_to_shared_window(self, create_value: Callable[[], Value]) -> tuple[Value, Any]:
        if not self._comm:
            return call_abortably(create_value), None
        buffers: list[pickle.PickleBuffer] = []  # out-of-band array data, on the root only

        def serialize_value() -> tuple[bytes, list[int]]:
            pickled = pickle.dumps(create_value(), protocol=5, buffer_callback=buffers.append)
            return pickled, [buffer.raw().nbytes for buffer in buffers]

        pickled, sizes = self.broadcast_from_root(serialize_value)
        offsets = [0, *itertools.accumulate(size + -size % _CACHE_LINE_BYTES for size in sizes)]
        memory, window = self._allocate_window(offsets[-1])
        views = [memory[offset : offset + size] for offset, size in zip(offsets, sizes, strict=False)]
        for view, buffer in zip(views, buffers, strict=False):
            view[:] = buffer.raw()
        if self._is_node_root:
            for offset in range(0, len(memory), _BROADCAST_BLOCK_BYTES):
                self._internode_comm.Bcast(memory[offset : offset + _BROADCAST_BLOCK_BYTES])
        window.Fence()
        return pickle.loads(pickled, buffers=views), window

    def _allocate_window(self, byte_count: int) -> tuple[np.ndarray, Any]:
        """Return `byte_count` bytes that start a cache line, and their MPI window, if any."""
        size = byte_count + _CACHE_LINE_BYTES
        if not self._comm:
            memory = np.empty(size, np.uint8)
            return memory[-memory.ctypes.data % _CACHE_LINE_BYTES :][:byte_count], None
        self._run_on_selected_ranks(
            lambda: check_shared_memory(size, self.node_size), self._is_node_root and self.node_size > 1
        )
        window = self._mpi.Win.Allocate_shared(size if self._is_node_root else 0, comm=self._node_comm)
        memory = np.asarray(window.Shared_query(0)[0], np.uint8)
        padding = self._node_comm.bcast(-memory.ctypes.data % _CACHE_LINE_BYTES)
        window.Fence()
        return memory[padding:][:byte_count], window

    def is_mpi_error(self, error: Exception) -> bool:
        """Return whether MPI raised `error`, as it may after another rank is killed."""
        return bool(self._comm) and isinstance(error, self._mpi.Exception)

    def abort(self) -> None:
        """Terminate all ranks, after a failure on this rank alone."""
        if self._comm:
            self._comm.Abort(1)


@functools.cache
def get_communicator() -> Communicator:
    """Return the communicator of all launched ranks, initializing MPI on the first call."""
    launched_count = get_launched_rank_count()
    if not is_launched() and "mpi4py.MPI" not in sys.modules:
        return Communicator()
    local_rank_count = int(os.environ.get("MPI_LOCALNRANKS", "1"))
    if local_rank_count > 1 and "mpi4py.MPI" not in sys.modules:  # MPICH's MPI_Init maps its buffers
        check_shared_memory(local_rank_count * MPICH_BYTES_PER_RANK, local_rank_count)
    if local_rank_count > (os.cpu_count() or 1):
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # MPICH ranks busy-wait by default
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)  # the library is inspected before MPI_Init
        from mpi4py import MPI
    except RuntimeError:
        if launched_count == 1:
            return Communicator()
        raise IslandsError(
            f"{launched_count} processes were launched, but there is no MPI library; "
            'load your site\'s MPI module, or on a laptop pip install ".[mpich]"'
        ) from None
    if not MPI.Is_initialized() and not _is_pmix_unsupported(MPI.Get_library_version()):
        MPI.Init_thread()
    comm = Communicator(MPI.COMM_WORLD if MPI.Is_initialized() else None)
    if comm.size == 1 and launched_count > 1:
        raise IslandsError(
            f"{launched_count} processes were launched, but MPI_COMM_WORLD has size 1: the launcher does not "
            f"match the MPI library ({MPI.get_vendor()[0]}); use that library's own mpirun, or "
            "srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI"
        )
    return comm


def _is_pmix_unsupported(library_version: str) -> bool:
    """Detect an MPICH built without PMIx under a PMIx launcher, where MPI_Init would abort."""
    return (
        "PMIX_NAMESPACE" in os.environ
        and "MPICH configure" in library_version
        and "pmix" not in library_version.lower()
    )
