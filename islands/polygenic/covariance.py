"""Covariance matrices of random effects over the samples. Each is F'F for some features F."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csc_array

MAX_DENSE_SAMPLE_COUNT = 6144  # beyond it, no samples x samples matrix is formed
_MIN_RELATEDNESS = 0.25  # midway between unrelated samples and siblings
_MIN_MEAN_FAMILY_SIZE, _MAX_MEAN_FAMILY_SIZE = 1.2, 60

FeatureReader = Callable[[], Iterable[np.ndarray]]  # yields float32[features, samples] blocks


class Covariance(Protocol):
    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors`, float32[count, samples], times the matrix."""

    def get_blocks(self, sample_blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the principal submatrix for each index array in `sample_blocks`."""


@dataclass(frozen=True)
class DenseCovariance:
    matrix: np.ndarray  # float32[samples, samples]

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.matrix

    def get_blocks(self, sample_blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.matrix[indices].take(indices, axis=1) for indices in sample_blocks]


@dataclass(frozen=True)
class FeatureCovariance:
    """Holds no matrix: each operation is one pass over the features."""

    read_features: FeatureReader

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros_like(vectors)
        for features in self.read_features():
            product += (vectors @ features.T) @ features
        return product

    def get_blocks(self, sample_blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
        blocks = [np.zeros((len(indices), len(indices)), np.float32) for indices in sample_blocks]
        for features in self.read_features():
            for block, indices in zip(blocks, sample_blocks, strict=True):
                columns = features.take(indices, axis=1)
                block += columns.T @ columns
        return blocks


@dataclass(frozen=True)
class ProductCovariance:
    """The covariance of the products of each row of `factors` with each feature of `base`."""

    base: Covariance
    factors: np.ndarray  # float32[factors, samples]

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        scaled = vectors[:, None] * self.factors
        return (
            self.base.multiply(scaled.reshape(-1, scaled.shape[2])).reshape(scaled.shape) * self.factors
        ).sum(1)

    def get_blocks(self, sample_blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
        factor_blocks = FeatureCovariance(lambda: [self.factors]).get_blocks(sample_blocks)
        return [*map(np.multiply, self.base.get_blocks(sample_blocks), factor_blocks)]


@dataclass(frozen=True)
class FamilyCovariance:
    """An environment that close relatives share: the cosine similarity of two samples' sets of relatives.

    It is 1 within a sibship, where a kinship is at most a half.
    """

    features: "csc_array"  # float32[samples, samples]: each column marks a sample's relatives, with norm 1

    @classmethod
    def from_kinship(cls, kinship: np.ndarray) -> "FamilyCovariance | None":
        """Return None if `kinship` has no close relatives, or so many that they are not families."""
        from scipy.sparse import csc_array  # slow to import

        is_related = kinship > _MIN_RELATEDNESS * kinship.diagonal().mean()
        np.fill_diagonal(is_related, True)
        counts = np.count_nonzero(is_related, axis=0)
        if not _MIN_MEAN_FAMILY_SIZE <= counts.mean() <= _MAX_MEAN_FAMILY_SIZE:
            return None
        return cls(csc_array(csc_array(is_related).multiply(counts**-0.5), dtype=np.float32))

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return (self.features.T @ (self.features @ vectors.T)).T

    def get_blocks(self, sample_blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
        columns = (self.features[:, indices] for indices in sample_blocks)
        return [(block.T @ block).toarray() for block in columns]


def create_covariance(read_features: FeatureReader, sample_count: int) -> Covariance:
    """Return the covariance of `read_features` for repeated use: dense if `sample_count` allows it."""
    if sample_count > MAX_DENSE_SAMPLE_COUNT:
        return FeatureCovariance(read_features)
    matrix = np.zeros((sample_count, sample_count), np.float32)
    for features in read_features():
        matrix += features.T @ features
    return DenseCovariance(matrix)


def merge_dense_covariances(components: Sequence[tuple[float, Covariance]]) -> list[tuple[float, Covariance]]:
    """Return the weighted `components` with the dense ones added up, as a product is bound by memory."""
    dense = [(weight, item.matrix) for weight, item in components if isinstance(item, DenseCovariance)]
    if len(dense) < 2:
        return [*components]
    (first_weight, total), *others = dense
    for weight, matrix in others:
        scaled = matrix * np.float32(weight / first_weight)
        total = np.add(scaled, total, out=scaled)
    implicit = [component for component in components if not isinstance(component[1], DenseCovariance)]
    return [(first_weight, DenseCovariance(total)), *implicit]
