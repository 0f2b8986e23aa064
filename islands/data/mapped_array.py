"""Arrays that are too large to keep in memory: written row by row to a file, and read through a mapping."""

import mmap
import os
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from islands.atomic_write import translate_write_errors
from islands.errors import IslandsError

MAX_BUFFER_BYTES = 1 << 26  # a smaller array stays in memory
_HUGE_PAGE_BYTES = 1 << 21  # a page fault may map this much around its address


@dataclass(frozen=True)
class MappedArray:
    """The rows `row_indices` of the file `path`. A pickle holds the path, which every node must see."""

    path: Path
    dtype: str
    row_shape: tuple[int, ...]
    row_indices: np.ndarray

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, indices: slice | np.ndarray) -> np.ndarray:
        """Return a copy of the rows `indices`. Their pages are unmapped, so the system can reclaim them."""
        rows = self.row_indices[indices]
        array = np.frombuffer(self._mapping, self.dtype).reshape(-1, *self.row_shape)
        values = array[rows]
        if rows.size:
            start, stop = int(rows.min()) * array.strides[0], (int(rows.max()) + 1) * array.strides[0]
            start -= start % _HUGE_PAGE_BYTES
            self._mapping.madvise(mmap.MADV_DONTNEED, start, stop - start + _HUGE_PAGE_BYTES)
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedArray, (self.path, self.dtype, self.row_shape, self.row_indices)

    @cached_property
    def _mapping(self) -> mmap.mmap:
        try:
            with self.path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise IslandsError(
                f"cannot read {self.path}: {error.strerror}; put --out on a file system that every node sees"
            ) from None


RowArray = np.ndarray | MappedArray


def select_rows(array: RowArray, indices: np.ndarray) -> RowArray:
    """Return the rows `indices` of `array`. Those of a file stay in it."""
    if isinstance(array, MappedArray):
        return replace(array, row_indices=array.row_indices[indices])
    return array[indices]


class RowWriter:
    """Collects rows of `row_shape` and `dtype`: in memory or, past `MAX_BUFFER_BYTES`, in any file `path`."""

    def __init__(self, row_shape: tuple[int, ...], dtype: str, path: Path | None) -> None:
        self._row_shape, self._dtype, self._path = row_shape, dtype, path
        self._buffer = bytearray()  # grows in place; concatenating blocks would double the peak memory
        self._written_byte_count = 0

    def __len__(self) -> int:
        row_byte_count = prod(self._row_shape) * np.dtype(self._dtype).itemsize
        return (self._written_byte_count + len(self._buffer)) // row_byte_count

    def append_rows(self, rows: np.ndarray) -> None:
        """Append `rows`, [rows, *row_shape]."""
        self._buffer += np.ascontiguousarray(rows).data
        if self._path and len(self._buffer) > MAX_BUFFER_BYTES:
            self._flush_buffer(self._path)

    def get_array(self) -> RowArray:
        """Return the rows so far. No row can be appended while the result is referenced."""
        if not (self._path and self._written_byte_count):
            return np.frombuffer(self._buffer, self._dtype).reshape(-1, *self._row_shape)
        self._flush_buffer(self._path)
        return MappedArray(self._path, self._dtype, self._row_shape, np.arange(len(self)))

    def _flush_buffer(self, path: Path) -> None:
        with translate_write_errors(path):
            if not self._written_byte_count:
                path.unlink(missing_ok=True)  # truncating it would crash a process that has it mapped
                path.touch(0o600)
            with path.open("ab") as file:
                file.write(self._buffer)
                file.flush()
                os.fsync(file.fileno())
        self._written_byte_count += len(self._buffer)
        self._buffer = bytearray()
