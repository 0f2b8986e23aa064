"""Sentences about a run's final model: its equation, coding, background and variance fractions."""

from itertools import compress

import numpy as np

from islands.report.verdict import abbreviate_names
from islands.runfile.schema import Results
from islands.traits import get_trait_model

_MAX_LISTED_LEVELS = 3
_VARIANCE_LABELS = {
    "additive": "additive",
    "epistatic": "epistatic",
    "epistatic_or_familial": "epistatic or familial",
}


def describe_variance(results: Results) -> str:
    """Describe the variance fractions of `results`. Empty if there are none above 0."""
    if not (results.variance and any(results.variance.values())):
        return ""
    fractions = ", ".join(f"{value:.1%} {label}" for label, value in list_variance_fractions(results).items())
    return f"Estimated fractions of the {name_variance_quantity(results)}: {fractions}."


def list_variance_fractions(results: Results) -> dict[str, float]:
    """Return the variance fractions that apply to `results`, by their labels."""
    has_exposure = any(item.input.kind != "snp" for item in results.model.inputs)
    labels = _VARIANCE_LABELS | ({"epistatic": "from interactions"} if has_exposure else {})
    return {
        label: results.variance[name]
        for name, label in labels.items()
        if results.variance and (results.background or name != "epistatic_or_familial")
    }


def name_variance_quantity(results: Results) -> str:
    """Return what the variance fractions of `results` divide, such as "adjusted deviance"."""
    quantity = "variance" if results.model.trait_model.family.has_constant_variance else "deviance"
    return f"adjusted {quantity}" if results.model.covariates or results.folds.components.any() else quantity


def describe_background(results: Results) -> str:
    """Describe how the polygenic background of `results` enters its final model. Empty if it has none."""
    if not results.background:
        return ""
    link_scale = results.model.trait_model.link_scale
    scale_clause = f" to the {link_scale}" if link_scale else ""
    text = f"A polygenic background over {len(results.background.inputs):,} inputs is added{scale_clause}."
    if results.model.inputs:
        text += " The formula's weights are shrunk for prediction, so they understate effect sizes."
    return text


def describe_coding(results: Results) -> str:
    """Name the reference level of each category in the formula of `results`, or the numbers of its levels.

    Empty if the formula has no category.
    """
    model, references, codings = results.model, [], []
    features = {
        feature for ensemble in model.networks for network in ensemble for feature in network.features
    }
    for variable in (*(item.input for item in model.inputs), *model.covariates):
        codes = [feature.codes for feature in features if feature.input == variable.name]
        if variable.kind != "categorical" or not codes:
            continue
        if any(len(set(row)) > 2 for row in codes):
            numbers = ", ".join(f"{level} = {index}" for index, level in enumerate(variable.levels))
            codings.append(f"As a number, {variable.name} is {numbers}.")
        elif levels := [*compress(variable.levels, ~np.any(codes, axis=0))]:
            references.append(f"{variable.name} = {abbreviate_names(levels, _MAX_LISTED_LEVELS)}")
    return " ".join([f"Reference levels: {'; '.join(references)}.", *codings] if references else codings)


def format_model_equation(results: Results) -> str:
    """Format the final model of `results` as one equation."""
    outputs = get_trait_model(results.trait).format_outputs()
    return f"{outputs[0] if len(outputs) == 1 else results.trait.name} = {results.formula}"
