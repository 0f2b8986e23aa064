"""Features of the random effects: standardised inputs, and seeded random features for epistasis."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islands.data.genotype_store import GenotypeStore, count_levels, unpack_genotypes
from islands.preprocessing.candidates import Candidates

_BLOCK_VALUE_COUNT = 1 << 23  # values that are unpacked at once
_MIN_STD = 1e-6


class StandardizedInputs:
    """The imputed `candidates` as numbers, standardised over all samples. It uses no trait.

    A SNP takes its dosages from `genotypes` where that has them, and is scaled as its best-guess calls are.
    """

    def __init__(self, candidates: Candidates, genotypes: GenotypeStore | None = None) -> None:
        self.candidates, self._genotypes = candidates, genotypes

    @cached_property
    def moments(self) -> np.ndarray:
        """float64[2, candidates]: the mean and standard deviation of the packed values."""
        packed, sample_count = self.candidates.packed_inputs, self.candidates.sample_count
        ones, twos = count_levels(packed.planes).T / sample_count
        means = ones + 2 * twos
        stds = np.sqrt(np.maximum(ones + 4 * twos - means**2, _MIN_STD**2))
        is_continuous = packed.continuous_rows >= 0  # packed in standardised form
        return np.array([np.where(is_continuous, 0, means), np.where(is_continuous, 1, stds)])

    def read_values(self, indices: np.ndarray) -> np.ndarray:
        """Return the candidates `indices` as float32[indices, samples]."""
        packed, sample_count = self.candidates.packed_inputs, self.candidates.sample_count
        values = unpack_genotypes(packed.planes[indices], sample_count).astype(np.float32)
        rows = packed.continuous_rows[indices]
        values[rows >= 0] = packed.continuous_values[rows[rows >= 0], :sample_count]
        if self._genotypes is not None and self._genotypes.has_dosages:
            is_snp = indices < len(self._genotypes.variants.name)
            dosages = self._genotypes.read_dosages(indices[is_snp])
            values[is_snp] = np.where(np.isnan(dosages), values[is_snp], dosages)
        means, stds = self.moments[:, indices, None].astype(np.float32)
        values -= means
        values /= stds
        return values

    def iterate_blocks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Yield `read_values` for consecutive parts of `indices`, each of bounded size."""
        block_size = max(_BLOCK_VALUE_COUNT // self.candidates.sample_count, 1)
        for start in range(0, len(indices), block_size):
            yield self.read_values(indices[start : start + block_size])


class RandomFeatures(NamedTuple):
    """Random Fourier features, whose products approximate a Gaussian kernel.

    A model that uses them stores a seed and weights, where an exact kernel would need the genotypes.
    """

    indices: np.ndarray  # the inputs
    scales: np.ndarray  # of each standardised input; their squares sum to the variance of a projection
    direction: np.ndarray  # weights of an additive score, which each projection includes with a random sign
    seed: int
    feature_count: int
    phase_step: float  # between consecutive features; 0 leaves only interactions of even order

    def compute_values(self, input_values: np.ndarray) -> np.ndarray:
        """Return float32[features, samples] from the standardised `input_values`, [indices, samples]."""
        # NumPy guarantees a bit generator's raw stream across versions, but not its distributions'.
        sign_count = self.feature_count * (len(self.indices) + 1)
        words = np.random.PCG64(self.seed).random_raw(-(-sign_count // 64)).astype("<u8")
        bits = np.unpackbits(words.view(np.uint8), count=sign_count).reshape(self.feature_count, -1)
        scales, direction = self.scales.astype(np.float32), self.direction.astype(np.float32)
        projections = np.where(bits[:, 1:], scales, -scales)
        if direction.any():
            projections += np.where(bits[:, :1], direction, -direction)
        angles = projections @ input_values.astype(np.float32, copy=False)
        angles += (np.arange(self.feature_count)[:, None] % 2 * self.phase_step).astype(np.float32)
        return np.cos(angles, out=angles)
