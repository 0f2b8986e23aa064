"""Find the inputs of an earlier run in another study, with their alleles aligned."""

from collections.abc import Sequence
from typing import NamedTuple

from islands.data.study import Study
from islands.data.variables import VariableInfo
from islands.errors import IslandsError
from islands.io.load_report import LoadReport
from islands.io.strand import infer_strand
from islands.io.tables.column_parser import normalize_label
from islands.io.text import format_name_list
from islands.io.variant_matching import VariantMatcher


class InputMatch(NamedTuple):
    input_index: int  # in the study
    is_swapped: bool = False  # whether the study counts the other allele, or indicates the other level


def match_inputs(
    variables: Sequence[VariableInfo], study: Study, report: LoadReport
) -> tuple[dict[str, InputMatch], dict[str, str]]:
    """Return the match in `study` of each of `variables`, and the reason for each that has none, by name.

    `report` lists the SNPs that were matched by position, swapped or flipped.
    """
    snps = [variable for variable in variables if variable.counted]
    matches, reasons, flipped_names = _match_snps(snps, study)
    unconfirmed_names: list[str] = []
    for snp in snps:
        if match := matches.get(snp.name):
            calls = study.values(match.input_index)
            strand = infer_strand(snp, 2 - calls if match.is_swapped else calls)
            if strand == "opposite":
                matches[snp.name] = match._replace(is_swapped=not match.is_swapped)
            if strand != "same":
                (flipped_names if strand == "opposite" else unconfirmed_names).append(snp.name)
    renamed = [name for name, match in matches.items() if study.input_names[match.input_index] != name]
    report.add_name_list("Matched by chromosome, position and alleles", renamed)
    report.add_name_list(
        "Recoded to count the run's effect allele", [name for name in matches if matches[name].is_swapped]
    )
    report.add_name_list("On the opposite strand", flipped_names)
    report.add_name_list(
        "A/T or C/G SNPs assumed to be on the run's strand, which their allele frequency cannot confirm",
        unconfirmed_names,
    )
    for variable in variables:
        if not variable.counted:
            try:
                matches[variable.name] = _match_column(variable, study)
            except IslandsError as error:
                reasons[variable.name] = str(error)
    return matches, reasons


def check_level_order(actual: VariableInfo, expected: VariableInfo) -> None:
    """Raise IslandsError if the trait `actual` has the levels of the run's `expected` in another order."""
    if actual.levels != expected.levels and sorted(actual.levels) == sorted(expected.levels):
        raise IslandsError(
            f"the levels of {actual.name} are in the order {format_name_list(actual.levels)}, but "
            f"{format_name_list(expected.levels)} in the run, which changes the sign of the effects; "
            "give the run's --case or --levels"
        )


def describe_absence(name: str) -> str:
    """Return the reason why the input `name`, which a study lacks, cannot be tested."""
    return f"{name} is not in the study, or was dropped by its filters"


def _match_snps(
    snps: Sequence[VariableInfo], study: Study
) -> tuple[dict[str, InputMatch], dict[str, str], list[str]]:
    """Return the matches, the reasons for the unmatched, and the names matched by complementary alleles."""
    matcher = VariantMatcher(snps, (), "the study")
    best_variants = matcher.match_variants(study.variants) if snps else {}
    matches, reasons, flipped_names = {}, {}, []
    for index, snp in enumerate(snps):
        try:
            if rank := matcher.get_rank(index):
                matches[snp.name] = InputMatch(*best_variants[index])
                if not rank.has_same_strand:
                    flipped_names.append(snp.name)
            else:
                reasons[snp.name] = describe_absence(snp.name)
        except IslandsError as error:
            reasons[snp.name] = str(error)
    return matches, reasons, flipped_names


def _match_column(variable: VariableInfo, study: Study) -> InputMatch:
    """An exposure, or a SNP without alleles, is matched by name and must have the same coding."""
    if variable.name not in study.input_names:
        raise IslandsError(describe_absence(variable.name))
    (index,) = study.indices([variable.name])
    other = study.get_variable_info(index)
    levels, other_levels = ([*map(normalize_label, item.levels)] for item in (variable, other))
    if variable.kind == other.kind == "categorical" and max(len(levels), len(other_levels)) > 2:
        return InputMatch(index)  # an effect names its level
    if variable.kind != other.kind or sorted(levels) != sorted(other_levels):
        raise IslandsError(
            f"{variable.name} is {_describe_coding(other)} in the study, but {_describe_coding(variable)} "
            "in the run; code it in the same way"
        )
    return InputMatch(index, levels != other_levels)


def _describe_coding(variable: VariableInfo) -> str:
    return "/".join(variable.levels) or "a number"
