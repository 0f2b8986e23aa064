"""Text of the HTML report: the abstract, key metrics, formulas and table cells."""

from typing import Any, NamedTuple

from islands.model.fitted_model import format_ensemble
from islands.model.metric_labels import METRIC_LABELS
from islands.report import model_text, summary, verdict
from islands.report.tables import get_results
from islands.report.terminal import MIN_REPORTED_P, format_count
from islands.runfile.schema import Results, Run
from islands.traits import get_trait_model

_MAX_ABSTRACT_SETS = 4
_COLUMN_HEADINGS = METRIC_LABELS | {
    "chi_square": "χ²",
    "freedom": "d.f.",
    "p": "p",
    "p_corrected": "p, corrected",
    "q": "q",
    "chromosome": "Chr.",
    "interval_first": "Interval",
    "interval_last": "to",
    "in_ld": "In LD",
    "low": "95% from",
    "high": "to",
    "named": "Inputs selected",
    "people": "Samples",
    "rule": "Selection rule",
    "sd": "SD",
    "se": "SE",
    "comparison": "Class",
    "risk_difference": "Risk diff.",
    "risk_difference_se": "SE",
    "risk_difference_p": "p",
    "sha256": "SHA-256",
}
_COLUMN_FORMATS = {"chi_square": ",.1f", "seconds": ",.1f", "mean": ".4g", "sd": ".3g"}
_MAX_LISTED_NAMES = 4  # in a cell of genes or proxies
_MIN_FIXED_ESTIMATE = 0.01  # a smaller one needs more than the default decimals
_ESTIMATE_COLUMNS = ("beta", "se", "low", "high", "risk_difference", "risk_difference_se")
_DEFAULT_FORMAT = "z,.3f"


class KeyMetric(NamedTuple):
    """A key number at the top of the report."""

    value: str
    label: str
    detail: str


def format_abstract(run: Run) -> str:
    """Format the conclusion of `run`, followed by its significant interactions."""
    results = get_results(run)
    tests, conclusion = results.evidence.interactions, verdict.format_conclusion(results, run.permutations)
    if not (tests and (results.beats_chance or verdict.has_significant_finding(results))):
        return conclusion
    set_names = [
        " \u00d7 ".join(test["loci"]) + (" (in LD, so possibly one variant)" if test["in_ld"] else "")
        for test in tests
        if test["significant"]
    ]
    if not set_names:
        return f"{conclusion} No interaction is significant."
    if len(set_names) > _MAX_ABSTRACT_SETS:
        set_names[_MAX_ABSTRACT_SETS - 1 :] = [f"and {len(set_names) - _MAX_ABSTRACT_SETS + 1} more sets"]
    return f"{conclusion} Significant interactions: {'; '.join(set_names)}."


def build_key_metrics(run: Run) -> list[KeyMetric]:
    """Return the selected input count, held-out accuracy, permutation p-value and sample count of `run`."""
    results = get_results(run)
    trait_model, trait_values = get_trait_model(results.trait), results.people.trait
    metric, interval_text = trait_model.primary_metric, ""
    if interval := results.evidence.intervals.get(metric):
        interval_text = f"95% interval {format_cell(interval[0])} to {format_cell(interval[1])}"
    p_text, permutation_text = "\u2013", "not tested yet"
    if permutations := run.permutations:
        p_text = f"{permutations.p_value:.2g}"
        permutation_text = format_count(len(permutations.permuted), "permutation")
    return [
        KeyMetric(
            str(len(results.selected)), "Inputs selected", f"of {results.evolution.candidates:,} searched"
        ),
        KeyMetric(format_cell(results.heldout[metric]), f"Held-out {METRIC_LABELS[metric]}", interval_text),
        KeyMetric(p_text, "Permutation p", permutation_text),
        KeyMetric(f"{len(trait_values):,}", "Samples", trait_model.describe_samples(trait_values)),
    ]


def format_formulas(results: Results) -> str:
    """Format the final model of `results`, with one paragraph per response."""
    model = results.model
    if len(model.networks) == 1:
        return model_text.format_model_equation(results)
    return "\n\n".join(
        prefix + format_ensemble(ensemble)
        for prefix, ensemble in zip(model.trait_model.response_prefixes, model.networks, strict=True)
    )


def describe_ancestry(run: Run) -> str:
    """Describe the ancestry adjustment of `run`."""
    if not summary.has_ancestry_adjustment(run):
        return "No adjustment was made for ancestry, beyond any covariates."
    return summary.describe_run_adjustment(get_results(run))


def format_heading(column: str) -> str:
    """Return the display heading of the table column named `column`."""
    if column.startswith("people_"):  # the sample count of one class
        return column.removeprefix("people_")
    return _COLUMN_HEADINGS.get(column, column.replace("_", " ").capitalize())


def format_cell(value: Any, column: str = "") -> str:
    """Format `value` for display, with the precision of the table column named `column`."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if column in ("genes", "proxies"):
        return verdict.abbreviate_names(value.split(", "), _MAX_LISTED_NAMES)
    if not isinstance(value, float):
        return str(value)
    if column in _ESTIMATE_COLUMNS and 0 < abs(value) < _MIN_FIXED_ESTIMATE:
        text = f"{value:.2g}".replace("e-0", "e-")
    elif column not in ("p", "p_corrected", "q", "risk_difference_p"):
        text = format(value, _COLUMN_FORMATS.get(column, _DEFAULT_FORMAT))
    elif value < MIN_REPORTED_P:
        text = f"< {MIN_REPORTED_P:g}"
    else:
        text = f"{value:.2g}".replace("e-0", "e-")
    return use_unicode_minus(text)


def use_unicode_minus(number_text: str) -> str:
    """Replace each hyphen in `number_text` with a minus sign."""
    return number_text.replace("-", "\u2212")


def describe_fitness_metric(run: Run) -> str:
    """Return the display name of the --fitness metric of `run`, or of the trait's default."""
    name = run.setup.settings.get("fitness", get_trait_model(get_results(run).trait).family.default_fitness)
    return "balanced accuracy" if name == "balanced-accuracy" else METRIC_LABELS.get(name, name.upper())
