"""Figures of the fold models' accuracy on held-out samples."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islands.model.metric_labels import METRIC_LABELS
from islands.report import tables
from islands.report.figures.score_groups import draw_level_fractions, draw_survival_curves
from islands.report.figures.style import (
    BLUE,
    FOREGROUND,
    PAGE_WIDTH,
    REFERENCE_LINE_STYLE,
    FigureSpec,
    get_colour,
    shorten_label,
)
from islands.report.terminal import format_count
from islands.runfile.schema import Results, Run
from islands.stats.intervals import Z_95
from islands.stats.roc import compute_calibration_curve, compute_roc_curve
from islands.traits import get_trait_model

_FIGURE_SIZE = (3.2, 3.1)  # inches
_PROBABILITY_LIMITS = (-0.02, 1.02)
_MAX_CURVE_POINTS = 400
_MAX_CURVES = 10
_MAX_INSET_LEGEND_ENTRIES = 4  # a longer legend would cover the curves
_HISTOGRAM_BIN_COUNT = 40
_MAX_MARKER_AREA = 24  # square points


class _ScoreSeries(NamedTuple):
    label: str
    observed: np.ndarray
    scores: np.ndarray


def _list_score_series(results: Results) -> list[_ScoreSeries]:
    """Return the observed values and held-out scores of each target."""
    samples, trait_model = results.people, get_trait_model(results.trait)
    targets = trait_model.build_observed_scores(samples.trait, samples.score)
    labels = trait_model.response_labels if len(targets) > 1 else ["Networks"]
    return [_ScoreSeries(*fields) for fields in zip(labels, targets, samples.score.T, strict=True)]


def _draw_diagonal(axes: Axes) -> None:
    center = float(np.mean(axes.get_xlim()))
    axes.axline((center, center), slope=1, zorder=1, **REFERENCE_LINE_STYLE)
    axes.set_box_aspect(1)


def draw_roc_curves(results: Results) -> FigureSpec:
    """Draw the ROC curve of each held-out score in `results`."""
    figure, series, rows = Figure(_FIGURE_SIZE), _list_score_series(results), []
    axes, has_single_target = figure.subplots(), len(series) == 1
    if has_single_target and results.model.covariates:
        series.append(
            _ScoreSeries("Covariates alone", series[0].observed, results.people.covariate_score[:, 0])
        )
    lines, labels = [], []
    for index, (label, observed, scores) in enumerate(series):
        curve = compute_roc_curve(observed == 1, scores)
        auc = np.trapezoid(curve.sensitivity, curve.false_positive_rate)
        path_length = curve.false_positive_rate + curve.sensitivity  # in the L1 norm, from 0 to 2
        point_indices = np.unique(np.searchsorted(path_length, np.linspace(0, 2, _MAX_CURVE_POINTS)))
        x, y = curve.false_positive_rate[point_indices], curve.sensitivity[point_indices]
        rows += [(label, *point) for point in zip(x, y, strict=True)]
        if index < _MAX_CURVES:
            lines += axes.plot(x, y, color=get_colour(index), linewidth=1.2 if has_single_target else 0.9)
            labels.append(f"{shorten_label(label, 18)}, AUC {auc:.3f}")
    if point := results.evidence.operating_point:
        lines += axes.plot(
            1 - point.specificity[0], point.sensitivity[0], "o", color=FOREGROUND, mec="white", ms=5.5
        )
        labels.append("At the threshold")
    axes.set(
        xlim=_PROBABILITY_LIMITS,
        ylim=_PROBABILITY_LIMITS,
        xlabel="1 \u2212 specificity",
        ylabel="Sensitivity",
    )
    if len(lines) > _MAX_INSET_LEGEND_ENTRIES:
        axes.legend(lines, labels, loc="lower left", bbox_to_anchor=(1, 0), handlelength=1.2)
    else:
        axes.legend(lines, labels, loc="lower right", handlelength=1.2)
    _draw_diagonal(axes)

    caption = "ROC curve of the held-out scores"
    if not has_single_target:
        caption += ", for each class against the rest"
    if len(series) > _MAX_CURVES:
        caption += f" (the first {_MAX_CURVES} are drawn)"
    caption += ". The dashed line is chance."
    if point:
        caption += " The dot may lie off the curve, since each fold has its own threshold."
    return FigureSpec(
        figure, caption, tables.build_table(["curve", "false_positive_rate", "sensitivity"], rows)
    )


def draw_calibration(results: Results) -> FigureSpec:
    """Draw the observed against the predicted trait of `results`, in bins of held-out score."""
    figure, series, rows = Figure(_FIGURE_SIZE), _list_score_series(results), []
    axes, output_name = figure.subplots(), get_trait_model(results.trait).format_outputs(shorten_label)[0]
    for index, (label, observed, scores) in enumerate(series):
        curve = compute_calibration_curve(observed, scores)
        rows += [(label, *point) for point in zip(*curve, strict=True)]
        if index < _MAX_CURVES:
            half_width = Z_95 * curve.standard_error
            axes.errorbar(
                curve.predicted,
                curve.observed,
                half_width,
                fmt="o",
                color=get_colour(index),
                elinewidth=0.7,
                ms=3.5,
            )
    if get_trait_model(results.trait).prediction_task == "classification":
        limits, x_label = _PROBABILITY_LIMITS, "Predicted probability"
        y_label = "Observed fraction of cases" if len(series) == 1 else "Observed fraction in the class"
    else:
        bounds = [*axes.get_xlim(), *axes.get_ylim()]
        limits = min(bounds), max(bounds)
        x_label, y_label = f"Predicted {output_name}", f"Observed mean {output_name}"
    axes.set(xlim=limits, ylim=limits, xlabel=x_label, ylabel=y_label)
    _draw_diagonal(axes)

    caption = (
        "Samples in up to ten bins of held-out score, with 95% intervals. Calibrated predictions lie on the "
        "dashed line."
    )
    if len(series) > 1:
        caption += " Colours are those of the ROC curves."
    header = ["curve", "people", "predicted", "observed", "standard_error"]
    return FigureSpec(figure, caption, tables.build_table(header, rows))


def draw_predictions(results: Results) -> FigureSpec:
    """Draw the trait of `results` against its held-out prediction, as a two-dimensional histogram."""
    figure, samples, trait_name = Figure(_FIGURE_SIZE), results.people, shorten_label(results.trait.name)
    axes = figure.subplots()
    values = np.r_[samples.trait, samples.predicted]
    edges = np.linspace(values.min(), values.max(), _HISTOGRAM_BIN_COUNT + 1)
    histogram = np.histogram2d(samples.predicted, samples.trait, [edges, edges])[0]
    centers = (edges[1:] + edges[:-1]) / 2
    x, y = centers[np.argwhere(histogram).T]
    sample_counts = histogram[histogram > 0].astype(int)
    area_per_sample = _MAX_MARKER_AREA / sample_counts.max()
    axes.scatter(x, y, area_per_sample * sample_counts + 1, BLUE, alpha=0.8, linewidths=0)
    limits = (edges[0], edges[-1])
    axes.set(xlim=limits, ylim=limits, xlabel=f"Predicted {trait_name}", ylabel=f"Observed {trait_name}")
    legend_counts = sorted({1, int(sample_counts.max())})
    axes.legend(
        [
            Line2D([], [], marker="o", ms=(area_per_sample * count + 1) ** 0.5, mew=0, ls="", color=BLUE)
            for count in legend_counts
        ],
        [format_count(count, "sample") for count in legend_counts],
        title=f"R² = {results.heldout['r2']:.3f}",
        loc="best",
    )
    _draw_diagonal(axes)
    return FigureSpec(
        figure,
        "The trait against its held-out prediction, with samples binned on a grid. "
        "The dashed line is equality.",
        tables.build_table(["predicted", "observed", "people"], zip(x, y, sample_counts, strict=True)),
    )


# Indexed by `TraitModel.prediction_figure`.
PREDICTION_FIGURES = {
    "roc": draw_roc_curves,
    "predictions": draw_predictions,
    "levels": draw_level_fractions,
    "survival": draw_survival_curves,
}


def draw_comparison(run: Run) -> FigureSpec:
    """Draw the held-out accuracy and interval of each method that was compared with `run`."""
    table, trait_model = tables.build_comparison_table(run), get_trait_model(tables.get_results(run).trait)
    metric, method_count = trait_model.primary_metric, len(table["method"])
    figure = Figure((0.7 * PAGE_WIDTH, 0.6 + 0.26 * method_count), layout="constrained")
    axes = figure.subplots()
    for row, (estimate, low, high) in enumerate(zip(table[metric], table["low"], table["high"], strict=True)):
        colour = BLUE if row == 0 else FOREGROUND  # the first row is the run itself
        axes.plot(np.array([low, high], float), [row, row], color=colour, linewidth=1)
        axes.plot(np.array(estimate, float), row, "o", color=colour)
    axes.axvline(trait_model.chance_level, **REFERENCE_LINE_STYLE)
    axes.set_yticks(range(method_count), table["method"], size=8)
    axes.set(ylim=(method_count - 0.4, -0.6), xlabel=f"Held-out {METRIC_LABELS[metric]}")
    return FigureSpec(
        figure, "Each method on the same folds, with 95% intervals. The dashed line is chance.", table
    )
