"""The text summary of a run, and the sentences that it shares with the HTML report."""

import textwrap
from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np

from islands.config.decision import DecisionConfig
from islands.config.options import get_field_names
from islands.config.presets import PRESETS, Preset
from islands.model.metric_labels import METRIC_LABELS
from islands.report.annotation import list_locus_genes
from islands.report.effects import list_risk_interactions
from islands.report.model_text import (
    describe_background,
    describe_coding,
    describe_variance,
    format_model_equation,
)
from islands.report.tables import get_primary_metric, get_results, has_fold_background
from islands.report.terminal import format_count, format_estimate, format_p_value, format_table
from islands.report.verdict import (
    abbreviate_names,
    compute_minimum_p,
    format_conclusion,
    list_significant_sets,
    list_suggestive_sets,
    rank_selected_loci,
)
from islands.runfile.schema import EffectEstimate, Interaction, Permutations, Results, Run
from islands.screen.search_space import SET_NAMES
from islands.stats.multiple_testing import MAX_REPORTED_Q
from islands.traits import get_trait_model

OPERATING_POINT_LABELS = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "positive_predictive_value": "PPV",
    "negative_predictive_value": "NPV",
}
_INLINE_METRIC_LABELS = {
    "auc": "AUC",
    "balanced_accuracy": "balanced accuracy",
    "r2": "R²",
    "c_index": "C-index",
}
_MAX_SELECTED_LOCI, _MAX_UNSELECTED_LOCI, _MAX_PROXIES = 25, 5, 3
_MAX_SIGNIFICANT_SETS, _MAX_SUGGESTIVE_SETS = 12, 5
_MAX_FORMULA_LINES = 8
_FULL_LIST_HINT = "`islands summary --json` and the report have all"
_FORMULA_WIDTH = 100  # characters


def format_summary(run: Run) -> str:
    """Format the results of `run` for the terminal, or its progress if it is unfinished."""
    results = run.results
    if results is None:
        return f"This run is {run.progress:.0%} done. If it has stopped, continue it with `islands resume`."
    sections = [
        [format_conclusion(results, run.permutations)],
        _format_accuracy_section(run),
        _format_loci_section(results),
        _format_interaction_section(results),
        _format_model_section(results),
        _format_method_section(run),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def get_run_preset(run: Run) -> Preset:
    """Return the preset with which `run` was searched."""
    return PRESETS[run.setup.settings["preset"]]


def format_permutation_test(permutations: Permutations) -> str:
    """Format the p-value and the number of `permutations`."""
    count_text = format_count(len(permutations.permuted), "permutation")
    text = f"Permutation test:  p = {permutations.p_value:.3g} from {count_text}"
    if permutations.p_value == compute_minimum_p(permutations):
        text += ", the minimum for that count"
    return text


def format_accuracy(metrics: dict[str, float | None], intervals: dict[str, list[float]] | None = None) -> str:
    """Format the defined `metrics` on one line, each with its entry in `intervals` if it has one."""
    intervals = intervals or {}
    parts = [
        f"{label} {format_estimate(value, *intervals.get(metric, ()))}"
        for metric, label in _INLINE_METRIC_LABELS.items()
        if (value := metrics.get(metric)) is not None
    ]
    sample_count, accuracy = metrics.get("people"), metrics.get("accuracy")
    if sample_count and accuracy is not None:
        parts.append(f"{round(accuracy * sample_count):,} of {sample_count:,} correct")
    return ", ".join(parts) or "undefined (too few samples)"


def _format_accuracy_section(run: Run) -> list[str]:
    results = get_results(run)
    lines = [f"Held-out accuracy: {format_accuracy(results.heldout, results.evidence.intervals)}"]
    if results.heldout_network and has_fold_background(results):
        lines.append(
            f"Network alone:     {format_accuracy(results.heldout_network)}, without the polygenic background"
        )
    if results.model.covariates:
        lines.append(f"Covariates alone:  {format_accuracy(results.covariates_alone)}")
    if results.test:
        lines.append(f"Test set:          {format_accuracy(results.test)}")
    if run.setup.settings.keys() & get_field_names(DecisionConfig):
        lines += _format_operating_point(results)
    if run.permutations:
        lines.append(format_permutation_test(run.permutations))
    if variance_text := describe_variance(results):
        lines.append(variance_text)
    return lines


def _format_operating_point(results: Results) -> list[str]:
    point = vars(results.evidence.operating_point)
    sensitivity, specificity, ppv, npv = (
        f"{label} undefined" if np.isnan(point[name]).any() else f"{label} {format_estimate(*point[name])}"
        for name, label in OPERATING_POINT_LABELS.items()
    )
    return [
        f"Scores over {point['threshold']:.3f}: {sensitivity}, {specificity}",
        f"At a prevalence of {point['prevalence']:.3g}: {ppv}, {npv}",
    ]


def _format_method_section(run: Run) -> list[str]:
    results, settings = get_results(run), run.setup.settings
    lines = [*run.setup.notes, describe_binarization(run), describe_screen_coverage(run)]
    if has_ancestry_adjustment(run):
        lines.append(describe_run_adjustment(results))
    lines.append(
        f"{settings['method'].upper()}, {settings['preset']} search: "
        f"{results.evolution.evaluations:,} networks. "
        f"To reproduce it: --demes {settings['demes']} --seed {settings['seed']}"
    )
    return [line for line in lines if line]


def _format_beta(effect: EffectEstimate | None) -> str:
    return f"{effect['beta']:.3g} ({effect['se']:.2g})" if effect and effect["beta"] is not None else ""


def describe_binarization(run: Run) -> str:
    """Describe how the search of `run` binarized a boundary-inflated trait. Empty if it did not."""
    if not run.results or not get_run_preset(run).applies_transforms:
        return ""
    return get_trait_model(run.results.trait).describe_binarization(run.results.people.trait)


def describe_screen_coverage(run: Run) -> str:
    """Describe which sets of inputs were screened in the finished `run`."""
    evolution = get_results(run).evolution
    if not evolution.exhaustive_order:
        return "Evolution started from random networks, with no screen."
    *smaller_counts, largest_count = (
        f"{comb(evolution.candidates, order):,} {SET_NAMES[order]}"
        for order in range(1, evolution.exhaustive_order + 1)
    )
    set_counts = " and ".join(filter(None, [", ".join(smaller_counts), largest_count]))
    if run.setup.settings.keys() & {"anchors", "anchors_file"}:
        set_counts = f"sets of up to {evolution.exhaustive_order} inputs of one anchor and its partners"
    text = f"In each fold, all {set_counts} were screened."
    if evolution.extended_order > evolution.exhaustive_order:
        text += f" The best sets were extended to {evolution.extended_order} inputs."
    return text


def has_ancestry_adjustment(run: Run) -> bool:
    """Return whether `run` measured genomic inflation or adjusted for principal components."""
    return get_run_preset(run).adjusts_ancestry or bool(get_results(run).folds.components.any())


def describe_run_adjustment(results: Results) -> str:
    """Describe the corrections for ancestry and relatedness in `results`."""
    folds = results.folds
    if results.version is None:  # islands 0.1.0 divided all statistics
        return describe_adjustment(folds.components, folds.inflation, folds.divisor)
    corrections = []
    if results.background or has_fold_background(results):
        corrections.append("a polygenic background was fitted")
    if (is_calibrated := folds.divisor.round(2) != 1).any():
        corrections.append(
            f"interaction statistics were calibrated{_format_fold_fraction(is_calibrated)} "
            f"by a median divisor of {np.median(folds.divisor[is_calibrated]):.2f}"
        )
    return describe_adjustment(folds.components, folds.inflation, np.ones(1), corrections)


def describe_adjustment(
    component_counts: np.ndarray,
    inflation: np.ndarray,
    genomic_control_lambda: np.ndarray,
    other_corrections: Sequence[str] = (),
) -> str:
    """Describe the ancestry adjustment from `component_counts`, `inflation` and `genomic_control_lambda`.

    `other_corrections` are clauses to append.
    """
    ancestry = summarize_ancestry(component_counts, inflation, genomic_control_lambda)
    components_clause = (
        f"adjusted for {format_count(ancestry['components'], 'principal component')}"
        f"{_format_fold_fraction(component_counts > 0)}"
    )
    if ancestry["inflation"] is None:
        clauses = ["Too few SNPs to measure genomic inflation"]
        if component_counts.any():
            clauses.append(components_clause)
        else:
            clauses.append("provide any ancestry covariates with --covar")
    else:
        clauses = [f"Genomic inflation {ancestry['inflation']:.2f}"]
        if component_counts.any():
            clauses.append(f"{components_clause}, which left {ancestry['inflation_left']:.2f}")
        if (is_corrected := genomic_control_lambda > 1).any():
            clauses.append(f"statistics were divided by it{_format_fold_fraction(is_corrected)}")
        if len(clauses) == 1 and not other_corrections:
            clauses.append("no correction was needed")
    return "; ".join([*clauses, *other_corrections]) + "."


def _format_fold_fraction(fold_mask: np.ndarray) -> str:
    return "" if fold_mask.all() else f" in {fold_mask.mean():.0%} of the folds"


def summarize_ancestry(
    component_counts: np.ndarray, inflation: np.ndarray, genomic_control_lambda: np.ndarray
) -> dict[str, Any]:
    """Reduce over folds: the maximum of `component_counts`, and the median of `genomic_control_lambda`.

    `inflation` is [..., 2], before and after adjustment; its medians are None if it was not measured.
    """
    medians = np.median(inflation.reshape(-1, 2), axis=0).tolist()
    initial_inflation, residual_inflation = (None if np.isnan(median) else median for median in medians)
    return {
        "inflation": initial_inflation,
        "components": int(component_counts.max()),
        "inflation_left": residual_inflation,
        "divisor": float(np.median(genomic_control_lambda)),
    }


def _format_loci_section(results: Results) -> list[str]:
    loci, effects, fold_count = results.loci, results.evidence.effects, len(results.folds.models)
    selected_count = len(results.selected)
    indices = list(range(len(loci.name)))[: selected_count + _MAX_UNSELECTED_LOCI]
    if selected_count > _MAX_SELECTED_LOCI:
        indices = rank_selected_loci(results)[:_MAX_SELECTED_LOCI].tolist()
    if not indices:
        return []
    metric_label = METRIC_LABELS[get_primary_metric(results)]
    test_headings = ["", "Allele", "Beta (SE)", "Corrected p", f"Adds to {metric_label}", "Genes"]
    rows = [["Locus", "Position", "Interval", "Folds", *test_headings, "Proxies"]]
    for index in indices:
        location = f"{loci.chromosome[index]}:{loci.position[index]}" if loci.chromosome[index] else ""
        interval = "-".join(map(str, loci.get_interval(index) or ()))
        test_cells = [""] * len(test_headings)
        if loci.selected[index]:
            effect = results.evidence.get_effect_size([loci.name[index]])
            test_cells = [
                "selected",
                effect["effect_alleles"][0] if effect else "",
                _format_beta(effect),
                format_p_value(effects.p_corrected[index]),
                f"{effects.contribution[index]:z.3f}",
                abbreviate_names(list_locus_genes(results, index), _MAX_PROXIES),
            ]
        proxies = abbreviate_names(loci.proxies[index], _MAX_PROXIES)
        rows.append(
            [loci.name[index], location, interval, f"{loci.folds[index]}/{fold_count}", *test_cells, proxies]
        )
    columns = (column for column in zip(*rows, strict=True) if any(column[1:]))
    lines = [format_table(list(zip(*columns, strict=True)))]
    if selected_count > _MAX_SELECTED_LOCI:
        lines.append(f"and {selected_count - len(indices):,} more selected; {_FULL_LIST_HINT}")
    elif omitted_count := len(loci.name) - len(indices):
        lines.append(f"and {omitted_count:,} more that are not selected")
    return lines


def _format_interaction_section(results: Results) -> list[str]:
    lines = _format_sets(results, list_significant_sets(results), "Interaction", _MAX_SIGNIFICANT_SETS)
    if results.evidence.interactions and not lines:
        lines = ["No interaction among the selected inputs is significant."]
    label = f"Not significant, but q <= {MAX_REPORTED_Q}"
    lines += _format_sets(results, list_suggestive_sets(results), label, _MAX_SUGGESTIVE_SETS)
    if names := [" x ".join(effect["loci"]) for effect in list_risk_interactions(results)]:
        lines.append(
            "Not additive as risk differences (not corrected for the search): "
            f"{abbreviate_names(names, _MAX_SUGGESTIVE_SETS)}."
        )
    return lines


def _format_sets(results: Results, tests: list[Interaction], label: str, max_count: int) -> list[str]:
    lines = []
    for test in tests[:max_count]:
        line = f"{label}: {' x '.join(test['loci'])}, corrected p {format_p_value(test['p_corrected'])}"
        if "q" in test:
            line += f", q {format_p_value(test['q'])}"
        if beta_text := _format_beta(results.evidence.get_effect_size(test["loci"])):
            line += f", beta (SE) {beta_text}"
        if test["in_ld"]:
            line += f". They are in LD (r² {test['r2']:.2f}), so they may only tag one untyped variant."
        lines.append(line)
    if len(tests) > max_count:
        lines.append(f"and {len(tests) - max_count:,} more; {_FULL_LIST_HINT}")
    return lines


def _format_model_section(results: Results) -> list[str]:
    formula_lines = textwrap.wrap(
        format_model_equation(results),
        _FORMULA_WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    if len(formula_lines) > _MAX_FORMULA_LINES:
        formula_lines[_MAX_FORMULA_LINES - 1 :] = [f"    ... {_FULL_LIST_HINT} terms"]
    notes = describe_coding(results), describe_background(results)
    note_lines = (line for note in notes for line in textwrap.wrap(note, _FORMULA_WIDTH))
    return ["Final model, fitted on all samples:", *formula_lines, *note_lines]
