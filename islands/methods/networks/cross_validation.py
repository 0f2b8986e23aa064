"""The analysis of a study: search each fold, select loci, and measure held-out accuracy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from islands.config.decision import DecisionConfig
from islands.config.presets import CLASSIC_PRESET, DEFAULT_PRESET, PRESETS
from islands.config.search import DEFAULT_DEVICE, ResolvedSearchConfig
from islands.data.study import Study
from islands.data.variants import Variants
from islands.methods.networks.background_fit import fit_backgrounds, store_backgrounds
from islands.methods.networks.classic_pipeline import ClassicPipeline
from islands.methods.networks.conditional_pipeline import ConditionalPipeline
from islands.methods.networks.context import SearchContext, SharedClasses
from islands.methods.networks.evidence import gather_evidence
from islands.methods.networks.grammar.compiler import compile_grammar
from islands.methods.networks.model_builder import HeldOutPredictor, build_model, fit_covariate_model
from islands.methods.networks.pipeline import (
    FittedResponse,
    Pipeline,
    SearchResult,
    Selection,
    iterate_responses,
)
from islands.model import Model
from islands.parallel.checkpoint import Task, TaskState
from islands.parallel.task_map import map_items
from islands.polygenic.background import BackgroundModel
from islands.polygenic.features import StandardizedInputs
from islands.preprocessing.candidates import Candidates, share_candidates
from islands.preprocessing.null_model import AdjustmentDesign
from islands.preprocessing.pca import compute_principal_components
from islands.runfile.schema import Chromosomes, Evolution, Folds, Results, SampleResults
from islands.screen.factory import create_screen
from islands.screen.search_space import check_set_count
from islands.stats.folds import assign_folds
from islands.traits import get_trait_model
from islands.traits.base import TraitModel

_PIPELINES: dict[str, Pipeline] = {
    DEFAULT_PRESET.name: ConditionalPipeline(),
    CLASSIC_PRESET.name: ClassicPipeline(),
}
_PROGRESS_STEPS = 20  # the last two are the final model and the held-out backgrounds


@contextmanager
def open_search_context(
    task: Task,
    study: Study,
    settings: ResolvedSearchConfig,
    grammar: str,
    known_sets: Sequence[tuple[int, ...]] = (),
    device: str = DEFAULT_DEVICE,
) -> Iterator[SearchContext]:
    """Prepare the trait-independent data for searching `study` with `settings`, as the checkpointed `task`.

    `grammar` is BNF text, and `known_sets` holds indices of the study's inputs. `device` is the value of
    --device. All ranks must call this.
    """
    # Each rank has one core, and BLAS threads only slow down matrices this small.
    with (
        threadpool_limits(1),
        share_candidates(task, study, settings.seed) as candidates,
    ):
        adjustment_design = _build_adjustment_design(task, study, settings, candidates)
        compiled_grammar = compile_grammar(grammar, str(settings.grammar or "the built-in grammar"))
        background = BackgroundModel(study, StandardizedInputs(candidates, study.genotypes), settings.seed)
        screen = create_screen(task.comm, study, candidates, settings, device)
        context = SearchContext(
            study,
            settings,
            compiled_grammar,
            candidates,
            adjustment_design,
            background,
            list(known_sets),
            screen,
        )
        check_set_count(screen.space, context.get_screen_orders(candidates)[0])
        yield context


def search_folds(
    task: Task, context: SearchContext, fold_indices: np.ndarray, pipeline: Pipeline | None = None
) -> list[SearchResult]:
    """Search `context` for each response in the folds `fold_indices`, as the checkpointed `task`.

    `pipeline` replaces that of the preset.
    """
    pipeline = pipeline or _PIPELINES[context.settings.preset]
    train_masks = [fold_indices != index for index in range(context.settings.folds)]
    searches = [*iterate_responses(task, context.study.trait)]
    if len(searches) > 1:
        classes = SharedClasses(f"{task.name}.screen", [response for *_, response in searches])
        context = replace(context, classes=classes)
    return [
        pipeline.search_folds(subtask, context, index, response, train_masks)
        for subtask, index, response in searches
    ]


def analyse_study(
    task: Task,
    context: SearchContext,
    decision: DecisionConfig | None = None,
    pipeline: Pipeline | None = None,
) -> Results:
    """Run the whole analysis of `context` as the checkpointed `task`; `decision` sets the operating point.

    `pipeline` replaces that of the preset. All ranks must call this, and all get the results.
    """
    study, settings = context.study, context.settings
    pipeline = pipeline or _PIPELINES[settings.preset]
    fold_indices = assign_folds(study, settings.folds, settings.seed)
    folds_span = (_PROGRESS_STEPS - 2) / _PROGRESS_STEPS * task.span
    searches = search_folds(
        replace(task.create_subtask("folds", 0, 1), span=folds_span), context, fold_indices, pipeline
    )
    fits_by_fold = [[search.fits[index] for search in searches] for index in range(settings.folds)]
    models = task.comm.broadcast_from_root(
        lambda: [_build_model(study, fits, fold_indices != index) for index, fits in enumerate(fits_by_fold)]
    )
    background_task = task.create_subtask("background", _PROGRESS_STEPS - 2, _PROGRESS_STEPS)
    offsets = _predict_backgrounds(background_task, context, fits_by_fold, models, fold_indices)
    final_task = task.create_subtask("final", _PROGRESS_STEPS - 1, _PROGRESS_STEPS, "Final model: ")
    selection = pipeline.select_model(final_task, context, searches, models)
    return task.comm.broadcast_from_root(
        lambda: _build_results(
            context, searches, selection, models, offsets, fold_indices, decision or DecisionConfig()
        )
    )


def _build_adjustment_design(
    task: Task, study: Study, settings: ResolvedSearchConfig, candidates: Candidates
) -> AdjustmentDesign:
    preset = PRESETS[settings.preset]
    component_count = settings.pcs  # None: as many as needed
    if component_count is None and not preset.adjusts_ancestry:
        component_count = 0

    def compute_components() -> TaskState:
        with task.open_bar("Computing principal components") as update_bar:
            components = compute_principal_components(
                candidates, study.variant_count, component_count, settings.seed, update_bar
            )
        return {"components": components}

    # Checkpointed, because BLAS may round differently on the processor that resumes the run
    state = task.create_subtask("ancestry", 0, 1).run_cached(
        lambda _: task.comm.broadcast_from_root(compute_components)
    )
    return replace(
        AdjustmentDesign.from_study(study),
        components=state["components"],
        components_forced=bool(component_count),
        variant_count=study.variant_count if preset.adjusts_ancestry else 0,
        apply_transforms=preset.applies_transforms,
    )


def _has_background(fits: Sequence[FittedResponse]) -> bool:
    return any(fit.locus_effects is not None for fit in fits)


def _build_model(study: Study, fits: Sequence[FittedResponse], train_mask: np.ndarray) -> Model:
    model = build_model(study, [fit.ensemble for fit in fits], train_mask)
    if not _has_background(fits):
        return model
    # A background overfits its training samples, so a threshold cannot be fitted to them.
    return replace(
        model, threshold=model.trait_model.get_calibrated_threshold(study.trait.values[train_mask])
    )


def _predict_backgrounds(
    task: Task,
    context: SearchContext,
    fits_by_fold: list[list[FittedResponse]],
    models: list[Model],
    fold_indices: np.ndarray,
) -> np.ndarray | None:
    """Return each sample's held-out background, [samples, responses], or None if no fold has one."""
    if not any(map(_has_background, fits_by_fold)):
        return None

    def predict_fold(index: int) -> TaskState:
        backgrounds = fit_backgrounds(context, models[index], fits_by_fold[index], fold_indices != index)
        return {
            "offsets": np.array([background.offset[fold_indices == index] for background in backgrounds]).T
        }

    offsets = np.empty((len(fold_indices), len(fits_by_fold[0])))
    for index, state in enumerate(map_items(task, "Fitting the background", len(models), predict_fold)):
        offsets[fold_indices == index] = state["offsets"]
    return offsets


def _build_results(
    context: SearchContext,
    searches: list[SearchResult],
    selection: Selection,
    models: list[Model],
    offsets: np.ndarray | None,
    fold_indices: np.ndarray,
    decision: DecisionConfig,
) -> Results:
    study = context.study
    trait_model, values = get_trait_model(study.trait), study.trait.values
    predictor = HeldOutPredictor(study, models, fold_indices, offsets)
    scores, predicted = predictor.predict()
    baselines = [fit_covariate_model(study, fold_indices != index) for index in range(len(models))]
    baseline_scores, baseline_predicted = HeldOutPredictor(study, baselines, fold_indices).predict()
    heldout = trait_model.compute_metrics(values, scores, predicted)
    covariates_alone = trait_model.compute_metrics(values, baseline_scores, baseline_predicted)
    # The test of accuracy is weak, so any gain counts once a corrected test has shown that there is a signal.
    metric = trait_model.primary_metric
    tested = study.independent_mask
    exceeds_baseline = trait_model.exceeds_baseline(
        values[tested], scores[tested], baseline_scores[tested]
    ) or (
        selection.findings.is_any_significant
        and (heldout[metric] or 0) > max(covariates_alone[metric] or 0, trait_model.chance_level)
    )
    network_scores, network_predicted = HeldOutPredictor(study, models, fold_indices).predict()

    all_samples, background = np.ones(study.sample_count, bool), None
    if selection.fits:
        model = _build_model(study, selection.fits, all_samples)
        if _has_background(selection.fits):
            background = store_backgrounds(
                context, fit_backgrounds(context, model, selection.fits, all_samples)
            )
    elif trait_model.exceeds_baseline(values[tested], network_scores[tested], baseline_scores[tested]):
        # Interchangeable inputs split the vote, although the folds' networks predict well.
        ensembles = [[network for fit in search.fits for network in fit.ensemble] for search in searches]
        model = build_model(study, ensembles, all_samples)
    else:
        model = fit_covariate_model(study, all_samples)
    samples = SampleResults(
        study.ids, values, fold_indices, scores, predicted, baseline_scores, study.fold_groups
    )
    if offsets is not None:
        samples = replace(samples, network_score=network_scores)
    evidence, association = gather_evidence(context, model, samples, predictor, selection, decision)
    return Results(
        people=samples,
        folds=_summarize_folds(trait_model, searches, models, samples),
        loci=selection.loci,
        evolution=_summarize_evolution(context, searches, selection),
        heldout=heldout,
        covariates_alone=covariates_alone,
        beats_chance=exceeds_baseline,
        model=model,
        formula=model.formula,
        chromosomes=_summarize_chromosomes(study.variants),
        evidence=evidence,
        association=association,
        heldout_network=trait_model.compute_metrics(values, network_scores, network_predicted),
        variance=selection.variance_fractions,
        background=background,
    )


def _summarize_folds(
    trait_model: TraitModel, searches: list[SearchResult], models: list[Model], samples: SampleResults
) -> Folds:
    held_out_masks = [samples.fold == index for index in range(len(models))]
    adjustments = np.array([search.adjustments for search in searches])
    return Folds(
        models=tuple(models),
        formula=np.array([model.formula for model in models], object),
        scores=[
            trait_model.compute_metrics(samples.trait[mask], samples.score[mask], samples.predicted[mask])
            for mask in held_out_masks
        ],
        fitness=np.array([search.best_fitness for search in searches]),
        components=adjustments[..., 0].astype(int),
        inflation=adjustments[..., 1:3],
        divisor=adjustments[..., 3],
    )


def _summarize_evolution(
    context: SearchContext, fold_searches: list[SearchResult], selection: Selection
) -> Evolution:
    generation_count = sum(search.generation_count for search in fold_searches) + selection.generation_count
    return Evolution(
        np.array([search.fitness for search in fold_searches]),
        context.settings.population * generation_count,
        len(context.candidates),
        *context.get_screen_orders(context.candidates),
    )


def _summarize_chromosomes(variants: Variants) -> Chromosomes:
    names, first_indices, counts = np.unique(variants.chromosome, return_index=True, return_counts=True)
    positions = np.split(variants.position[np.argsort(variants.chromosome, kind="stable")], counts.cumsum())
    known_indices = [index for index in np.argsort(first_indices) if names[index] not in ("", "0")]
    return Chromosomes(
        name=np.array(names[known_indices], str),
        first=np.array([positions[index].min() for index in known_indices], int),
        last=np.array([positions[index].max() for index in known_indices], int),
        snps=counts[known_indices],
    )
