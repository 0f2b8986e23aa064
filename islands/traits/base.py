"""The interface that every trait type implements.

Array arguments have the same meaning throughout: `values` is float64[samples], the observed trait;
`scores` is float64[samples, responses], probabilities, predicted values or linear predictors; and
`predicted` is float64[samples], coded like `values`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from islands.config.decision import DecisionConfig
from islands.data.study import Trait
from islands.data.variables import VariableInfo
from islands.errors import IslandsError
from islands.traits.baseline import Baseline
from islands.traits.families import Family, Response
from islands.traits.resampling import Resampler

DEFAULT_THRESHOLD = 0.5
# One-sided 1% rather than 5%: folds share training samples, which inflates the variance of held-out metrics.
Z_CRITICAL = 3.3  # p = 0.01: folds train on each other's samples, which can double a variance
INTERVAL_PROBABILITIES = (0.025, 0.975)  # at the bounds of a sample's interval
MIN_CELL_SIZE = 3  # the statistics of fewer samples disclose their values

Shortener = Callable[..., str]  # called with a text and, optionally, a maximum length


class CellSummary(NamedTuple):
    """The trait in each cell of a genotype table."""

    counts: list[list[int]]  # [cells, classes], or [cells, 1] for a trait without classes
    mean: list[float | None]  # empty for a trait with classes
    sd: list[float | None]


class ThresholdEstimates(NamedTuple):
    """The performance of a decision threshold. Each array has the study's value, then the resamples'."""

    prevalence: float
    threshold: float
    sensitivity: np.ndarray
    specificity: np.ndarray
    positive_predictive_value: np.ndarray
    negative_predictive_value: np.ndarray


class ErrorEstimates(NamedTuple):
    """What a run knows about the error of new samples' scores."""

    heldout_values: np.ndarray
    heldout_scores: np.ndarray
    log_odds_offsets: np.ndarray | None  # [new samples, 2]: from a classifier's highest score to its bounds


def convert_to_list(numbers: np.ndarray) -> list:
    """Return `numbers` with None for NaN."""
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


def keep_full_text(text: str, max_length: int = 0) -> str:
    """The default `Shortener`: return `text` whatever `max_length` is."""
    return text


@dataclass(frozen=True)
class TraitModel(ABC):
    """All behaviour that depends on the trait's type. It holds no sample data, so it is cheap to create.

    Higher layers choose their own code (an estimator, a figure) by looking up the names below in a table.
    """

    name: str
    labels: tuple[str, ...] = ()  # of the classes that the values 0, 1, ... encode
    baseline: Baseline | None = None  # of a fitted model, if the trait type has one

    family: ClassVar[Family]  # of every response
    prediction_task: ClassVar[str]  # "classification", "regression" or "ranking"
    link_scale: ClassVar[str] = ""  # the scale on which effects add, unless it is the trait's own
    primary_metric: ClassVar[str]  # a key of `compute_metrics`
    chance_level: ClassVar[float]  # the primary metric of uninformative scores
    prediction_figure: ClassVar[str]  # "roc", "predictions", "levels" or "survival"
    risk_summary: ClassVar[str]  # of a risk table: "odds_ratio", "hazard_ratio", "class_counts" or "mean"

    @classmethod
    @abstractmethod
    def matches_variable(cls, variable: VariableInfo) -> bool:
        """Return whether `variable`, the trait stored in a fitted model, is of this type."""

    # Responses and folds

    @property
    def response_labels(self) -> tuple[str, ...]:
        """A label for each response, that is, for each column of scores."""
        return (self.name,)

    @property
    def response_count(self) -> int:
        return len(self.response_labels)

    def build_responses(self, values: np.ndarray) -> list[Response]:
        """Return the responses for `values`. Each is searched separately."""
        return [Response(values, self.family)]

    def build_comparisons(self, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Return a response index and a mask over `values` for each comparison that has effect sizes."""
        return [(0, np.ones(len(values), bool))]

    def build_tested_comparisons(self, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Return a response index and a mask over `values` for each comparison of the significance tests."""
        return self.build_comparisons(values)

    @abstractmethod
    def check_fold_count(self, values: np.ndarray, fold_count: int) -> None:
        """Raise an error if `values` cannot be split into `fold_count` folds."""

    def build_fold_sequence(self, sample_count: int, fold_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return an index below `fold_count` for each of `sample_count` samples sorted by the trait, so that
        the folds are stratified. Any random draws come from `rng`."""
        # Shuffled within each block, or the first fold would get the lowest value of every block.
        block_count = -(-sample_count // fold_count)
        blocks = np.resize(np.arange(fold_count), (block_count, fold_count))
        return rng.permuted(blocks, axis=1).ravel()[:sample_count]

    # Prediction

    def normalize_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Convert `outputs`, [..., samples, responses] from separately fitted networks, to scores."""
        return outputs

    def fit_threshold(self, train_values: np.ndarray, predict_scores: Callable[[], np.ndarray]) -> float:
        """Return the threshold for `predict_values`. `predict_scores` scores the samples of `train_values`,
        and is called only if the trait type uses a threshold."""
        return DEFAULT_THRESHOLD

    def fit_baseline(
        self, train_values: np.ndarray, predict_scores: Callable[[], np.ndarray]
    ) -> Baseline | None:
        """Return the `baseline`, if the trait type has one. `train_values` and `predict_scores` are as for
        `fit_threshold`."""
        return None

    def get_calibrated_threshold(self, train_values: np.ndarray) -> float:
        """Return the threshold for `predict_values` if the scores are calibrated to `train_values`."""
        return DEFAULT_THRESHOLD

    @abstractmethod
    def predict_values(self, scores: np.ndarray, threshold: float) -> np.ndarray:
        """Return the predictions for `scores` of a model with the fitted `threshold`."""

    @abstractmethod
    def predict_balanced(self, scores: np.ndarray, train_values: np.ndarray) -> np.ndarray:
        """Return the predictions for `scores` of a model without a fitted threshold. Probabilities are
        compared with the class frequencies in `train_values`, which maximises balanced accuracy."""

    @abstractmethod
    def compute_intervals(self, scores: np.ndarray, errors: ErrorEstimates) -> np.ndarray | None:
        """Return the 95% interval, [samples, 2], of each sample with `scores`, or None if `errors` lacks what
        it needs. It bounds the highest probability of a classifier, and otherwise the trait's value."""

    def compute_level_probabilities(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Return each level's probability by label, if `scores` imply them but are not probabilities."""
        return {}

    def build_estimator_trait(self, trait: Trait, train_mask: np.ndarray) -> Trait:
        """Return what a general-purpose estimator fits for `trait`: classes or a quantity whose predictions
        are scores. Values outside `train_mask` are 0, so that they cannot leak into a fit."""
        return replace(trait, values=np.where(train_mask, trait.values, 0.0))

    def convert_estimator_output(self, output: np.ndarray) -> np.ndarray:
        """Convert the `output` of a general-purpose estimator to scores. It is [samples, classes] of
        probabilities for classification, and [samples] for regression."""
        return output[:, None]

    # Evaluation

    @abstractmethod
    def compute_metrics(
        self, values: np.ndarray, scores: np.ndarray, predicted: np.ndarray
    ) -> dict[str, float | None]:
        """Return the metrics of `scores` and `predicted`, with None for those undefined for `values`."""

    @abstractmethod
    def resample_metrics(
        self, values: np.ndarray, scores: np.ndarray, predicted: np.ndarray, resampler: Resampler
    ) -> dict[str, np.ndarray]:
        """Return the metrics of `compute_metrics` in the study and in each resample of `resampler`."""

    @abstractmethod
    def exceeds_baseline(self, values: np.ndarray, scores: np.ndarray, baseline_scores: np.ndarray) -> bool:
        """Return whether `scores` predict `values` better than chance and, by a paired one-sided test,
        better than `baseline_scores`."""

    def build_observed_scores(self, values: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
        """Return `values` on the scale of each column of `scores`, which calibrated scores predict."""
        return [response.values for response in self.build_responses(values)]

    @abstractmethod
    def build_calibration_pairs(
        self, values: np.ndarray, scores: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return (observed, expected) arrays from `values` and `scores` that share one calibration slope."""

    @abstractmethod
    def summarize_cells(self, values: np.ndarray, cell_indices: np.ndarray, cell_count: int) -> CellSummary:
        """Summarize `values` in `cell_count` cells. `cell_indices` gives each sample's cell."""

    def check_case_option(self, case_label: str | None) -> None:
        """Raise an error if `case_label`, from --case for new samples, does not apply to this trait."""
        if case_label:
            raise IslandsError(
                f"--case is for a binary trait, but the model's {self.name} is not one; drop it"
            )

    def check_decision_config(self, config: DecisionConfig) -> None:
        """Raise an error if `config` sets a prevalence or a cost that does not apply to this trait."""
        config.check_unset(f"is for cases and controls, but {self.name} is not binary")

    def evaluate_threshold(
        self,
        values: np.ndarray,
        scores: np.ndarray,
        predicted: np.ndarray,
        threshold: float,
        config: DecisionConfig,
        resampler: Resampler,
    ) -> ThresholdEstimates | None:
        """Evaluate the fitted `threshold`, or the one implied by the costs in `config`, in each resample of
        `resampler`. Return None if the trait type uses no threshold."""
        return None

    @abstractmethod
    def is_duplicate(self, values: np.ndarray, column_values: np.ndarray) -> bool:
        """Return whether `column_values`, with NaN for missing, is `values` in other labels or units."""

    # Output

    @property
    def response_prefixes(self) -> list[str]:
        """What precedes each response's formula or progress caption."""
        return [""]

    @property
    def score_names(self) -> list[str]:
        """The table header of each column of scores."""
        return ["score"]

    @abstractmethod
    def format_outputs(self, shorten: Shortener = keep_full_text) -> list[str]:
        """Name what each response's network outputs, such as "P(y = case)". `shorten` truncates names."""

    @abstractmethod
    def decode_values(self, values: np.ndarray) -> list:
        """Return `values` as the user's labels or numbers, with None for NaN."""

    def decode_bounds(self, bounds: np.ndarray) -> list:
        """Return `bounds`, one column of `compute_intervals`, as `decode_values` returns values."""
        return self.decode_values(bounds)

    @abstractmethod
    def describe_distribution(self, values: np.ndarray) -> str:
        """Return what follows the trait's name in the load note on `values`, such as "has 3 classes"."""

    @abstractmethod
    def describe_samples(self, values: np.ndarray) -> str:
        """Return a phrase on `values` to follow the sample count, such as "3 cases, 4 controls"."""

    def describe_binarization(self, values: np.ndarray) -> str:
        """Return a note if transforms make the search treat `values` as binary, and otherwise ""."""
        return ""

    def describe_response(self, values: np.ndarray, apply_transforms: bool) -> str:
        """Return the methods sentence on how `values` were searched, given `apply_transforms`, or ""."""
        return ""
