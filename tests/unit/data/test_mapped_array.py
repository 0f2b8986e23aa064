"""Rows that are written to a file, against the same rows in memory."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from islands.data import mapped_array
from islands.data.mapped_array import MappedArray, RowWriter, select_rows
from islands.errors import IslandsError


@given(st.lists(st.integers(1, 400), min_size=1, max_size=5), st.integers(0, 20_000), st.integers(0, 2**32))
def test_rows_equal_those_in_memory(tmp_path_factory, block_sizes, max_buffer_bytes, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "rows"
    expected = rng.integers(2**32, size=(sum(block_sizes), 2, 3), dtype=np.uint32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapped_array, "MAX_BUFFER_BYTES", max_buffer_bytes)
        writer = RowWriter((2, 3), "uint32", path)
        for block in np.split(expected, np.cumsum(block_sizes)[:-1]):
            writer.append_rows(block)
    array, mask = writer.get_array(), rng.random(len(expected)) < 0.5
    assert isinstance(array, MappedArray) == (expected.nbytes > max_buffer_bytes)
    for indices in (slice(None), slice(3, 3), slice(5, 9), mask, rng.permutation(len(expected))):
        assert np.array_equal(array[indices], expected[indices])
    selected = select_rows(array, np.flatnonzero(mask))
    assert np.array_equal(selected[:], expected[mask])
    assert np.array_equal(pickle.loads(pickle.dumps(selected))[:], expected[mask])


def test_file_that_a_node_cannot_see_is_an_error(tmp_path):
    with pytest.raises(IslandsError, match=r"cannot read .*absent.*every node"):
        MappedArray(tmp_path / "absent", "uint8", (1,), np.arange(1))[:]
