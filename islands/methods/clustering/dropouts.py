"""Zeros that stand for undetected values. Each gene that has some would split the samples in two."""

import numpy as np
from scipy.special import ndtri

from islands.methods.clustering.null_clouds import standardize_columns

_MIN_GAP, _MIN_STD = 2.5, 0.5  # the gap from 0 to a gene's other values is in their standard deviations
_REFERENCE_GENE_COUNT = 500  # the most variable
_ALPHA = 1e-4  # over all pairs of genes; small, since the correlations of rare zeros have long tails


def impute_dropouts(values: np.ndarray) -> np.ndarray:
    """Replace by their gene's mean the zeros of `values`[samples, genes], on a log scale, that are dropouts.

    Those are far below the gene's other values. The zeros of a gene that a class does not express are too,
    but they correlate with other genes.
    """
    is_zero = values == 0
    if values.min() < 0 or not is_zero.any():
        return values
    detected = np.ma.array(values, mask=is_zero)
    means, stds = detected.mean(0).filled(0), detected.std(0).filled(0)
    genes = np.flatnonzero(is_zero.any(0) & (means > _MIN_GAP * np.maximum(stds, _MIN_STD)))
    references = np.argsort(-values.var(0), kind="stable")[:_REFERENCE_GENE_COUNT]
    patterns = standardize_columns(is_zero[:, genes].astype(float))
    correlations = patterns.T @ standardize_columns(values[:, references]) / len(values)
    correlations[genes[:, None] == references] = 0
    threshold = np.tanh(-ndtri(_ALPHA / max(correlations.size, 1) / 2) / np.sqrt(max(len(values) - 3, 1)))
    has_dropouts = np.isin(np.arange(len(means)), genes[abs(correlations).max(1) < threshold])
    return np.where(is_zero & has_dropouts, means, values)
