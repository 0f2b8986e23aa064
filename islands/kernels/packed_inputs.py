"""The kernels' view of a study: bit-packed inputs, each with three levels and no missing values."""

from typing import NamedTuple

import numpy as np

from islands.kernels.jit import jit_entry, jit_inline
from islands.kernels.random import draw_integer, mix_bits
from islands.kernels.simd import (
    LANES,
    Vector,
    load_vector,
    popcount,
    reduce_sum,
    select_lanes,
    to_floats,
    to_words,
    unpack_mask,
)


class PackedInputs(NamedTuple):
    """Samples are padded to a multiple of 512."""

    planes: np.ndarray  # uint32[inputs, 2, samples / 32]: bit masks of the samples at level 1 and at level 2
    continuous_values: np.ndarray  # float32[continuous inputs, samples]; these inputs' levels are tertiles
    continuous_rows: np.ndarray  # int32[inputs]: row in `continuous_values`, or -1 for a discrete input


class TrainingArrays(NamedTuple):
    """One fold's response and null model. Per-sample arrays are float32, and 0 outside the training set."""

    train_mask: np.ndarray
    trait: np.ndarray
    logistic: bool  # the GLM family: binomial if true, otherwise Gaussian
    offset: np.ndarray  # the covariates' linear predictor
    residual: np.ndarray  # of the covariate-only model
    weight: np.ndarray  # the variance of `residual`
    has_covariates: bool
    scaling: np.ndarray  # float32[continuous inputs, 2]: mean, and 1 / standard deviation


@jit_inline
def select_by_level(
    planes: np.ndarray, input_index: int, sample_index: int, value_0: Vector, value_1: Vector, value_2: Vector
) -> Vector:
    """Select `value_0`, `value_1` or `value_2` by level of `planes[input_index]`, from `sample_index` on."""
    word, shift = np.uint64(sample_index >> 5), sample_index & LANES
    is_one = unpack_mask(planes[input_index, 0, word] >> shift)
    is_two = unpack_mask(planes[input_index, 1, word] >> shift)
    return select_lanes(is_two, value_2, select_lanes(is_one, value_1, value_0))


@jit_inline
def load_input_values(
    packed_inputs: PackedInputs, scaling: np.ndarray, input_index: int, sample_index: int, codes: np.ndarray
) -> Vector:
    """Load input `input_index` of `packed_inputs` for the 16 samples from `sample_index`.

    A continuous input is standardized with `scaling`; a discrete input's levels are mapped to `codes`.
    """
    row = packed_inputs.continuous_rows[input_index]
    if row >= 0:
        values = load_vector(packed_inputs.continuous_values, (row, sample_index))
        return (values - scaling[row, 0]) * scaling[row, 1]
    code_0, code_1, code_2 = to_floats(codes[0]), to_floats(codes[1]), to_floats(codes[2])
    return select_by_level(packed_inputs.planes, input_index, sample_index, code_0, code_1, code_2)


@jit_entry
def impute_genotypes(planes: np.ndarray, sample_count: int, seed: np.uint64, rng_state: np.ndarray) -> None:
    """Replace each missing call in `planes` (both bits set) by a draw from its input's observed frequencies.

    `sample_count` excludes padding. `rng_state` is scratch, reseeded from `seed` for each input.
    """
    for input_index in range(len(planes)):
        missing_counts = low_counts = high_counts = to_words(0)
        for word in range(0, planes.shape[2], LANES):
            low = load_vector(planes, (input_index, 0, word))
            high = load_vector(planes, (input_index, 1, word))
            missing_counts += popcount(low & high)
            low_counts, high_counts = low_counts + popcount(low), high_counts + popcount(high)
        missing_count = np.int64(reduce_sum(missing_counts))
        called_count = sample_count - missing_count
        one_count, two_count = reduce_sum(low_counts) - missing_count, reduce_sum(high_counts) - missing_count
        rng_state[0] = mix_bits(seed + np.uint64(input_index))
        if not missing_count:
            continue
        for word in range(planes.shape[2]):
            missing_mask = np.int64(planes[input_index, 0, word] & planes[input_index, 1, word])
            while missing_mask:
                bit, draw = missing_mask & -missing_mask, draw_integer(rng_state, called_count)
                planes[input_index, 0, word] ^= 0 if draw < one_count else bit
                planes[input_index, 1, word] ^= 0 if one_count <= draw < one_count + two_count else bit
                missing_mask ^= bit
