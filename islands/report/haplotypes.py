"""Presents a run of `islands haplotypes`."""

from typing import TYPE_CHECKING, Any

from islands.config.association import HAPLOTYPE_METHODS
from islands.report.association import build_test_metrics, compute_odds_ratios, describe_test, format_p_value
from islands.report.exploration import Presenter, TableSpec, format_text_table, list_records
from islands.report.formatting import KeyMetric
from islands.report.tables import Table
from islands.runfile.haplotypes import HaplotypeResults, Scan
from islands.stats.max_test import ALPHA

if TYPE_CHECKING:
    from islands.report.figures.style import FigureSpec

_MAX_PRINTED_SETS = 5
_HAPLOTYPE_NOTE = "The sets were chosen for their association, so their effects are overestimates."


class HaplotypePresenter(Presenter[HaplotypeResults]):
    @property
    def title(self) -> str:
        return self.results.null_model.trait

    @property
    def is_significant(self) -> bool:
        return self.results.scan.curve.p_value <= ALPHA

    @property
    def _method_title(self) -> str:
        return HAPLOTYPE_METHODS[self.setup.settings["method"]]

    def format_conclusion(self) -> str:
        return f"{self._method_title} {self._describe_finding(self.results.scan)}"

    def format_details(self) -> list[str]:
        scan, second_scan = self.results.scan, self.results.second_scan
        single, best = scan.single_marker, int(scan.single_marker.score.argmax())
        paragraphs = [
            f"The single-marker test peaks at {scan.marker[best]}, "
            f"{self._format_position(scan.chromosome[best], scan.position[best])} "
            f"(overall p = {single.p_value:.2g}).",
            self._format_haplotypes(scan),
        ]
        if second_scan:
            paragraphs += [
                f"Among the carriers of the first haplotype, it {self._describe_finding(second_scan)}",
                self._format_haplotypes(second_scan),
            ]
        elif self.setup.settings["two_loci"]:
            paragraphs.append(
                "There is no second scan: too few carriers, or no markers outside the first locus."
            )
        return [*paragraphs, describe_test(self.results.null_model)]

    def describe_method(self) -> str:
        scan = self.results.scan
        return (
            f"{self._method_title} was applied to {scan.haplotype_count:,} haplotypes at "
            f"{len(scan.marker):,} markers. Its statistic is the {self.results.statistic}. Missing alleles "
            f"were copied from similar haplotypes. {describe_test(self.results.null_model)} Corrected and "
            "overall p-values compare a statistic with the maximum over the map in each of "
            f"{len(scan.curve.permuted_maxima):,} permutations. The interval holds the central 95% of the "
            "peaks of bootstrap replicates, and extends to the flanking markers."
        )

    def build_json_fields(self) -> dict[str, Any]:
        results = self.results
        return self._build_scan_fields(results.scan) | {
            "method": self.setup.settings["method"],
            "unit": results.unit,
            "permutations": len(results.scan.curve.permuted_maxima),
            "components": results.null_model.component_count,
            "second_locus": self._build_scan_fields(results.second_scan) if results.second_scan else None,
        }

    def build_key_metrics(self) -> list[KeyMetric]:
        scan = self.results.scan
        position = self._format_position(scan.chromosome[scan.peak], scan.position[scan.peak])
        return [
            KeyMetric(str(scan.marker[scan.peak]), "Peak", position),
            *build_test_metrics(self.results.null_model, scan.curve.p_value, len(scan.curve.permuted_maxima)),
        ]

    def build_tables(self) -> dict[str, TableSpec]:
        tables = {}
        for prefix, scan in (("", self.results.scan), ("second_", self.results.second_scan)):
            if scan:
                suffix = " of the second scan" if prefix else ""
                haplotypes = self._build_haplotype_table(scan)
                tables[f"{prefix}haplotypes"] = TableSpec(
                    f"Haplotypes at the peak{suffix}", haplotypes, _HAPLOTYPE_NOTE
                )
                tables[f"{prefix}curve"] = TableSpec(f"Markers{suffix}", _build_curve_table(scan))
        return tables

    def draw_figures(self) -> "dict[str, FigureSpec]":
        from islands.report.figures.carrier_sets import draw_map_curves

        results = self.results
        return {
            title: draw_map_curves(scan, self._method_title, results, _build_curve_table(scan))
            for title, scan in (
                ("Association along the map", results.scan),
                ("Second scan", results.second_scan),
            )
            if scan
        }

    def _describe_finding(self, scan: Scan) -> str:
        trait, curve = self.results.null_model.trait, scan.curve
        p_text = f"overall {format_p_value(curve.p_value, len(curve.permuted_maxima))}"
        if curve.p_value > ALPHA:
            return f"finds no locus for {trait} ({p_text})."
        low, high = (self._format_position("", position) for position in scan.interval)
        position = self._format_position(scan.chromosome[scan.peak], scan.position[scan.peak])
        return (
            f"maps {trait} to {position}, near {scan.marker[scan.peak]} "
            f"(95% interval {low} to {high}; {p_text})."
        )

    def _format_position(self, chromosome: str, position: float) -> str:
        unit = self.results.unit
        text = f"{position:,.10g} {unit}" if unit else f"marker {position:,.10g}"
        return f"{text} on chromosome {chromosome}" if chromosome else text

    def _format_haplotypes(self, scan: Scan) -> str:
        if scan.curve.p_value > ALPHA:
            return ""
        table = format_text_table(self._build_haplotype_table(scan), _MAX_PRINTED_SETS)
        return f"Haplotypes at the peak:\n{table}"

    def _build_scan_fields(self, scan: Scan) -> dict[str, Any]:
        def locate_peak(index: int) -> dict[str, Any]:
            return {
                "chromosome": str(scan.chromosome[index]),
                "position": float(scan.position[index]),
                "marker": str(scan.marker[index]),
            }

        best, score = int(scan.single_marker.score.argmax()), scan.curve.score
        return {
            "peak": locate_peak(scan.peak)
            | {"interval": scan.interval.tolist(), "ties": scan.marker[score == score.max()].tolist()},
            "p_value": scan.curve.p_value,
            "single_marker": {
                "peak": locate_peak(best),
                "p_value": scan.single_marker.p_value,
            },
            "haplotypes": list_records(self._build_haplotype_table(scan)),
        }

    def _build_haplotype_table(self, scan: Scan) -> Table:
        sets = scan.haplotypes
        columns = {
            "first_marker": scan.marker[sets.first_marker],
            "last_marker": scan.marker[sets.last_marker],
            "alleles": sets.alleles,
            "carriers": sets.carriers,
        }
        if self.results.null_model.classes:
            ratios = compute_odds_ratios(
                sets.carriers, sets.carrier_mean, sets.other_mean, scan.haplotype_count
            )
            columns |= {"case_fraction": sets.carrier_mean, "odds_ratio": ratios}
        else:
            columns |= {"mean": sets.carrier_mean, "difference": sets.carrier_mean - sets.other_mean}
        return {name: column.tolist() for name, column in (columns | {"z": sets.z}).items()}


def _build_curve_table(scan: Scan) -> Table:
    columns = {
        "marker": scan.marker,
        "chromosome": scan.chromosome,
        "position": scan.position,
        "score": scan.curve.score,
        "p": scan.curve.p,
        "p_corrected": scan.curve.p_corrected,
        "single_marker_z": scan.single_marker.score,
        "single_marker_p": scan.single_marker.p,
    }
    return {name: column.tolist() for name, column in columns.items()}
