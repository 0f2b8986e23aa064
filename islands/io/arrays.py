"""Loads a study from arrays or data frames by the rules for tables, but with no numeric missing codes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.study import Study, TraitKind
from islands.data.variables import SequenceEncoder, VariableInfo
from islands.errors import IslandsError
from islands.io.allele_matching import encode_model_variable
from islands.io.candidate_inputs import categorize_integer_codes, filter_non_genetic_inputs, split_snp_columns
from islands.io.genotype_checks import apply_genotype_checks, group_duplicates
from islands.io.load_report import LoadReport
from islands.io.names import NameDeduplicator
from islands.io.quality_control import QualityThresholds, load_genotypes
from islands.io.selection import VariantSelection
from islands.io.sequences.expansion import SequenceExpander, find_identical_sequences
from islands.io.study_loader import encode_groups, require_candidates, select_usable_covariates
from islands.io.tables.column_parser import Column, TextColumn, stack_columns
from islands.io.tables.reader import CELL_SEPARATOR, Table
from islands.io.tables.sample_table import SampleTable
from islands.io.text import format_name_list
from islands.io.trait_parser import build_trait, describe_trait, resolve_trait_kind
from islands.io.validation import validate_columns

_SOURCE = Path("the input array")  # replaces the file name in messages
_MAX_LISTED_ABSENT_INPUTS = 20


def load_study_from_arrays(
    inputs: Any,
    trait: Any,
    *,
    kind: TraitKind | None = None,
    covariates: Any = None,
    groups: Any = None,
    event: Any = None,
    levels: Sequence[str] = (),
    keep_faulty_snps: bool = False,
    assume_distinct: bool = False,
    sequence: str | None = None,
    sequence_encoding: str | None = None,
) -> Study:
    """Build a study from `inputs`, `trait`, `covariates` and fold `groups`, each with one row per sample.

    `kind` overrides the inferred trait type. Unnamed inputs are x0, x1, ...; constant ones are dropped.
    `event` marks the events of a survival trait, and `levels` orders the labels of an ordinal one.
    `keep_faulty_snps`, `assume_distinct`, `sequence` and `sequence_encoding` are the settings of those names.
    """
    report = LoadReport()
    trait_name = str(getattr(trait, "name", None) or "y")
    trait_values = _convert_to_vector(trait, trait_name)
    sample_count = len(trait_values)
    trait_column, events = _require_complete(_parse_column(trait_name, trait_values)), None
    if event is not None:
        event_name = str(getattr(event, "name", None) or "event")
        (labels,) = _split_columns(_convert_to_vector(event, event_name), event_name, sample_count).values()
        events = _require_complete(_parse_column(event_name, labels))
    trait_kind = resolve_trait_kind(kind, bool(events), levels)
    parsed_trait = build_trait(trait_column, trait_kind, None, events, levels)
    report.add_note(describe_trait(parsed_trait, "an array", None))

    covariate_arrays = _split_columns(covariates, "c", sample_count) if covariates is not None else {}
    covariate_columns = [_require_complete(_parse_column(*item)) for item in covariate_arrays.items()]
    covariate_columns = select_usable_covariates(
        list(map(categorize_integer_codes, covariate_columns)), report
    )

    input_arrays = _split_columns(inputs, "x", sample_count)
    reserved_names = [
        name
        for name in (*covariate_arrays, getattr(trait, "name", None), parsed_trait.event)
        if name in input_arrays
    ]
    report.add_name_list("Excluded from the candidates as the trait or covariates", reserved_names)
    expander = SequenceExpander(InputConfig(sequence=sequence, sequence_encoding=sequence_encoding), report)
    input_arrays, encoded_columns = _expand_sequences(
        {name: values for name, values in input_arrays.items() if name not in reserved_names}, expander
    )
    input_columns = [_parse_column(*item, allow_genotypes=True) for item in input_arrays.items()]
    input_columns += (column.parse_candidate() for column in encoded_columns)
    blocks, non_genetic_inputs = split_snp_columns(input_columns, _SOURCE, (), report, has_codes=False)
    genotypes = load_genotypes(
        blocks, np.arange(sample_count), VariantSelection(), QualityThresholds(0, 0), _SOURCE, report
    )
    non_genetic_inputs = filter_non_genetic_inputs(non_genetic_inputs, None, report)
    validate_columns(parsed_trait, covariate_columns, non_genetic_inputs)
    study = Study(
        np.arange(sample_count).astype(str),
        genotypes,
        stack_columns(non_genetic_inputs, sample_count),
        stack_columns(covariate_columns, sample_count),
        parsed_trait,
        None if groups is None else _encode_group_labels(groups, sample_count),
        sequence_encoder=expander.encoder,
    )
    if expander.sequences is not None and not assume_distinct:
        study = group_duplicates(study, find_identical_sequences(expander.sequences), report)
    study = apply_genotype_checks(
        study, None, report, keep_faulty_snps=keep_faulty_snps, assume_distinct=assume_distinct
    )
    require_candidates(study.variants, non_genetic_inputs, _SOURCE, report)
    return study


def extract_input_values(
    table: Any, variables: Sequence[VariableInfo], prefix: str = "x", *, nearest_call: bool = False
) -> np.ndarray:
    """Extract a model's `variables` from `table` as float64[variables, rows].

    Unnamed columns are numbered after `prefix`: "x" for inputs, "c" for covariates.
    With `nearest_call`, any number is valid for a numerically coded SNP, and counts as the nearest call.
    """
    columns = _split_columns(table, prefix, None)
    if absent_names := [variable.name for variable in variables if variable.name not in columns]:
        name_list = format_name_list(absent_names, _MAX_LISTED_ABSENT_INPUTS)
        raise IslandsError(f"the model's input {name_list} is not among the columns")
    values = np.empty((len(variables), np.shape(table)[0]))
    for row, variable in zip(values, variables, strict=True):
        text_column = _convert_to_text(variable.name, columns[variable.name])
        if nearest_call and variable.kind == "snp" and not variable.counted:
            row[:] = np.rint(text_column.parse_numbers().values - int(variable.levels[0])).clip(0, 2)
        else:
            row[:] = encode_model_variable(variable, text_column, _SOURCE.name, LoadReport(), has_codes=False)
    return values


def encode_sequences(table: Any, encoder: SequenceEncoder | None) -> Any:
    """Return `table` as a data frame with its sequences encoded by `encoder`, or unchanged without one."""
    if encoder is None:
        return table
    import pandas as pd

    expander = SequenceExpander(InputConfig(), LoadReport(), encoder)
    arrays, columns = _expand_sequences(_split_columns(table, "x", None), expander)
    return pd.DataFrame(arrays | {item.name: np.array(item.tokens, object)[item.index] for item in columns})


def _expand_sequences(
    arrays: dict[str, np.ndarray], expander: SequenceExpander
) -> tuple[dict[str, np.ndarray], list[TextColumn]]:
    """Return `arrays` without any that `expander` finds to hold sequences, and the columns that encode it."""
    if [*arrays] == ["x0"] and arrays["x0"].dtype.kind in "OU":  # such as a list of strings
        candidates = {expander.config.sequence or "sequence": arrays["x0"]}
    else:
        candidates = {name: values for name, values in arrays.items() if values.dtype.kind in "OU"}
    cells = {name: CELL_SEPARATOR.join(_format_cells(values)) for name, values in candidates.items()}
    row_count = max(map(len, arrays.values()), default=0)
    table = expander.expand_table(Table(_SOURCE, cells, (), row_count))
    if expander.sequences is None:
        return arrays, []
    encoded = SampleTable(table, None, None, tuple(table.columns), np.arange(row_count))
    names = [name for name in table.columns if name not in cells]
    if shared_names := arrays.keys() & names:
        raise IslandsError(
            f'the inputs have a column "{min(shared_names)}", which the encoding makes too; rename it'
        )
    (sequences,) = (values for name, values in candidates.items() if name not in table.columns)
    others = {name: values for name, values in arrays.items() if values is not sequences}
    return others, [*map(encoded.get_text_column, names)]


def _encode_group_labels(groups: Any, sample_count: int) -> np.ndarray:
    (labels,) = _split_columns(_convert_to_vector(groups, "fold_by"), "fold_by", sample_count).values()
    column = _require_complete(encode_groups(_convert_to_text("fold_by", labels)))
    return np.unique(column.values, return_inverse=True)[1]


def _split_columns(table: Any, prefix: str, sample_count: int | None) -> dict[str, np.ndarray]:
    if hasattr(table, "iloc") and table.ndim == 2:  # a data frame's columns keep their own dtypes
        names, columns = list(table.columns), [np.asarray(column) for _, column in table.items()]
    else:
        array = np.asarray(table)
        if array.ndim not in (1, 2):
            raise IslandsError(f"an array has the shape {array.shape}, but must have a row for each sample")
        names, columns = [], list(np.atleast_2d(array.T))
    if sample_count is not None and len(table) != sample_count:
        raise IslandsError(
            f"an array has {len(table):,} rows, but the trait has {sample_count:,}; they must be equal"
        )
    if not (names and all(isinstance(name, str) for name in names)):
        names = [f"{prefix}{index}" for index in range(len(columns))]
    return dict(zip(NameDeduplicator()(names), columns, strict=True))


def _convert_to_vector(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array) or not array.size:
        raise IslandsError(f"{name} has the shape {array.shape}, but must hold one value for each sample")
    return array.ravel()


def _parse_column(name: str, values: np.ndarray, *, allow_genotypes: bool = False) -> Column:
    if values.dtype.kind in "biuf" and not np.isinf(values).any():
        return Column.from_values(name, values)
    text_column = _convert_to_text(name, values)
    return text_column.parse_candidate() if allow_genotypes else text_column.parse_values(mixed=True)


def _convert_to_text(name: str, values: np.ndarray) -> TextColumn:
    return TextColumn.from_cells(name, _format_cells(values), lambda row_index: f"row {row_index}")


def _format_cells(values: np.ndarray) -> list[str]:
    items = (values.astype(float) if values.dtype.kind == "b" else values).tolist()
    return ["" if item is None else str(item) for item in items]


def _require_complete(column: Column) -> Column:
    if missing_count := np.count_nonzero(np.isnan(column.values)):
        raise IslandsError(
            f"{column.name} is missing in {missing_count:,} rows, but only inputs may be; drop those rows"
        )
    return column
