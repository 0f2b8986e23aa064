"""Fitted networks, with the metadata needed to score new samples. Field names are JSON keys."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from islands.data.variables import VariableInfo
from islands.model.network import Feature, Network, Node
from islands.traits import get_trait_model
from islands.traits.base import DEFAULT_THRESHOLD, TraitModel
from islands.traits.baseline import Baseline

_MAX_IMPUTATIONS = 243  # enumerated per sample (five missing SNPs); further missing inputs are sampled
_SAMPLE_BLOCK_SIZE = 2048
_IMPUTATION_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # midpoints of the quintiles of a continuous input


@dataclass(frozen=True)
class ModelInput:
    """An input, with the discrete distribution from which a missing value is imputed."""

    input: VariableInfo
    values: tuple[float, ...]
    chances: tuple[float, ...]  # the probability of each of `values`

    @classmethod
    def from_values(cls, variable: VariableInfo, values: np.ndarray) -> "ModelInput":
        """Estimate the imputation distribution of `variable` from its training `values`."""
        observed = values[~np.isnan(values)]
        if variable.kind == "continuous":
            observed = np.quantile(observed, _IMPUTATION_QUANTILES, method="nearest")
        unique_values, counts = np.unique(observed, return_counts=True)
        return cls(variable, tuple(unique_values.tolist()), tuple((counts / len(observed)).tolist()))


@dataclass(frozen=True)
class Model:
    """One ensemble of networks per response: one for each class of a multiclass trait, and otherwise one."""

    trait: VariableInfo
    inputs: tuple[ModelInput, ...]
    covariates: tuple[VariableInfo, ...]
    networks: tuple[tuple[Network, ...], ...]  # [responses][ensemble members, usually one]
    threshold: float = DEFAULT_THRESHOLD  # for a binary trait, a score above this predicts a case
    baseline: Baseline | None = None  # of an ordinal or survival trait

    @property
    def trait_model(self) -> TraitModel:
        return replace(get_trait_model(self.trait), baseline=self.baseline)

    @property
    def loci(self) -> list[str]:
        return [model_input.input.name for model_input in self.inputs]

    @property
    def formula(self) -> str:
        ensembles = zip(self.trait_model.response_prefixes, self.networks, strict=True)
        return "; ".join(prefix + format_ensemble(ensemble) for prefix, ensemble in ensembles)

    def predict_scores(
        self, values: np.ndarray, covariates: np.ndarray, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        """Return probabilities, trait values or linear predictors, as float64[samples, ensembles].

        `values` and `covariates` are as for `compute_outputs`. `offsets`, [samples, ensembles], is a
        polygenic background on the link scale.
        """
        return self.convert_outputs(self.compute_outputs(values, covariates), offsets)

    def convert_outputs(self, outputs: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
        """Return the scores of `outputs`, [..., samples, ensembles], with any background `offsets`."""
        if offsets is not None:
            outputs = self.trait_model.family.add_offset(outputs, offsets)
        return self.trait_model.normalize_scores(outputs)

    def compute_outputs(self, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Return each ensemble's mean output, as float64[samples, ensembles].

        `values` is [inputs, samples] and `covariates` is [covariates, samples]. The output for a sample with
        missing inputs is averaged over their imputation distributions.
        """
        outputs = self.average_outputs([*chain(*self.networks)], values, covariates)
        ensembles = np.split(outputs, np.cumsum([*map(len, self.networks)])[:-1])
        return np.column_stack([ensemble.mean(0) for ensemble in ensembles])

    def average_outputs(
        self, networks: Sequence[Network], values: np.ndarray, covariates: np.ndarray
    ) -> np.ndarray:
        """Return [networks, samples]: the outputs of `networks`, averaged over the imputations of `values`.

        `values` and `covariates` are as for `compute_outputs`.
        """
        outputs = np.empty((len(networks), values.shape[1]))
        for block, sample_indices, weights, values_by_name in self.iterate_imputations(values, covariates):
            for network, row in zip(networks, outputs, strict=True):
                weighted = weights * network.compute_outputs(values_by_name, len(weights))
                row[block] = np.bincount(sample_indices, weighted)
        return outputs

    def predict_trait(self, scores: np.ndarray) -> np.ndarray:
        """Convert `scores`[samples, ensembles] to trait values, or to indices into the trait's levels."""
        return self.trait_model.predict_values(scores, self.threshold)

    def iterate_imputations(
        self, values: np.ndarray, covariates: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
        """Yield each block of the samples of `values` and `covariates`, with its imputations' sample indices,
        weights and values by name."""
        names = [*self.loci, *(covariate.name for covariate in self.covariates)]
        for start in range(0, values.shape[1], _SAMPLE_BLOCK_SIZE):
            block = slice(start, start + _SAMPLE_BLOCK_SIZE)
            sample_indices, weights, imputed = self._expand_imputations(values[:, block])
            rows = [*imputed, *covariates[:, block][:, sample_indices]]
            yield block, sample_indices, weights, dict(zip(names, rows, strict=True))

    def _expand_imputations(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Replace each sample by complete imputations; return their sample indices, weights and values."""
        sample_indices, weights = np.arange(values.shape[1]), np.ones(values.shape[1])
        for input_index in np.flatnonzero(np.isnan(values).any(1)).tolist():
            model_input = self.inputs[input_index]
            support, probabilities = np.array(model_input.values), np.array(model_input.chances)
            imputation_counts = np.bincount(sample_indices)[sample_indices]
            expand_mask = np.isnan(values[input_index]) & (imputation_counts < _MAX_IMPUTATIONS / 2)
            repeats = np.where(expand_mask, len(support), 1)
            sample_indices, weights, expand_mask = (
                np.repeat(array, repeats) for array in (sample_indices, weights, expand_mask)
            )
            values = np.repeat(values, repeats, axis=1)
            support_indices = np.arange(expand_mask.sum()) % len(support)
            values[input_index, expand_mask] = support[support_indices]
            weights[expand_mask] *= probabilities[support_indices]

            remaining = np.flatnonzero(np.isnan(values[input_index]))
            if len(remaining):
                # Draws are indexed by the offset within a sample, so no score depends on the other samples.
                offsets = remaining - np.searchsorted(sample_indices, sample_indices[remaining])
                draws = np.random.default_rng(input_index).choice(support, offsets.max() + 1, p=probabilities)
                values[input_index, remaining] = draws[offsets]
        return sample_indices, weights, values

    def to_json(self) -> str:
        """Serialize the model, omitting fields that are None."""
        fields = asdict(
            self, dict_factory=lambda items: {key: item for key, item in items if item is not None}
        )
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> "Model":
        """Deserialize `text`, as written by `to_json`."""
        fields = json.loads(text)
        return cls(
            VariableInfo(**fields["trait"]),
            tuple(
                ModelInput(VariableInfo(**item["input"]), tuple(item["values"]), tuple(item["chances"]))
                for item in fields["inputs"]
            ),
            tuple(VariableInfo(**covariate) for covariate in fields["covariates"]),
            tuple(tuple(map(_parse_network, ensemble)) for ensemble in fields["networks"]),
            fields["threshold"],
            Baseline(*map(tuple, fields["baseline"])) if "baseline" in fields else None,
        )


def format_ensemble(ensemble: tuple[Network, ...]) -> str:
    """Return the formula of `ensemble`: the mean of its networks."""
    if len(ensemble) == 1:
        return ensemble[0].formula
    return f"mean({', '.join(network.formula for network in ensemble)})"


def _parse_network(fields: dict[str, list[Any]]) -> Network:
    features = (
        Feature(name, label, tuple(codes), tuple(cuts), center, scale)
        for name, label, codes, cuts, center, scale in fields["features"]
    )
    return Network(tuple(Node(*node) for node in fields["nodes"]), tuple(features))
