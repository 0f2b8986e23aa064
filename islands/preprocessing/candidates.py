"""A study's inputs in the form that the kernels use: imputed, and packed at three levels each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from islands.data.genotype_store import pack_genotypes, unpack_genotypes
from islands.data.study import Columns, Study
from islands.kernels.packed_inputs import PackedInputs, impute_genotypes
from islands.parallel.checkpoint import CheckpointManager, Task
from islands.parallel.communicator import Communicator
from islands.parallel.shared_array import fill_on_node
from islands.preprocessing.ld import find_ld_blocks
from islands.random_streams import Stream, create_rng, create_rng_state

_MAX_PACKED_LEVELS = 3
# Sentinel fractions for the tertile search. Both lose to any real fraction, and a tie loses to a used cut.
_USED_CUT_FRACTION, _TIE_FRACTION = 5.0, 9.0


@dataclass(frozen=True)
class Candidates:
    """A candidate is an input, or an indicator of one level of an input that has more than three levels."""

    packed_inputs: PackedInputs
    sample_count: int
    input_indices: np.ndarray  # int64[candidates]: the study's input
    level_indices: np.ndarray  # int64[candidates]: the level of an indicator, or -1
    ld_blocks: np.ndarray  # int64[candidates]: equal for neighbours in LD
    cuts: np.ndarray  # float64[continuous inputs, 2]: tertile boundaries
    standardization: np.ndarray  # float64[continuous inputs, 2]: mean and SD, removed for float32 precision
    variants_per_snp: float = 1.0  # above 1 if haplotypes lie between the SNPs

    def __len__(self) -> int:
        return len(self.input_indices)

    def get_values(self, candidate: int) -> np.ndarray:
        """Return the imputed values of `candidate` on its input's scale.

        For an indicator, all other levels are merged into level 0, or into level 1 if it indicates level 0.
        """
        row, level = self.packed_inputs.continuous_rows[candidate], self.level_indices[candidate]
        if row >= 0:
            mean, std = self.standardization[row]
            return self.packed_inputs.continuous_values[row, : self.sample_count] * std + mean
        codes = unpack_genotypes(self.packed_inputs.planes[candidate], self.sample_count).astype(float)
        return codes if level < 0 else np.where(codes, level, level == 0)

    def select_inputs(self, input_indices: list[int]) -> "Candidates":
        """Return the candidates derived from `input_indices`, each in an LD block of its own."""
        return self.select_candidates(np.flatnonzero(np.isin(self.input_indices, input_indices)))

    def select_candidates(self, selected: np.ndarray) -> "Candidates":
        """Return the candidates with the indices `selected`, each in an LD block of its own."""
        packed = self.packed_inputs
        return Candidates(
            packed_inputs=PackedInputs(
                packed.planes[selected], packed.continuous_values, packed.continuous_rows[selected]
            ),
            sample_count=self.sample_count,
            input_indices=self.input_indices[selected],
            level_indices=self.level_indices[selected],
            ld_blocks=selected,
            cuts=self.cuts,
            standardization=self.standardization,
        )


def build_candidates(study: Study, seed: int) -> Candidates:
    """Impute and pack the inputs of `study`, with random streams derived from `seed`.

    Missing values are drawn from the input's observed values, because a constant would encode missingness.
    """
    with share_candidates(CheckpointManager(Communicator()).create_task(""), study, seed) as candidates:
        return candidates


@contextmanager
def share_candidates(task: Task, study: Study, seed: int) -> Iterator[Candidates]:
    """Yield `build_candidates` of `study` and `seed`, in the shared memory of each node of `task`."""
    comm, sample_count, variant_count = task.comm, study.sample_count, study.variant_count
    (imputation_seed,) = create_rng_state(seed, Stream.GENOTYPE_IMPUTATION)

    def impute_rows(start: int, rows: np.ndarray) -> None:
        genotypes = study.genotypes.read_block(slice(start, start + len(rows)))
        rows[: len(genotypes)] = genotypes
        rows[len(genotypes) :] = packed.planes[max(start - variant_count, 0) :][: len(rows) - len(genotypes)]
        impute_genotypes(
            rows, sample_count, np.add(imputation_seed, np.uint64(start)), np.zeros(1, np.uint64)
        )

    with comm.share_on_node(lambda: _encode_columns(study.non_genetic_inputs, seed)) as columns:
        packed, padding = columns.packed_inputs, np.full(variant_count, -1, np.int32)
        shape = (variant_count + len(columns), *packed.planes.shape[1:])
        with fill_on_node(task, "Imputing genotypes", shape, impute_rows) as planes:
            ld_blocks = comm.broadcast_from_root(lambda: find_ld_blocks(planes[:variant_count], sample_count))
            yield replace(
                columns,
                packed_inputs=packed._replace(
                    planes=planes, continuous_rows=np.r_[padding, packed.continuous_rows]
                ),
                input_indices=np.r_[:variant_count, variant_count + columns.input_indices],
                level_indices=np.r_[padding, columns.level_indices],
                ld_blocks=np.r_[ld_blocks, variant_count + columns.ld_blocks],
                variants_per_snp=1 + len(study.haplotypes) / max(variant_count - len(study.haplotypes), 1),
            )


def _encode_columns(columns: Columns, seed: int) -> Candidates:
    """Return the candidates of the non-genetic inputs `columns` alone."""
    sample_count = columns.values.shape[1]
    imputed = _impute_columns(columns.values, create_rng(seed, Stream.NON_GENETIC_IMPUTATION))
    column_indices, level_indices = _list_column_candidates(columns)
    continuous_mask = np.array([columns.names[index] not in columns.levels for index in column_indices], bool)
    codes = imputed[column_indices]
    continuous = codes[continuous_mask]
    cuts = _find_tertile_cuts(continuous)
    codes[continuous_mask] = (continuous[:, :, None] > cuts[:, None, :]).sum(2)
    indicator_mask = level_indices >= 0
    codes[indicator_mask] = codes[indicator_mask] == level_indices[indicator_mask, None]

    planes = pack_genotypes(codes.astype(np.uint8))
    std = continuous.std(1)
    standardization = np.column_stack([continuous.mean(1), np.where(std > 0, std, 1)])
    standardized = np.zeros((len(continuous), planes.shape[2] * 32), np.float32)
    standardized[:, :sample_count] = (continuous - standardization[:, :1]) / standardization[:, 1:]
    continuous_rows = np.where(continuous_mask, continuous_mask.cumsum() - 1, -1)
    return Candidates(
        packed_inputs=PackedInputs(planes, standardized, continuous_rows.astype(np.int32)),
        sample_count=sample_count,
        input_indices=column_indices,
        level_indices=level_indices,
        ld_blocks=np.arange(len(planes)),
        cuts=cuts,
        standardization=standardization,
    )


def _list_column_candidates(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's column index, and its level index, which is -1 unless it is an indicator."""
    column_indices, level_indices = [], []
    for column_index, name in enumerate(columns.names):
        level_count = len(columns.levels.get(name, ()))
        for level_index in range(level_count) if level_count > _MAX_PACKED_LEVELS else [-1]:
            column_indices.append(column_index)
            level_indices.append(level_index)
    return np.array(column_indices, int), np.array(level_indices, int)


def _impute_columns(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values = values.copy()
    for index in np.flatnonzero(np.isnan(values).any(1)):
        missing_mask = np.isnan(values[index])
        values[index, missing_mask] = rng.choice(values[index, ~missing_mask], missing_mask.sum())
    return values


def _find_tertile_cuts(values: np.ndarray) -> np.ndarray:
    """Return, for each row, the two midpoints between distinct values that are nearest to its tertiles."""
    sorted_values, rows, sample_count = np.sort(values, axis=1), np.arange(len(values)), values.shape[1]
    is_boundary = np.diff(sorted_values, axis=1) > 0
    fraction_below = np.where(is_boundary, np.arange(1, sample_count) / sample_count, _TIE_FRACTION)
    cuts = []
    for quantile in (1 / 3, 2 / 3):
        boundary = np.abs(fraction_below - quantile).argmin(1)
        cuts.append((sorted_values[rows, boundary] + sorted_values[rows, boundary + 1]) / 2)
        fraction_below[rows, boundary] = _USED_CUT_FRACTION
    return np.sort(np.column_stack(cuts), axis=1)
