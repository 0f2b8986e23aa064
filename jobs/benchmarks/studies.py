"""The simulated studies on which programs are timed."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from bed_reader import open_bed, to_bed

from jobs.benchmarks.panel.idealized import write_replicates

MISSING_RATE = 0.02
COVARIATE_COUNT = 10
_MISSING_CALL = -127  # bed-reader's code in int8


@dataclass(frozen=True)
class Study:
    stem: Path

    def get_path(self, suffix: str) -> Path:
        return self.stem.with_suffix(suffix)

    def read_causal_loci(self) -> set[str]:
        return set(self.get_path(".truth").read_text().split())

    def read_snp_names(self) -> list[str]:
        return open_bed(self.get_path(".bed")).sid.tolist()

    def read_genotypes(self) -> np.ndarray:
        """int8[samples, SNPs]"""
        return open_bed(self.get_path(".bed")).read(dtype="int8")

    def read_case_mask(self) -> np.ndarray:
        return open_bed(self.get_path(".bed")).pheno == "2"


def simulate_study(scenario: str, seed: int, output_directory: Path) -> Study:
    """Write one replicate of the panel's `scenario` for `seed` under `output_directory`."""
    (stem,) = write_replicates(output_directory, scenario, 1, seed)
    return Study(stem)


def add_missing_calls_and_covariates(study: Study, seed: int) -> Study:
    """Return a copy of `study` with random missing calls and weak covariates, drawn from `seed`."""
    rng, copy = np.random.default_rng(seed), _copy_study(study, "incomplete")
    genotypes = study.read_genotypes()
    genotypes[rng.random(genotypes.shape) < MISSING_RATE] = _MISSING_CALL
    to_bed(copy.get_path(".bed"), genotypes, properties=open_bed(study.get_path(".bed")).properties)
    covariates = rng.normal(0.1 * study.read_case_mask(), size=(COVARIATE_COUNT, len(genotypes)))
    _write_table(copy, ".covar", {f"C{number}": values for number, values in enumerate(covariates, start=1)})
    return copy


def add_quantitative_trait(study: Study, seed: int) -> Study:
    """Return a copy of `study` whose trait is the genetic risk (8% of variance) plus noise from `seed`."""
    rng, copy = np.random.default_rng(seed), _copy_study(study, "quantitative")
    causal_genotypes = study.read_genotypes()[
        :, np.isin(study.read_snp_names(), list(study.read_causal_loci()))
    ]
    _, cell_indices = np.unique(causal_genotypes, axis=0, return_inverse=True)
    cell_indices = cell_indices.ravel()
    risk = (np.bincount(cell_indices, study.read_case_mask()) / np.bincount(cell_indices))[cell_indices]
    _write_table(copy, ".pheno", {"trait": rng.normal(0.3 * risk / risk.std())})
    return copy


def add_third_class(study: Study, seed: int) -> Study:
    """Return a copy of `study` in which a third of the samples, drawn from `seed`, have a third class."""
    copy, is_case = _copy_study(study, "classes"), study.read_case_mask()
    is_moved = np.random.default_rng(seed).random(len(is_case)) < 1 / 3
    _write_table(copy, ".pheno", {"trait": np.where(is_moved, 2, is_case)})
    return copy


def _copy_study(study: Study, name: str) -> Study:
    copy = Study(study.stem.with_name(name))
    for suffix in (".bed", ".bim", ".fam", ".pheno", ".truth"):
        shutil.copy(study.get_path(suffix), copy.get_path(suffix))
    return copy


def _write_table(study: Study, suffix: str, columns: dict[str, np.ndarray]) -> None:
    bed = open_bed(study.get_path(".bed"))
    rows = np.column_stack([bed.fid, bed.iid, *(values.round(4) for values in columns.values())])
    np.savetxt(study.get_path(suffix), rows, fmt="%s", header=" ".join(["FID", "IID", *columns]), comments="")
