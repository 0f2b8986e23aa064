"""The figure of the estimated variance shares."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from islands.report.figures.style import BLUE, GREY, FigureSpec
from islands.report.model_text import list_variance_fractions, name_variance_quantity
from islands.report.tables import build_table
from islands.runfile.schema import Results


def draw_variance_shares(results: Results) -> FigureSpec:
    """Draw the variance fractions of `results`, and the remainder, as bars."""
    fractions = list_variance_fractions(results)
    fractions["unexplained"] = max(1 - sum(fractions.values()), 0)
    quantity = name_variance_quantity(results)
    figure = Figure((3.3, 0.65 + 0.27 * len(fractions)), layout="constrained")
    axes = figure.subplots()
    colours = [*[BLUE] * (len(fractions) - 1), GREY]
    bars = axes.barh([name.capitalize() for name in fractions], [*fractions.values()], 0.65, color=colours)
    axes.bar_label(bars, fmt="{:.1%}", padding=3, size=7)
    axes.set(xlim=(0, 1.15 * max(fractions.values())), xlabel=f"Share of the {quantity}")
    axes.invert_yaxis()
    axes.tick_params("y", length=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = "The shares are fitted to all samples, so selection biases them upwards."
    if results.background:
        caption += " Genome-wide epistasis cannot be told from an environment that relatives share."
    return FigureSpec(figure, caption, build_table(["component", "share"], fractions.items()))
