"""Spatial clustering, after Molitor et al. (2003): each haplotype takes the risk of its nearest centre.

The risks are integrated out in a normal approximation, and the centres are drawn from their prior. That
gives a Bayes factor for each marker with no Markov chain, and so one for every permutation too.
"""

from itertools import accumulate

import numpy as np

from islands.methods.haplotypes.scanner import MAX_CLUSTERED_COUNT, CarrierSets, Scanner, Window
from islands.random_streams import Stream, create_rng
from islands.stats.carrier_scores import pack_labels

FLANK_MARKER_COUNT = 3
PARTITION_COUNT = 60
MAX_CENTRE_COUNT = 7
PRIOR_SD = 0.3  # of a cluster's mean residual, in standard deviations

_CENTRE_COUNTS = 2 + np.arange(PARTITION_COUNT) % (MAX_CENTRE_COUNT - 1)
_FIRST_CLUSTERS = _CENTRE_COUNTS.cumsum() - _CENTRE_COUNTS
_PARTITIONS = np.arange(PARTITION_COUNT).repeat(_CENTRE_COUNTS)  # of each cluster


def measure_shared_lengths(window: Window, locus: int) -> np.ndarray:
    """Return [distinct, distinct]: the length in `window` of the match around the marker `locus`."""
    matches, centre = window.compare_alleles(), locus - window.markers.start
    lengths = np.zeros(matches.shape[1:], np.int8)
    for flank in (matches[centre::-1], matches[centre:]):
        for is_shared in accumulate(flank, np.logical_and):
            lengths += is_shared
    return lengths


class SpatialScanner(Scanner):
    statistic_name = "log Bayes factor against one cluster"

    def score_locus(self, locus: int) -> np.ndarray:
        (window, bitsets), residuals = self._draw_clusters(locus), self.chromosome.residuals
        counts = window.count_carriers(bitsets)
        precision_ratios = 1 + counts * PRIOR_SD**2
        scaling = residuals.build_scaling(counts, residuals.sd * np.sqrt(2 * precision_ratios) / PRIOR_SD)
        log_factors = window.sum_chi_squares(bitsets, scaling, _PARTITIONS, PARTITION_COUNT)
        log_factors -= np.bincount(_PARTITIONS, np.log(precision_ratios))[:, None] / 2
        greatest = log_factors.max(0)
        one_cluster = -np.log1p(residuals.row_count * PRIOR_SD**2) / 2
        return greatest + np.log(np.exp(log_factors - greatest).mean(0)) - one_cluster

    def list_sets(self, locus: int) -> CarrierSets:
        window, bitsets = self._draw_clusters(locus)
        return window.expand_sets(bitsets)

    def _draw_clusters(self, locus: int) -> tuple[Window, np.ndarray]:
        """Return the clusters of all partitions. A haplotype equally near two centres joins the first.

        All loci take the same haplotypes as centres, so that the draw's noise does not move the peak.
        """
        window = self.chromosome.create_window(
            locus - FLANK_MARKER_COUNT, locus + FLANK_MARKER_COUNT + 1, MAX_CLUSTERED_COUNT
        )
        rng = create_rng(self.chromosome.seed, Stream.HAPLOTYPE_CENTRES)
        centres = rng.choice(window.labels, (PARTITION_COUNT, MAX_CENTRE_COUNT)).clip(0)
        is_used = np.arange(MAX_CENTRE_COUNT) < _CENTRE_COUNTS[:, None]
        lengths = np.where(is_used[:, :, None], measure_shared_lengths(window, locus)[centres], -1)
        return window, pack_labels(_FIRST_CLUSTERS[:, None] + lengths.argmax(1), _CENTRE_COUNTS.sum())
