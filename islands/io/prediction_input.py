"""Read the samples that a model is to score. No quality control is applied."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.study import PredictionInput
from islands.data.variables import SequenceEncoder, VariableInfo
from islands.errors import IslandsError
from islands.io.allele_matching import encode_model_variable
from islands.io.genotypes.base import VariantBlock
from islands.io.genotypes.plink_text import iter_dosage_columns
from islands.io.haplotypes.candidates import read_haplotype_copies
from islands.io.load_report import LoadReport
from islands.io.names import TRAIT_NAMES, normalize_column_name
from islands.io.ploidy import PolyploidCounter
from islands.io.selection import read_keep_mask
from islands.io.strand import infer_strand
from islands.io.study_files import StudyFiles, open_study_files
from islands.io.survival_parser import encode_survival_columns
from islands.io.tables.column_parser import TextColumn, mask_missing_codes, normalize_label
from islands.io.tables.sample_table import SampleTable, locate_column
from islands.io.text import format_name_list
from islands.io.trait_parser import infer_case_label, resolve_case_label
from islands.io.variant_matching import VariantMatcher
from islands.traits import get_trait_model


def read_prediction_input(
    config: InputConfig,
    inputs: Sequence[VariableInfo],
    covariates: Sequence[VariableInfo],
    trait: VariableInfo | None,
    optional_inputs: Sequence[VariableInfo] = (),
    sequence_encoder: SequenceEncoder | None = None,
) -> PredictionInput:
    """Read a model's `inputs`, `covariates` and, unless it is None, `trait` from the files of `config`.

    Each of `optional_inputs` is read like an input, but is NaN if it is absent or unusable.
    `sequence_encoder` is that of the model's study.
    """
    report = LoadReport()
    expected_columns = [variable.name for variable in (*inputs, *covariates, trait) if variable]
    if config.trait:
        expected_columns.append(config.trait)
    files = open_study_files(config, expected_columns, report, sequence_encoder)
    sample_indices = np.flatnonzero(read_keep_mask(config.keep, files.main))
    sample_ids = files.main.select_samples(sample_indices).get_sample_ids()
    input_values = np.full((len(inputs), len(sample_ids)), np.nan)
    optional_values = np.full((len(optional_inputs), len(sample_ids)), np.nan, np.float32)
    covariate_values = np.full((len(covariates), len(sample_ids)), np.nan)

    variables, rows = [*inputs, *optional_inputs], [*input_values, *optional_values]
    read_haplotype_copies(config, variables, rows, len(inputs), sample_indices)
    snp_indices = [index for index, item in enumerate(variables) if item.kind == "snp" and not item.haplotype]
    snps = [variables[index] for index in snp_indices]
    matcher = VariantMatcher(snps, [rows[index] for index in snp_indices], _format_main_file_name(files))
    polyploid = PolyploidCounter(sample_ids)
    matcher.read_blocks(_get_variant_blocks(files, snps), sample_indices, polyploid)
    polyploid.check_samples(_format_main_file_name(files), report)

    snp_index_by_index = {index: snp_index for snp_index, index in enumerate(snp_indices)}
    input_tables = [
        table.select_samples(sample_indices) for table in files.get_tables("inputs", "main", "pheno")
    ]
    absent_names, renamed_names, flipped_names = [], [], []
    for index, (variable, row) in enumerate(zip(variables, rows, strict=True)):
        if variable.haplotype:
            continue
        is_required = index < len(inputs)
        try:
            rank = matcher.get_rank(snp_index_by_index[index]) if index in snp_index_by_index else None
            is_found = rank or _read_column(
                variable, input_tables, row, report if is_required else LoadReport()
            )
        except IslandsError:
            if is_required:
                raise
            row[:] = np.nan
            continue
        if is_required and not is_found:
            absent_names.append(variable.name)
        if is_required and rank and not rank.has_name:
            renamed_names.append(variable.name)
        if is_required and rank and not rank.has_same_strand:
            flipped_names.append(variable.name)
    input_remedy = "SNPs are matched by name or position, and other inputs come from that file or --inputs"
    _check_absent_names(absent_names, "input", input_tables, files, input_remedy)
    report.add_name_list("Matched by chromosome, position and alleles", renamed_names)
    report.add_name_list("On the opposite strand", flipped_names)
    _correct_strands(variables, rows, len(inputs), report)
    _report_missing_values(inputs, input_values, report)

    covariate_tables = [
        table.select_samples(sample_indices) for table in files.get_tables("covar", "pheno", "main", "inputs")
    ]
    absent_names = [
        covariate.name
        for covariate, row in zip(covariates, covariate_values, strict=True)
        if not _read_column(covariate, covariate_tables, row, report)
    ]
    _check_absent_names(absent_names, "covariate", covariate_tables, files, "give it in --covar")
    _report_missing_values(covariates, covariate_values, report)
    trait_values = _read_trait(files, config, trait, sample_indices, report) if trait else None
    return PredictionInput(
        ids=np.array(sample_ids, str),
        values=input_values,
        covariates=covariate_values,
        trait=trait_values,
        notes=tuple(report.notes),
        has_ids=bool(files.main.id_column),
        optional_values=optional_values,
    )


def _format_main_file_name(files: StudyFiles) -> str:
    file_count = len(files.main_paths)
    return files.paths[0].name if file_count == 1 else f"the set of {file_count} genotype files"


def _get_variant_blocks(files: StudyFiles, snps: Sequence[VariableInfo]) -> Iterable[VariantBlock]:
    """A table's variants are its columns such as rs1_A, for those of `snps` that have no plain column."""
    if files.genotypes:
        return files.genotypes.blocks
    plain_names = {name.casefold() for name in files.main.names}
    names = {snp.name for snp in snps if snp.counted and snp.name.casefold() not in plain_names}
    return iter_dosage_columns(files.main, names) if names else ()


def _read_column(
    variable: VariableInfo, tables: Sequence[SampleTable], output: np.ndarray, report: LoadReport
) -> bool:
    """Write `variable` from the first of `tables` that has it to `output`, and return whether any has it."""
    for table in tables:
        if column_name := table.find_column(variable.name):
            output[:] = encode_model_variable(
                variable, table.get_text_column(column_name), table.file_name, report
            )
            return True
    return False


def _check_absent_names(
    names: Sequence[str], role: str, tables: Sequence[SampleTable], files: StudyFiles, remedy: str
) -> None:
    if names:
        file_names = dict.fromkeys(
            _format_main_file_name(files) if table.table is files.main.table else table.file_name
            for table in tables
        )
        raise IslandsError(
            f"the model's {role} {format_name_list(names, 20)} is not in {' or '.join(file_names)}; {remedy}"
        )


def _correct_strands(
    variables: Sequence[VariableInfo], rows: Sequence[np.ndarray], required_count: int, report: LoadReport
) -> None:
    """Flip, in place, the `rows` of SNPs on the opposite strand. The first `required_count` are reported."""
    flipped_names: list[str] = []
    unknown_names: list[str] = []
    for index, (variable, row) in enumerate(zip(variables, rows, strict=True)):
        strand = infer_strand(variable, row)
        if strand == "opposite":
            np.subtract(2, row, out=row)
        if strand != "same" and index < required_count:
            (flipped_names if strand == "opposite" else unknown_names).append(variable.name)
    report.add_name_list(
        "A/T or C/G SNPs flipped, since their allele frequency shows the opposite strand", flipped_names
    )
    report.add_name_list(
        "A/T or C/G SNPs assumed to be on the study's strand, which their allele frequency cannot confirm",
        unknown_names,
    )


def _report_missing_values(variables: Sequence[VariableInfo], values: np.ndarray, report: LoadReport) -> None:
    missing_counts = zip(variables, np.isnan(values).sum(axis=1), strict=True)
    report.add_name_list(
        "Samples with a missing value",
        [f"{variable.name} {count:,}" for variable, count in missing_counts if count],
    )


def _read_trait(
    files: StudyFiles,
    config: InputConfig,
    trait: VariableInfo,
    sample_indices: np.ndarray,
    report: LoadReport,
) -> np.ndarray | None:
    """A column incompatible with `trait` is an error if it was requested, and is otherwise skipped."""
    table = files.pheno or files.main
    # With no header, a first column that is not the trait would shift the name of every SNP.
    is_required = (
        bool(config.pheno or config.trait or config.event or config.case) or not table.table.has_header
    )
    name = config.trait or table.find_column(trait.name)
    if not (name or is_required):
        has_conventional_name = normalize_column_name(trait.name) in TRAIT_NAMES
        if not (has_conventional_name and len(table.find_trait_columns()) == 1):
            return None
    table, name = files.find_trait_column(name)
    try:
        column = table.select_samples(sample_indices).get_text_column(name)
        if trait.event:
            tables = files.get_tables("pheno", "main", "covar")
            event_table, event_name = locate_column(config.event or trait.event, tables, "--event column")
            events = event_table.select_samples(sample_indices).get_text_column(event_name)
            values = encode_survival_columns(trait, column, events, config.case)
        else:
            values = _encode_trait(trait, column, table.file_name, config.case)
    except IslandsError as error:
        if is_required:
            raise
        report.add_note(f"Accuracy is not computed, since {error}.")
        return None
    observed_count = np.count_nonzero(~np.isnan(values))
    if not observed_count:
        return None
    report.add_note(f"Trait {name} ({table.file_name}) is known for {observed_count:,} samples.")
    return values


def _encode_trait(
    trait: VariableInfo, text_column: TextColumn, file_name: str, case_label: str | None
) -> np.ndarray:
    get_trait_model(trait).check_case_option(case_label)
    encoders = {"continuous": _encode_numeric_trait}
    return encoders.get(trait.kind, _encode_labeled_trait)(trait, text_column, file_name, case_label)


def _encode_numeric_trait(
    trait: VariableInfo, text_column: TextColumn, file_name: str, case_label: str | None
) -> np.ndarray:
    return encode_model_variable(trait, text_column, file_name, LoadReport())


def _encode_labeled_trait(
    trait: VariableInfo, text_column: TextColumn, file_name: str, case_label: str | None
) -> np.ndarray:
    column = mask_missing_codes(text_column.parse_values(mixed=True))
    if sorted(trait.levels) == ["1", "2"] and not column.levels and column.observed_values != {0, 1}:
        column = column.mask_values([0])  # missing, in PLINK's 1/2 coding
    label_by_value = {value: column.format_value(value) for value in sorted(column.observed_values)}
    code_by_label = _map_trait_labels(
        trait.levels, list(label_by_value.values()), case_label, text_column.name, file_name
    )
    codes = [
        code_by_label[normalize_label(label_by_value[value])] if value in label_by_value else np.nan
        for value in column.distinct.tolist()
    ]
    return replace(column, distinct=np.array(codes, float)).values


def _map_trait_labels(
    model_labels: Sequence[str],
    file_labels: list[str],
    case_label: str | None,
    column_name: str,
    file_name: str,
) -> dict[str, int]:
    """Map each of `file_labels`, normalized, to an index into `model_labels`."""
    code_by_label = {normalize_label(label): code for code, label in enumerate(model_labels)}
    unknown_labels = [label for label in file_labels if normalize_label(label) not in code_by_label]
    if (
        case_label
        and file_labels
        and (unknown_labels or normalize_label(case_label) != normalize_label(model_labels[1]))
    ):
        if len(file_labels) > 2:
            raise IslandsError(
                f"--case is for a binary trait, but {column_name} is {format_name_list(file_labels)}"
            )
        file_case = resolve_case_label(column_name, file_labels, case_label)
        return {normalize_label(label): int(label == file_case) for label in file_labels}
    if not unknown_labels:
        return code_by_label
    # Two conventional codings, such as 0/1 and 1/2, can be matched by their case labels.
    are_both_binary = len(file_labels) == len(model_labels) == 2
    inferred_case = infer_case_label(file_labels) if are_both_binary else None
    model_case = infer_case_label(model_labels) if inferred_case else None
    if model_case is None:
        remedy = "; name the cases' label with --case" if are_both_binary else ""
        raise IslandsError(
            f"trait {column_name} is {format_name_list(unknown_labels)} in {file_name}, "
            f"but {format_name_list(model_labels)} in the model{remedy}"
        )
    case_code = model_labels.index(model_case)
    return {
        normalize_label(label): case_code if label == inferred_case else 1 - case_code
        for label in file_labels
    }
