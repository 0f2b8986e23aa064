"""Load a study's files into one validated `Study`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.study import Study, Trait
from islands.data.variants import Variants
from islands.errors import IslandsError
from islands.io import text
from islands.io.candidate_inputs import (
    filter_non_genetic_inputs,
    is_free_text,
    mask_input_missing_codes,
    parse_covariate,
    split_snp_columns,
)
from islands.io.column_roles import ColumnRoles, assign_roles
from islands.io.file_cache import FileCache
from islands.io.genotype_checks import apply_genotype_checks, group_duplicates
from islands.io.genotypes.base import GenotypeSource, VariantBlock
from islands.io.haplotypes.candidates import add_haplotype_candidates
from islands.io.load_report import LoadReport
from islands.io.quality_control import QualityThresholds, check_size, load_genotypes
from islands.io.selection import VariantSelection, read_keep_mask
from islands.io.sequences.expansion import find_identical_sequences
from islands.io.sex_inference import read_recorded_sex
from islands.io.study_cache import StudyCache
from islands.io.study_files import StudyFiles, open_study_files
from islands.io.survival_parser import parse_event_column
from islands.io.tables.column_parser import Column, TextColumn, is_missing, stack_columns
from islands.io.tables.sample_table import ABSENT
from islands.io.trait_parser import build_trait, describe_trait, parse_trait_column, resolve_trait_kind
from islands.io.validation import is_trait_duplicate, validate_columns
from islands.progress import Progress

# Keyed by the suffix of the quality count "people_<reason>", which the run file stores.
_SAMPLE_DROP_REASONS = {
    "not_listed": "not in --keep",
    "unmatched": "not in the trait's table",
    "no_trait": "with no trait",
    "no_covariate": "lacking a covariate",
    "no_group": "with no --fold-by value",
}


def read_study(
    config: InputConfig,
    file_cache: FileCache | None = None,
    study_cache: StudyCache | None = None,
    progress: Progress | None = None,
) -> Study:
    """Read, join and validate the files that `config` names, and apply its filters.

    `file_cache` keeps the files' content for the study of another trait. Large genotypes are written to
    any `study_cache`, instead of to memory. `progress` shows how many are read.
    """
    report = LoadReport()
    expected_columns = [name for name in (config.trait, config.event, config.fold_by) if name]
    open_files = file_cache.open_files if file_cache else open_study_files
    files = open_files(config, [*expected_columns, *config.covar_name, *config.input_name], report)
    if progress and files.genotypes and files.genotypes.variant_count:
        blocks = _report_blocks(files.genotypes, progress)
        files = replace(files, genotypes=replace(files.genotypes, blocks=blocks))
    study = build_study(files, config, report, file_cache, study_cache)
    if config.haplotype_candidates:
        return add_haplotype_candidates(study, config, files.main.get_sample_ids())
    return study


def build_study(
    files: StudyFiles,
    config: InputConfig,
    report: LoadReport,
    file_cache: FileCache | None = None,
    study_cache: StudyCache | None = None,
) -> Study:
    """Build a study from the open `files`, adding to `report`. The other parameters are `read_study`'s."""
    compute_digest = file_cache.compute_digest if file_cache else text.compute_digest
    roles = assign_roles(files, config, report)
    main_path = files.paths[0]

    keep_mask = read_keep_mask(config.keep, files.main)
    trait_kind, trait_column, events = read_trait_columns(config, roles, keep_mask)
    covariates = [
        parse_covariate(table.mask_samples(keep_mask).get_text_column(name))
        for table, name in roles.covariates
    ]
    groups = None
    if roles.fold_by:
        group_table, group_name = roles.fold_by
        groups = encode_groups(group_table.get_text_column(group_name))
    sample_indices = _select_complete_samples(keep_mask, roles, trait_column, covariates, groups, report)
    if not files.genotypes:  # the folds must not depend on a table's row order
        sample_indices = files.main.sort_by_id(sample_indices)
    sample_count = len(sample_indices)

    events = events and events.select_samples(sample_indices)
    trait = build_trait(
        trait_column.select_samples(sample_indices), trait_kind, config.case, events, config.levels
    )
    report.notes.insert(0, describe_trait(trait, roles.trait[0].file_name, config.case))
    covariates = select_usable_covariates(
        [column.select_samples(sample_indices) for column in covariates], report
    )

    selection = VariantSelection.from_config(config)
    if files.genotypes and selection == VariantSelection():
        check_size(files.genotypes.variant_count, sample_count, main_path)
    blocks, block_sample_indices, non_genetic_inputs = _read_candidates(
        files, roles, sample_indices, selection, trait, report
    )
    # A SNP that is a covariate or the trait is not a candidate.
    reserved_names = frozenset({trait.name, *(name for _, name in roles.covariates)})
    selection = replace(selection, reserved_names=reserved_names)
    thresholds = QualityThresholds(config.min_call_rate, config.min_maf)
    ids = files.main.select_samples(sample_indices).get_sample_ids()
    genotypes = load_genotypes(
        blocks, block_sample_indices, selection, thresholds, main_path, report, ids, study_cache
    )
    _check_unique_names(genotypes.variants, non_genetic_inputs)
    non_genetic_inputs = filter_non_genetic_inputs(
        mask_input_missing_codes(non_genetic_inputs, report), trait, report
    )
    validate_columns(trait, covariates, non_genetic_inputs)

    study = Study(
        ids=np.array(ids, str),
        genotypes=genotypes,
        non_genetic_inputs=stack_columns(non_genetic_inputs, sample_count),
        covariates=stack_columns(covariates, sample_count),
        trait=trait,
        groups=None if groups is None else np.unique(groups.values[sample_indices], return_inverse=True)[1],
        digests={str(path.absolute()): compute_digest(path) for path in _list_input_paths(config, files)},
        sequence_encoder=files.sequence_encoder,
    )
    if files.sequences is not None and not config.assume_distinct:
        study = group_duplicates(study, find_identical_sequences(files.sequences[sample_indices]), report)
    recorded_sex = read_recorded_sex(
        files.get_tables("main", "pheno", "covar", "inputs"),
        sample_indices,
        files.main if files.genotypes else None,
    )
    study = apply_genotype_checks(
        study,
        recorded_sex,
        report,
        keep_faulty_snps=config.keep_faulty_snps,
        assume_distinct=config.assume_distinct,
    )
    require_candidates(study.variants, non_genetic_inputs, main_path, report)
    return study


def read_trait_columns(
    config: InputConfig, roles: ColumnRoles, keep_mask: np.ndarray
) -> tuple[str | None, Column, Column | None]:
    """Return the trait's type if `config` sets it, its column in `roles`, and any event column.

    The trait is NaN outside `keep_mask`, and where its event is missing.
    """
    kind = resolve_trait_kind(config.trait_type, bool(config.event), config.levels)
    trait_table, trait_name = roles.trait
    column = parse_trait_column(
        trait_table.mask_samples(keep_mask).get_text_column(trait_name), kind, config.case
    )
    if not roles.event:
        return kind, column, None
    event_table, event_name = roles.event
    events = parse_event_column(event_table.mask_samples(keep_mask).get_text_column(event_name))
    return (
        kind,
        Column.from_values(trait_name, np.where(np.isnan(events.values), np.nan, column.values)),
        events,
    )


def select_usable_covariates(columns: Sequence[Column], report: LoadReport) -> list[Column]:
    """Return the non-constant `columns` and list them in `report`. A free-text column is an error."""
    for column in columns:
        if is_free_text(column):
            raise IslandsError(
                f"covariate {column.name} has {len(column.levels):,} levels "
                f"({text.format_name_list(column.levels, 2)}), too many to adjust for; "
                "write it as plain numbers, or choose the covariates with --covar-name"
            )
    usable = [column for column in columns if len(column.observed_values) > 1]
    constant_names = [column.name for column in columns if len(column.observed_values) < 2]
    labels = [
        f"{column.name} ({len(column.levels)} levels)" if column.levels else column.name for column in usable
    ]
    report.add_name_list("Covariates", labels)
    report.add_name_list("Constant, so not covariates", constant_names)
    return usable


def require_candidates(
    variants: Variants, non_genetic_inputs: Sequence[Column], path: Path, report: LoadReport
) -> None:
    """Raise if `path` gave no `variants` and no `non_genetic_inputs`, quoting the counts in `report`."""
    if not (len(variants.name) or non_genetic_inputs):
        summaries = [note for note in report.notes if note.startswith(("SNPs:", "Non-genetic inputs:"))]
        raise IslandsError(
            f"{path.name} leaves no input to search. {' '.join(summaries) or 'It holds none.'}"
        )


def encode_groups(column: TextColumn) -> Column:
    """Return an integer code for each group in `column`. The values are IDs, so they are compared as text."""
    codes = np.unique(column.tokens, return_inverse=True)[1]
    missing_mask = [is_missing(token) or token == "-9" for token in column.tokens]
    return Column(column.name, np.where(missing_mask, np.nan, codes), column.index)


def _report_blocks(source: GenotypeSource, progress: Progress) -> Iterator[VariantBlock]:
    with progress.open_bar("Reading genotypes", 0) as update_bar:
        read_count = 0
        for block in source.blocks:
            yield block
            read_count += len(block.variants.name)
            update_bar(read_count / source.variant_count)


def _select_complete_samples(
    keep_mask: np.ndarray,
    roles: ColumnRoles,
    trait: Column,
    covariates: list[Column],
    groups: Column | None,
    report: LoadReport,
) -> np.ndarray:
    """Return the indices of the samples in `keep_mask` that have the trait, every covariate and a group."""
    trait_table = roles.trait[0]
    # Each filter is (reason, the required value for the error message, mask of the samples to drop).
    filters = [
        ("not_listed", "--keep", ~keep_mask),
        ("unmatched", "the trait", trait_table.row_indices == ABSENT),
        ("no_trait", f"trait {trait.name} in {trait_table.file_name}", np.isnan(trait.values)),
        *(("no_covariate", f"covariate {column.name}", np.isnan(column.values)) for column in covariates),
    ]
    if groups:
        filters.append(("no_group", f"--fold-by {groups.name}", np.isnan(groups.values)))
    complete_mask = np.ones(len(keep_mask), bool)
    for reason, requirement, drop_mask in filters:
        report.counts[f"people_{reason}"] += int(np.count_nonzero(complete_mask & drop_mask))
        complete_mask &= ~drop_mask
        if not complete_mask.any():
            remedy = (
                "give a table of traits with --pheno and --trait" if reason == "no_trait" else "leave it out"
            )
            raise IslandsError(f"no sample in the study has a value for {requirement}; {remedy}")
    report.counts.update(people_read=len(complete_mask), people_kept=int(complete_mask.sum()))
    report.add_count_summary("people", _SAMPLE_DROP_REASONS)
    return np.flatnonzero(complete_mask)


def _read_candidates(
    files: StudyFiles,
    roles: ColumnRoles,
    sample_indices: np.ndarray,
    selection: VariantSelection,
    trait: Trait,
    report: LoadReport,
) -> tuple[Iterable[VariantBlock], np.ndarray, list[Column]]:
    """Return the variant blocks, the sample indices to read from them, and the non-genetic inputs."""
    subsets = {
        id(table): table.select_samples(sample_indices)
        for table in (files.main, files.pheno, files.inputs)
        if table
    }
    extra_inputs = [subsets[id(table)].get_text_column(name).parse_values() for table, name in roles.inputs]
    if files.genotypes:
        return files.genotypes.blocks, sample_indices, extra_inputs
    main = subsets[id(files.main)]
    report.add_name_list(
        "Columns that share a name are numbered, as in rs1 and rs1~2", sorted(main.table.duplicate_names)
    )
    columns = [
        main.get_text_column(name).parse_candidate()
        for name in roles.genotype_table_columns
        if selection.includes_name(name)
    ]
    if excluded_count := len(roles.genotype_table_columns) - len(columns):
        report.add_note(f"--extract and --exclude leave out {excluded_count:,} columns of {main.file_name}.")
    # A 0/1 copy of the trait would be classified as a SNP. As a non-genetic input it is dropped and reported.
    trait_copies = {
        column.name: column
        for column in columns
        if not column.alleles and is_trait_duplicate(column.mask_values([-9]), trait)
    }
    columns = [column for column in columns if column.name not in trait_copies]
    blocks, non_snp_columns = split_snp_columns(columns, main.table.path, files.map_records, report)
    return blocks, np.arange(len(sample_indices)), [*non_snp_columns, *trait_copies.values(), *extra_inputs]


def _check_unique_names(variants: Variants, non_genetic_inputs: Sequence[Column]) -> None:
    if not non_genetic_inputs:
        return
    names = set(variants.name.tolist())
    for column in non_genetic_inputs:
        if column.name in names:
            raise IslandsError(
                f'"{column.name}" is in both the genotypes and the further inputs; '
                "rename one, or choose the inputs with --input-name"
            )
        names.add(column.name)


def _list_input_paths(config: InputConfig, files: StudyFiles) -> list[Path]:
    table_paths = replace(config, genotypes=None, more_genotypes=(), test=None).paths  # those may be globs
    return list(dict.fromkeys([*files.paths, *table_paths]))
