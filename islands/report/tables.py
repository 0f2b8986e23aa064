"""The results of a finished run as tables, for the report and for data frames."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from islands.model.metric_labels import METRIC_LABELS
from islands.report.annotation import list_locus_genes
from islands.runfile.schema import EffectEstimate, Results, RiskTable, Run
from islands.stats.intervals import Z_95
from islands.traits import get_trait_model
from islands.traits.base import TraitModel

Table = dict[str, list]  # column name to values; None is an empty cell
_MAX_LOG_RATIO_ERROR = 10.0  # a larger standard error is that of an estimate that diverges


def build_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """Transpose `rows` into the columns named by `header`, with Python scalars and None for NaN."""
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    return {name: list(map(_convert_scalar, column)) for name, column in zip(header, columns, strict=True)}


def _convert_scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def get_results(run: Run) -> Results:
    """Return the results of `run`, which must be finished."""
    assert run.results, "run must be finished"
    return run.results


def get_primary_metric(results: Results) -> str:
    """Return the key of the main accuracy metric for the trait of `results`."""
    return get_trait_model(results.trait).primary_metric


def has_conditional_search(results: Results) -> bool:
    """Return whether the loci of `results` were selected by tests on all samples, not by the folds' vote."""
    return results.variance is not None


def has_fold_background(results: Results) -> bool:
    """Return whether the held-out scores of `results` include a polygenic background."""
    return results.heldout_network not in (None, results.heldout)


def build_loci_table(run: Run) -> Table:
    """Tabulate the loci of the fold models of `run`, with the tests of the selected ones."""
    results = get_results(run)
    loci, effects = results.loci, results.evidence.effects
    header = ["locus", "chromosome", "position", "interval_first", "interval_last", "folds", "selected"]
    rows = []
    for index, name in enumerate(loci.name):
        location = (loci.chromosome[index], loci.position[index]) if loci.chromosome[index] else (None, None)
        tests = [
            column[index] if loci.selected[index] else None
            for column in (effects.p, effects.p_corrected, effects.contribution)
        ]
        proxies = ", ".join(loci.proxies[index])
        interval = loci.get_interval(index) or (None, None)
        rows.append((name, *location, *interval, loci.folds[index], loci.selected[index], *tests, proxies))
    table = build_table([*header, "p", "p_corrected", "contribution", "proxies"], rows)
    table |= _build_estimate_columns(results, [[name] for name in table["locus"]])
    if results.genes is not None:
        table["genes"] = [", ".join(list_locus_genes(results, index)) for index in range(len(rows))]
    return table


def _build_estimate_columns(results: Results, sets: list[list[str]]) -> Table:
    effects = map(results.evidence.get_effect_size, sets)
    rows = (
        (", ".join(filter(None, effect["effect_alleles"])), effect["beta"], effect["se"])
        if effect
        else [None] * 3
        for effect in effects
    )
    return build_table(["effect_allele", "beta", "se"], rows)


def build_effect_table(run: Run) -> Table:
    """Tabulate the effect size of each selected input and each tested set of `run`."""
    effects = get_results(run).evidence.effect_sizes or []
    rows = [
        (
            ", ".join(effect["loci"]),
            len(effect["loci"]),
            effect["comparison"],
            *(
                ", ".join(filter(None, alleles))
                for alleles in (effect["effect_alleles"], effect["other_alleles"])
            ),
            effect["frequencies"][0] if len(effect["loci"]) == 1 else None,
            effect["samples"],
        )
        for effect in effects
    ]
    header = ["loci", "order", "comparison", "effect_allele", "other_allele", "frequency", "people"]
    return build_table(header, rows) | _build_scale_columns(
        effects, [effect["risk_difference"] for effect in effects]
    )


def build_stratum_table(run: Run) -> Table:
    """Tabulate the effect of each member of the tested pairs of `run` within the strata of the other."""
    rows, strata = [], []
    differences: list[EffectEstimate | None] = []
    for effect in get_results(run).evidence.effect_sizes or ():
        difference = effect["risk_difference"]
        for index, stratum in enumerate(effect["strata"]):
            allele = effect["effect_alleles"][effect["loci"].index(stratum["locus"])]
            rows.append((stratum["locus"], allele, stratum["partner"], stratum["level"], stratum["samples"]))
            strata.append(stratum)
            differences.append(difference["strata"][index] if difference else None)
    header = ["locus", "effect_allele", "partner", "level", "people"]
    return build_table(header, rows) | _build_scale_columns(strata, differences)


def _build_scale_columns(
    estimates: Sequence[EffectEstimate], risk_differences: Sequence[EffectEstimate | None]
) -> Table:
    rows = ((item["beta"], item["se"], *(item["ci"] or (None, None)), item["p_beta"]) for item in estimates)
    table = build_table(["beta", "se", "low", "high", "p"], rows)
    if any(risk_differences):
        differences = (
            (item["beta"], item["se"], item["p_beta"]) if item else (None,) * 3 for item in risk_differences
        )
        table |= build_table(["risk_difference", "risk_difference_se", "risk_difference_p"], differences)
    return table


def select_rows(table: Table, indices: Sequence[int] | np.ndarray) -> Table:
    """Return the rows `indices` of `table`, in that order."""
    return {name: [values[index] for index in indices] for name, values in table.items()}


def build_interaction_table(run: Run) -> Table:
    """Tabulate the interaction tests of `run`."""
    header = ["chi_square", "freedom", "p", "p_corrected", "q", "significant", "r2", "in_ld"]
    results = get_results(run)
    tests = results.evidence.interactions
    return (
        {"loci": [", ".join(test["loci"]) for test in tests]}
        | build_table(header, ([test.get(key) for key in header] for test in tests))
        | _build_estimate_columns(results, [test["loci"] for test in tests])
    )


def build_risk_table(run: Run) -> Table:
    """Concatenate the cells of all risk tables of `run`."""
    results = get_results(run)
    trait_model = get_trait_model(results.trait)
    empty_risk = RiskTable(loci=[], levels=[[]], counts=[], mean=[], sd=[])  # supplies the column names
    tables = [build_risk_cell_table(risk, trait_model) for risk in results.evidence.risks or [empty_risk]]
    return {name: [value for table in tables for value in table[name]] for name in tables[0]}


def build_risk_cell_table(risk: RiskTable, trait_model: TraitModel) -> Table:
    """Tabulate each level combination of `risk`, with the summary that `trait_model` specifies."""
    sample_counts = [sum(cell_counts) for cell_counts in risk["counts"]]
    table: Table = {
        "loci": [", ".join(risk["loci"])] * len(sample_counts),
        "levels": [", ".join(levels) for levels in itertools.product(*risk["levels"])],
        "people": sample_counts,
    }
    return table | _RISK_COLUMN_BUILDERS[trait_model.risk_summary](risk, trait_model)


def _build_mean_columns(risk: RiskTable, trait_model: TraitModel) -> Table:
    return {"mean": risk["mean"], "sd": risk["sd"]}


def _build_class_count_columns(risk: RiskTable, trait_model: TraitModel) -> Table:
    return build_table([f"people_{label}" for label in trait_model.labels], risk["counts"])


def _build_odds_ratio_columns(risk: RiskTable, trait_model: TraitModel) -> Table:
    counts, rows = np.reshape(risk["counts"], (-1, 2)), []
    if len(counts):
        reference_index = counts.sum(1).argmax()
        rows = [
            (
                *cell_counts,
                *compute_odds_ratio(cell_counts, counts[reference_index], index == reference_index),
            )
            for index, cell_counts in enumerate(counts)
        ]
    return build_table(["controls", "cases", "odds_ratio", "low", "high"], rows)


def _build_hazard_ratio_columns(risk: RiskTable, trait_model: TraitModel) -> Table:
    rows = (
        (*counts, *_compute_hazard_ratio(log_ratio, error))
        for counts, log_ratio, error in zip(risk["counts"], risk["mean"], risk["sd"], strict=True)
    )
    return build_table(["censored", "events", "hazard_ratio", "low", "high"], rows)


_RISK_COLUMN_BUILDERS = {
    "hazard_ratio": _build_hazard_ratio_columns,
    "mean": _build_mean_columns,
    "class_counts": _build_class_count_columns,
    "odds_ratio": _build_odds_ratio_columns,
}


def _compute_hazard_ratio(log_ratio: float | None, error: float | None) -> Sequence[float | None]:
    """Return the ratio and its 95% interval. The reference cell has an `error` of 0, and no interval."""
    if log_ratio is None or not error:
        return None if log_ratio is None else 1.0, None, None
    bounds = log_ratio + Z_95 * error * np.array([-1, 1])
    return np.exp(log_ratio), *(np.exp(bounds) if error < _MAX_LOG_RATIO_ERROR else (None, None))


def compute_odds_ratio(
    cell_counts: np.ndarray, reference_counts: np.ndarray, is_reference: bool
) -> Sequence[float | None]:
    """Return the odds ratio of `cell_counts` against `reference_counts`, and Woolf's 95% interval.

    Both are (controls, cases); if any count is 0, 0.5 is added to all four. `is_reference` marks the
    reference cell itself, which has no interval.
    """
    if is_reference:
        return 1.0, None, None
    counts = np.array([cell_counts, reference_counts], float)
    if not (counts.sum(0).all() and counts.sum(1).all()):  # undefined with an empty margin
        return None, None, None
    if (counts == 0).any():
        counts += 0.5
    ratio = counts[0, 1] / counts[0, 0] / (counts[1, 1] / counts[1, 0])
    log_half_width = Z_95 * np.sqrt((1 / counts).sum())
    return ratio, ratio / np.exp(log_half_width), ratio * np.exp(log_half_width)


def build_accuracy_table(run: Run) -> Table:
    """Tabulate the held-out metrics of `run` that are defined, with their intervals."""
    results = get_results(run)
    evidence = results.evidence
    rows: list[tuple] = [
        (label, results.heldout[metric], *evidence.intervals.get(metric, (None, None)))
        for metric, label in METRIC_LABELS.items()
        if metric in results.heldout
    ]
    if point := evidence.operating_point:
        rows += [
            ("Sensitivity", *point.sensitivity),
            ("Specificity", *point.specificity),
            ("Positive predictive value", *point.positive_predictive_value),
            ("Negative predictive value", *point.negative_predictive_value),
        ]
    rows.append(("Calibration slope", *evidence.calibration))
    metric = get_primary_metric(results)
    label = METRIC_LABELS[metric]
    if results.heldout_network and has_fold_background(results):
        rows.append(
            (f"{label} of the network, without the background", results.heldout_network[metric], None, None)
        )
    if results.model.covariates:
        rows.append((f"{label} of the covariates alone", results.covariates_alone[metric], None, None))
    if results.test:
        rows.append((f"{label} of the final model on the test set", results.test[metric], None, None))
    defined_rows = (row for row in rows if _convert_scalar(row[1]) is not None)
    return build_table(["measure", "estimate", "low", "high"], defined_rows)


def build_fold_table(run: Run) -> Table:
    """Tabulate the inputs, held-out accuracy and formula of each fold model of `run`."""
    results = get_results(run)
    folds, metric = results.folds, get_primary_metric(results)
    rows = [
        (index + 1, ", ".join(model.loci), folds.scores[index][metric], folds.formula[index])
        for index, model in enumerate(folds.models)
    ]
    return build_table(["fold", "loci", metric, "formula"], rows)


def build_sample_table(run: Run) -> Table:
    """Tabulate each sample's held-out prediction in `run`. The HTML report omits it, since it holds IDs."""
    results = get_results(run)
    samples, trait_model = results.people, get_trait_model(results.trait)
    return {
        "IID": samples.id.tolist(),
        "fold": (samples.fold + 1).tolist(),
        "trait": trait_model.decode_values(samples.trait),
        "predicted": trait_model.decode_values(samples.predicted),
    } | dict(zip(trait_model.score_names, samples.score.T.tolist(), strict=True))


def build_permutation_table(run: Run) -> Table:
    """Tabulate the statistic of each permutation of `run`."""
    statistics = run.permutations.permuted.tolist() if run.permutations else []
    return build_table(["permutation", "statistic"], enumerate(statistics, 1))


def build_comparison_table(run: Run) -> Table:
    """Tabulate the accuracy and selected inputs of each method that was compared with `run`."""
    metric, rows = get_primary_metric(get_results(run)), []
    if comparison := run.comparison:
        rows = [
            (
                title,
                comparison.heldout[index].get(metric),
                *comparison.intervals[index].get(metric, (None, None)),
                ", ".join(comparison.named[index]),
                comparison.rule[index],
                comparison.seconds[index],
            )
            for index, title in enumerate(comparison.title)
        ]
    return build_table(["method", metric, "low", "high", "named", "rule", "seconds"], rows)


def build_quality_table(run: Run) -> Table:
    """Tabulate the nonzero quality-control counts of `run`."""
    steps = ((key.partition("_"), count) for key, count in run.setup.quality.items() if count)
    rows = [(unit, step.replace("_", " "), count) for (unit, _, step), count in steps]
    rows.sort(key=lambda row: (row[0] != "people", row[0] != "snps", row[1] != "read", row[1] == "kept"))
    return build_table(["of", "step", "count"], rows)


# The keys are public: they are the arguments of `Analysis.table`.
TABLES: dict[str, Callable[[Run], Table]] = {
    "loci": build_loci_table,
    "interactions": build_interaction_table,
    "effects": build_effect_table,
    "strata": build_stratum_table,
    "risks": build_risk_table,
    "accuracy": build_accuracy_table,
    "folds": build_fold_table,
    "people": build_sample_table,
    "permutations": build_permutation_table,
    "comparison": build_comparison_table,
    "quality": build_quality_table,
}
