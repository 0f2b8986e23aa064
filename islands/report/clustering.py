"""The summary, tables and methods paragraph of class discovery."""

from typing import TYPE_CHECKING, Any

import numpy as np

from islands.config.clustering import METHOD_TITLES, SIGNIFICANCE_LEVEL
from islands.report.exploration import Presenter, TableSpec
from islands.report.formatting import KeyMetric
from islands.report.tables import Table, build_table
from islands.report.terminal import format_count, format_table
from islands.runfile.clustering import ClusteringResults, CorrespondenceAxes, format_label, list_labels

if TYPE_CHECKING:
    from islands.report.figures.style import FigureSpec

_LISTED_MARKER_COUNT = 4
_MIN_STABILITY = 0.75


class ClusteringPresenter(Presenter[ClusteringResults]):
    @property
    def title(self) -> str:
        return "Class discovery"

    @property
    def is_significant(self) -> bool:
        return self.results.p_value <= SIGNIFICANCE_LEVEL

    def format_conclusion(self) -> str:
        results = self.results
        sample_count, cluster_count = len(results.samples.id), len(results.stability)
        test = f"p = {results.p_value:.2g} against one structureless cloud"
        if cluster_count == 1:
            return f"There is no evidence of classes among the {sample_count:,} samples ({test})."
        if not self.is_significant:
            return (
                f"The {sample_count:,} samples were divided into {cluster_count} classes as requested, "
                f"but there is no evidence of classes ({test})."
            )
        conclusion = f"The {sample_count:,} samples form {cluster_count} classes ({test})."
        if unstable := [*map(format_label, np.flatnonzero(results.stability < _MIN_STABILITY).tolist())]:
            conclusion += f" Unstable under resampling: {', '.join(unstable)}."
        return conclusion

    def format_details(self) -> list[str]:
        paragraphs, filters = [], self.results.filters
        if self.results.markers:
            rows = [
                [name, f"{size:,}", f"{stability:.2f}", f"{silhouette:.2f}", markers]
                for name, size, stability, silhouette, markers in zip(
                    *self._build_class_table().values(), strict=True
                )
            ]
            paragraphs.append(
                format_table([["Class", "Samples", "Stability", "Silhouette", "Markers"], *rows])
            )
            if len(filters.feature_count) > 1:
                chosen_count, total_count = filters.feature_count[[filters.chosen, -1]]
                paragraphs.append(f"Gene filter: the {chosen_count:,} most variable of {total_count:,}.")
        if axes := self.results.correspondence:
            inertias = axes.inertia[: axes.coordinates.shape[1]]
            lines = [
                f"Inertias: {', '.join(f'{value:.4f}' for value in inertias)}, of {axes.inertia.sum():.4f}.",
                f"Singular values: {', '.join(f'{value:.7f}' for value in np.sqrt(inertias))}.",
            ]
            if axes.chi_square is not None:
                lines.append(f"Independence: chi-square {axes.chi_square:,.1f}, p = {axes.chi_square_p:.2g}.")
            paragraphs.append("\n".join(lines))
        return paragraphs

    def describe_method(self) -> str:
        settings, filters = self.setup.settings, self.results.filters
        text = (
            f"{self.results.preprocessing} The variance that k-means explains was compared with that in "
            f"{settings['permutations']:,} structureless clouds with the same covariance, correcting for "
            f"{format_count(len(filters.p), 'feature filter')} and for the number of classes."
        )
        if self.results.markers:
            text += (
                f" Samples were clustered on {filters.feature_count[filters.chosen]:,} features by "
                f"{METHOD_TITLES[settings['method']]}, with {self.results.fitness} fitness and seed "
                f"{settings['seed']}. Stability is the mean Jaccard index of a class over "
                f"{format_count(settings['resamples'], 'subsample')}, each clustered again."
            )
        return text

    def build_json_fields(self) -> dict[str, Any]:
        results, tables = self.results, self.build_tables()
        fields = {
            "clusters": dict(zip(*tables.pop("labels").data.values(), strict=True)),
            "cluster_count": len(results.stability),
            "p_value": results.p_value,
            "feature_count": int(results.filters.feature_count[results.filters.chosen]),
        }
        if axes := results.correspondence:
            fields |= {"inertias": axes.inertia.tolist(), "singular_values": np.sqrt(axes.inertia).tolist()}
            fields |= {"chi_square": axes.chi_square, "chi_square_p": axes.chi_square_p}
        return fields | {
            name: [dict(zip(spec.data, row, strict=True)) for row in zip(*spec.data.values(), strict=True)]
            for name, spec in tables.items()
            if not spec.has_sample_ids
        }

    def build_key_metrics(self) -> list[KeyMetric]:
        results = self.results
        metrics = [
            KeyMetric(str(len(results.stability)), "Classes", f"of {len(results.samples.id):,} samples"),
            KeyMetric(f"{results.p_value:.2g}", "p-value", "against one structureless cloud"),
        ]
        if results.markers:
            metrics.append(
                KeyMetric(f"{results.stability.min():.2f}", "Stability", "of the least stable class")
            )
        return metrics

    def build_tables(self) -> dict[str, TableSpec]:
        results, filters = self.results, self.results.filters
        tables = {"classes": TableSpec("Classes", self._build_class_table())}
        if markers := results.markers:
            rows = zip(map(format_label, markers.label), markers.name, markers.difference, strict=True)
            tables["markers"] = TableSpec(
                "Markers",
                build_table(["class", "feature", "difference"], rows),
                "The class's mean minus the others', in standard deviations. The classes were derived from "
                "these features, so the differences are not tested.",
            )
        is_chosen = np.arange(len(filters.p)) == filters.chosen
        tables["filters"] = TableSpec(
            "Test of structure",
            build_table(
                ["features", "z", "p_corrected", "chosen"],
                zip(filters.feature_count, filters.z, filters.p, is_chosen, strict=True),
            ),
        )
        if results.correspondence:
            tables["categories"] = TableSpec("Categories", _build_category_table(results.correspondence))
        samples = results.samples
        labels = list_labels(samples)
        columns = {
            "silhouette": samples.silhouette.tolist(),
            **{f"p_{format_label(index)}": row for index, row in enumerate(samples.membership.T.tolist())},
            **_name_axis_columns("axis", samples.coordinates),
        }
        return tables | {
            "labels": TableSpec("Labels", labels, has_sample_ids=True),
            "samples": TableSpec("Samples", labels | columns, has_sample_ids=True),
        }

    def draw_figures(self) -> "dict[str, FigureSpec]":
        from islands.report.figures.classes import draw_categories, draw_embedding, draw_heat_map

        figures = {"Embedding": draw_embedding(self.results)}
        if (markers := self.results.markers) and len(markers.name):
            figures["Heat map"] = draw_heat_map(markers)
        if (axes := self.results.correspondence) and axes.coordinates.shape[1] > 1:
            figures["Category map"] = draw_categories(axes)
        return figures

    def _build_class_table(self) -> Table:
        samples, markers = self.results.samples, self.results.markers
        rows = [
            (
                format_label(index),
                np.count_nonzero(samples.label == index),
                stability,
                samples.silhouette[samples.label == index].mean(),
                ", ".join(markers.name[markers.label == index][:_LISTED_MARKER_COUNT]) if markers else "",
            )
            for index, stability in enumerate(self.results.stability)
        ]
        return build_table(["class", "samples", "stability", "silhouette", "markers"], rows)


def _build_category_table(axes: CorrespondenceAxes) -> Table:
    return {
        "category": axes.category.tolist(),
        **_name_axis_columns("axis", axes.coordinates),
        **_name_axis_columns("contribution", axes.contribution),
    }


def _name_axis_columns(prefix: str, values: np.ndarray) -> Table:
    return {f"{prefix}_{number}": column for number, column in enumerate(values.T.tolist(), 1)}
