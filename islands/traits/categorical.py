"""What the binary and the multiclass trait models have in common."""

import numpy as np

from islands.errors import IslandsError
from islands.traits.base import (
    Z_CRITICAL,
    CellSummary,
    ErrorEstimates,
    TraitModel,
    convert_to_list,
)
from islands.traits.families import BINOMIAL
from islands.traits.ranks import compute_placement_values
from islands.traits.resampling import Resampler

_PREVIEW_COUNT = 64  # values that suffice to reject a column of an expression matrix
_MIN_STANDARD_ERROR = 1e-12


class CategoricalModel(TraitModel):
    """A trait whose values are indices into `labels`. Its AUC is the mean over the responses."""

    family = BINOMIAL
    prediction_task = "classification"
    link_scale = "log odds"
    primary_metric = "auc"
    chance_level = 0.5
    prediction_figure = "roc"

    def build_fold_sequence(self, sample_count: int, fold_count: int, rng: np.random.Generator) -> np.ndarray:
        return np.arange(sample_count) % fold_count

    def compute_intervals(self, scores: np.ndarray, errors: ErrorEstimates) -> np.ndarray | None:
        if errors.log_odds_offsets is None:
            return None
        return self.family.add_offset(scores.max(1, keepdims=True), errors.log_odds_offsets)

    def compute_metrics(
        self, values: np.ndarray, scores: np.ndarray, predicted: np.ndarray
    ) -> dict[str, float | None]:
        aucs = [
            compute_placement_values(is_case, column)[is_case].mean()
            for is_case, column in self._pair_cases_with_scores(values, scores)
        ]
        recalls = [(predicted[values == label] == label).mean() for label in np.unique(values)]
        return {
            "auc": float(np.mean(aucs)) if aucs else None,
            "balanced_accuracy": float(np.mean(recalls)) if aucs else None,
            "accuracy": float((predicted == values).mean()),
        }

    def resample_metrics(
        self, values: np.ndarray, scores: np.ndarray, predicted: np.ndarray, resampler: Resampler
    ) -> dict[str, np.ndarray]:
        is_correct = predicted == values
        aucs = [_resample_auc(*pair, resampler) for pair in self._pair_cases_with_scores(values, scores)]
        recalls = [resampler.compute_means(is_correct, values == label) for label in np.unique(values)]
        return {
            "auc": np.mean(aucs, axis=0),
            "balanced_accuracy": np.mean(recalls, axis=0),
            "accuracy": resampler.compute_means(is_correct),
        }

    def exceeds_baseline(self, values: np.ndarray, scores: np.ndarray, baseline_scores: np.ndarray) -> bool:
        return all(
            self._compute_delong_z(values, scores, reference_scores) > Z_CRITICAL
            for reference_scores in (baseline_scores, np.zeros_like(scores))
        )

    def build_calibration_pairs(
        self, values: np.ndarray, scores: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._pair_cases_with_scores(values, scores)

    def summarize_cells(self, values: np.ndarray, cell_indices: np.ndarray, cell_count: int) -> CellSummary:
        class_count = len(self.labels)
        counts = np.bincount(
            cell_indices * class_count + values.astype(int), minlength=cell_count * class_count
        )
        return CellSummary(counts.reshape(cell_count, -1).tolist(), mean=[], sd=[])

    def is_duplicate(self, values: np.ndarray, column_values: np.ndarray) -> bool:
        is_observed = ~np.isnan(column_values)
        if len(set(column_values[is_observed][:_PREVIEW_COUNT].tolist())) > len(self.labels):
            return False
        class_indices, observed_values = values[is_observed].astype(int), column_values[is_observed]
        value_by_class = np.empty(len(self.labels))
        value_by_class[class_indices] = observed_values
        if not np.array_equal(value_by_class[class_indices], observed_values):
            return False
        return len(np.unique(observed_values)) == len(self.labels)

    def decode_values(self, values: np.ndarray) -> list:
        return [None if np.isnan(value) else self.labels[int(value)] for value in values]

    def decode_bounds(self, bounds: np.ndarray) -> list:
        return convert_to_list(bounds)

    def _compute_class_fractions(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(values.astype(int), minlength=len(self.labels)) / len(values)

    def _check_class_sizes(self, values: np.ndarray, min_class_size: int, fold_count: int) -> None:
        for label, count in zip(self.labels, np.bincount(values.astype(int)), strict=False):
            if count < min_class_size:
                remedy = "lower --folds" if count > 1 else "leave them out with --keep"
                raise IslandsError(
                    f'{self.name} is "{label}" in {count} of the samples, '
                    f"too few for {fold_count} folds; {remedy}"
                )

    def _pair_cases_with_scores(
        self, values: np.ndarray, scores: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the case mask and the scores of each response that has both cases and controls."""
        case_masks = (response.values == 1 for response in self.build_responses(values))
        pairs = zip(case_masks, scores.T, strict=True)
        return [(is_case, column) for is_case, column in pairs if 0 < is_case.sum() < len(values)]

    def _compute_delong_z(
        self, values: np.ndarray, scores: np.ndarray, reference_scores: np.ndarray
    ) -> float:
        """Return the AUC of `scores` minus that of `reference_scores`, in standard errors."""
        auc_gain, influence = 0.0, np.zeros(len(values))
        for (is_case, column), (_, reference) in zip(
            self._pair_cases_with_scores(values, scores),
            self._pair_cases_with_scores(values, reference_scores),
            strict=True,
        ):
            gains = compute_placement_values(is_case, column) - compute_placement_values(is_case, reference)
            auc_gain += gains[is_case].mean()
            influence += (gains - gains[is_case].mean()) / np.where(is_case, is_case.sum(), (~is_case).sum())
        return auc_gain / max(float(np.sqrt((influence**2).sum())), _MIN_STANDARD_ERROR)


def _resample_auc(is_case: np.ndarray, scores: np.ndarray, resampler: Resampler) -> np.ndarray:
    """Approximate each resample's AUC to first order in the samples' influence, to avoid ranking it."""
    placement_values = compute_placement_values(is_case, scores)
    case_means = resampler.compute_means(placement_values, is_case)
    control_means = resampler.compute_means(placement_values, ~is_case)
    return (case_means + control_means - case_means[0]).clip(0, 1)
