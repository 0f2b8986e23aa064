"""Tests of named sets, or of an earlier run's findings, with no search and no correction for one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from islands.atomic_write import write_table
from islands.config.inputs import InputConfig
from islands.config.search import SearchConfig
from islands.config.set_tests import SetTestConfig
from islands.data.study import Study
from islands.data.variables import VariableInfo
from islands.errors import IslandsError, format_suggestion
from islands.io import read_study
from islands.io.known_sets import read_set_names
from islands.io.load_report import LoadReport
from islands.io.set_matching import InputMatch, check_level_order, describe_absence, match_inputs
from islands.io.text import format_name_list, require_file
from islands.kernels.term_set import MAX_ORDER
from islands.methods.networks.conditioning import FoldConditioner
from islands.methods.networks.context import SearchContext
from islands.methods.networks.cross_validation import open_search_context
from islands.methods.networks.effects import (
    TraitComparison,
    build_finding_terms,
    list_comparisons,
    list_members,
)
from islands.methods.networks.grammar.compiler import read_grammar
from islands.output_guard import OutputKind, check_output
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.progress import Progress
from islands.runfile.schema import EffectSize, Results
from islands.runfile.storage import read_run
from islands.stats.effect_sizes import Member
from islands.stats.multiple_testing import MAX_REPORTED_Q
from islands.traits import get_trait_model

logger = logging.getLogger(__name__)

MAX_SET_COUNT = 100_000
_COLUMNS = (
    *("loci", "effect_alleles", "other_alleles", "frequencies", "comparison", "samples"),
    *("beta", "se", "ci_low", "ci_high", "p", "p_table", "df_table"),
    *("risk_difference", "risk_difference_se", "risk_difference_p", "r2", "run_beta", "run_se", "note"),
)
_OPTIONAL_COLUMNS = {"comparison", "run_beta", "run_se", *(name for name in _COLUMNS if "risk" in name)}

SetSource = Path | Results | Sequence[Sequence[str]]  # a path is a list of sets or a run file


@dataclass(frozen=True)
class _SetList:
    """The sets to test, by the names of their source."""

    sets: list[list[str]]
    matches: dict[str, InputMatch]
    reasons: dict[str, str]  # why an input has no match
    results: Results | None = None  # of the earlier run
    variables: dict[str, VariableInfo] = field(default_factory=dict)  # its coding of each input


def run_set_tests(
    inputs: InputConfig | Study,
    sets: SetSource,
    config: SetTestConfig,
    comm: Communicator,
    progress: Progress,
) -> dict[str, list]:
    """Test `sets` in the study of `inputs` with `config`, and write any `config.out`.

    All ranks of `comm` must call this, and all get the table, by column. `progress` shows progress bars.
    """
    if output_path := config.out:
        paths = [*(inputs.digests if isinstance(inputs, Study) else inputs.paths)]
        paths += [sets] if isinstance(sets, Path) else []
        comm.run_on_root(lambda: check_output(output_path, OutputKind.SET_TESTS, paths))
    source = comm.broadcast_from_root(lambda: _open_run_file(sets) if isinstance(sets, Path) else sets)
    study = inputs if isinstance(inputs, Study) else comm.share_persistently(lambda: read_study(inputs))
    for note in study.notes:
        logger.info("%s", note)
    set_list = comm.broadcast_from_root(lambda: _resolve_sets(source, study))
    task = CheckpointManager(comm, progress).create_task("test")
    settings = SearchConfig(seed=config.seed, pcs=config.pcs, screen_order=0).resolve(1)
    with open_search_context(task, study, settings, read_grammar(None)) as context:
        table = comm.broadcast_from_root(lambda: _build_table(context, set_list))
    if output_path:
        rows = (["NA" if cell is None else cell for cell in row] for row in zip(*table.values(), strict=True))
        comm.run_on_root(lambda: write_table(output_path, list(table), rows))
    return table


def _open_run_file(path: Path) -> Path | Results:
    """Return the results in `path` if it is a run file, and otherwise `path`."""
    if not (OutputKind.RUN.matches_file(require_file(path)) or path.suffix.lower() == ".h5"):
        return path
    results = read_run(path).results
    if results is None:
        raise IslandsError(f"{path.name} is not finished; finish it with `islands resume`")
    return results


def _resolve_sets(source: SetSource, study: Study) -> _SetList:
    if isinstance(source, Results):
        set_list = _resolve_findings(source, study)
    else:
        sets = read_set_names(source, study) if isinstance(source, Path) else [*map(list, source)]
        names, known_names = {name for members in sets for name in members}, set(study.input_names)
        matches = {name: InputMatch(study.indices([name])[0]) for name in names & known_names}
        set_list = _SetList(sets, matches, {name: describe_absence(name) for name in names - known_names})
    if not 0 < len(set_list.sets) <= MAX_SET_COUNT:
        raise IslandsError(
            f"--sets has {len(set_list.sets):,} sets, but must have from 1 to {MAX_SET_COUNT:,}; "
            "write one set of names on each line, or use `islands scan` for more"
        )
    for names_in_set in set_list.sets:
        if not 0 < len(set(names_in_set)) == len(names_in_set) <= MAX_ORDER:
            raise IslandsError(
                f'--sets has the set "{format_name_list(names_in_set)}", but a set must have from 1 to '
                f"{MAX_ORDER} distinct inputs; write one set on each line"
            )
    incomplete_sets = [
        members for members in set_list.sets if not set_list.reasons.keys().isdisjoint(members)
    ]
    if incomplete_sets:
        name = next(name for name in incomplete_sets[0] if name in set_list.reasons)
        if len(incomplete_sets) == len(set_list.sets):
            hint = "" if name in study.input_names else format_suggestion(name, study.input_names)
            raise IslandsError(f"no set of --sets can be tested: {set_list.reasons[name]}{hint}")
        logger.warning(
            "Not tested: %s of %s sets, as the note column explains. For example, %s.",
            f"{len(incomplete_sets):,}",
            f"{len(set_list.sets):,}",
            set_list.reasons[name],
        )
    return set_list


def _resolve_findings(results: Results, study: Study) -> _SetList:
    """List the run's interactions that are significant or pass the false discovery rate, then its loci."""
    evidence = results.evidence
    tests = (
        test
        for test in evidence.input_interactions
        if test["significant"] or test.get("q", 1) <= MAX_REPORTED_Q
    )
    sets = [*(test["loci"] for test in tests), *([name] for name in results.selected)]
    if not sets:
        raise IslandsError("the run in --sets has no finding to test; give a file with one set on each line")
    _check_trait(study.trait.get_variable_info(), results.trait)
    variables = {item.input.name: item.input for item in results.model.inputs}  # all that an old run has
    variables |= {fields["name"]: VariableInfo(**fields) for fields in evidence.inputs or ()}
    names, report = dict.fromkeys(name for members in sets for name in members), LoadReport()
    matches, reasons = match_inputs([variables[name] for name in names if name in variables], study, report)
    reasons |= {name: f"the run does not store the alleles of {name}" for name in names - variables.keys()}
    covariate_names = [covariate.name for covariate in results.model.covariates]
    if absent_names := [name for name in covariate_names if name not in study.covariates.names]:
        logger.warning(
            "Covariates of the run that this test lacks: %s; name them with --covar-name.",
            format_name_list(absent_names),
        )
    if overlap_count := np.isin(study.ids, results.people.id).sum():
        report.add_note(
            f"{overlap_count:,} sample IDs are also in the run. If they are the same samples, "
            "this is not an independent replication; exclude them with --keep."
        )
    for note in report.notes:
        logger.info("%s", note)
    return _SetList(sets, matches, reasons, results, variables)


def _check_trait(actual: VariableInfo, expected: VariableInfo) -> None:
    """A trait of another name may be a proxy of another type, but the run's own must be read as it was."""
    check_level_order(actual, expected)
    actual_scale, expected_scale = (get_trait_model(trait).family.name for trait in (actual, expected))
    if actual.name == expected.name and actual_scale != expected_scale:
        raise IslandsError(
            f"{actual.name} is read as another type of trait than in the run, so the effects would not be "
            "comparable; give the run's --trait-type, and its --event or --levels"
        )


def _build_table(context: SearchContext, set_list: _SetList) -> dict[str, list]:
    terms: tuple = ()
    if results := set_list.results:
        index_by_name = {name: match.input_index for name, match in set_list.matches.items()}
        terms = build_finding_terms(
            context, results.selected, results.evidence.input_interactions, index_by_name
        )
    rows_by_set: list[list[dict[str, Any]]] = [[] for _ in set_list.sets]
    for comparison in list_comparisons(context):
        is_polygenic = FoldConditioner(context, comparison.null_fit).needs_background(comparison.search_model)
        comparison = replace(comparison, terms=terms, is_polygenic=is_polygenic)
        logger.info("%s", _describe_adjustment(comparison))
        for index, row in _test_sets(comparison, set_list):
            rows_by_set[index].append(row)
    rows = [
        row
        for names, set_rows in zip(set_list.sets, rows_by_set, strict=True)
        for row in set_rows or [{"loci": ",".join(names), "note": _explain_omission(names, set_list)}]
    ]
    columns = {name: [row.get(name) for row in rows] for name in _COLUMNS}
    return {name: values for name, values in columns.items() if name not in _OPTIONAL_COLUMNS or any(values)}


def _explain_omission(names: list[str], set_list: _SetList) -> str:
    reasons = (set_list.reasons[name] for name in names if name in set_list.reasons)
    return "; ".join(reasons) or "two of its inputs are the same variant in the study"


def _describe_adjustment(comparison: TraitComparison) -> str:
    adjustments = [*comparison.context.study.covariates.names]
    if count := comparison.null_fit.component_count:
        adjustments.append(f"{count} principal component{'s' * (count > 1)}")
    if comparison.is_polygenic:
        adjustments.append("relatedness, by a mixed model")
    if comparison.terms:
        adjustments.append("the run's other findings")
    prefix = f"{comparison.label}: " if comparison.label else ""
    return f"{prefix}Adjusted for: {'; '.join(adjustments) or 'nothing'}."


def _test_sets(comparison: TraitComparison, set_list: _SetList) -> list[tuple[int, dict[str, Any]]]:
    """Return the rows of the testable sets, each with the index of its set."""
    context = comparison.context
    indexed_sets = [
        (index, [_align_member(*pair, set_list) for pair in zip(members, names, strict=True)])
        for index, names in enumerate(set_list.sets)
        if len(input_indices := _find_inputs(names, set_list)) == len(names)
        for members in list_members(context, input_indices)
    ]
    sets = [members for _, members in indexed_sets]
    effects, tests = comparison.estimate_effects(sets, with_strata=False), comparison.test_tables(sets)
    tester, rows = context.create_tester({}), []
    for (index, members), effect, test in zip(indexed_sets, effects, tests, strict=True):
        row = _format_effect(effect, set_list.results)
        row |= {"p_table": test.p if test.df else None, "df_table": test.df}
        if len(members) > 1:
            ld = tester.measure_ld(comparison.search_model, tuple(member.candidate for member in members))
            row["r2"] = round(ld.r2, 4)
            if ld.in_ld or ld.may_tag_one_variant:
                row["note"] = "its SNPs are linked or in LD, so they may only tag one untyped variant"
        rows.append((index, row))
    return rows


def _find_inputs(names: list[str], set_list: _SetList) -> list[int]:
    matches = set_list.matches
    return [*dict.fromkeys(matches[name].input_index for name in names if name in matches)]


def _align_member(member: Member, name: str, set_list: _SetList) -> Member:
    """Report `member` by the `name` and the effect allele that the source of `set_list` gives it."""
    member = member._replace(name=name)
    if set_list.matches[name].is_swapped:
        member = member._replace(
            effect_allele=member.other_allele,
            other_allele=member.effect_allele,
            frequency=round(1 - (member.frequency or 0), 4),
            unit=-member.unit,
        )
    if (variable := set_list.variables.get(name)) and variable.counted:  # the strand may differ
        member = member._replace(effect_allele=variable.counted, other_allele=variable.other)
    return member


def _format_effect(effect: EffectSize, results: Results | None) -> dict[str, Any]:
    def join_values(values: Sequence[Any]) -> str:
        return ",".join("." if value in (None, "") else str(value).replace(",", "|") for value in values)

    low, high = effect["ci"] or (None, None)
    row = {
        "loci": ",".join(effect["loci"]),
        **{key: join_values(effect[key]) for key in ("effect_alleles", "other_alleles", "frequencies")},  # type: ignore[literal-required]
        "comparison": effect["comparison"],
        "samples": effect["samples"],
        "beta": effect["beta"],
        "se": effect["se"],
        "ci_low": low,
        "ci_high": high,
        "p": effect["p_beta"],
    }
    if effect["beta"] is None:
        row["note"] = "no beta: the product is missing, collinear or categorical, or separates the trait"
    if difference := effect["risk_difference"]:
        row |= {
            "risk_difference": difference["beta"],
            "risk_difference_se": difference["se"],
            "risk_difference_p": difference["p_beta"],
        }
    original = results.evidence.get_effect_size(effect["loci"]) if results else None
    if original and all(original[key] == effect[key] for key in ("comparison", "effect_alleles")):  # type: ignore[literal-required]
        row |= {"run_beta": original["beta"], "run_se": original["se"]}
    return row
