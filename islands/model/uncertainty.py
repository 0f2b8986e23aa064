"""Confidence intervals of a classifier's probabilities.

The formula is built for prediction: its terms are pruned or shrunk, and each class is fitted against the
rest. Intervals of its own weights would omit those biases. So they come from an interval model: a multinomial
logistic regression on the terms of the formula and all their lower-order terms. That is fitted in the run,
because a run file holds no genotypes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, product, starmap

import numpy as np
from scipy.special import logit, ndtri

from islands.kernels.program import Unit
from islands.kernels.regression import RIDGE
from islands.model.fitted_model import Model
from islands.model.network import Feature, Network
from islands.traits.base import INTERVAL_PROBABILITIES
from islands.traits.families import BINOMIAL
from islands.traits.newton import maximize_likelihood

_UNPENALIZED_RIDGE = 0.02  # of the intercept and the covariates
_TREND_CODES, _DOMINANCE_CODES = (-1.0, 0.0, 1.0), (0.0, 1.0, 0.0)
_MAX_SWEEP_COUNT, _PROBABILITY_TOLERANCE = 50, 1e-4
_MIN_PROBABILITY = 1e-9


def fit_interval_model(
    model: Model, values: np.ndarray, covariates: np.ndarray, trait: np.ndarray, groups: np.ndarray | None
) -> tuple[Model, np.ndarray]:
    """Return the interval model of the classifier `model`, and D such that D'D is its weights' covariance.

    Its networks give each response's logit. `values`, `covariates` and `trait` are those of the training
    samples. Samples with equal `groups` may be correlated.
    """
    term_lists = [_complete_terms(ensemble) for ensemble in model.networks]
    designs = [model.average_outputs(terms, values, covariates) for terms in term_lists]
    ridges = [
        np.array([_UNPENALIZED_RIDGE if set(model.loci).isdisjoint(term.inputs) else RIDGE for term in terms])
        for terms in term_lists
    ]
    indicators = np.array([response.values for response in model.trait_model.build_responses(trait)])
    weights, probabilities = _fit_multinomial(designs, ridges, indicators)

    gradients = np.vstack([*map(np.multiply, designs, probabilities)])
    information = np.diag(np.concatenate(ridges)) - gradients @ gradients.T
    for design, rows in zip(designs, _split_weights(term_lists), strict=True):
        information[rows, rows] += gradients[rows] @ design.T
    covariance = np.linalg.inv(information)
    if groups is not None:  # adds the products of the scores of different samples in a group
        scores = np.vstack([*map(np.multiply, designs, indicators - probabilities)])
        group_scores = np.array([np.bincount(groups, row) for row in scores])
        covariance += covariance @ (group_scores @ group_scores.T - scores @ scores.T) @ covariance
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    deviations = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T
    networks = ((Network.from_weighted_sum(*item, False),) for item in zip(term_lists, weights, strict=True))
    return replace(model, networks=tuple(networks)), deviations.astype(np.float32)


def compute_log_odds_offsets(
    model: Model,
    interval_model: Model,
    deviations: np.ndarray,
    values: np.ndarray,
    covariates: np.ndarray,
    response_indices: np.ndarray,
) -> np.ndarray:
    """Return [samples, 2]: the 95% bounds of the log odds of `response_indices`, less those of `model`.

    An interval is extended to include the score. `interval_model` and `deviations` are from
    `fit_interval_model`. `values` and `covariates` are as for `Model.compute_outputs`.
    """
    scores = model.predict_scores(values, covariates)[np.arange(len(response_indices)), response_indices]
    log_odds, errors = _estimate_log_odds(interval_model, deviations, values, covariates, response_indices)
    differences = log_odds - logit(_clip_probabilities(scores))
    bounds = differences[:, None] + np.outer(errors, ndtri(INTERVAL_PROBABILITIES))
    return bounds.clip([-np.inf, 0], [0, np.inf])


def _estimate_log_odds(
    interval_model: Model,
    deviations: np.ndarray,
    values: np.ndarray,
    covariates: np.ndarray,
    response_indices: np.ndarray,
) -> np.ndarray:
    """Return [2, samples]: the log odds, and their standard errors by the delta method."""
    networks = [network for (network,) in interval_model.networks]
    term_lists, estimates = [network.split_terms() for network in networks], np.empty((2, values.shape[1]))
    for block, sample_indices, weights, inputs in interval_model.iterate_imputations(values, covariates):
        targets, count = response_indices[block][sample_indices], len(weights)
        probabilities = _normalize_logits(
            np.array([item.compute_outputs(inputs, count) for item in networks])
        )
        weighted = weights * probabilities[targets, np.arange(count)]
        slopes = weighted * ((np.arange(len(networks))[:, None] == targets) - probabilities)
        gradients = [
            np.bincount(sample_indices, row * term.compute_outputs(inputs, count))
            for row, terms in zip(slopes, term_lists, strict=True)
            for term in terms
        ]
        means = _clip_probabilities(np.bincount(sample_indices, weighted))
        errors = np.linalg.norm(deviations @ gradients, axis=0) / (means * (1 - means))
        estimates[:, block] = logit(means), errors
    return estimates


def _complete_terms(ensemble: Sequence[Network]) -> list[Network]:
    """Return the intercept, the terms of `ensemble`, and the lower-order terms of those that are products."""
    terms = [Network.from_product([])]
    for term in (term for network in ensemble for term in network.split_terms()):
        if any(node.sigmoid or node.unit not in (Unit.INPUT, Unit.PRODUCT) for node in term.nodes):
            terms += [term] if term.features else []
            continue
        factors = [term.features[node.argument] for node in term.nodes if node.unit == Unit.INPUT]
        for choice in product(*([None, *_list_contrasts(factor)] for factor in factors)):
            terms.append(Network.from_product(sorted(filter(None, choice))))
    return [*dict.fromkeys(terms)]


def _list_contrasts(feature: Feature) -> list[Feature]:
    """One of three levels brings in the other two, since a table may have lost cells to pruning."""
    if len(feature.codes) != len(_TREND_CODES):
        return [feature]
    trend = feature._replace(label=feature.input, codes=_TREND_CODES)
    if np.isclose(np.diff(feature.codes, 2), 0):
        return [trend]
    return [trend, feature._replace(label=f"dominance({feature.input})", codes=_DOMINANCE_CODES)]


def _fit_multinomial(
    designs: list[np.ndarray], ridges: list[np.ndarray], indicators: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each response's weights, and the probabilities as [responses, samples].

    Given the other responses, each one is a logistic regression with an offset, so they are fitted in turn.
    """
    weights, logits = [np.zeros(len(design)) for design in designs], np.zeros(indicators.shape)
    probabilities = _normalize_logits(logits)
    for _ in range(_MAX_SWEEP_COUNT):
        for index, (design, ridge) in enumerate(zip(designs, ridges, strict=True)):
            offset = -np.logaddexp.reduce(np.delete(_add_controls(logits), index, axis=0))
            fit = maximize_likelihood(BINOMIAL, indicators[index], design, offset, ridge, weights[index])
            weights[index], logits[index] = fit.coefficients, fit.linear_predictor - offset
        previous, probabilities = probabilities, _normalize_logits(logits)
        if np.abs(probabilities - previous).max() < _PROBABILITY_TOLERANCE:
            break
    return weights, probabilities


def _add_controls(logits: np.ndarray) -> np.ndarray:
    """A binary trait has one response, and its controls have the logit 0."""
    return logits if len(logits) > 1 else np.vstack([logits, np.zeros_like(logits)])


def _normalize_logits(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(_add_controls(logits)))


def _clip_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)


def _split_weights(term_lists: list[list[Network]]) -> Iterator[slice]:
    return starmap(slice, pairwise(accumulate(map(len, term_lists), initial=0)))
