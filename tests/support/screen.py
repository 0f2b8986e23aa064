"""Runs the exhaustive screen without its driver."""

import numpy as np

from islands.screen.cpu import CpuScorer
from islands.screen.enumeration import SetEnumeration
from islands.screen.top_k import create_heap, merge_heaps
from islands.stats.set_space import SetSpace


def enumerate_all_sets(genotypes, order):
    return SetEnumeration(SetSpace.create_complete(np.arange(len(genotypes.inputs))), order)


def score_all_sets(genotypes, enumeration, top_k, scorer=None, rank=0, rank_count=1):
    """Return the sorted heap of the `top_k` best sets of `enumeration` that `rank` scores with `scorer`."""
    heap = create_heap(len(genotypes.held_out_segments), top_k)
    prefixes = enumeration.list_prefixes(range(rank, enumeration.batch_count, rank_count))
    (scorer or CpuScorer([genotypes], enumeration.order)).score_sets(prefixes, heap)
    return merge_heaps([heap], top_k)
