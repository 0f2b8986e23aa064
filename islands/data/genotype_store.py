"""Packed genotype storage.

A call is 0, 1, 2 or `MISSING`. A variant is stored as two bit planes, uint32[2, words], that hold
bits 0 and 1 of its calls. Sample i is bit i % 32 of word i // 32. Imputed genotypes also have
a dosage, the expected call, which is stored in one byte.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from islands.data.mapped_array import RowArray, select_rows
from islands.data.variants import Variants

MISSING = 3
SAMPLES_PER_BLOCK = 512  # planes are zero-padded to whole SIMD vectors
_CALLS_PER_BLOCK = 1 << 21
_DOSAGE_SCALE = 127  # the code of one copy, so that 0, 1 and 2 are exact
_MISSING_DOSAGE = 255
_DOSAGE_BY_CODE = np.append(np.arange(_MISSING_DOSAGE) / _DOSAGE_SCALE, np.nan).astype(np.float32)


@dataclass(frozen=True)
class GenotypeStore:
    """The packed genotypes of a study as they were read, in memory or in files."""

    variants: Variants
    planes: RowArray  # uint32[variants, 2, words]
    sample_count: int  # without padding
    dosage_codes: RowArray | None = None  # uint8[variants, samples], from `encode_dosages`

    @property
    def has_dosages(self) -> bool:
        """Whether any dosage differs from its call."""
        return self.dosage_codes is not None

    def read_dosages(self, variant_indices: slice | np.ndarray) -> np.ndarray:
        """Return the dosages of `variant_indices`, as float32[variants, samples] with NaN for missing.

        Without `has_dosages`, they equal the calls. A dosage is missing if and only if its call is.
        """
        if self.dosage_codes is None:
            return decode_dosages(encode_calls_as_dosages(read_calls(self, variant_indices)))
        return decode_dosages(self.dosage_codes[variant_indices])

    def read_block(self, variant_indices: slice | np.ndarray) -> np.ndarray:
        """Return the bit planes of `variant_indices`, as uint32[variants, 2, words].

        `variant_indices` is a slice, an index array or a mask. The result may be a view of memory that
        ranks share, so the caller must not modify it.
        """
        return self.planes[variant_indices]

    def select_variants(self, indices: np.ndarray) -> "GenotypeStore":
        """Return the store of the variants at `indices`."""
        codes = None if self.dosage_codes is None else select_rows(self.dosage_codes, indices)
        planes = select_rows(self.planes, indices)
        return GenotypeStore(self.variants.select_variants(indices), planes, self.sample_count, codes)


def split_variants(variant_count: int, sample_count: int) -> Iterator[slice]:
    """Divide `variant_count` variants of `sample_count` samples into blocks that fit the CPU's cache."""
    block_size = max(_CALLS_PER_BLOCK // sample_count, 1)
    return (slice(start, start + block_size) for start in range(0, variant_count, block_size))


def count_levels(planes: np.ndarray) -> np.ndarray:
    """Return the number of set bits in each of `planes`[variants, 2, words], as int64[variants, 2]."""
    counts = np.empty(planes.shape[:2], np.int64)
    for block in split_variants(len(planes), 32 * planes.shape[2]):
        counts[block] = np.bitwise_count(planes[block].view(np.uint64)).sum(axis=2, dtype=np.int32)
    return counts


def get_word_count(sample_count: int) -> int:
    """Return the number of words in a plane of `sample_count` samples."""
    return -(-sample_count // SAMPLES_PER_BLOCK) * SAMPLES_PER_BLOCK // 32


def read_calls(store: GenotypeStore, variant_indices: slice | np.ndarray) -> np.ndarray:
    """Return the unpacked calls of `variant_indices` in `store`, as uint8[variants, samples]."""
    return unpack_genotypes(store.read_block(variant_indices), store.sample_count)


def encode_dosages(dosages: np.ndarray) -> np.ndarray:
    """Quantize `dosages`, which are from 0 to 2 or NaN, to uint8 codes. The error is at most 0.004."""
    return np.fmin(np.rint(dosages * _DOSAGE_SCALE), _MISSING_DOSAGE).astype(np.uint8)


def encode_calls_as_dosages(calls: np.ndarray) -> np.ndarray:
    """Return the dosage codes of the uint8 `calls`. A call above 2 is missing."""
    return np.where(calls < MISSING, calls * np.uint8(_DOSAGE_SCALE), np.uint8(_MISSING_DOSAGE))


def decode_dosages(codes: np.ndarray) -> np.ndarray:
    """Convert the `codes` of `encode_dosages` to float32 dosages."""
    return _DOSAGE_BY_CODE[codes]


def pack_genotypes(calls: np.ndarray) -> np.ndarray:
    """Pack `calls`[..., samples] into bit planes, uint32[..., 2, words]."""
    sample_count = calls.shape[-1]
    byte_count = -(-sample_count // 8)
    packed = np.zeros((*calls.shape[:-1], 2, 4 * get_word_count(sample_count)), np.uint8)
    for bit in (0, 1):
        packed[..., bit, :byte_count] = np.packbits(calls & (1 << bit), axis=-1, bitorder="little")
    return packed.view(np.uint32)


def unpack_genotypes(planes: np.ndarray, sample_count: int) -> np.ndarray:
    """Unpack the first `sample_count` calls of `planes`[..., 2, words], as uint8[..., samples]."""
    bits = np.unpackbits(planes.view(np.uint8), axis=-1, count=sample_count, bitorder="little")
    return bits[..., 0, :] + 2 * bits[..., 1, :]
