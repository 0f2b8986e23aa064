"""The permutation test: repeats a finished run's whole search on permuted traits."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from islands import __version__
from islands.data.study import Study
from islands.errors import IslandsError
from islands.methods.networks.context import SearchContext
from islands.methods.networks.cross_validation import open_search_context, search_folds
from islands.parallel.checkpoint import CheckpointManager, Task, TaskState
from islands.parallel.communicator import Communicator
from islands.progress import Progress
from islands.random_streams import Stream, create_rng
from islands.runfile.schema import UNRECORDED_VERSION, Permutations, Results, Run
from islands.runfile.storage import Checkpoint, read_checkpoint, read_run
from islands.stats.folds import assign_folds
from islands.stats.permutation_scheme import PermutationScheme
from islands.workflows.precompile import precompile_kernels
from islands.workflows.runner import (
    create_checkpoint_manager,
    load_known_sets,
    lock_run_file,
    restore_job,
    save_run,
)
from islands.workflows.study_identity import read_verified_study

logger = logging.getLogger(__name__)

_STATISTICS_KEY = "permuted"  # the checkpoint state with the statistics of the completed permutations


def permute_run(
    source: Path | Run,
    count: int,
    comm: Communicator,
    progress: Progress,
    study: Study | None = None,
    checkpoint_every: float | None = None,
    relocate: Any = None,
    device: str | None = None,
) -> Run:
    """Extend the run or run file `source` to `count` permutations, on `comm`, updating `progress`.

    `study` replaces the input files. `checkpoint_every`, `relocate` and `device` are as for `restore_job`.
    All statistics of the test, the observed one included, come from this islands version's search.
    """
    path = source if isinstance(source, Path) else None
    with lock_run_file(path, comm) as lock:
        run = source if isinstance(source, Run) else comm.broadcast_from_root(lambda: read_run(source))
        if (results := run.results) is None:
            raise IslandsError(
                "the run is not finished, so it cannot be permuted; finish it with `islands resume`"
            )
        stored_test = run.permutations
        if stored_test and stored_test.version == __version__ and len(stored_test.permuted) >= count:
            logger.info("The run already has %s permutations", f"{len(stored_test.permuted):,}")
            return run
        job = comm.broadcast_from_root(lambda: restore_job(run, path, checkpoint_every, relocate, device))
        if study is None:
            study = comm.share_persistently(lambda: read_verified_study(job, run.setup, progress))
        run = _discard_incompatible_permutations(run)

        precompile_kernels(CheckpointManager(comm, progress), job.search.preset)
        checkpoints = create_checkpoint_manager(job, run, lock, comm, Progress())  # no bar per search
        checkpoints.states = comm.run_on_root(lambda: _read_compatible_states(path)) or {}
        stored_statistics = run.permutations.permuted if run.permutations else np.empty(0)
        checkpoints.states.setdefault(_STATISTICS_KEY, {"statistics": stored_statistics})

        task, known_sets = checkpoints.create_task("permute"), load_known_sets(job, study, comm)
        search = job.search.resolve(1)  # stored settings are already resolved, so the rank count is unused
        with (
            checkpoints.save_on_abort(),
            open_search_context(
                task, study, search, run.setup.grammar, known_sets, job.output.device
            ) as context,
        ):
            if run.permutations:
                observed = run.permutations.observed
            else:
                observed = _compute_observed_statistic(task, context, results)
            statistics, scheme = _run_permutations(task, context, count, progress)

        run = replace(run, permutations=Permutations(observed, statistics[:count], scheme, __version__))
        # An interrupted test with a larger count leaves surplus statistics, which stay in the checkpoint.
        checkpoint = Checkpoint(checkpoints.states) if len(statistics) > count else None
        comm.run_on_root(lambda: save_run(path, lock, run, checkpoint))
        return run


def _discard_incompatible_permutations(run: Run) -> Run:
    if run.permutations is None or run.permutations.version == __version__:
        return run
    logger.warning(
        "Discarding %s permutations: islands %s computed them, and this is islands %s",
        f"{len(run.permutations.permuted):,}",
        run.permutations.version or UNRECORDED_VERSION,
        __version__,
    )
    return replace(run, permutations=None)


def _read_compatible_states(path: Path | None) -> dict[str, TaskState]:
    checkpoint = read_checkpoint(path) if path else Checkpoint({})
    if checkpoint.version == __version__:
        return checkpoint.states
    logger.warning(
        "Discarding the permutation checkpoint: islands %s wrote it, and this is islands %s",
        checkpoint.version,
        __version__,
    )
    return {}


def _compute_observed_statistic(task: Task, context: SearchContext, results: Results) -> float:
    """Take the statistic from `results` if this version computed them, and otherwise repeat the search."""
    if results.version == __version__:
        return _compute_mean_fitness(results.folds.fitness)

    def recompute_statistic(subtask: Task) -> TaskState:
        logger.warning(
            "Recomputing the observed statistic: islands %s computed the results, and this is islands %s",
            results.version or UNRECORDED_VERSION,
            __version__,
        )
        return {"statistic": np.array(_run_search(subtask, context, _assign_run_folds(context)))}

    return float(task.create_subtask("observed", 0, 1).run_cached(recompute_statistic)["statistic"])


def _run_permutations(
    task: Task, context: SearchContext, count: int, progress: Progress
) -> tuple[np.ndarray, str]:
    """Return the statistics of at least `count` permutations, and the description of their scheme."""
    checkpoints = task.checkpoints
    statistics = task.comm.broadcast_from_root(lambda: checkpoints.states[_STATISTICS_KEY]["statistics"])
    scheme = PermutationScheme(context.study, context.adjustment_design)
    logger.info(
        "Permuting %s %s: %s are done",
        context.study.trait.name,
        scheme.description,
        f"{len(statistics):,} of {count:,}",
    )
    with progress.open_bar("Permuting", min(len(statistics) / count, 1)) as update_bar:
        for index in range(len(statistics), count):
            subtask = task.create_subtask(str(index), index, count)
            permuted_context, fold_indices = _draw_permutation(scheme, context, index)
            statistics = np.r_[statistics, _run_search(subtask, permuted_context, fold_indices)]
            checkpoints.discard_subtask_states(subtask.name)
            checkpoints.states[_STATISTICS_KEY] = {"statistics": statistics}
            update_bar(len(statistics) / count)
    return statistics, scheme.description


def _draw_permutation(
    scheme: PermutationScheme, context: SearchContext, index: int
) -> tuple[SearchContext, np.ndarray]:
    """Return permutation `index` of `context` and its folds. One with no valid folds is redrawn."""
    rng = create_rng(context.settings.seed, Stream.PERMUTATION, index)
    while True:
        study, design = scheme.permute_trait(rng)
        permuted_context = replace(context, study=study, adjustment_design=design)
        with suppress(IslandsError):
            return permuted_context, _assign_run_folds(permuted_context)


def _assign_run_folds(context: SearchContext) -> np.ndarray:
    """Return the folds that `islands run` would assign to the study of `context`."""
    return assign_folds(context.study, context.settings.folds, context.settings.seed)


def _run_search(task: Task, context: SearchContext, fold_indices: np.ndarray) -> float:
    """Search all folds, and return the test statistic."""
    search_results = search_folds(task, context, fold_indices)
    return _compute_mean_fitness(np.array([result.best_fitness for result in search_results]))


def _compute_mean_fitness(fitness: np.ndarray) -> float:
    """`fitness` is [targets, folds]. It excludes the empty model, or null traits would tie at 0."""
    return float(np.mean(fitness, dtype=float))
