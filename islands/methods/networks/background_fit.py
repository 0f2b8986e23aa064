"""Fits the polygenic background to what a model leaves, and converts it for the run file."""

from collections.abc import Sequence

import numpy as np

from islands.data.study import Study
from islands.data.variables import VariableInfo
from islands.methods.networks.context import SearchContext
from islands.methods.networks.model_builder import extract_inputs
from islands.methods.networks.pipeline import FittedResponse
from islands.model import Model
from islands.polygenic.background import EpistaticEffect, PredictiveBackground
from islands.runfile.schema import Background, EpistaticFeatures


def fit_backgrounds(
    context: SearchContext, model: Model, fits: Sequence[FittedResponse], train_mask: np.ndarray
) -> list[PredictiveBackground]:
    """Fit each response's background to what `model`, made of `fits`, leaves in `train_mask`.

    The values are in the units of the model's linear predictor, and 0 for a response that is not polygenic.
    """
    study, backgrounds = context.study, []
    train_mask = train_mask & study.independent_mask  # duplicates would pass for heritability
    outputs = model.compute_outputs(*extract_inputs(model, study, train_mask))
    responses = model.trait_model.build_responses(study.trait.values)
    for response, fit, means in zip(responses, fits, outputs.T, strict=True):
        if fit.locus_effects is None:
            input_count = len(context.background.input_indices)
            backgrounds.append(
                PredictiveBackground(np.zeros(study.sample_count), np.zeros(input_count), [], 0.0, {})
            )
            continue
        _, std = response.family.compute_standardization(response.values[train_mask])
        residuals, weights = np.zeros((2, study.sample_count))
        derivatives = response.family.differentiate(response.values[train_mask], means)
        residuals[train_mask], weights[train_mask] = derivatives.residuals / std, derivatives.weights
        offset, input_weights, effects, intercept, hub_weights = context.background.fit_for_prediction(
            residuals, weights, train_mask, response.family, fit.locus_effects
        )
        effects = [EpistaticEffect(effect.features, std * effect.weights) for effect in effects]
        hub_weights = {hub: std * row for hub, row in hub_weights.items()}
        backgrounds.append(
            PredictiveBackground(std * offset, std * input_weights, effects, std * intercept, hub_weights)
        )
    return backgrounds


def store_backgrounds(context: SearchContext, backgrounds: Sequence[PredictiveBackground]) -> Background:
    """Express `backgrounds`, one for each response, in the named inputs of the study in `context`."""
    candidates, indices = context.candidates, context.background.input_indices
    centers, scales = context.background.inputs.moments[:, indices]
    rows = candidates.packed_inputs.continuous_rows[indices]
    centers[rows >= 0], scales[rows >= 0] = candidates.standardization[rows[rows >= 0]].T
    hub_weights = {
        (target, np.searchsorted(indices, hub)): row
        for target, background in enumerate(backgrounds)
        for hub, row in background.hub_weights.items()
    }
    return Background(
        inputs=[
            [*vars(_describe_input(context.study, index, center)).values()]
            for index, center in zip(candidates.input_indices[indices], centers.tolist(), strict=True)
        ],
        center=centers,
        scale=scales,
        weights=np.array([background.input_weights for background in backgrounds], np.float32),
        intercept=np.array([background.intercept for background in backgrounds]),
        hubs=np.array([*hub_weights], int).reshape(-1, 2),
        hub_weights=np.array([*hub_weights.values()], np.float32).reshape(-1, len(indices)),
        epistasis=[
            EpistaticFeatures(
                target=target,
                inputs=np.searchsorted(indices, features.indices).tolist(),
                scales=features.scales.tolist(),
                direction=features.direction.tolist(),
                seed=features.seed,
                phase_step=features.phase_step,
                weights=weights.tolist(),
            )
            for target, background in enumerate(backgrounds)
            for features, weights in background.epistatic_effects
            if weights.any()
        ],
    )


def _describe_input(study: Study, index: int, mean: float) -> VariableInfo:
    """A SNP's allele frequency, which checks its strand, comes from `mean` to avoid unpacking its calls."""
    if index >= study.variant_count:
        return study.get_variable_info(index)
    return study.describe_variant(index, mean / 2)
