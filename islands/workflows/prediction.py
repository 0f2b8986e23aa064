"""Score new samples with a run's model."""

from dataclasses import dataclass, replace

import numpy as np

from islands.config.decision import DecisionConfig
from islands.config.inputs import InputConfig
from islands.data.study import PredictionInput, Study
from islands.errors import IslandsError
from islands.io import read_prediction_input
from islands.io.text import format_name_list
from islands.model import Model
from islands.model.metric_labels import METRIC_LABELS
from islands.model.uncertainty import compute_log_odds_offsets, fit_interval_model
from islands.polygenic.scoring import (
    MIN_OBSERVED_FRACTION,
    compute_background_offsets,
    list_background_inputs,
)
from islands.runfile.schema import Results, Run
from islands.stats.operating_point import apply_decision_config
from islands.traits.base import ErrorEstimates, convert_to_list
from islands.traits.binary import compute_absolute_risk


@dataclass(frozen=True)
class Prediction:
    """A model's outputs for new samples. They are NaN for a sample that cannot be scored."""

    ids: np.ndarray
    scores: np.ndarray  # [samples, responses]
    predicted: np.ndarray  # encoded as the trait
    accuracy: dict[str, float | None] | None  # over the scored samples whose trait is observed
    notes: tuple[str, ...]
    risk: np.ndarray | None = None  # absolute risk, if the prevalence is set
    uses_background: bool = False
    intervals: np.ndarray | None = None  # [samples, 2]: see `TraitModel.compute_intervals`
    risk_intervals: np.ndarray | None = None


def predict_with_run(run: Run, input_config: InputConfig, decision_config: DecisionConfig) -> Prediction:
    """Score the samples of `input_config` with the model of the finished `run`.

    The run's --missing codes also apply, and its settings are the defaults for `decision_config`.
    """
    assert run.results
    model = run.results.model
    missing_codes = (*run.setup.settings.get("missing", ()), *input_config.missing)
    inputs = [model_input.input for model_input in model.inputs]
    samples = read_prediction_input(
        replace(input_config, missing=missing_codes),
        inputs,
        model.covariates,
        model.trait,
        list_background_inputs(run.results.background),
        run.setup.sequence_encoder,
    )
    prediction = score_at_operating_point(apply_decision_config(run, decision_config), samples)
    overlap_count = np.isin(samples.ids, run.results.people.id).sum() if samples.has_ids else 0
    if not (overlap_count and prediction.accuracy):
        return prediction
    note = f"{overlap_count:,} of these IDs are in the run's study: accuracy on training samples is too high."
    return replace(prediction, notes=(*prediction.notes, note))


def score_at_operating_point(run: Run, samples: PredictionInput) -> Prediction:
    """Score `samples` at the threshold of `run`, adding absolute risks if it has a prevalence.

    The run's background is used if the optional values of `samples` hold enough of its inputs.
    """
    assert run.results
    settings, model = run.setup.settings, run.results.model
    if operating_point := run.results.evidence.operating_point:
        model = replace(model, threshold=operating_point.threshold)
    background, offsets = run.results.background, None
    if background and _has_enough_inputs(samples):
        offsets = compute_background_offsets(background, samples.optional_values)
    notes = (*samples.notes, *describe_absent_background_inputs(run.results, samples))
    prediction = score_samples(model, replace(samples, notes=notes), offsets)
    intervals = _compute_intervals(run.results, samples, prediction.scores, offsets)
    prediction = replace(prediction, intervals=intervals)
    if "prevalence" not in settings:
        return prediction
    frequencies = run.results.people.trait.mean(), settings["prevalence"]
    return replace(
        prediction,
        risk=compute_absolute_risk(prediction.scores[:, 0], *frequencies),
        risk_intervals=None if intervals is None else compute_absolute_risk(intervals, *frequencies),
    )


def add_weight_deviations(results: Results, study: Study) -> Results:
    """Return `results` with an interval model and its weights' errors in `study`, if it has a classifier."""
    model = results.model
    if not model.trait_model.family.logistic:
        return results
    values = np.reshape([*map(study.values, study.indices(model.loci))], (-1, study.sample_count))
    interval_model, deviations = fit_interval_model(
        model, values, study.covariates.values, study.trait.values, study.fold_groups
    )
    return replace(results, interval_model=interval_model, weight_deviations=deviations)


def _compute_intervals(
    results: Results, samples: PredictionInput, scores: np.ndarray, offsets: np.ndarray | None
) -> np.ndarray | None:
    """Return the intervals of `samples`, with NaN where `scores` is. `offsets` is any background."""
    model, heldout, scored_mask = results.model, results.people, ~np.isnan(scores[:, 0])
    log_odds_offsets = None
    if results.interval_model and results.weight_deviations is not None:
        log_odds_offsets = compute_log_odds_offsets(
            model,
            results.interval_model,
            results.weight_deviations,
            samples.values[:, scored_mask],
            samples.covariates[:, scored_mask],
            scores[scored_mask].argmax(1),
        )
    heldout_scores = heldout.score
    if offsets is None and heldout.network_score is not None:
        heldout_scores = heldout.network_score
    errors = ErrorEstimates(heldout.trait, heldout_scores, log_odds_offsets)
    if (bounds := model.trait_model.compute_intervals(scores[scored_mask], errors)) is None:
        return None
    intervals = np.full((len(scores), 2), np.nan)
    intervals[scored_mask] = bounds
    return intervals


def describe_absent_background_inputs(results: Results, samples: PredictionInput) -> list[str]:
    """Return a note if `samples` lack inputs of the background of `results`, and otherwise none."""
    observed_count, input_count = _count_observed_inputs(samples), len(samples.optional_values)
    if observed_count == input_count:
        return []
    note = f"The new samples have {observed_count:,} of the polygenic background's {input_count:,} inputs"
    if _has_enough_inputs(samples):
        return [f"{note}; the others count as their mean in the study."]
    note += f", under the {MIN_OBSERVED_FRACTION:.0%} that it needs, so they are scored without it."
    metric = results.model.trait_model.primary_metric
    network_value, whole_value = (results.heldout_network or {}).get(metric), results.heldout[metric]
    if network_value is not None and whole_value is not None:
        label = METRIC_LABELS[metric]
        note += f" That score's held-out {label} is {network_value:.3f}, against {whole_value:.3f} with it."
    return [note]


def _count_observed_inputs(samples: PredictionInput) -> int:
    return int(np.count_nonzero(~np.isnan(samples.optional_values).all(1)))


def _has_enough_inputs(samples: PredictionInput) -> bool:
    return _count_observed_inputs(samples) >= MIN_OBSERVED_FRACTION * len(samples.optional_values)


def score_samples(model: Model, samples: PredictionInput, offsets: np.ndarray | None = None) -> Prediction:
    """Score `samples` with `model` and any background `offsets`, [samples, responses].

    Covariates are not imputed, so a sample that lacks one is skipped.
    """
    missing_mask, notes = np.isnan(samples.covariates), samples.notes
    scored_mask = ~missing_mask.any(0)
    incomplete_names = format_name_list(
        [covariate.name for covariate, row in zip(model.covariates, missing_mask, strict=True) if row.any()]
    )
    if incomplete_names and not scored_mask.any():
        raise IslandsError(
            f"no sample can be scored, since each lacks a covariate of the model ({incomplete_names}); "
            "give --covar a table with these samples' IDs"
        )
    if incomplete_names:
        unscored_count = (~scored_mask).sum()
        notes += (
            f"No score for {unscored_count:,} of the samples, which lack a covariate ({incomplete_names}).",
        )
    scores = np.full((len(scored_mask), len(model.networks)), np.nan)
    scores[scored_mask] = model.predict_scores(
        samples.values[:, scored_mask],
        samples.covariates[:, scored_mask],
        None if offsets is None else offsets[scored_mask],
    )
    predicted = np.full(len(scored_mask), np.nan)
    predicted[scored_mask] = model.predict_trait(scores[scored_mask])
    accuracy = None
    if samples.trait is not None and (test_mask := scored_mask & ~np.isnan(samples.trait)).any():
        metrics = model.trait_model.compute_metrics(
            samples.trait[test_mask], scores[test_mask], predicted[test_mask]
        )
        accuracy = {**metrics, "people": int(test_mask.sum())}
    return Prediction(samples.ids, scores, predicted, accuracy, notes, uses_background=offsets is not None)


def build_prediction_table(model: Model, prediction: Prediction) -> dict[str, list]:
    """Return `prediction` as columns, with the labels of `model` and None for an unscored sample.

    For a multiclass trait, "score" is the probability of the predicted class.
    """
    trait_model, scores = model.trait_model, prediction.scores
    table = {
        "IID": prediction.ids.tolist(),
        "score": convert_to_list(scores.max(1)),
        "predicted": trait_model.decode_values(prediction.predicted),
    }
    # A single response is named "score", so it adds no column.
    for name, column in zip(trait_model.score_names, scores.T, strict=True):
        table[name] = convert_to_list(column)
    for label, column in trait_model.compute_level_probabilities(scores).items():
        table[f"probability_{label}"] = convert_to_list(column)
    if prediction.risk is not None:
        table["risk"] = convert_to_list(prediction.risk)
    if prediction.intervals is not None:
        table["low"], table["high"] = map(trait_model.decode_bounds, prediction.intervals.T)
    if prediction.risk_intervals is not None:
        table["risk_low"], table["risk_high"] = map(convert_to_list, prediction.risk_intervals.T)
    return table
