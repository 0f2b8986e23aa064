"""Converts a genome's variables to features of the study's named inputs."""

from dataclasses import dataclass

import numpy as np

from islands.data.study import Study
from islands.model import Feature
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.covariates import build_indicator_feature, build_standardized_feature

DUMMIES = {"linear": (-1.0, 0.0, 1.0), "quadratic": (-1.0, 2.0, -1.0)}
ADDITIVE: tuple[float, ...] = (0.0, 1.0, 2.0)


@dataclass(frozen=True)
class FeatureEncoder:
    study: Study
    candidates: Candidates
    train_mask: np.ndarray  # the samples whose mean and standard deviation standardize a continuous input

    def compute_values(self, candidate_index: int, feature: Feature) -> np.ndarray:
        """Evaluate `feature` on the imputed values of candidate `candidate_index`, for all samples."""
        return feature.encode_values(self.candidates.get_values(candidate_index))

    def encode_numeric(self, candidate_index: int, coding: str = "") -> Feature:
        """Encode candidate `candidate_index` as one number.

        A continuous input is standardized. Any other gets `coding`, a key of `DUMMIES`, or else 0/1/2.
        """
        variable = self.study.get_variable_info(self.candidates.input_indices[candidate_index])
        level_index = self.candidates.level_indices[candidate_index]
        label = variable.name
        if variable.kind == "continuous":
            train_values = self.candidates.get_values(candidate_index)[self.train_mask]
            return build_standardized_feature(variable.name, train_values)
        codes = DUMMIES[coding] if coding else ADDITIVE
        if variable.kind == "categorical":
            levels = range(len(variable.levels))
            if level_index < 0:
                codes = tuple(codes[index] for index in levels)
                if len(levels) == 2 and variable.levels != ("0", "1"):
                    label = f"{label}[{variable.levels[1]}]"
            else:  # the candidate is the indicator of one level
                codes = tuple(codes[int(index == level_index)] for index in levels)
                label = f"{label}[{variable.levels[level_index]}]"
        elif not coding and variable.counted:
            label = f"{label}_{variable.counted}"
        return Feature(variable.name, f"{coding}({label})" if coding else label, codes)

    def encode_centered(self, candidate_index: int) -> Feature:
        """Encode candidate `candidate_index` as a number with mean 0, so that its products are not collinear
        with its main effect. An indicator stays 0 or 1."""
        feature = self.encode_numeric(candidate_index)
        if len(set(feature.codes)) <= 2:
            return feature
        mean = round(float(self.compute_values(candidate_index, feature)[self.train_mask].mean()), 2)
        return feature._replace(
            label=f"({feature.label} - {mean:g})", codes=tuple(code - mean for code in feature.codes)
        )

    def encode_levels(self, candidate_index: int) -> list[Feature]:
        """Encode candidate `candidate_index` as one indicator per level, or per tertile if continuous."""
        variable = self.study.get_variable_info(self.candidates.input_indices[candidate_index])
        level_index = self.candidates.level_indices[candidate_index]
        name, labels = variable.name, variable.levels
        if level_index >= 0:
            indicator = build_indicator_feature(name, labels, level_index)
            complement_codes = tuple(1 - code for code in indicator.codes)
            return [Feature(name, f"{name}[not {labels[level_index]}]", complement_codes), indicator]
        if labels:
            return [build_indicator_feature(name, labels, index) for index in range(len(labels))]
        if (numeric := self.encode_numeric(candidate_index)).label == name:  # a 0/1 variable
            return [Feature(name, f"(1 - {name})", center=1.0, scale=-1.0), numeric]
        low, high = self.candidates.cuts[
            self.candidates.packed_inputs.continuous_rows[candidate_index]
        ].tolist()
        labels = (f"<={low:.4g}", f"{low:.4g}..{high:.4g}", f">{high:.4g}")
        return [
            build_indicator_feature(name, labels, index)._replace(cuts=(low, high))
            for index in range(len(labels))
        ]
