"""The highest-scoring sets of each fold. Ties go to the smaller key, so merging is order-independent."""

from collections.abc import Sequence

import numpy as np

from islands.kernels.exhaustive import TopKHeap

EMPTY_KEY = np.iinfo(np.int64).max  # marks an unused heap entry


def create_heap(fold_count: int, top_k: int) -> TopKHeap:
    """Create an empty heap of `top_k` entries for each of `fold_count` folds."""
    shape = (fold_count, top_k)
    return TopKHeap(np.full(shape, -np.inf, np.float32), np.full(shape, EMPTY_KEY))


def merge_heaps(heaps: Sequence[TopKHeap], top_k: int) -> TopKHeap:
    """Return the `top_k` best entries of `heaps`, sorted worst first, which is also a valid heap."""
    gain, key = (np.concatenate(arrays, axis=1) for arrays in zip(*heaps, strict=True))
    indices = np.lexsort((-key, gain))[:, -top_k:]
    return TopKHeap(np.take_along_axis(gain, indices, 1).copy(), np.take_along_axis(key, indices, 1).copy())


def split_heap(heap: TopKHeap, response_count: int) -> list[TopKHeap]:
    """Return a view of the folds of each of the `response_count` responses of `heap`."""
    return [*map(TopKHeap, *(np.split(array, response_count) for array in heap))]
