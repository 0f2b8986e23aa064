"""The model that a scan tests against: covariates, components, the polygenic background and main effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from islands.methods.networks.conditioning import FoldConditioner, FoldState
from islands.methods.networks.context import SearchContext
from islands.methods.networks.significance import create_conditional_model
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.task_map import map_items
from islands.preprocessing.null_model import NullModelFit, extend_null_model
from islands.stats.conditional_model import ConditionalModel
from islands.stats.interactions import InteractionTester, SetTest
from islands.stats.summary_statistics import (
    Estimate,
    confirm_mixed_effects,
    estimate_mixed_effects,
    estimate_product,
    estimate_products,
)
from islands.traits.families import Response


@dataclass(frozen=True)
class ScanModel:
    """One model for each segment of the candidates. A set takes the model of its last member's segment."""

    context: SearchContext
    null_fit: NullModelFit
    tester: InteractionTester
    is_polygenic: bool
    segment_bounds: np.ndarray  # [segments + 1]
    regressions: list[ConditionalModel]  # for the tests
    ranking_fit: NullModelFit  # whose residuals rank the sets
    snp_estimates: np.ndarray | None = None  # [3, SNPs]: from the mixed model, for single SNPs

    def estimate_product(self, members: tuple[int, ...]) -> Estimate:
        """Return the coefficient of the product of `members`, or of one member's trend."""
        if self.has_mixed_estimate(members[0]):
            return Estimate(*self.estimate_products((), np.array(members))[:, 0])
        return estimate_product(self.get_regression(members), self.tester, members)

    def estimate_products(self, anchors: tuple[int, ...], partners: np.ndarray) -> np.ndarray:
        """Return [3, partners]: the `Estimate` of `anchors` times each of `partners`, of one segment."""
        regression = self.get_regression((*anchors, partners[0]))
        if self.snp_estimates is None or not self.tester.is_snp[partners[0]]:
            return estimate_products(regression, self.tester, anchors, partners)
        return confirm_mixed_effects(regression, self.tester, partners, self.snp_estimates[:, partners])

    def test_interactions(self, sets: Sequence[tuple[int, ...]]) -> list[SetTest]:
        """Test each of `sets` as a run tests its findings."""
        background = self.context.background if self.is_polygenic else None
        return self.tester.test_sets(self.get_regression(sets[0]), sets, background)

    def has_mixed_estimate(self, candidate: int) -> bool:
        """Return whether `candidate` is tested alone, in the mixed model."""
        return self.snp_estimates is not None and self.tester.is_snp[candidate]

    def get_regression(self, members: Sequence[int]) -> ConditionalModel:
        """Return the model in which the set `members` is tested."""
        return self.regressions[self._find_segment(members)]

    def list_corrections(self) -> list[str]:
        """Describe the background and the calibration of the statistics, as clauses."""
        corrections = ["a polygenic background was fitted"] if self.is_polygenic else []
        if round(self.tester.inflation, 2) != 1:
            corrections.append(f"interaction statistics were divided by {self.tester.inflation:.2f}")
        return corrections

    def _find_segment(self, members: Sequence[int]) -> int:
        return int(np.searchsorted(self.segment_bounds, members[-1], side="right")) - 1


def fit_scan_model(task: Task, context: SearchContext, response: Response, order: int) -> ScanModel:
    """Fit `response` in all samples of `context`, for sets of `order` inputs. All ranks must call this."""
    all_samples = np.ones(context.study.sample_count, bool)
    (null_fit,) = task.comm.broadcast_from_root(lambda: context.fit_null_models(response, [all_samples]))
    conditioner = FoldConditioner(context, null_fit)
    return (_fit_marginal_model if order == 1 else _fit_conditional_model)(task, conditioner)


def _fit_conditional_model(task: Task, conditioner: FoldConditioner) -> ScanModel:
    """An interaction is tested as in a run, given the whole background and the main effects."""
    context, ranking_fit = conditioner.context, conditioner.null_fit
    (arrays,) = map_items(
        task, "Selecting main effects", 1, lambda _: conditioner.fit_additive_model().to_arrays()
    )
    state = FoldState.from_arrays(arrays)
    state = replace(state, terms=tuple(state.main_effects))
    if state.needs_screen or context.settings.has_anchors:  # main effects would crowd the list
        ranking_fit = conditioner.create_residual_fit(state)
    bounds = np.unique([0, context.study.variant_count, len(context.candidates)])
    segment_count = len(bounds) - 1
    return ScanModel(
        context,
        conditioner.null_fit,
        context.create_tester(conditioner.list_anchors(state), state.pair_inflation),
        state.is_polygenic,
        bounds,
        [conditioner.create_model(state)] * segment_count,
        ranking_fit,
    )


def _fit_marginal_model(task: Task, conditioner: FoldConditioner) -> ScanModel:
    """A single input is tested without other main effects, and without its own segment's background."""
    context, null_fit = conditioner.context, conditioner.null_fit
    model = create_conditional_model(context, null_fit, np.zeros(context.study.sample_count), ())
    bounds = context.background.segment_bounds
    regressions, ranking_fit, estimates = [model] * (len(bounds) - 1), null_fit, None
    if is_polygenic := conditioner.needs_background(model):

        def fit_offsets(_: int) -> TaskState:
            residuals, weights = model.expand_samples(np.array([model.residuals, model.root_weights**2]))
            fit = context.background.fit_for_search(residuals, weights, null_fit.train_mask, model.family)
            return {"offsets": fit.offset - fit.segment_offsets}

        offsets = map_items(task, "Fitting the background", 1, fit_offsets)[0]["offsets"]
        regressions = [replace(model, offset=offset[null_fit.train_mask].astype(float)) for offset in offsets]
        covariates = model.expand_samples(model.covariates[1:])
        ranking_fit = extend_null_model(
            null_fit, covariates, offsets[-1]
        )  # the last segment has the exposures
        if context.study.variant_count:
            estimates = task.comm.broadcast_from_root(
                lambda: estimate_mixed_effects(model, context.background)
            )
    tester = context.create_tester({})
    return ScanModel(context, null_fit, tester, is_polygenic, bounds, regressions, ranking_fit, estimates)
