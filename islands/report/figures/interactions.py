"""Figures of interactions: their map over the genome, and the adjusted trait in the cells of a pair."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islands.data.variables import VariableInfo
from islands.report.annotation import name_locus
from islands.report.effects import get_effect_scale
from islands.report.figures.genome import MAX_LABELS, GenomeAxis, draw_locus_labels
from islands.report.figures.style import (
    BLUE,
    FOREGROUND,
    GREY,
    PAGE_WIDTH,
    RED,
    FigureSpec,
    get_colour,
    shorten_label,
)
from islands.report.formatting import format_cell
from islands.report.tables import build_table
from islands.report.terminal import MIN_REPORTED_P
from islands.runfile.schema import EffectSize, Interaction, Results, ScaleEffect
from islands.stats.intervals import Z_95

_PANEL_WIDTH = 2.35  # inches, with its axis labels
_MARKERS = "os^"
_DODGE = 0.07  # between the series of one level, so that their intervals do not overlap
_SIDE_SPACING = 0.03  # between inputs without a position, as a fraction of the genome's width
_ARC_ANGLES = np.linspace(0, np.pi, 49)
_FRACTION_LIMITS = -0.2, 1.2  # a linear probability model can leave the range from 0 to 1

_PAIR_CAPTION = (
    "Estimates for each combination of levels, adjusted as the effect sizes are, with 95% intervals. "
    "Without an interaction the lines are parallel. A numeric input is shown by tertiles. A cell is omitted "
    "if it has under five samples, or no finite estimate."
)


def draw_interaction_map(results: Results, tests: list[Interaction]) -> FigureSpec | None:
    """Draw an arc between the inputs of each of `tests` of `results`. Returns None if none has a position."""
    variables = {fields["name"]: VariableInfo(**fields) for fields in results.evidence.inputs or ()}
    names = list(dict.fromkeys(name for test in tests for name in test["loci"]))
    mapped = [
        name for name in names if name in variables and variables[name].chromosome in results.chromosomes.name
    ]
    if not mapped:
        return None
    genome, unmapped = GenomeAxis(results.chromosomes), [name for name in names if name not in mapped]
    positions = np.array([variables[name].position for name in mapped])
    x = dict(
        zip(
            mapped,
            genome.locate_names([variables[name].chromosome for name in mapped], positions),
            strict=True,
        )
    )
    x |= {name: 1 + _SIDE_SPACING * number for number, name in enumerate(unmapped, 1)}
    figure = Figure((PAGE_WIDTH, 1.9))
    axes = figure.add_axes((0.07, 0.19, 0.92, 0.78), ylim=(-1.06, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    genome.draw_scale(axes)
    width = max(1, max(x.values()) + _SIDE_SPACING / 2)
    axes.set_xlim(0, width)
    max_span = max(np.ptp([x[name] for name in test["loci"]]) for test in tests) or 1
    for test in reversed(tests):  # the most significant are drawn last, on top
        style = _get_arc_style(test)
        for first, second in combinations((x[name] for name in test["loci"]), 2):
            radius = abs(second - first) / 2
            depth = max(np.sqrt(2 * radius / max_span), 0.1)
            axes.plot(
                (first + second) / 2 + radius * np.cos(_ARC_ANGLES), -depth * np.sin(_ARC_ANGLES), **style
            )
    axes.scatter([*x.values()], np.zeros(len(x)), 9, FOREGROUND, linewidths=0, clip_on=False, zorder=3)
    labelled = names[:MAX_LABELS]
    labels = [
        name_locus(results, results.selected.index(name)) if name in results.selected else name
        for name in labelled
    ]
    selected_names = {*results.selected}.union(*results.loci.proxies[: len(results.selected)])
    is_selected = [name in selected_names for name in labelled]
    draw_locus_labels(
        axes, np.array([x[name] for name in labelled]), np.zeros(len(labels)), labels, is_selected
    )
    kinds = {_name_kind(test): _get_arc_style(test) for test in tests}
    handles = [Line2D([], [], **style) for style in kinds.values()]
    axes.legend(handles, kinds, loc="upper right", bbox_to_anchor=(1, -0.11), ncols=3, borderaxespad=0)
    caption = "An arc joins two inputs that interact, and is thicker for a lower p-value."
    if results.genes:
        caption += " A selected SNP is labelled with its nearest gene."
    if unmapped:
        caption += " Inputs without a position are on the right."
    rows = [(", ".join(test["loci"]), test["p"], test["p_corrected"], test["significant"]) for test in tests]
    return FigureSpec(figure, caption, build_table(["loci", "p", "p_corrected", "significant"], rows))


def _name_kind(test: Interaction) -> str:
    if not test["significant"]:
        return "Suggestive"
    return "Significant pair" if len(test["loci"]) == 2 else "Larger set"


def _get_arc_style(test: Interaction) -> dict[str, Any]:
    if not test["significant"]:
        return {"color": GREY, "linewidth": 0.6, "dashes": (4, 2)}
    width = float(np.clip(0.35 * np.sqrt(-np.log10(max(test["p"], MIN_REPORTED_P))), 0.6, 3))
    return {"color": BLUE if len(test["loci"]) == 2 else RED, "linewidth": width, "alpha": 0.8}


def draw_pair(effect: EffectSize, trait: VariableInfo) -> FigureSpec:
    """Draw the cells of the pair `effect` on each scale that `trait` has."""
    panels: dict[str, ScaleEffect] = {
        get_effect_scale(trait).cell_label.format(trait=shorten_label(trait.name, 18)): effect
    }
    if difference := effect["risk_difference"]:
        panels["Adjusted fraction of cases"] = difference
    # The strata list the levels of each input in order.
    levels = [
        [stratum["level"] for stratum in effect["strata"] if stratum["partner"] == name]
        for name in effect["loci"]
    ]
    width = _PANEL_WIDTH * len(panels)
    figure, rows = Figure((width, 2.05)), []
    grid = {"left": 0.55 / width, "right": 1, "bottom": 0.2, "top": 0.91, "wspace": 0.38}
    for axes, (label, panel) in zip(
        figure.subplots(1, len(panels), squeeze=False, gridspec_kw=grid)[0], panels.items(), strict=True
    ):
        handles = _draw_cells(axes, panel, *levels)
        axes.set(xlabel=shorten_label(effect["loci"][0]), ylabel=label)
        if panel is difference:
            axes.set_ylim(*np.clip(axes.get_ylim(), *_FRACTION_LIMITS))
        if panel["p_beta"] is not None:
            relation = "" if (text := format_cell(panel["p_beta"], "p")).startswith("<") else "= "
            axes.set_title(f"Product term: p {relation}{text}", size=7, weight="normal")
        rows += [
            (label, *cell["levels"], cell["samples"], cell["value"], cell["se"]) for cell in panel["cells"]
        ]
    title = shorten_label(effect["loci"][1], 18)
    labels = [shorten_label(level, 16) for level in levels[1]]
    axes.legend(
        handles,
        labels,
        title=title,
        title_fontsize=7,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        handlelength=1.6,
    )
    table = build_table(["scale", "first", "second", "people", "estimate", "se"], rows)
    outcome = f"{trait.name} ({effect['comparison']})" if effect["comparison"] else trait.name
    return FigureSpec(figure, _PAIR_CAPTION, table, f"{outcome} by {' and '.join(effect['loci'])}")


def _draw_cells(
    axes: Axes, effect: ScaleEffect, first_levels: list[str], second_levels: list[str]
) -> list[Line2D]:
    cells, handles = {tuple(cell["levels"]): cell for cell in effect["cells"]}, []
    for index, second in enumerate(second_levels):
        series = [cells.get((first, second)) for first in first_levels]
        values, errors = np.array(
            [(cell["value"], cell["se"]) if cell else (np.nan, np.nan) for cell in series]
        ).T
        x = np.arange(len(series)) + _DODGE * (index - (len(second_levels) - 1) / 2)
        axes.vlines(x, values - Z_95 * errors, values + Z_95 * errors, get_colour(index), linewidth=0.8)
        handles += axes.plot(x, values, color=get_colour(index), marker=_MARKERS[index], linewidth=1)
    axes.set_xticks(range(len(first_levels)), [shorten_label(level, 14) for level in first_levels])
    axes.set_xlim(-0.4, len(first_levels) - 0.6)
    return handles
