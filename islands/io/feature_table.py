"""Reads the table that `islands cluster` analyses, and infers its orientation and kind."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from islands.config.clustering import FeatureTableConfig
from islands.config.inputs import InputConfig
from islands.data.feature_table import FeatureTable, TableKind
from islands.errors import IslandsError
from islands.io import limits, text
from islands.io.candidate_inputs import is_free_text, mask_input_missing_codes
from islands.io.load_report import LoadReport
from islands.io.names import FEATURE_ID_NAMES, SAMPLE_ID_NAMES, normalize_column_name
from islands.io.selection import VariantSelection, read_keep_mask
from islands.io.study_files import apply_declarations
from islands.io.table_layouts import read_any_table
from islands.io.tables.column_parser import Column, stack_columns
from islands.io.tables.reader import Table
from islands.io.tables.sample_table import SampleTable, detect_id_columns, locate_column
from islands.parallel.signals import RunInterrupted, is_stop_requested

SAMPLE_LIMIT = limits.Limit(50_000, "samples to cluster", "select some with --keep")
CELL_LIMIT = limits.Limit(50_000_000, "values to cluster", "exclude features with --exclude")
LEVEL_LIMIT = limits.Limit(1_000, "categories in all", "exclude columns with --exclude")

_MIN_EXPRESSION_COLUMNS = 50
_MIN_EXPRESSION_FRACTION = 0.9  # of the columns are numeric; the others annotate the samples
_MIN_ABUNDANT_FRACTION = 0.1  # of the columns of a table of counts have too many values for a score
_MAX_SCORE_VALUES = 7  # a column of this few whole numbers is a code or a score
_QUANTILE_COUNT = 4
_MAX_TIED_FRACTION = 0.1
_MAX_MISSING_FRACTION = 0.5  # of a sample's features
_GENE_HEADERS = {*FEATURE_ID_NAMES, "genes", "genesymbol", "genename", "symbol", "probeset"} - {"name"}
_GENE_ID_PATTERN = re.compile(
    r"ENS[A-Z]*[GT]\d+.*|ILMN_\d+|cg\d{8}|.+_at|(gene|probe)[ _-]?\d+", re.IGNORECASE
)


def read_feature_table(config: FeatureTableConfig, frame: Any = None) -> FeatureTable:
    """Read the table of `config`, or else `frame`: a data frame or an array with a row for each sample."""
    report = LoadReport()
    if frame is None and config.table is None:
        raise IslandsError("no table is given; name a table with a row for each sample")
    table = read_any_table(config.table)[0] if config.table else _convert_frame(frame)
    samples = _index_samples(table, config, report)
    sample_indices = samples.sort_by_id(np.flatnonzero(read_keep_mask(config.keep, samples)))
    SAMPLE_LIMIT.check_count(len(sample_indices), table.path)
    CELL_LIMIT.check_count(len(sample_indices) * len(samples.names), table.path)
    samples = samples.select_samples(sample_indices)
    ids = np.array(samples.get_sample_ids(), str)

    columns = [_parse_column(samples, name) for name in _select_names(samples, config, report)]
    if config.counts:
        _check_counts(columns, ids, table.path)
        kind: TableKind = "counts"
    else:
        columns = _drop_unusable_columns(mask_input_missing_codes(columns, report), report)
        kind, columns = _infer_kind(columns, report)
        ids, columns = _drop_incomplete_samples(ids, columns, report)
    if len(columns) < 2:
        raise IslandsError(
            f"{table.path.name} has {len(columns)} usable features, but clustering needs at least 2; "
            "check --exclude and --samples-in"
        )
    if kind == "phenotypes":
        columns = list(map(_convert_to_categories, columns))
        LEVEL_LIMIT.check_count(sum(len(column.levels) for column in columns), table.path)
    report.add_note(f"{table.path.name}: {len(ids):,} samples and {len(columns):,} features, read as {kind}.")
    paths = [path for path in (config.table, config.exclude, config.keep) if path]
    return FeatureTable(
        ids,
        stack_columns(columns, len(ids)),
        kind,
        tuple(report.notes),
        {"samples": len(ids), "features": len(columns)},
        {str(path): text.compute_digest(path) for path in paths},
    )


def _convert_frame(source: Any) -> Table:
    import pandas as pd

    if np.ndim(source) != 2 or not np.size(source):
        raise IslandsError(f"the array has the shape {np.shape(source)}, but must be samples x features")
    frame = pd.DataFrame(source)
    names = [name if isinstance(name, str) else f"x{name}" for name in frame.columns]
    has_id_column = any(normalize_column_name(name) in SAMPLE_ID_NAMES for name in names)
    header = names if has_id_column else ["IID", *names]
    rows = enumerate(list(map(str, row)) for row in frame.itertuples(index=not has_id_column, name=None))
    return replace(Table.from_rows(Path("the data frame"), header, rows), line_numbers=())


def _index_samples(table: Table, config: FeatureTableConfig, report: LoadReport) -> SampleTable:
    """Return `table` with a row for each sample, and with the column types that `config` declares."""
    first_column, *other_columns = table.columns
    has_gene_rows = normalize_column_name(first_column) in _GENE_HEADERS or all(
        map(_GENE_ID_PATTERN.fullmatch, table.get_cells(first_column))
    )
    if config.samples_in == "columns" or (has_gene_rows and not (config.samples_in or config.counts)):
        table = table.transpose(first_column, other_columns)
        report.add_note(f"{table.path.name} has a column for each sample, and a row for each feature.")
    samples = detect_id_columns(table, id_name=config.id_column)
    for name in (*config.categorical, *config.continuous, *filter(None, [config.id_column])):
        locate_column(name, [samples], "column")
    declarations = InputConfig(
        categorical=config.categorical, continuous=config.continuous, missing=config.missing
    )
    return apply_declarations(samples, declarations)


def _select_names(samples: SampleTable, config: FeatureTableConfig, report: LoadReport) -> list[str]:
    """Return the feature columns. A column of known labels would decide the classes, so it is omitted."""
    selection = VariantSelection.from_config(InputConfig(exclude=config.exclude))
    names = [name for name in samples.names if selection.includes_name(name)]
    if config.exclude and not (selection.exclude or set()) & samples.table.columns.keys():
        raise IslandsError(
            f"no name in {config.exclude.name} is a feature of {samples.file_name}; --exclude takes a "
            "feature's name on each line, and --keep selects samples"
        )
    labels = {*samples.find_trait_columns(), *samples.table.annotation_names}
    report.add_omitted_names("Labels, so not features", [name for name in names if name in labels])
    return [name for name in names if name not in labels]


def _parse_column(samples: SampleTable, name: str) -> Column:
    if is_stop_requested():  # parsing is the longest step without a checkpoint
        raise RunInterrupted("stopped while reading the table; repeat the command")
    return samples.get_text_column(name).parse_values()


def _drop_unusable_columns(columns: Sequence[Column], report: LoadReport) -> list[Column]:
    unusable = {c.name: None for c in columns if len(c.observed_values) < 2 or is_free_text(c)}
    report.add_name_list(f"Constant or free text, so not features ({len(unusable):,})", list(unusable))
    for column in columns:
        if (np.abs(column.distinct) > limits.MAX_MAGNITUDE).any():
            raise IslandsError(f"{column.name} has a value beyond {limits.MAX_MAGNITUDE:g}; rescale it")
    return [column for column in columns if column.name not in unusable]


def _drop_incomplete_samples(
    ids: np.ndarray, columns: list[Column], report: LoadReport
) -> tuple[np.ndarray, list[Column]]:
    missing_counts = np.isnan(stack_columns(columns, len(ids)).values).sum(0)
    kept_indices = np.flatnonzero(missing_counts <= _MAX_MISSING_FRACTION * len(columns))
    if len(kept_indices) == len(ids):
        return ids, columns
    report.add_note(f"Samples that lack most features are dropped: {len(ids) - len(kept_indices):,}.")
    columns = [column.select_samples(kept_indices) for column in columns]
    return ids[kept_indices], _drop_unusable_columns(columns, report)


def _is_discrete(column: Column) -> bool:
    if column.levels or column.is_declared:
        return bool(column.levels)
    values = column.observed_values
    return len(values) == 2 or (len(values) <= _MAX_SCORE_VALUES and all(map(float.is_integer, values)))


def _holds_counts(column: Column) -> bool:
    return all(value >= 0 and value.is_integer() for value in column.observed_values)


def _infer_kind(columns: list[Column], report: LoadReport) -> tuple[TableKind, list[Column]]:
    """Return the kind of a table of `columns`, and those that are its features."""
    numeric_columns = [column for column in columns if not column.levels]
    continuous_count = sum(not _is_discrete(column) for column in columns)
    # Genes with few reads look discrete, so a minority of continuous columns suffices.
    min_continuous_count: float = _MIN_EXPRESSION_COLUMNS
    if len(numeric_columns) >= _MIN_EXPRESSION_COLUMNS and all(map(_holds_counts, numeric_columns)):
        min_continuous_count = min(min_continuous_count, _MIN_ABUNDANT_FRACTION * len(numeric_columns))
    if continuous_count >= min_continuous_count and (
        len(numeric_columns) >= _MIN_EXPRESSION_FRACTION * len(columns)
    ):
        report.add_omitted_names("Not numeric, so not features", [c.name for c in columns if c.levels])
        return "expression", numeric_columns
    is_continuous = continuous_count == len(columns) and not any(map(_has_detection_limit, columns))
    return "measurements" if is_continuous else "phenotypes", columns


def _has_detection_limit(column: Column) -> bool:
    """Samples that are tied at a floor or a ceiling would look like a class of a continuous cloud."""
    values = column.values
    tie_count = max(np.sum(values == np.nanmin(values)), np.sum(values == np.nanmax(values)))
    return tie_count > max(_MAX_TIED_FRACTION * len(values), 2)


def _convert_to_categories(column: Column) -> Column:
    """Return `column` with a level for each of its codes or scores, or for each quartile of a quantity."""
    if column.levels:
        return column
    values = column.values
    bounds = np.array(sorted(column.observed_values))  # the upper bound of each level
    levels = list(map(column.format_value, bounds))
    if not _is_discrete(column):
        cuts = np.nanquantile(values, np.arange(1, _QUANTILE_COUNT) / _QUANTILE_COUNT, method="lower")
        bounds = np.unique([*np.minimum(cuts, bounds[-2]), bounds[-1]])
        levels = [*(f"up to {bound:.4g}" for bound in bounds[:-1]), f"over {bounds[-2]:.4g}"]
    codes = np.where(np.isnan(values), np.nan, np.searchsorted(bounds, values))
    return Column.from_values(column.name, codes, tuple(levels))


def _check_counts(columns: Sequence[Column], ids: np.ndarray, path: Path) -> None:
    for column in columns:
        if column.levels or not (column.values >= 0).all() or not column.values.any():
            raise IslandsError(
                f"with --counts, column {column.name} of {path.name} must hold numbers that are at least 0, "
                "none missing and not all 0; fix it, or exclude it with --exclude"
            )
    if len(ids) < 2:
        raise IslandsError(f"{path.name} has one row, but a contingency table needs at least 2")
    if columns and not (totals := np.sum([column.values for column in columns], 0)).all():
        raise IslandsError(f'with --counts, row "{ids[totals.argmin()]}" of {path.name} is all 0; remove it')
