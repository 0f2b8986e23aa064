"""Traits with three or more unordered classes."""

from itertools import combinations

import numpy as np

from islands.data.variables import VariableInfo
from islands.traits.base import Shortener, keep_full_text
from islands.traits.categorical import CategoricalModel
from islands.traits.families import Response

_MAX_PAIRED_CLASS_COUNT = 5
_MIN_CLASS_SIZE = 2  # so that every training set has the class; not every held-out set needs it
_MAX_LABEL_LENGTH = 16  # in a shortened output name
_MAX_ENTRY_COUNT, _MAX_ENTRY_LENGTH = 12, 40  # in the list of class sizes


class MulticlassModel(CategoricalModel):
    """Each class is a response of its own, searched against the rest."""

    risk_summary = "class_counts"

    @classmethod
    def matches_variable(cls, variable: VariableInfo) -> bool:
        return variable.kind == "categorical" and len(variable.levels) > 2

    @property
    def response_labels(self) -> tuple[str, ...]:
        return self.labels

    def build_responses(self, values: np.ndarray) -> list[Response]:
        return [Response((values == index).astype(float), self.family) for index in range(len(self.labels))]

    def build_comparisons(self, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        # Each class is compared with the most frequent one. Against the rest, loci that raise two different
        # classes would appear to interact on a third.
        reference_index = int(np.bincount(values.astype(int)).argmax())
        return [
            (index, np.isin(values, [index, reference_index]))
            for index in range(len(self.labels))
            if index != reference_index
        ]

    def build_tested_comparisons(self, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        # If the most frequent class lies between two others, each comparison with it has half the effect.
        if len(self.labels) > _MAX_PAIRED_CLASS_COUNT:
            return self.build_comparisons(values)
        return [(pair[1], np.isin(values, pair)) for pair in combinations(range(len(self.labels)), 2)]

    def check_fold_count(self, values: np.ndarray, fold_count: int) -> None:
        self._check_class_sizes(values, _MIN_CLASS_SIZE, fold_count)

    def normalize_scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs / outputs.sum(-1, keepdims=True)

    def predict_values(self, scores: np.ndarray, threshold: float) -> np.ndarray:
        return scores.argmax(1).astype(float)

    def predict_balanced(self, scores: np.ndarray, train_values: np.ndarray) -> np.ndarray:
        fractions = self._compute_class_fractions(train_values)
        return (scores / np.where(fractions > 0, fractions, np.inf)).argmax(1).astype(float)

    def convert_estimator_output(self, output: np.ndarray) -> np.ndarray:
        return output

    @property
    def response_prefixes(self) -> list[str]:
        return [f"{label}: " for label in self.labels]

    @property
    def score_names(self) -> list[str]:
        return [f"score_{label}" for label in self.labels]

    def format_outputs(self, shorten: Shortener = keep_full_text) -> list[str]:
        return [f"P({shorten(label, _MAX_LABEL_LENGTH)})" for label in self.labels]

    def describe_distribution(self, values: np.ndarray) -> str:
        return f"has {len(self.labels)} classes: {self.format_class_sizes(values)}"

    def format_class_sizes(self, values: np.ndarray) -> str:
        """List the first classes with their counts in `values`."""
        counts = np.bincount(values.astype(int))
        entries = [f"{label} {count:,}" for label, count in zip(self.labels, counts, strict=True)]
        listing = ", ".join(
            " ".join(entry.split())[:_MAX_ENTRY_LENGTH] for entry in entries[:_MAX_ENTRY_COUNT]
        )
        if len(entries) > _MAX_ENTRY_COUNT:
            listing += f" and {len(entries) - _MAX_ENTRY_COUNT:,} more"
        return listing

    def describe_samples(self, values: np.ndarray) -> str:
        return f"in {len(self.labels)} classes"

    def describe_response(self, values: np.ndarray, apply_transforms: bool) -> str:
        return "Each class was searched against the rest."
