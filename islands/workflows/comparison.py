"""Runs other methods on the folds of a finished run, and stores their results in its run file."""

import itertools
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from islands import __version__
from islands.config.comparison import ComparisonConfig, parse_method_names
from islands.errors import IslandsError
from islands.methods.base import ComparisonContext, StudyProperties
from islands.methods.registry import METHODS, check_method_support, load_method, run_method
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.parallel.task_pool import distribute_tasks
from islands.progress import Progress
from islands.runfile.schema import UNRECORDED_VERSION, Comparison, Results, Run
from islands.runfile.storage import Checkpoint, read_checkpoint, read_run
from islands.stats.bootstrap import Bootstrap, compute_metric_intervals
from islands.workflows.precompile import precompile_kernels
from islands.workflows.runner import lock_run_file, restore_job, save_run
from islands.workflows.study_identity import read_verified_study

logger = logging.getLogger(__name__)

RUN_ENTRY, COVARIATES_ENTRY = "run", "covariates"
_MAX_STORED_IMPORTANCES = 100


class ComparisonEntry(NamedTuple):
    """One method's row of a `Comparison`, with the same field names."""

    method: str
    title: str
    heldout: dict[str, float | None]
    intervals: dict[str, list[float]]
    named: list[str]
    rule: str
    seconds: float | None
    importance: dict[str, float]
    version: str = __version__


def compare_methods(
    path: Path,
    config: ComparisonConfig,
    comm: Communicator,
    progress: Progress,
    relocate: Any = None,
) -> Comparison:
    """Add the methods of `config` to the comparison in the run file at `path`, reporting to `progress`.

    All ranks of `comm` call it. Stored methods that are not requested again are retained, and so are those
    that an interrupted call has finished. `relocate` is as for `restore_job`.
    """
    requested = parse_method_names(config.methods, METHODS)
    comm.run_on_root(lambda: _require_results(read_run(path)))  # first, so that no lock is left by a non-run
    with lock_run_file(path, comm) as lock:
        run = comm.broadcast_from_root(lambda: read_run(path))
        results = _require_results(run)
        job = comm.broadcast_from_root(lambda: restore_job(run, path, relocate=relocate))
        study = comm.share_persistently(lambda: read_verified_study(job, run.setup, progress))
        if study.ids.tolist() != results.people.id.tolist():  # the stored folds are matched by index
            raise IslandsError(
                f"islands {__version__} keeps other samples of the study than the version that made the run, "
                "so the run's folds do not apply; repeat the run"
            )
        context = ComparisonContext(
            study, results.people.fold, job.search.resolve(1).seed, config.most_inputs
        )
        properties = StudyProperties(
            study.sample_count, results.evolution.candidates, context.trait_model.prediction_task
        )
        method_names = comm.broadcast_from_root(
            lambda: _select_methods(requested, job.search.preset, properties, config.most_inputs)
        )
        entries = {entry.method: entry for entry in (*list_entries(run.comparison), *_build_run_entries(run))}
        checkpoint = comm.run_on_root(lambda: read_checkpoint(path)) or Checkpoint({})  # also of permutations
        state_name = f"compared with at most {config.most_inputs} inputs"
        finished_names = comm.broadcast_from_root(lambda: _list_finished_methods(checkpoint, state_name))
        pending_names = [name for name in method_names if name not in finished_names]
        if len(pending_names) < len(method_names):
            logger.info("Resuming: %d of %d methods are left", len(pending_names), len(method_names))

        def build_comparison() -> Comparison:
            rows = [entries[name] for name in (RUN_ENTRY, COVARIATES_ENTRY, *METHODS) if name in entries]
            return Comparison(
                **{name: [getattr(row, name) for row in rows] for name in ComparisonEntry._fields}
            )

        def evaluate_method(name: str) -> ComparisonEntry:
            return _build_method_entry(name, context, results)

        def save_entries(new_entries: list[ComparisonEntry]) -> None:
            entries.update((entry.method, entry) for entry in new_entries)
            finished_names.update(entry.method for entry in new_entries)
            states = {
                name: state for name, state in checkpoint.states.items() if not name.startswith("compared")
            }
            if not finished_names.issuperset(method_names) and checkpoint.version == __version__:
                states[state_name] = {name: np.array(True) for name in finished_names}
            save_run(
                path, lock, replace(run, comparison=build_comparison()), replace(checkpoint, states=states)
            )

        precompile_methods(pending_names, comm, progress)
        distribute_tasks(pending_names, evaluate_method, save_entries, "Comparing", comm, progress)
        return comm.broadcast_from_root(build_comparison)


def precompile_methods(method_names: Iterable[str], comm: Communicator, progress: Progress) -> None:
    """Compile the kernels of `method_names`, so that their timings exclude compilation.

    All ranks of `comm` call it, with their `progress`.
    """

    def compile_preset(preset: str) -> None:
        precompile_kernels(CheckpointManager(comm, progress), preset)

    for name in method_names:
        load_method(name).precompile_kernels(comm, compile_preset)


def list_entries(comparison: Comparison | None) -> list[ComparisonEntry]:
    """Return the rows of `comparison`, if there is one."""
    if comparison is None:
        return []
    if comparison.version is None:
        comparison = replace(comparison, version=[UNRECORDED_VERSION] * len(comparison.method))
    columns = [getattr(comparison, name) for name in ComparisonEntry._fields]
    return [ComparisonEntry(*row) for row in zip(*columns, strict=True)]


def _list_finished_methods(checkpoint: Checkpoint, state_name: str) -> set[str]:
    """Return the methods that an interrupted comparison of this version has stored."""
    return set(checkpoint.states.get(state_name, ())) if checkpoint.version == __version__ else set()


def _require_results(run: Run) -> Results:
    if run.results is None:
        raise IslandsError(
            "the run is not finished, so it cannot be compared; finish it with `islands resume`"
        )
    return run.results


def _select_methods(
    requested: list[str], run_preset: str, properties: StudyProperties, max_input_count: int
) -> list[str]:
    """Check the `requested` methods or, if there are none, return all supported ones but the run's own."""
    if requested:
        for name in requested:
            check_method_support(name, properties, max_input_count)
        return requested
    supported = []
    for name in METHODS:
        if name == run_preset:
            continue
        if reason := load_method(name).get_unsupported_reason(properties, max_input_count):
            logger.info("Skipped: %s %s", name, reason)
        else:
            supported.append(name)
    return supported


def _build_run_entries(run: Run) -> list[ComparisonEntry]:
    """Return the run's row and, as a baseline for methods that only fit the covariates, theirs."""
    results = _require_results(run)
    run_entry = ComparisonEntry(
        method=RUN_ENTRY,
        title="This run",
        heldout=results.heldout,
        intervals=results.evidence.intervals,
        named=results.selected,
        rule=load_method(run.setup.settings["preset"]).selection_rule,
        seconds=None,
        importance={},
        version=results.version or UNRECORDED_VERSION,
    )
    if not results.model.covariates:
        return [run_entry]
    covariates_entry = run_entry._replace(
        method=COVARIATES_ENTRY,
        title="Covariates alone",
        heldout=results.covariates_alone,
        intervals={},
        named=[],
        rule="none",
    )
    return [run_entry, covariates_entry]


def _build_method_entry(name: str, context: ComparisonContext, results: Results) -> ComparisonEntry:
    result, seconds = run_method(name, context)
    samples = replace(results.people, score=result.scores, predicted=result.predicted)
    return ComparisonEntry(
        method=name,
        title=METHODS[name].title,
        heldout=context.trait_model.compute_metrics(samples.trait, samples.score, samples.predicted),
        intervals=compute_metric_intervals(results.trait, samples, Bootstrap(samples, context.seed)),
        named=result.selected_inputs,
        rule=load_method(name).describe_selection(results.evolution.candidates, context.max_input_count),
        seconds=seconds,
        importance=dict(itertools.islice(result.importance.items(), _MAX_STORED_IMPORTANCES)),
    )
