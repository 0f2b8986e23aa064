"""One scan along the map: the curve with its p-values, the peak with an interval, and its haplotypes."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name

import numpy as np

from islands.config.association import MaxTestConfig
from islands.data.haplotypes import HaplotypeStudy
from islands.kernels.carrier_sets import BLOCK_COLUMNS
from islands.methods.haplotypes.scanner import Chromosome, Scanner, SingleMarkerScanner
from islands.parallel.checkpoint import Task, TaskState
from islands.random_streams import Stream, create_rng
from islands.runfile.haplotypes import AssociatedHaplotypes, Curve, Scan
from islands.stats.carrier_scores import PermutedResiduals, standardize_sums
from islands.stats.max_test import (
    MAXIMA,
    TESTED_COUNT,
    compute_corrected_p,
    list_described_values,
    run_max_test,
)

SCANNERS = {
    "hpm": "hpm:PatternScanner",
    "treedt": "treedt:TreeScanner",
    "hapminer": "hapminer:DensityScanner",
    "cladhc": "cladhc:CladeScanner",
    "sharing": "sharing:SharingScanner",
    "spatial": "spatial:SpatialScanner",
    "single": "scanner:SingleMarkerScanner",
}
BOOTSTRAP_COUNT = 4 * BLOCK_COLUMNS
INTERVAL_FLANK_COUNT = 50  # the interval lies within this many loci of the peak
_LOCI_PER_ITEM = 100
_MAX_LISTED_SETS = 20
_Z_DECIMALS = 4  # so that a set ties with its complement
_MAX_LISTED_OVERLAP = 0.9  # the Jaccard index of two listed sets
_MIN_CONSENSUS_FREQUENCY = 0.9


def load_scanner_type(method: str) -> type[Scanner]:
    """Import the class of `method`, a value of --method."""
    scanner_type: type[Scanner] = resolve_name(f"{__package__}.{SCANNERS[method]}")
    return scanner_type


@dataclass(frozen=True)
class MapScan:
    """A scan of `study`, which has no missing alleles, against `residuals`."""

    study: HaplotypeStudy
    residuals: PermutedResiduals
    scanner_type: type[Scanner]
    config: MaxTestConfig

    def run_scan(self, task: Task) -> tuple[Scan, np.ndarray]:
        """Scan as the collective `task`. Also return the mask of the best set's haplotypes."""
        items = [
            (chromosome, range(len(chromosome))[start : start + _LOCI_PER_ITEM])
            for chromosome in self.study.markers.list_chromosomes()
            for start in range(0, len(chromosome), _LOCI_PER_ITEM)
        ]
        state = run_max_test(
            task,
            "Scanning the map",
            len(items),
            lambda index: self._score_loci(*items[index]),
            lambda records: np.argsort(records["locus"]),
        )
        curve, single_curve = (
            Curve(scores, p, compute_corrected_p(scores, maxima[1:]), maxima[1:])
            for scores, p, maxima in zip(state["score"].T, state["p"].T, state[MAXIMA], strict=True)
        )
        ties = np.flatnonzero(curve.score == curve.score.max())
        peak = int(ties[single_curve.score[ties].argmax()])
        chromosome = next(indices for indices in self.study.markers.list_chromosomes() if peak in indices)
        haplotypes, best_mask = self._describe_sets(chromosome, peak - chromosome.start)
        markers = self.study.markers
        scan = Scan(
            marker=markers.name,
            chromosome=markers.chromosome,
            position=markers.position,
            curve=curve,
            single_marker=single_curve,
            peak=peak,
            interval=self._estimate_interval(chromosome, peak - chromosome.start),
            haplotype_count=self.residuals.row_count,
            haplotypes=haplotypes,
        )
        return scan, best_mask

    def _get_chromosome(self, indices: range) -> Chromosome:
        study, groups = self.study, self.study.samples.groups
        return Chromosome(
            study.alleles[indices.start : indices.stop],
            self.residuals,
            groups[study.sample_indices] if study.is_transmission and groups is not None else None,
            seed=self.config.seed,
        )

    def _score_loci(self, indices: range, loci: range) -> TaskState:
        """Score `loci` of the chromosome with the marker `indices`, by the method and by single markers."""
        chromosome = self._get_chromosome(indices)
        scanners = self.scanner_type(chromosome), SingleMarkerScanner(chromosome)
        scores = np.stack([scanner.score_loci(loci) for scanner in scanners], axis=1)
        scores = scores[..., : self.config.permutations + 1]
        return {
            "locus": indices.start + np.array(loci),
            "score": scores[..., 0],
            "p": (scores >= scores[..., :1]).mean(2),
            MAXIMA: scores.max(0),
            TESTED_COUNT: np.array(len(loci)),
        }

    def _estimate_interval(self, indices: range, peak: int) -> np.ndarray:
        """Return the positions of the markers that flank the central 95% of the bootstrap replicates' peaks.

        A replicate reweights the samples, or their groups, by exponential weights.
        """
        samples = self.study.samples
        units = np.arange(samples.sample_count) if samples.groups is None else samples.groups
        rng = create_rng(self.config.seed, Stream.BOOTSTRAP)
        weights = rng.exponential(size=(units.max() + 1, BOOTSTRAP_COUNT))[units[self.study.sample_indices]]
        chromosome = replace(
            self._get_chromosome(indices), residuals=self.residuals.append_bootstraps(weights)
        )
        loci = range(max(peak - INTERVAL_FLANK_COUNT, 0), min(peak + INTERVAL_FLANK_COUNT + 1, len(indices)))
        scores = self.scanner_type(chromosome).score_loci(loci)[:, -BOOTSTRAP_COUNT:]
        first_peaks, last_peaks = (
            scores.argmax(0),
            len(loci) - 1 - scores[::-1].argmax(0),
        )  # they differ if tied
        first = min(loci[np.quantile(first_peaks, 0.025, method="lower")], peak)
        last = max(loci[np.quantile(last_peaks, 0.975, method="higher")], peak)
        return self.study.markers.position[
            [indices[max(first - 1, 0)], indices[min(last + 1, len(indices) - 1)]]
        ]

    def _describe_sets(self, indices: range, locus: int) -> tuple[AssociatedHaplotypes, np.ndarray]:
        """Describe the most associated sets of `locus`, without near-duplicates, and return the best one."""
        chromosome, residuals, markers = self._get_chromosome(indices), self.residuals, self.study.markers
        sets = self.scanner_type(chromosome).list_sets(locus)
        counts = sets.masks.sum(1)
        sums = np.array([residuals.observed[mask].sum() for mask in sets.masks], np.float32)
        scores = standardize_sums(sums, residuals.build_scaling(counts))
        strengths = np.abs(scores).round(_Z_DECIMALS)
        listed: list[int] = []
        for index in np.lexsort((-scores, np.array([*map(len, sets.markers)]), -strengths)).tolist():
            if strengths[index] <= 0 or len(listed) == _MAX_LISTED_SETS:
                break
            shared_counts = (sets.masks[listed] & sets.masks[index]).sum(1)
            if (shared_counts < _MAX_LISTED_OVERLAP * (counts[listed] + counts[index] - shared_counts)).all():
                listed.append(index)

        def format_consensus(marker: int, mask: np.ndarray) -> str:
            frequencies = np.bincount(chromosome.alleles[marker, mask]) / mask.sum()
            label = markers.get_allele_label(indices[marker], int(frequencies.argmax()))
            return label if frequencies.max() >= _MIN_CONSENSUS_FREQUENCY else "*"

        masks, spans = sets.masks[listed], [sets.markers[index] for index in listed]
        values = list_described_values(self.study.samples)[0][self.study.sample_indices]
        consensus = [
            " ".join(format_consensus(marker, mask) for marker in span)
            for span, mask in zip(spans, masks, strict=True)
        ]
        haplotypes = AssociatedHaplotypes(
            first_marker=np.array([indices[span[0]] for span in spans], int),
            last_marker=np.array([indices[span[-1]] for span in spans], int),
            alleles=np.array(consensus, str),
            carriers=counts[listed],
            carrier_mean=masks @ values / counts[listed],
            other_mean=~masks @ values / (len(values) - counts[listed]),
            z=scores[listed],
        )
        return haplotypes, masks[0] if listed else np.zeros(len(values), bool)
