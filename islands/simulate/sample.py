"""A simulated study, which can be written to files or loaded in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from islands.config.simulation import Simulation
from islands.data.genotype_store import GenotypeStore, pack_genotypes
from islands.data.study import Columns, Study, Trait
from islands.simulate import files, genome
from islands.simulate.models import GeneticModel, build_model
from islands.simulate.population import draw_exposures, draw_samples

_MODEL_STREAM, _SAMPLE_STREAM, _INDEX_STREAM, _EXPOSURE_STREAM, _CALL_STREAM = range(5)
_CALLS_PER_BYTE = 4  # in a .bed file


@dataclass(frozen=True)
class SimulatedStudy:
    """Stores only the causal genotypes. The others are regenerated deterministically on demand."""

    settings: Simulation
    model: GeneticModel
    causal_sets: tuple[tuple[str, ...], ...]  # names, in the order of the table's axes
    causal_genotypes: dict[int, np.ndarray]  # by SNP index, without errors or missing calls
    trait: Trait
    exposures: Columns

    @property
    def truth(self) -> tuple[str, ...]:
        """The names of all causal inputs."""
        return tuple(name for names in self.causal_sets for name in names)

    @property
    def ids(self) -> np.ndarray:
        return np.array([f"person{index + 1}" for index in range(self.settings.people)])

    def generate_calls(self) -> Iterator[np.ndarray]:
        """Generate all calls in order, as chunks uint8[SNPs, samples]."""
        return genome.draw_calls(
            self.settings, self.causal_genotypes, _create_rng(self.settings, _CALL_STREAM)
        )

    def study(self) -> Study:
        """Build the study in memory, with no quality control."""
        empty_planes = pack_genotypes(np.empty((0, self.settings.people), np.uint8))
        snp_planes = (planes for calls in self.generate_calls() for planes in pack_genotypes(calls))
        planes = np.fromiter(snp_planes, (empty_planes.dtype, empty_planes.shape[1:]), self.settings.snps)
        covariates = Columns.create_empty(self.settings.people)
        genotypes = GenotypeStore(genome.build_variants(self.settings), planes, self.settings.people)
        return Study(self.ids, genotypes, self.exposures, covariates, self.trait)

    def write(self, stem: Path | str, overwrite: bool = False) -> list[Path]:
        """Write `stem`.bed, .bim, .fam, .pheno, .truth and, if there are exposures, .inputs.

        Existing files are replaced only if `overwrite` is set. Returns the paths written.
        """
        ids, trait = self.ids, self.model.format_trait(self.trait)
        byte_count = self.settings.snps * self.settings.people // _CALLS_PER_BYTE
        with files.stage_files(Path(stem), overwrite, byte_count) as staging:
            variants = genome.build_variants(self.settings)
            files.write_plink(staging.get_path("bed"), ids, trait, variants, self.generate_calls())
            files.write_table(staging.get_path("pheno"), ids, [self.trait.name], trait[None])
            if self.exposures.names:
                files.write_table(
                    staging.get_path("inputs"), ids, self.exposures.names, self.exposures.values
                )
            staging.get_path("truth").write_text("".join(f"{name}\n" for name in self.truth))
        return staging.output_paths


def simulate(settings: Simulation) -> SimulatedStudy:
    """Draw the model, trait and causal inputs of the study that `settings` specifies."""
    model = build_model(settings, _create_rng(settings, _MODEL_STREAM))
    trait, levels = draw_samples(settings, model, _create_rng(settings, _SAMPLE_STREAM))
    snp_levels, exposure_levels = np.split(levels, [settings.snps_per_set], axis=1)

    index_rng = _create_rng(settings, _INDEX_STREAM)
    snp_indices = genome.draw_causal_indices(settings, index_rng)
    exposure_indices = index_rng.choice(settings.exposures, exposure_levels.shape[:2], replace=False)
    exposure_names = tuple(f"E{index + 1}" for index in range(settings.exposures))
    exposure_values = draw_exposures(
        settings,
        _map_levels_by_index(exposure_indices, exposure_levels),
        _create_rng(settings, _EXPOSURE_STREAM),
    )
    causal_sets = tuple(
        (*map(genome.format_snp_name, set_snps), *(exposure_names[index] for index in set_exposures))
        for set_snps, set_exposures in zip(snp_indices, exposure_indices, strict=True)
    )
    return SimulatedStudy(
        settings,
        model,
        causal_sets=causal_sets if settings.inputs_per_set else (),
        causal_genotypes=_map_levels_by_index(snp_indices, snp_levels),
        trait=trait,
        exposures=Columns(exposure_names, exposure_values),
    )


def _create_rng(settings: Simulation, stream: int) -> np.random.Generator:
    return np.random.default_rng([stream, settings.seed])


def _map_levels_by_index(input_indices: np.ndarray, levels: np.ndarray) -> dict[int, np.ndarray]:
    return {
        int(input_index): levels[array_index] for array_index, input_index in np.ndenumerate(input_indices)
    }
