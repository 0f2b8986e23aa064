"""The steps of the conditional search that concern one training set, and run on one rank."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from islands.kernels.term_set import MAX_ORDER
from islands.methods.networks.context import SearchContext
from islands.methods.networks.significance import create_conditional_model
from islands.parallel.checkpoint import TaskState
from islands.preprocessing.null_model import NullModelFit, extend_null_model
from islands.preprocessing.regression import pad_samples
from islands.stats.conditional_model import ConditionalModel
from islands.stats.inflation import has_polygenic_signal, measure_pair_inflation
from islands.stats.interaction_selection import InteractionSelector
from islands.stats.locus_confirmation import confirm_main_effects
from islands.stats.main_effects import MainEffectSelector
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.stats.prior_candidates import list_prior_candidates
from islands.stats.terms import Term, get_members

_MAX_EXPOSURE_COUNT = 100  # more non-genetic inputs are expression data, and no anchors
# The screen's list is stale once this much of the deviance is explained, or crowded by this many terms.
_RESCREEN_DEVIANCE_FRACTION, _RESCREEN_TERM_COUNT = 0.25, 8
_MAX_EVOLVED_E_VALUE = 100.0  # loose, since evolution reaches few of the large sets
_RESCREEN_VARIANCE_STD = 0.25  # of the relative residual variances, beyond which they crowd the list


@dataclass(frozen=True)
class FoldState:
    """What the search of one training set has accepted so far."""

    main_effects: Mapping[Term, float]  # each with its chi-square
    terms: tuple[Term, ...]  # including the main effects
    offset: np.ndarray  # float32[samples]: the polygenic background
    is_polygenic: bool
    pair_inflation: float  # divides pair statistics
    fitness: float  # likelihood ratio of the terms, less their thresholds
    needs_screen: bool  # whether the residuals have changed enough for a screen of their own
    mixed_model_ps: Mapping[int, float]  # by locus, if `confirm_main_effects` has tested it

    def to_arrays(self) -> TaskState:
        """Convert the state for a checkpoint."""
        arrays = {
            "main_effects": pack_terms(self.main_effects),
            "chi_squares": [*self.main_effects.values()],
            "terms": pack_terms(self.terms),
            "mixed_model_ps": [*self.mixed_model_ps.items()],
        }
        return {name: np.asarray(value) for name, value in (vars(self) | arrays).items()}

    @classmethod
    def from_arrays(cls, arrays: TaskState) -> "FoldState":
        """Invert `to_arrays` on `arrays`."""
        return cls(
            dict(zip(unpack_terms(arrays["main_effects"]), arrays["chi_squares"].tolist(), strict=True)),
            unpack_terms(arrays["terms"]),
            arrays["offset"],
            bool(arrays["is_polygenic"]),
            float(arrays["pair_inflation"]),
            float(arrays["fitness"]),
            bool(arrays["needs_screen"]),
            {int(locus): p for locus, p in arrays["mixed_model_ps"].tolist()},
        )


def pack_terms(terms: Iterable[Term]) -> np.ndarray:
    """Return `terms` as int32[terms, MAX_ORDER], padded with -1."""
    rows = [term + (-1,) * (MAX_ORDER - len(term)) for term in terms]
    return np.array(rows, np.int32).reshape(-1, MAX_ORDER)


def unpack_terms(rows: np.ndarray) -> tuple[Term, ...]:
    """Return the non-empty `rows`, which are padded with -1, as sorted tuples."""
    return tuple(tuple(sorted(value for value in row if value >= 0)) for row in rows.tolist() if row[0] >= 0)


@dataclass(frozen=True)
class FoldConditioner:
    context: SearchContext
    null_fit: NullModelFit

    def needs_background(self, null_model: ConditionalModel) -> bool:
        """Return whether the residuals of `null_model` may have a polygenic part."""
        has_background_inputs = len(self.context.background.input_indices) > 0
        return has_background_inputs and (
            self.null_fit.component_count > 0 or has_polygenic_signal(null_model)
        )

    def fit_additive_model(self, is_reported: bool = False) -> FoldState:
        """Fit the polygenic background, if the trait has one, and select main effects.

        If the result `is_reported`, a mixed model must confirm them. A fold's serve only for prediction.
        """
        offset = np.zeros(self.context.study.sample_count, np.float32)
        null_model = model = create_conditional_model(self.context, self.null_fit, offset, ())
        is_polygenic = self.needs_background(null_model)
        prior_candidates = list_prior_candidates(null_model, self._exposures)
        mixed_model_ps: dict[Term, float] = {}
        if is_polygenic:
            # The second fit is of what the main effects leave, so that large ones do not set its variance.
            for _ in range(2):
                previous_terms = model.terms
                model, offset, selector = self._fit_background(null_model, model.terms, prior_candidates)
                model = selector.select_terms(model)
                if model.terms == previous_terms:
                    break
            if is_reported and model.family.has_constant_variance:
                mixed_model_ps = confirm_main_effects(model, self.context.background, selector)
                if len(mixed_model_ps) < len(model.blocks):
                    model, offset, selector = self._fit_background(
                        null_model, mixed_model_ps, prior_candidates
                    )
        else:
            bounds = np.array([0, len(self.context.candidates)])
            selector = MainEffectSelector(bounds, np.zeros((1, len(model.response))), prior_candidates)
            model = selector.select_terms(model)
        state = FoldState(
            main_effects=selector.measure_terms(model),
            terms=tuple(model.blocks),
            offset=offset,
            is_polygenic=is_polygenic,
            pair_inflation=measure_pair_inflation(model) if is_polygenic else 1.0,
            fitness=selector.compute_excess(model),
            needs_screen=is_polygenic
            or _has_changed_residuals(null_model, model)
            or _has_unequal_variances(model),
            mixed_model_ps={get_members(term)[0]: p for term, p in mixed_model_ps.items()},
        )
        if not is_polygenic:
            return state
        # Such a trait may have more pairs than a network holds, so the loci's pairs are selected first.
        model = self.select_interactions(state, model, (), SIGNIFICANCE_LEVEL)
        return replace(state, terms=model.terms, pair_inflation=self.update_inflation(state, model))

    def add_interactions(
        self,
        state: FoldState,
        evolved_terms: Iterable[Term],
        evolved_fitness: float,
        sets: Iterable[tuple[int, ...]],
    ) -> FoldState:
        """Add to `state` the `evolved_terms`, which have `evolved_fitness`, then the significant interactions
        among `sets` and the anchors' pairs."""
        previous_model = model = self.create_model(state)
        tester = self.context.create_tester({})
        for term in evolved_terms:  # the fitness has neither the adjustments nor the second scale
            new_count = len(set(get_members(term)).difference(model.loci))
            if (
                tester.test_new_loci(model, term) * tester.families.count_sets(new_count)
                < _MAX_EVOLVED_E_VALUE
            ):
                model = model.add_terms(term)
        model = self.select_interactions(state, model, sets, SIGNIFICANCE_LEVEL)
        has_grown = model.fit.rank > previous_model.fit.rank
        return replace(
            state,
            terms=model.terms,
            pair_inflation=self.update_inflation(state, model),
            fitness=state.fitness + evolved_fitness,
            needs_screen=has_grown and (state.is_polygenic or _has_changed_residuals(previous_model, model)),
        )

    def select_interactions(
        self, state: FoldState, model: ConditionalModel, sets: Iterable[tuple[int, ...]], max_e_value: float
    ) -> ConditionalModel:
        """Add to `model` the `sets` and pairs of the anchors of `state` that pass `max_e_value`."""
        if self.context.get_screen_orders(self.context.candidates)[0] < 2:
            return model
        tester = self.context.create_tester(self.list_anchors(state), self.update_inflation(state, model))
        return InteractionSelector(tester, max_e_value).select_terms(model, sets)

    def update_inflation(self, state: FoldState, model: ConditionalModel) -> float:
        """Return the pair inflation of `state` after extending it to `model`. True interactions add to it."""
        if state.pair_inflation <= 1:
            return state.pair_inflation
        return measure_pair_inflation(model)

    def list_anchors(self, state: FoldState) -> dict[int, float]:
        """Return the exposures and the loci of `state`, or else --anchors, with their chi-squares.

        An exposure was chosen for a reason, so it counts as much as the strongest locus.
        """
        loci = {get_members(term)[0]: chi_square for term, chi_square in state.main_effects.items()}
        max_chi_square = max(loci.values(), default=0.0)
        if self.context.settings.has_anchors:
            anchors = self.context.set_space.anchors.tolist()
            if len(anchors) > _MAX_EXPOSURE_COUNT:
                anchors = [anchor for anchor in anchors if anchor in loci]
            return dict.fromkeys(anchors, max_chi_square)
        if len(self._exposures) > _MAX_EXPOSURE_COUNT:
            return loci
        return loci | dict.fromkeys(self._exposures, max_chi_square)

    def create_model(self, state: FoldState) -> ConditionalModel:
        """Return the regression with the background and terms of `state`."""
        return create_conditional_model(self.context, self.null_fit, state.offset, state.terms)

    def create_residual_fit(self, state: FoldState) -> NullModelFit:
        """Return the null model that includes all of `state`, for the screen and the demes."""
        model, null_fit = self.create_model(state), self.null_fit
        if model.relative_variances is not None:
            response = model.expand_samples(model.fit.linear_predictor + model.homoscedastic_residuals)
            null_fit = replace(null_fit, training=null_fit.training._replace(trait=pad_samples(response)))
        elif not (state.terms or state.is_polygenic):
            return null_fit
        fit = extend_null_model(null_fit, model.expand_samples(model.design[1:]), state.offset)
        return replace(fit, pair_inflation=state.pair_inflation)

    @property
    def _exposures(self) -> range:
        study = self.context.study
        return (
            range(0)
            if study.has_word_frequencies
            else range(study.variant_count, len(self.context.candidates))
        )

    def _fit_background(
        self, null_model: ConditionalModel, terms: Iterable[Term], prior_candidates: tuple[int, ...]
    ) -> tuple[ConditionalModel, np.ndarray, MainEffectSelector]:
        """Return `null_model` with `terms` and a background for what they leave, that background over all
        samples, and a selector that leaves each segment out of it."""
        background, model = self.context.background, null_model.replace_terms(terms)
        residuals, weights = model.expand_samples(np.array([model.residuals, model.root_weights**2]))
        fit = background.fit_for_search(residuals, weights, self.null_fit.train_mask, model.family)
        indices = model.encoder.sample_indices
        return (
            replace(model, offset=fit.offset[indices].astype(float)),
            fit.offset,
            MainEffectSelector(background.segment_bounds, fit.segment_offsets[:, indices], prior_candidates),
        )


def _has_changed_residuals(previous_model: ConditionalModel, model: ConditionalModel) -> bool:
    if len(model.terms) - len(previous_model.terms) >= _RESCREEN_TERM_COUNT:
        return True
    return model.fit.deviance < (1 - _RESCREEN_DEVIANCE_FRACTION) * previous_model.fit.deviance


def _has_unequal_variances(model: ConditionalModel) -> bool:
    return model.relative_variances is not None and model.relative_variances.std() > _RESCREEN_VARIANCE_STD
