"""The summary, tables and HTML report of an exploratory method's run, which its `Presenter` supplies."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from islands.report.formatting import KeyMetric, format_cell, format_heading
from islands.report.tables import Table
from islands.report.terminal import format_table
from islands.runfile.exploration import KINDS, ExplorationRun, ExplorationSetup, Results

if TYPE_CHECKING:
    from islands.report.figures.style import FigureSpec


class TableSpec(NamedTuple):
    title: str
    data: Table
    note: str = ""
    has_sample_ids: bool = False  # if so, the report omits the table


class Presenter(ABC, Generic[Results]):
    """Presents the `results` of one kind of run. `runfile.exploration.KINDS` lists the subclasses."""

    def __init__(self, setup: ExplorationSetup, results: Results) -> None:
        self.setup, self.results = setup, results

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of the report."""

    @property
    @abstractmethod
    def is_significant(self) -> bool:
        """Whether the conclusion is a finding."""

    @abstractmethod
    def format_conclusion(self) -> str:
        """Return the first paragraph of the summary and the report."""

    @abstractmethod
    def format_details(self) -> list[str]:
        """Return the other paragraphs of the summary."""

    @abstractmethod
    def describe_method(self) -> str:
        """Return the report's methods paragraph."""

    @abstractmethod
    def build_json_fields(self) -> dict[str, Any]:
        """Return the keys of `summary --json` that are specific to the kind."""

    @abstractmethod
    def build_key_metrics(self) -> list[KeyMetric]:
        """Return the numbers at the top of the report."""

    @abstractmethod
    def build_tables(self) -> dict[str, TableSpec]:
        """Return the tables, by the name that `Exploration.table` takes."""

    @abstractmethod
    def draw_figures(self) -> "dict[str, FigureSpec]":
        """Return the figures by title. Import Matplotlib here, so that a summary does not load it."""


def list_records(table: Table) -> list[dict[str, Any]]:
    """Return the rows of `table` as dictionaries."""
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def format_text_table(table: Table, row_count: int) -> str:
    """Format the first `row_count` rows of `table` for the terminal."""
    columns = [
        [
            format_heading(name),
            *(format_cell(value, name).replace("\u2212", "-") for value in values[:row_count]),
        ]
        for name, values in table.items()
    ]
    return format_table(list(zip(*columns, strict=True)))


def create_presenter(run: ExplorationRun) -> Presenter:
    """Return the presenter of `run`, which must be finished."""
    presenter_type: type[Presenter] = resolve_name(KINDS[run.kind].presenter_type)
    return presenter_type(run.setup, run.results)


def format_exploration_summary(run: ExplorationRun) -> str:
    """Format the results of `run` for the terminal, or its progress if it is unfinished."""
    if run.results is None:
        return f"This run is {run.progress:.0%} done. If it has stopped, continue it with `islands resume`."
    presenter = create_presenter(run)
    return "\n\n".join(filter(None, [presenter.format_conclusion(), *presenter.format_details()]))


def build_exploration_json(run: ExplorationRun) -> dict[str, Any]:
    """Return the JSON-serializable summary of `run`, which may be unfinished."""
    fields = {
        "kind": run.kind,
        "finished": run.results is not None,
        "progress": run.progress,
        "settings": run.setup.settings,
        "quality": run.setup.quality,
    }
    if run.results is None:
        return fields
    presenter = create_presenter(run)
    return fields | {"verdict": presenter.format_conclusion()} | presenter.build_json_fields()


def render_exploration_report(run: ExplorationRun) -> str:
    """Render the finished `run` as an HTML document."""
    from islands.report import html
    from islands.report.figures.style import use_report_style

    presenter = create_presenter(run)
    with use_report_style():
        specs = presenter.draw_figures()
        titles = {title.lower().replace(" ", "-"): title for title in specs}
        figures = {name: html.render_figure(name, specs[title]) for name, title in titles.items()}
    return html.render_page(
        "exploration.html",
        run,
        title=presenter.title,
        conclusion=presenter.format_conclusion(),
        is_significant=presenter.is_significant,
        key_metrics=presenter.build_key_metrics(),
        methods=presenter.describe_method(),
        figures=figures,
        figure_titles=titles,
        tables={name: spec for name, spec in presenter.build_tables().items() if not spec.has_sample_ids},
    )
