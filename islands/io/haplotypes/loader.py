"""Loads haplotypes. Their traits, covariates and quality control are those of any other study."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from islands.config.association import HaplotypeConfig
from islands.config.inputs import InputConfig
from islands.data.genotype_store import MISSING
from islands.data.haplotypes import MISSING_ALLELE, HaplotypeStudy, Markers
from islands.data.independent_samples import select_independent_samples
from islands.data.study import Study
from islands.data.variants import Variants
from islands.errors import IslandsError
from islands.io.chromosomes import normalize_chromosome
from islands.io.genotypes.base import Genotypes, GenotypeSource, VariantBlock
from islands.io.genotypes.plink_text import MapRecord
from islands.io.genotypes.sample_files import read_sample_file
from islands.io.haplotypes.calls import (
    CALLS_LIMIT,
    MarkerCalls,
    lacks_phase,
    parse_table_calls,
    read_file_calls,
)
from islands.io.haplotypes.marker_map import MarkerMap, read_marker_map
from islands.io.haplotypes.row_pairs import list_leading_cells, merge_row_pairs, strip_haplotype_suffix
from islands.io.haplotypes.trios import PARENT_COLUMNS, build_transmission_samples, find_trios
from islands.io.load_report import LoadReport
from islands.io.names import TRAIT_NAMES, normalize_column_name
from islands.io.selection import VariantSelection, read_keep_mask
from islands.io.study_files import StudyFiles, open_study_files
from islands.io.study_loader import build_study
from islands.io.table_layouts import read_any_table
from islands.io.tables.reader import Table
from islands.io.tables.sample_table import SampleTable

_MIN_LABEL_COUNT = 30  # without a map, a column with more distinct cells is a label if they are nearly unique
_MAX_ROWS_PER_LABEL = 5
_BASE_PAIRS_PER_UNIT = {"bp": 1, "kb": 1e3, "Mb": 1e6, "cM": 1e6}  # the last is approximate
_SAMPLE_COLUMNS = {*TRAIT_NAMES, *PARENT_COLUMNS[0], *PARENT_COLUMNS[1], "sex"}


def read_haplotype_study(config: InputConfig, options: HaplotypeConfig) -> HaplotypeStudy:
    """Read the phased genotypes, haplotypes, inbred lines or trios that `config` names, as `options` say."""
    if config.haplotype_candidates:
        raise IslandsError("--haplotype-candidates does not apply to haplotype mapping; remove it")
    report = LoadReport()
    files, calls = _read_calls(config, options, report)
    source_paths = (
        *files.paths,
        *filter(None, (config.pheno, config.map, config.keep, config.extract, config.exclude)),
    )
    is_unphased = (calls.alleles[..., 0] != calls.alleles[..., 1]) & ~calls.is_phased
    heterozygosity = 1 - (_compute_allele_frequencies(calls.alleles) ** 2).sum(1)
    is_transmission = options.trios or lacks_phase(is_unphased.mean(), heterozygosity.mean())
    if is_transmission:
        if (trios := find_trios(files, config)) is None:
            raise IslandsError(_describe_missing_phase(files, options, int(is_unphased.sum())))
        table, config, alleles = build_transmission_samples(files, config, calls.alleles, trios, report)
        files = StudyFiles(table, None, (), files.main_paths)
    else:
        if is_unphased.any():
            report.add_note(f"{is_unphased.sum():,} unphased heterozygous calls are read as missing.")
        alleles = np.where(is_unphased[..., None], np.uint8(MISSING_ALLELE), calls.alleles)
        if not files.genotypes:  # the permutations must not depend on a table's row order
            order = files.main.sort_by_id(np.arange(alleles.shape[1]))
            files, alleles = _select_samples(files, order), alleles[:, order]

    source = GenotypeSource(files.main, [_build_count_block(calls.markers, alleles)], source_paths)
    samples = select_independent_samples(build_study(replace(files, genotypes=source), config, report))
    marker_indices = _find_indices(calls.markers.name.tolist(), samples.variants.name)
    alleles = alleles[marker_indices][:, _find_indices(files.main.get_sample_ids(), samples.ids)]
    if np.array_equal(alleles[..., 0], alleles[..., 1]):
        alleles, samples = alleles[..., :1], _group_haplotype_pairs(samples)
    sample_indices = np.arange(samples.sample_count).repeat(alleles.shape[2])
    note = f"Haplotypes: {len(sample_indices):,}, {('one', 'two')[alleles.shape[2] - 1]} for each sample."
    return HaplotypeStudy(
        replace(samples, notes=(*samples.notes, note)),
        calls.markers.select_markers(marker_indices),
        np.ascontiguousarray(alleles.reshape(len(alleles), -1)),
        sample_indices,
        bool(is_transmission),
    )


def _read_calls(
    config: InputConfig, options: HaplotypeConfig, report: LoadReport
) -> tuple[StudyFiles, MarkerCalls]:
    """Return the open files and their calls, in map order."""

    def read_main_table(path: Path) -> tuple[Table, list[MapRecord]]:
        table, map_records = read_any_table(path)
        joined_ids: set[str] = set()
        for joined_path in filter(None, {config.pheno, config.covar} - {path}):
            joined_ids |= list_leading_cells(read_sample_file(joined_path) or read_any_table(joined_path)[0])
        return merge_row_pairs(table, config.trait, joined_ids), map_records

    marker_map = read_marker_map(config.map) if config.map else None
    sample_columns = [
        name for name in (config.trait, config.event, config.fold_by, *config.covar_name) if name
    ]
    files = open_study_files(
        replace(config, map=None), sample_columns, report, read_main_table=read_main_table
    )
    selection, path = VariantSelection.from_config(config), files.paths[0]
    if files.genotypes:
        keep_mask = read_keep_mask(config.keep, files.main)
        calls = read_file_calls(files.genotypes.blocks, keep_mask, selection, path)
    else:
        CALLS_LIMIT.check_count(len(files.main.names) * files.main.table.row_count, path)
        names = _list_marker_columns(files.main, marker_map, sample_columns, report)
        columns = [files.main.get_text_column(name) for name in names if selection.includes_name(name)]
        if not columns:
            raise IslandsError(
                f"{path.name} has no marker columns; list them in --map, and check --extract and --exclude"
            )
        calls = parse_table_calls(columns, config.missing, options.haploid)
    if marker_map:
        is_mapped = np.array([name in marker_map.locations for name in calls.markers.name.tolist()])
        if not is_mapped.any():
            raise IslandsError(f"no marker of {path.name} is in --map; names must match exactly")
        report.add_name_list("Not in --map, so not used", calls.markers.name[~is_mapped].tolist())
        calls = calls.select_markers(np.flatnonzero(is_mapped))
        calls = calls._replace(markers=marker_map.locate_markers(calls.markers))
    return files, calls.select_markers(_sort_markers(calls.markers))


def _list_marker_columns(
    table: SampleTable, marker_map: MarkerMap | None, sample_columns: list[str], report: LoadReport
) -> list[str]:
    reserved_keys = {*_SAMPLE_COLUMNS, *map(normalize_column_name, sample_columns)}
    names = [name for name in table.names if normalize_column_name(name) not in reserved_keys]
    if marker_map:
        is_marker = [name in marker_map.locations for name in names]
    else:
        report.add_note("There is no --map, so the markers are in the order of the columns.")
        max_distinct_count = max(_MIN_LABEL_COUNT, table.table.row_count / _MAX_ROWS_PER_LABEL)
        is_marker = [len(set(table.get_cells(name))) <= max_distinct_count for name in names]
    report.add_omitted_names(
        "Not markers", [name for name, flag in zip(names, is_marker, strict=True) if not flag]
    )
    return [name for name, flag in zip(names, is_marker, strict=True) if flag]


def _sort_markers(markers: Markers) -> np.ndarray:
    """Return the indices of `markers` by chromosome, in natural order, and then by position."""
    names, name_indices = np.unique(markers.chromosome, return_inverse=True)
    keys = np.array([normalize_chromosome(name, human_codes=False).rjust(20) for name in names.tolist()])
    return np.lexsort((markers.position, markers.chromosome, keys[name_indices]))


def _compute_allele_frequencies(alleles: np.ndarray) -> np.ndarray:
    """Return [markers, codes]. A marker with no calls has all its frequency at `MISSING_ALLELE`."""
    code_count = int(alleles.max()) + 1
    counts = np.array([np.bincount(row.ravel(), minlength=code_count) for row in alleles])
    counts[:, MISSING_ALLELE] = ~np.delete(counts, MISSING_ALLELE, axis=1).any(1)
    return counts / counts.sum(1, keepdims=True)


def _describe_missing_phase(files: StudyFiles, options: HaplotypeConfig, unphased_count: int) -> str:
    name = files.paths[0].name
    if options.trios:
        return f"--trios is given, but no sample of {name} has both parents; name them as PAT and MAT"
    message = (
        f"{name} has {unphased_count:,} unphased heterozygous calls and no trios, but haplotypes need phase; "
        "phase it with Beagle, Eagle or SHAPEIT, or use `islands run` or `islands rules`"
    )
    hint = ". If each row is one haplotype, give --haploid, or --missing 0 if 0 is a missing allele"
    return message if files.genotypes else message + hint


def _select_samples(files: StudyFiles, indices: np.ndarray) -> StudyFiles:
    tables = {role: table for role, table in vars(files).items() if isinstance(table, SampleTable)}
    return replace(files, **{role: table.select_samples(indices) for role, table in tables.items()})  # type: ignore[arg-type]


def _build_count_block(markers: Markers, alleles: np.ndarray) -> VariantBlock:
    """Return `markers` as variants whose calls count all `alleles` but the major one."""
    major_alleles = _compute_allele_frequencies(alleles).argmax(1)[:, None]
    first, second = alleles[..., 0], alleles[..., 1]
    calls = (first != major_alleles).astype(np.uint8) + (second != major_alleles)
    calls[np.minimum(first, second) == MISSING_ALLELE] = MISSING
    base_pairs = (markers.position.clip(0) * _BASE_PAIRS_PER_UNIT.get(markers.unit, 1)).astype(np.int64)
    no_alleles = np.full(len(markers), "", object)
    variants = Variants(markers.name, markers.chromosome, base_pairs, no_alleles, no_alleles)
    return VariantBlock(variants, lambda rows, columns: Genotypes(calls[rows]).select_samples(columns))


def _find_indices(names: list[str], selected_names: np.ndarray) -> np.ndarray:
    index_by_name = {name: index for index, name in enumerate(names)}
    return np.array([index_by_name[name] for name in selected_names.tolist()], int)


def _group_haplotype_pairs(samples: Study) -> Study:
    """Group rows such as HG96_1 and HG96_2 of `samples`, to be permuted together, if they share the trait."""
    stems = [strip_haplotype_suffix(sample_id) for sample_id in samples.ids.tolist()]
    _, first_indices, groups = np.unique(stems, return_index=True, return_inverse=True)
    values = samples.trait.values
    is_paired = np.bincount(groups).max() == 2 and np.array_equal(values, values[first_indices][groups])
    return replace(samples, groups=groups) if is_paired and samples.groups is None else samples
