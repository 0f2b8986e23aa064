"""Whether SNPs on one chromosome may tag one untyped variant.

Such tags have main effects given each other, and may appear to interact even if they are uncorrelated.
"""

import numpy as np

from islands.stats.terms import TermEncoder

_MIN_R2, _MIN_CHI_SQUARE = 0.01, 10.83  # p = 0.001
_MAX_DISTANCE, _FLANK_SIZE, _MAX_ADJACENT_DISTANCE = 32, 8, 4  # in SNPs
_MIN_REGION_R2 = 0.1
_MIN_SIGNAL_R2 = 0.05
_MIN_DENSE_R2 = 0.7  # between consecutive SNPs


def is_significant_ld(r2: float, sample_count: int) -> bool:
    """Return whether `r2` between two SNPs in `sample_count` samples shows LD."""
    return r2 >= max(_MIN_R2, _MIN_CHI_SQUARE / sample_count)


def are_in_one_region(encoder: TermEncoder, first: int, second: int) -> bool:
    """Return whether the SNPs `first` and `second` of `encoder` are near, and joined by LD throughout."""
    if _measure_distance(encoder, first, second) > _MAX_DISTANCE:
        return False
    correlations, start, stop = _correlate_window(encoder, first, second)
    r2 = correlations**2
    np.fill_diagonal(r2, 0)
    gap_r2 = float(min(r2[:gap, gap:].max() for gap in range(start + 1, stop + 1)))
    # Each r² is the best of many, so it is halved. A SNP that is in LD with no other tags nothing.
    weakest_r2 = min(gap_r2, float(r2[[start, stop]].max(1).min())) / 2
    return gap_r2 >= _MIN_REGION_R2 and is_significant_ld(weakest_r2, len(encoder.sample_indices))


def may_be_one_signal(encoder: TermEncoder, first: int, second: int) -> bool:
    """Return whether one variant could explain the main effects of the SNPs `first` and `second`.

    It could not if the SNPs between them are dense, as in a cross: one of them would tag the variant well.
    """
    if not are_in_one_region(encoder, first, second):
        return False
    correlations, start, stop = _correlate_window(encoder, first, second)
    if np.median(correlations.diagonal(1)[start:stop] ** 2) >= _MIN_DENSE_R2:
        return False
    common_r2 = float(((correlations[start] * correlations[stop]) ** 2).max())
    return _measure_distance(encoder, first, second) <= _MAX_ADJACENT_DISTANCE or common_r2 >= _MIN_SIGNAL_R2


def list_neighbours(encoder: TermEncoder, candidate: int, radius: int) -> np.ndarray:
    """Return `candidate` and the others of `encoder` within `radius` of it in its LD block."""
    ld_blocks, start = encoder.inputs.candidates.ld_blocks, max(candidate - radius, 0)
    return start + np.flatnonzero(ld_blocks[start : candidate + radius + 1] == ld_blocks[candidate])


def normalize_rows(values: np.ndarray) -> np.ndarray:
    """Center the rows of `values` and scale them to a norm of 1, so that products are correlations."""
    centered = values - values.mean(1, keepdims=True)
    return centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-6)


def _measure_distance(encoder: TermEncoder, first: int, second: int) -> float:
    """Return the number of SNPs from the candidate `first` to `second`."""
    return abs(first - second) / encoder.inputs.candidates.variants_per_snp


def _correlate_window(encoder: TermEncoder, first: int, second: int) -> tuple[np.ndarray, int, int]:
    """Return the correlations of the candidates around `first` and `second`, and the two's sorted rows."""
    first, second = sorted((first, second))
    start, stop = max(first - _FLANK_SIZE, 0), min(second + _FLANK_SIZE + 1, len(encoder.inputs.candidates))
    values = normalize_rows(encoder.read_values(np.arange(start, stop)))
    return values @ values.T, first - start, second - start
