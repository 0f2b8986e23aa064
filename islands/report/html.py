"""The HTML report: one self-contained file, with no scripts and no network requests."""

from base64 import b64encode
from itertools import starmap
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from islands.atomic_write import format_tsv
from islands.config.options import format_flag
from islands.model.metric_labels import METRIC_LABELS
from islands.report import effects, formatting, model_text, summary, tables, verdict
from islands.report.figures import accuracy, association, interactions, loci, network, risk, search, variance
from islands.report.figures.style import FigureSpec, render_svg, use_report_style
from islands.report.methods_section import format_methods_section
from islands.runfile.exploration import ExplorationRun
from islands.runfile.schema import Results, Run
from islands.stats.consistency import MIN_SELECTION_FRACTION
from islands.stats.multiple_testing import MAX_REPORTED_Q
from islands.traits import get_trait_model

_MAX_RISK_FIGURES = 12
_MAX_DETAIL_FIGURES = 100  # regional plots, and interaction plots
_MIN_PLOTTED_SNP_COUNT = 20
_MIN_REGION_SNP_COUNT = 3
_POINTS_PER_INCH = 72


class RenderedFigure(NamedTuple):
    """A figure as the template embeds it."""

    name: str
    svg: Markup
    width_inches: float
    caption: str
    data: tables.Table
    title: str


def render_report(run: Run) -> str:
    """Render the finished `run` as an HTML document."""
    results = tables.get_results(run)
    trait_model = get_trait_model(results.trait)
    with use_report_style():
        figures = {name: render_figure(name, spec) for name, spec in _draw_figures(run).items()}
    # The per-sample table holds IDs, so it must not reach the template.
    shown_tables = {name: build(run) for name, build in tables.TABLES.items() if name != "people"}
    return render_page(
        "report.html",
        run,
        title=results.trait.name,
        conclusion=formatting.format_abstract(run),
        is_significant=results.beats_chance or verdict.has_significant_finding(results),
        key_metrics=formatting.build_key_metrics(run),
        methods=format_methods_section(run),
        results=results,
        trait_model=trait_model,
        metric_label=METRIC_LABELS[trait_model.primary_metric],
        figures=figures,
        risk_caption=next((figures[name].caption for name in figures if name.startswith("risk")), ""),
        tables=shown_tables | _arrange_tables(results, shown_tables),
        has_normal_scores=trait_model.family.has_constant_variance
        and summary.get_run_preset(run).applies_transforms,
        effect_scale=effects.get_effect_scale(results.trait),
        risk_interactions=effects.list_risk_interactions(results),
        coding=model_text.describe_coding(results),
        significant_sets=verdict.list_significant_sets(results),
        suggestive_sets=verdict.list_suggestive_sets(results),
        max_reported_q=MAX_REPORTED_Q,
        background=model_text.describe_background(results),
        variance=model_text.describe_variance(results),
        formulas=formatting.format_formulas(results),
        adjustment=formatting.describe_ancestry(run),
        selection_threshold=f"{MIN_SELECTION_FRACTION:.0%}",
    )


def render_page(template_name: str, run: Run | ExplorationRun, **variables: Any) -> str:
    """Render `template_name`, which extends page.html, with `variables` and the provenance of `run`."""
    environment = Environment(
        loader=PackageLoader("islands.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_tsv=_format_table_tsv,
        encode_data_url=_encode_data_url,
        format_cell=formatting.format_cell,
        format_heading=formatting.format_heading,
    )
    return environment.get_template(template_name).render(
        run=run,
        settings=tables.build_table(
            ["setting", "value"], starmap(_format_setting, run.setup.settings.items())
        ),
        digests=tables.build_table(["file", "sha256"], run.setup.digests.items()),
        **variables,
    )


def _arrange_tables(results: Results, shown_tables: dict[str, tables.Table]) -> dict[str, tables.Table]:
    """Put the loci in genome order, separate their effects from those of sets, and keep the strata of the
    pairs that are drawn."""
    effect_table, strata, loci = shown_tables["effects"], shown_tables["strata"], results.loci
    ranks = {name: rank for rank, name in enumerate(results.chromosomes.name)}
    chromosome_ranks = np.array([ranks.get(name, len(ranks)) for name in loci.chromosome])
    order = np.lexsort((loci.position, chromosome_ranks, ~loci.selected))
    effect_rows = {name: row for row, name in enumerate(effect_table["loci"])}
    pairs = [set(effect["loci"]) for effect in effects.list_detailed_pairs(results)]
    is_drawn = [{*names} in pairs for names in zip(strata["locus"], strata["partner"], strict=True)]
    return {
        "loci": tables.select_rows(shown_tables["loci"], order),
        "locus_effects": tables.select_rows(
            effect_table, [effect_rows[name] for name in loci.name[order] if name in effect_rows]
        ),
        "set_effects": tables.select_rows(effect_table, np.flatnonzero(np.array(effect_table["order"]) > 1)),
        "strata": tables.select_rows(strata, np.flatnonzero(is_drawn)),
    }


def _draw_association_figures(results: Results) -> dict[str, FigureSpec]:
    scan = results.association
    specs: dict[str, FigureSpec] = {}
    if scan is None:
        return {}
    if len(scan.position) >= _MIN_PLOTTED_SNP_COUNT:
        specs |= {
            "manhattan": association.draw_manhattan(results, scan),
            "qq": association.draw_quantiles(results, scan),
        }
    by_locus = {
        region["locus"]: region for region in scan.regions if len(region["names"]) >= _MIN_REGION_SNP_COUNT
    }
    names = [name for name in results.loci.name[verdict.rank_selected_loci(results)] if name in by_locus]
    for number, name in enumerate(names[:_MAX_DETAIL_FIGURES], 1):
        specs[f"region-{number}"] = association.draw_region(results, by_locus[name])
    return specs


def _draw_interaction_figures(results: Results) -> dict[str, FigureSpec]:
    tests = [*verdict.list_significant_sets(results), *verdict.list_suggestive_sets(results)]
    specs = {
        f"pair-{number}": interactions.draw_pair(effect, results.trait)
        for number, effect in enumerate(effects.list_detailed_pairs(results)[:_MAX_DETAIL_FIGURES], 1)
    }
    if spec := interactions.draw_interaction_map(results, tests):
        specs["interaction-map"] = spec
    return specs


def _draw_figures(run: Run) -> dict[str, FigureSpec]:
    results = tables.get_results(run)
    specs = _draw_association_figures(results) | _draw_interaction_figures(results)
    if model_text.describe_variance(results):
        specs["variance"] = variance.draw_variance_shares(results)
    if len(results.loci.name):
        specs["loci"] = loci.draw_locus_frequencies(results)
    if results.model.inputs:
        specs["network"] = network.draw_network(results)
    for number, risk_table in enumerate(results.evidence.risks[:_MAX_RISK_FIGURES], 1):
        if prod(map(len, risk_table["levels"])) <= risk.MAX_CELLS:
            specs[f"risk-{number}"] = risk.draw_risk_grid(risk_table, results.trait)
    figure_name = get_trait_model(results.trait).prediction_figure
    specs[figure_name] = accuracy.PREDICTION_FIGURES[figure_name](results)
    specs["calibration"] = accuracy.draw_calibration(results)
    if run.comparison:
        specs["comparison"] = accuracy.draw_comparison(run)
    if run.permutations and len(run.permutations.permuted):
        specs["permutations"] = search.draw_permutations(run.permutations)
    return specs | {"fitness": search.draw_fitness_history(run)}


def render_figure(name: str, spec: FigureSpec) -> RenderedFigure:
    svg = render_svg(spec.figure, name)
    width_points = float(svg.partition('width="')[2].partition("pt")[0])
    return RenderedFigure(
        name, Markup(svg), width_points / _POINTS_PER_INCH, spec.caption, spec.data, spec.title
    )


def _format_setting(name: str, value: Any) -> tuple[str, str]:
    return format_flag(name).lstrip("-"), ",".join(value) if isinstance(value, list) else str(value)


def _format_table_tsv(table: tables.Table) -> str:
    return format_tsv(list(table), zip(*table.values(), strict=True))


def _encode_data_url(text: str, media_type: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(text.encode()).decode()}"
