"""The figures of haplotype mapping and association rules."""

import numpy as np
from matplotlib.figure import Figure

from islands.report.figures.style import (
    BLUE,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    RED,
    REFERENCE_LINE_STYLE,
    FigureSpec,
    shorten_label,
)
from islands.report.tables import Table
from islands.runfile.haplotypes import HaplotypeResults, Scan
from islands.runfile.rules import RuleResults
from islands.stats.max_test import ALPHA

_CHROMOSOME_GAP = 0.02  # as a fraction of the map's length
_MAX_DOTTED_MARKERS = 200
_MAX_DRAWN_RULES = 100


def draw_map_curves(scan: Scan, method_title: str, results: HaplotypeResults, data: Table) -> FigureSpec:
    """Draw the curves of `method_title` and of single markers in `scan`, of `results`, with `data`."""
    figure = Figure((PAGE_WIDTH, 4.2), layout="constrained")
    all_axes = figure.subplots(2, sharex=True)
    masks = {name: scan.chromosome == name for name in dict.fromkeys(scan.chromosome.tolist())}
    offsets = np.zeros(len(scan.marker))
    if len(masks) > 1:
        lengths = np.array([np.ptp(scan.position[mask]) for mask in masks.values()])
        starts = np.r_[0, np.cumsum(lengths + _CHROMOSOME_GAP * (lengths.sum() or 1))[:-1]]
        for mask, start in zip(masks.values(), starts, strict=True):
            offsets[mask] = start - scan.position[mask].min()
        all_axes[1].set_xticks(starts + lengths / 2, [*map(shorten_label, masks)])
    all_axes[1].set_xlabel("Chromosome" if len(masks) > 1 else f"Position ({results.unit or 'column'})")
    panels = [
        (method_title, "Statistic", scan.curve, BLUE),
        ("Single markers", "z", scan.single_marker, GREY),
    ]
    marker = "." if len(scan.marker) <= _MAX_DOTTED_MARKERS else ""
    for axes, (title, label, curve, colour) in zip(all_axes, panels, strict=True):
        if scan.curve.p_value <= ALPHA:
            axes.axvspan(*scan.interval + offsets[scan.peak], color=LIGHT_GREY)
            axes.axvline(scan.position[scan.peak] + offsets[scan.peak], color=RED, linewidth=0.6)
        for mask in masks.values():
            axes.plot(
                (scan.position + offsets)[mask], curve.score[mask], color=colour, marker=marker, linewidth=0.8
            )
        axes.axhline(np.quantile(curve.permuted_maxima, 1 - ALPHA), **REFERENCE_LINE_STYLE)
        axes.set(title=title, ylabel=label)
    caption = (
        f"The statistic is the {results.statistic}. A dashed line is the map-wide {ALPHA:.0%} threshold. "
        "A significant peak is marked in red, and its 95% interval is shaded."
    )
    return FigureSpec(figure, caption, data)


def draw_rule_statistics(results: RuleResults) -> FigureSpec:
    """Draw the statistics of the best rules of `results` beside the threshold from its permutations."""
    figure = Figure((PAGE_WIDTH, 2.6), layout="constrained")
    axes = figure.subplots()
    statistics = results.statistic[:_MAX_DRAWN_RULES]
    ranks = np.arange(1, len(statistics) + 1)
    axes.scatter(ranks, statistics, s=10, c=np.where(results.z[: len(ranks)] > 0, RED, BLUE).tolist())
    axes.axhline(np.quantile(results.permuted_maxima, 1 - ALPHA), **REFERENCE_LINE_STYLE)
    axes.set(xlabel="Rank of the rule", ylabel="Statistic")
    caption = (
        "Red rules raise the trait, and blue rules lower it. "
        f"The dashed line is the family-wise {ALPHA:.0%} threshold."
    )
    return FigureSpec(figure, caption, {"rank": ranks.tolist(), "statistic": statistics.tolist()})
