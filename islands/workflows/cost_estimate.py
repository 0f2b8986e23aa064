"""Estimates a run's time and memory, by timing small parts of it on the study itself."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from islands.config.job import Job
from islands.config.presets import PRESETS
from islands.data.mapped_array import MAX_BUFFER_BYTES
from islands.data.study import Study
from islands.errors import IslandsError
from islands.io import read_study
from islands.methods.networks.conditioning import FoldConditioner
from islands.methods.networks.context import SearchContext
from islands.methods.networks.cross_validation import open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.methods.networks.significance import create_conditional_model
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.polygenic.covariance import MAX_DENSE_SAMPLE_COUNT
from islands.preprocessing.null_model import NullModelFit, compute_input_gains
from islands.progress import Progress, RunForecast, format_duration
from islands.screen.cpu import CpuScorer
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import ScreenPass, plan_passes, plan_residual_pass
from islands.screen.shortlist import count_base_sets
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import create_heap
from islands.stats.folds import assign_folds
from islands.stats.set_space import SetSpace
from islands.traits import get_trait_model
from islands.workflows.precompile import precompile_kernels

logger = logging.getLogger(__name__)

_PROBE_INPUT_COUNT, _PROBE_BATCH_COUNT, _PROBE_MATRIX_SIZE, _PROBE_CALL_COUNT = 4096, 4, 256, 20_000_000
# Typical counts, chosen to fit the times of simulated studies and of the mouse. A sweep scores all inputs.
_FOLD_SWEEP_COUNT, _DEME_SWEEP_COUNT, _RESULT_SWEEP_COUNT = 10, 6, 25
# For each sample, as matrix operations of equal duration
_FLOPS_PER_EVALUATION, _FLOPS_PER_FOLD = 8, 1e6
_POLYGENIC_ROUND_COUNT = 2  # each with a screen and an evolution of its own
_DENSE_PRODUCT_COUNT, _IMPLICIT_PRODUCT_COUNT = 10_000, 4000  # of the kinship and a vector, likewise
_MIN_GPU_SCREEN_SECONDS = 60.0  # on the CPU; a shorter screen is no reason to load PyTorch
_RANK_BYTES, _BYTES_PER_SAMPLE, _BYTES_PER_INPUT, _DENSE_MATRIX_COUNT = 280e6, 6000, 500, 8


@dataclass(frozen=True)
class CostEstimate:
    trait: str
    rank_count: int
    seconds: float  # on idle cores
    screen_seconds: float  # the part that a GPU would shorten
    memory_bytes: float  # with all ranks on one node
    is_polygenic: bool

    def __str__(self) -> str:
        return f"{self.trait}: {self.describe()}"

    def describe(self, fraction: float = 1.0) -> str:
        """Describe the cost of `fraction` of the run."""
        text = (
            f"about {format_duration(fraction * self.seconds)} and {self.memory_bytes / 1e9:.1f} GB on "
            f"{self.rank_count} {'core' if self.rank_count == 1 else 'cores'}. The screen takes "
            f"{self.screen_seconds / self.seconds:.0%} of the run."
        )
        caveat = " The trait needs a polygenic background, so the time grows with the loci that are found."
        return text + caveat * self.is_polygenic


def estimate_cost(
    job: Job, comm: Communicator, progress: Progress, study: Study | None = None
) -> CostEstimate:
    """Estimate the cost of `job` on the ranks of `comm`, all of which must call this. It writes no file.

    `study`, if provided, replaces the job's input files. `progress` shows the progress bars.
    """
    settings = comm.broadcast_from_root(lambda: job.search.resolve(comm.size))
    if not PRESETS[settings.preset].has_screen:
        raise IslandsError(f"--dry-run has no estimate for --preset {settings.preset}; drop one of them")
    checkpoints = CheckpointManager(comm, progress)
    precompile_kernels(checkpoints, settings.preset)
    start_time = time.process_time()
    study = study or comm.share_persistently(lambda: read_study(job.sources, progress=progress))
    task = checkpoints.create_task("estimate")
    with open_search_context(task, study, settings, read_grammar(settings.grammar)) as context:
        setup_seconds = time.process_time() - start_time
        estimate = comm.broadcast_from_root(lambda: _estimate_search(context, comm.size))
        return replace(estimate, seconds=setup_seconds + estimate.seconds)


def forecast_run(context: SearchContext, comm: Communicator, completed_fraction: float) -> RunForecast | None:
    """Log the expected cost of the search of `context` from `completed_fraction` on, and return its forecast.

    All ranks of `comm` must call this. A preset without a screen has no estimate.
    """
    if not PRESETS[context.settings.preset].has_screen:
        return None
    estimate = comm.broadcast_from_root(lambda: _estimate_search(context, comm.size))
    if estimate.screen_seconds > _MIN_GPU_SCREEN_SECONDS and context.screen.devices.has_gpu():
        seconds = estimate.seconds - estimate.screen_seconds
        logger.info("Expected, besides the screen on the GPU: about %s.", format_duration(seconds))
        return RunForecast(seconds, completed_fraction)
    logger.info("Expected from here on: %s", estimate.describe(1 - completed_fraction))
    return RunForecast(estimate.seconds, completed_fraction)


def _estimate_search(context: SearchContext, rank_count: int) -> CostEstimate:
    study, settings, candidates = context.study, context.settings, context.candidates
    sample_count, call_count = study.sample_count, study.sample_count * len(candidates)
    responses = get_trait_model(study.trait).build_responses(study.trait.values)
    fold_indices = assign_folds(study, settings.folds, settings.seed)
    train_masks = [fold_indices != index for index in range(settings.folds)]
    (first_fold,) = context.fit_null_models(responses[0], train_masks[:1])
    # The first fold stands for all, since only their samples affect the cost of a pass.
    folds = [replace(first_fold, train_mask=mask & study.independent_mask) for mask in train_masks]
    null_model = create_conditional_model(context, folds[0], np.zeros(sample_count), ())
    is_polygenic = FoldConditioner(context, folds[0]).needs_background(null_model)
    round_count = _POLYGENIC_ROUND_COUNT if is_polygenic else 1

    order, max_order = context.get_screen_orders(candidates)
    screen_seconds = 0.0
    if is_polygenic and order >= 2:
        pair_count = context.tag_screen.space.count_sets(2) * round_count * (settings.folds + 1)
        screen_seconds += len(responses) * pair_count * _time_set(context, [plan_residual_pass(folds[0])], 2)
    if order > 2 or not is_polygenic:
        passes = [plan_passes(folds, response, context.adjustment_design) for response in responses]
        for size in range(2, order + 1):
            set_seconds = _time_set(context, [response_passes[0] for response_passes in passes], size)
            screen_seconds += len(passes[0]) * context.set_space.count_sets(size) * set_seconds

    matrix = np.ones((_PROBE_MATRIX_SIZE, _PROBE_MATRIX_SIZE), np.float32)
    flop_seconds = _time_call(lambda: matrix @ matrix.copy()) / (2 * _PROBE_MATRIX_SIZE**3)
    sweep_seconds = _time_sweep(context, first_fold)
    fold_flop_count = round_count * _FLOPS_PER_FOLD * sample_count
    serial_seconds = _RESULT_SWEEP_COUNT * sweep_seconds
    memory_bytes = _estimate_memory(context, rank_count)
    if is_polygenic and sample_count <= MAX_DENSE_SAMPLE_COUNT:
        fold_flop_count += 2 * _DENSE_PRODUCT_COUNT * sample_count**2
        serial_seconds += flop_seconds * sample_count * call_count  # the kinship matrix
        memory_bytes += min(rank_count, settings.folds) * _DENSE_MATRIX_COUNT * 4 * sample_count**2
    elif is_polygenic:
        fold_flop_count += 4 * _IMPLICIT_PRODUCT_COUNT * call_count
    fold_seconds = round_count * _FOLD_SWEEP_COUNT * sweep_seconds + fold_flop_count * flop_seconds
    deme_flop_count = _FLOPS_PER_EVALUATION * settings.population * settings.generations * sample_count
    deme_seconds = round_count * (_DEME_SWEEP_COUNT * sweep_seconds + deme_flop_count * flop_seconds)
    extension_count = bool(order) + count_base_sets(len(candidates)) * (max_order - order)
    response_seconds = (
        (ceil(settings.folds / rank_count) + 1) * fold_seconds  # the final model runs on one rank
        + ceil(settings.folds * settings.demes / rank_count) * deme_seconds
        + round_count * ceil(settings.folds * extension_count / rank_count) * sweep_seconds
    )
    screen_seconds /= rank_count
    seconds = serial_seconds + screen_seconds + len(responses) * response_seconds
    return CostEstimate(study.trait.name, rank_count, seconds, screen_seconds, memory_bytes, is_polygenic)


def _estimate_memory(context: SearchContext, rank_count: int) -> float:
    """Return the bytes of `rank_count` ranks on one node, without a background."""
    rank_bytes = _RANK_BYTES + _BYTES_PER_INPUT * len(context.candidates)
    fold_bytes = min(rank_count, context.settings.folds) * _BYTES_PER_SAMPLE * context.study.sample_count
    packed_bytes = context.candidates.packed_inputs.planes.nbytes
    return rank_count * rank_bytes + fold_bytes + packed_bytes + min(packed_bytes, MAX_BUFFER_BYTES)


def _time_sweep(context: SearchContext, fold: NullModelFit) -> float:
    """Return the seconds that it takes to score all inputs against the residuals of `fold`."""
    packed = context.candidates.packed_inputs
    probe = packed._replace(planes=packed.planes[: max(_PROBE_CALL_COUNT // context.study.sample_count, 256)])
    seconds = _time_call(lambda: compute_input_gains(probe, np.empty(0, int), fold.training))
    return seconds * len(packed.planes) / len(probe.planes)


def _time_set(context: SearchContext, passes: list[ScreenPass], order: int) -> float:
    """Return the seconds that the screen takes for a set of `order` inputs in the responses' `passes`."""
    inputs = np.arange(min(len(context.candidates), _PROBE_INPUT_COUNT))
    planes = context.candidates.packed_inputs.planes
    responses = [build_stratified_genotypes(planes, inputs, screen_pass) for screen_pass in passes]
    sets = SetEnumeration(SetSpace.create_complete(inputs), order)
    step = -(-sets.batch_count // _PROBE_BATCH_COUNT)
    prefixes = sets.list_prefixes(range(step // 2, sets.batch_count, step))
    scorer, heap = CpuScorer(responses, order), create_heap(len(passes) * len(passes[0].held_out), 1)
    return _time_call(lambda: scorer.score_sets(prefixes, heap)) / float(
        (prefixes.stops - prefixes.starts).sum()
    )


def _time_call(function: Callable[[], object]) -> float:
    """Return the CPU seconds of a second call of `function`; the first loads its code."""
    function()
    start_time = time.process_time()
    function()
    return time.process_time() - start_time
