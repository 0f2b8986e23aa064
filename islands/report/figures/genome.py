"""The horizontal axis that the genome-wide figures share, and the labels of loci along it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from islands.report.figures.style import FOREGROUND, GREY, LIGHT_GREY, shorten_label
from islands.runfile.schema import Chromosomes

MAX_LABELS = 30
_CHARACTER_WIDTH = 0.009  # fraction of the axis width


class GenomeAxis:
    """Lays `chromosomes` end to end, from 0 to 1."""

    def __init__(self, chromosomes: Chromosomes) -> None:
        self._names: list[str] = chromosomes.name.tolist()
        spans = (chromosomes.last - chromosomes.first).astype(float)
        margin = 0.01 * spans.mean() * min(len(spans), 10) or 1e6
        edges = np.r_[0, np.cumsum(spans + 2 * margin)]
        self._starts, self._length, self._edges = chromosomes.first - margin, edges[-1], edges / edges[-1]

    def locate_indices(self, chromosome_indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the coordinates of `positions` on the chromosomes with `chromosome_indices`."""
        return self._edges[chromosome_indices] + (positions - self._starts[chromosome_indices]) / self._length

    def locate_names(self, chromosome_names: Sequence[str] | np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the coordinates of `positions` on the chromosomes with `chromosome_names`."""
        return self.locate_indices(np.array([*map(self._names.index, chromosome_names)], int), positions)

    def draw_scale(self, axes: Axes, with_bands: bool = True) -> None:
        """Label the x axis of `axes`; `with_bands` shades every second chromosome."""
        axes.set_xlim(0, 1)
        if len(self._names) == 1:
            start = self._starts[0]
            low, high = max(start, 0), start + self._length
            ticks = np.array(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high))
            ticks = ticks[(ticks >= low) & (ticks <= high)]
            axes.set_xticks((ticks - start) / self._length, [f"{tick / 1e6:.9g}" for tick in ticks])
            axes.set_xlabel(f"Position on chromosome {shorten_label(self._names[0])} (Mb)")
            return
        edges = self._edges
        if with_bands:
            bands = list(zip(edges[1::2], np.diff(edges)[1::2], strict=False))
            transform = axes.get_xaxis_transform()
            axes.broken_barh(bands, (0, 1), transform=transform, color=LIGHT_GREY, linewidth=0, zorder=0)
        labels, occupied_until = {}, -1.0
        for center, name in zip((edges[1:] + edges[:-1]) / 2, self._names, strict=True):
            label = shorten_label(name.removeprefix("chr"), 10)
            if center - _CHARACTER_WIDTH * len(label) / 2 > occupied_until:
                labels[center], occupied_until = label, center + _CHARACTER_WIDTH * (len(label) + 1) / 2
        axes.set_xticks(list(labels), labels.values())
        axes.tick_params("x", length=0)
        axes.set_xlabel("Chromosome")


def draw_locus_labels(
    axes: Axes, x: np.ndarray, y: np.ndarray, names: Sequence[str], is_selected: Sequence[bool]
) -> None:
    """Draw non-overlapping `names` above `axes`, each with a leader line to its point (`x`, `y`).

    Those that are not `is_selected` are grey. The limits of `axes` must be final.
    """
    order = np.argsort(x, kind="stable")
    labels = [shorten_label(names[index]) for index in order]
    widths = _CHARACTER_WIDTH * np.array([len(label) + 2 for label in labels])
    is_rotated = widths.sum() > 0.9
    widths = np.full(len(labels), 0.025) if is_rotated else widths
    offsets = widths.cumsum() - widths / 2
    shifts = x[order] - offsets  # labels do not overlap if this is non-decreasing
    shifts = (np.maximum.accumulate(shifts) + np.minimum.accumulate(shifts[::-1])[::-1]) / 2
    bottom, top = axes.get_ylim()
    transform = axes.get_xaxis_transform()
    for index, label, label_x in zip(
        order, labels, shifts.clip(0, axes.get_xlim()[1] - widths.sum()) + offsets, strict=True
    ):
        heights = [(y[index] - bottom) / (top - bottom), 1, 1.06]
        axes.plot(
            [x[index], x[index], label_x],
            heights,
            color=GREY,
            linewidth=0.3,
            clip_on=False,
            transform=transform,
            zorder=1,
        )
        rotation = 90 if is_rotated else 0
        axes.text(
            label_x,
            1.07,
            label,
            color=FOREGROUND if is_selected[index] else GREY,
            size=7,
            ha="center",
            va="bottom",
            rotation=rotation,
            transform=transform,
        )
