"""Figures of the single-SNP tests: the Manhattan plot, the QQ plot and the regional plots."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv, chdtri

from islands.preprocessing.null_model import MEDIAN_CHI_SQUARE
from islands.report.annotation import name_locus
from islands.report.figures.genome import GenomeAxis, draw_locus_labels
from islands.report.figures.style import (
    BLUE,
    FOREGROUND,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    RED,
    REFERENCE_LINE_STYLE,
    FigureSpec,
    shorten_label,
)
from islands.report.tables import build_table
from islands.report.terminal import format_count
from islands.report.verdict import rank_selected_loci
from islands.runfile.schema import Association, Gene, RegionScan, Results
from islands.stats.association import convert_to_log_p
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL

_LOG_P_LABEL = "\u2212log₁₀ p"
_CHROMOSOME_COLOURS = np.array(["#44546a", "#a9b4c0"])
_GRID_SHAPE = 1500, 400  # of the cells that each show one point, which bounds the time to draw
_MAX_TABLE_ROWS, _MAX_QQ_POINTS = 5000, 400
_R2_COLOURS = ListedColormap(["#3b4d8f", "#56b4e9", "#009e73", "#e69f00", RED])
_R2_NORM = BoundaryNorm(np.linspace(0, 1, _R2_COLOURS.N + 1), _R2_COLOURS.N, clip=True)
_MAX_PEAK_LABELS = 16  # the leader lines of more would hide the peaks
_GENE_ROW_COUNT = 4
_GENE_CHARACTER_WIDTH = 0.02  # fraction of the axis width

_REGION_CAPTION = (
    "Each SNP is tested in place of the lead SNP (diamond), given the other findings: for its main effect "
    "or, where the title says so, for the lead's strongest interaction. Colour is r² with the lead, and the "
    "shaded band is the support interval."
)


def draw_manhattan(results: Results, association: Association) -> FigureSpec:
    """Draw the p-value of each SNP in `association` along the genome, and mark the loci of `results`."""
    log_p, loci = _combine_comparisons(association.z), results.loci
    figure = Figure((PAGE_WIDTH, 2.1))
    axes = figure.add_axes((0.07, 0.17, 0.92, 0.8))
    threshold = np.log10(len(log_p) / SIGNIFICANCE_LEVEL)
    axes.set(ylim=(0, 1.06 * max(log_p.max(), threshold)), ylabel=_LOG_P_LABEL)
    axes.axhline(threshold, **REFERENCE_LINE_STYLE)
    caption = _describe_test(results, association)
    caption += f" The dashed line is {SIGNIFICANCE_LEVEL} divided by the number of SNPs."
    if len(results.chromosomes.name):
        genome, shown = GenomeAxis(results.chromosomes), np.flatnonzero(association.chromosome >= 0)
        x = genome.locate_indices(association.chromosome[shown], association.position[shown])
        genome.draw_scale(axes, with_bands=False)
        indices = [
            index
            for index in rank_selected_loci(results)
            if loci.chromosome[index] in results.chromosomes.name
        ]
        if indices:
            lead_x = genome.locate_names(loci.chromosome[indices], loci.position[indices])
            lead_y = np.array([log_p[shown[x == value]].max() for value in lead_x])
            axes.scatter(
                lead_x,
                lead_y,
                14,
                RED,
                marker="D",
                edgecolors="white",
                linewidths=0.4,
                zorder=3,
                clip_on=False,
            )
            names = [name_locus(results, index) for index in indices[:_MAX_PEAK_LABELS]]
            draw_locus_labels(
                axes, lead_x[:_MAX_PEAK_LABELS], lead_y[:_MAX_PEAK_LABELS], names, [True] * len(names)
            )
            caption += (
                " Diamonds are the selected loci. One can be below the line, since selection is conditional "
                "on the other loci, and includes interactions."
            )
            if len(indices) > _MAX_PEAK_LABELS:
                caption += f" The {_MAX_PEAK_LABELS} with the lowest corrected p are labelled."
            if results.genes:
                caption += " A label is the nearest gene."
    else:
        shown = np.arange(len(log_p))
        x = (shown + 0.5) / len(shown)
        axes.set(xlim=(0, 1), xticks=[], xlabel="SNPs, in file order")
    cells = np.column_stack([x, log_p[shown] / axes.get_ylim()[1]]) * _GRID_SHAPE
    drawn = np.sort(np.unique(cells.astype(int) @ [_GRID_SHAPE[1], 1], return_index=True)[1])
    colours = _CHROMOSOME_COLOURS[association.chromosome[shown[drawn]].clip(0) % 2]
    size = 3 if len(shown) > 1000 else 8
    axes.scatter(x[drawn], log_p[shown[drawn]], size, colours, linewidths=0, rasterized=True, zorder=2)
    top = np.sort(np.argsort(-log_p, kind="stable")[:_MAX_TABLE_ROWS])
    chromosomes = np.append(results.chromosomes.name, "")[association.chromosome[top]]
    rows = zip(top + 1, chromosomes, association.position[top], log_p[top], strict=True)
    return FigureSpec(figure, caption, build_table(["snp", "chromosome", "position", "log_p"], rows))


def draw_quantiles(results: Results, association: Association) -> FigureSpec:
    """Draw the p-values of `association`, from `results`, against their null expectation."""
    log_p = np.sort(_combine_comparisons(association.z))[::-1]
    count = len(log_p)
    ranks = np.unique(np.geomspace(1, count, _MAX_QQ_POINTS).round().astype(int))
    expected, observed = -np.log10(ranks / (count + 1)), log_p[ranks - 1]
    low, high = (-np.log10(betaincinv(ranks, count + 1 - ranks, level)) for level in (0.975, 0.025))
    inflation = chdtri(1, 10 ** -np.median(log_p)) / MEDIAN_CHI_SQUARE
    figure = Figure((2.7, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(expected, low, high, color=LIGHT_GREY, linewidth=0)
    axes.plot([0, expected[0]], [0, expected[0]], **REFERENCE_LINE_STYLE)
    axes.plot(expected, observed, "o", color=BLUE, markersize=2.5, markeredgewidth=0)
    axes.set(
        xlim=(0, None), ylim=(0, None), xlabel=f"Expected {_LOG_P_LABEL}", ylabel=f"Observed {_LOG_P_LABEL}"
    )
    axes.text(0.05, 0.95, f"λ = {inflation:.2f}", transform=axes.transAxes, va="top")
    caption = (
        "The single-SNP tests against the uniform distribution, with the pointwise 95% band of independent "
        "tests. λ is their genomic inflation factor."
    )
    if results.background:
        caption += (
            " Polygenic effects raise it above 1, most of all in a cross, where every SNP is linked to some."
        )
    return FigureSpec(
        figure,
        caption,
        build_table(["rank", "expected", "observed"], zip(ranks, expected, observed, strict=True)),
    )


def draw_region(results: Results, region: RegionScan) -> FigureSpec:
    """Draw the tests of `region`, above the genes that `results` has there."""
    index = results.selected.index(region["locus"])
    chromosome, lead_offset = results.loci.chromosome[index], region["names"].index(region["locus"])
    x, log_p, r2 = np.array(region["positions"]) / 1e6, np.array(region["log_p"]), np.array(region["r2"])
    margin = 0.03 * np.ptp(x) or 1e-3
    limits = x.min() - margin, x.max() + margin
    track_height = 0.0 if results.genes is None else 0.62  # inches
    height = 1.95 + track_height
    figure = Figure((3.3, height))
    axes = bottom_axes = figure.add_axes(
        (0.15, (0.4 + track_height) / height, 0.74, 1.35 / height), xlim=limits
    )
    if interval := results.loci.get_interval(index):
        axes.axvspan(interval[0] / 1e6, interval[1] / 1e6, color=LIGHT_GREY, linewidth=0, zorder=0)
    order = np.argsort(r2, kind="stable")
    axes.scatter(
        x[order], log_p[order], 12, r2[order], cmap=_R2_COLOURS, norm=_R2_NORM, linewidths=0, clip_on=False
    )
    axes.scatter(
        x[lead_offset], log_p[lead_offset], 24, FOREGROUND, marker="D", linewidths=0, clip_on=False, zorder=3
    )
    names = [region["locus"], *region["partners"]]
    title = " \u00d7 ".join(shorten_label(name, 40 // len(names)) for name in names)
    axes.set(ylim=(0, 1.08 * max(log_p.max(), 1)), ylabel=_LOG_P_LABEL, title=title)
    _draw_r2_key(axes)
    if results.genes is not None:
        axes.tick_params(labelbottom=False)
        bottom_axes = figure.add_axes((0.15, 0.4 / height, 0.74, (track_height - 0.06) / height), sharex=axes)
        genes = [gene for gene in results.genes if gene["chromosome"] == chromosome]
        _draw_gene_track(bottom_axes, genes, x[lead_offset])
    bottom_axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    bottom_axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    bottom_axes.set_xlabel(f"Position on chromosome {shorten_label(chromosome)} (Mb)")
    columns = region["names"], region["positions"], region["r2"], region["log_p"]
    table = build_table(["snp", "position", "r2", "log_p"], zip(*columns, strict=True))
    return FigureSpec(figure, _REGION_CAPTION, table, f"The region of {region['locus']}")


def _draw_r2_key(axes: Axes) -> None:
    """A colorbar is an axes of its own, which would double the time to draw a region."""
    style: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
    edges = 0.35 + 0.55 * _R2_NORM.boundaries
    for index, (bottom, top) in enumerate(pairwise(edges)):
        axes.add_artist(
            Rectangle((1.03, bottom), 0.025, top - bottom, color=_R2_COLOURS(index), lw=0, **style)
        )
    for value, y in zip(_R2_NORM.boundaries[::2], edges[::2], strict=True):
        axes.text(1.07, y, f"{value:g}", size=6, va="center", **style)
    axes.text(1.03, edges[-1] + 0.03, "r²", size=7, **style)


def _draw_gene_track(axes: Axes, genes: list[Gene], lead_position: float) -> None:
    """Genes nearest to `lead_position` take precedence; the number that do not fit is stated."""
    left, right = axes.get_xlim()
    axes.set(ylim=(_GENE_ROW_COUNT, 0), yticks=[], xlim=(left, right))
    axes.spines["left"].set_visible(False)
    spans = [(max(gene["first"] / 1e6, left), min(gene["last"] / 1e6, right), gene) for gene in genes]
    spans = [span for span in spans if span[0] <= span[1]]
    spans.sort(key=lambda span: max(span[0] - lead_position, lead_position - span[1]))
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROW_COUNT)]
    for first, last, gene in spans:
        label = {"+": "{}→", "-": "←{}"}.get(gene["strand"], "{}").format(shorten_label(gene["name"], 14))
        half_width = _GENE_CHARACTER_WIDTH * (right - left) * (len(label) + 2) / 2
        center = float(np.clip((first + last) / 2, left + half_width, right - half_width))
        start, stop = min(first, center - half_width), max(last, center + half_width)
        for row_index, row in enumerate(rows):
            if all(stop < other_start or other_stop < start for other_start, other_stop in row):
                row.append((start, stop))
                axes.plot(
                    [first, last],
                    [row_index + 0.8] * 2,
                    color=BLUE,
                    linewidth=1.5,
                    solid_capstyle="projecting",
                )
                axes.text(
                    center, row_index + 0.66, label, size=5.5, style="italic", ha="center", va="baseline"
                )
                break
    if omitted_count := len(spans) - sum(map(len, rows)):
        axes.text(
            1.02,
            0.5,
            f"and {omitted_count:,}\nmore",
            size=6,
            color=GREY,
            va="center",
            transform=axes.transAxes,
        )


def _combine_comparisons(z_scores: np.ndarray) -> np.ndarray:
    """Return -log10 of each SNP's lowest p-value over the rows of `z_scores`, with Šidák's correction."""
    log_p, count = convert_to_log_p(np.abs(z_scores).max(0)), len(z_scores)
    p = 10 ** -log_p.clip(0, 10)  # beyond it, the correction is Bonferroni's
    return log_p - np.log10((1 - (1 - p) ** count) / p)


def _describe_test(results: Results, association: Association) -> str:
    adjustments = ["the covariates"] if results.model.covariates else []
    if association.components:
        adjustments.append(format_count(association.components, "principal component"))
    model_clause = " in a mixed model that leaves out its chromosome" if results.background else ""
    adjustment_clause = f", adjusted for {' and '.join(adjustments)}" if adjustments else ""
    return f"The score test of each SNP's allele count alone{model_clause}{adjustment_clause}."
