"""The lifecycle of a run: lock its file, start or resume the search, and save checkpoints and results."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from islands import __version__
from islands.config.job import PATH_SETTINGS, Job, RelocationConfig, make_job
from islands.config.options import format_flag, parse_config, to_dict
from islands.config.search import ResolvedSearchConfig
from islands.data.study import Study
from islands.errors import IslandsError
from islands.io import compute_digest, read_known_sets, read_test_set, text
from islands.io.anchors import describe_anchors
from islands.io.genes import read_genes
from islands.io.genotypes import resolve_genotype_files
from islands.io.study_cache import StudyCache
from islands.methods.networks.cross_validation import analyse_study
from islands.methods.networks.grammar.compiler import compile_grammar, read_grammar
from islands.output_guard import OutputKind, check_output, check_writable, has_content
from islands.parallel.checkpoint import CheckpointManager, TaskState
from islands.parallel.communicator import Communicator
from islands.parallel.signals import RunInterrupted
from islands.polygenic.scoring import list_background_inputs
from islands.preprocessing.covariates import build_covariate_features
from islands.progress import Progress
from islands.runfile.lock import RunFileLock
from islands.runfile.schema import Run, Setup
from islands.runfile.storage import Checkpoint, read_checkpoint, read_checkpoint_version, read_run, write_run
from islands.stats.folds import assign_folds
from islands.traits import get_trait_model
from islands.workflows.annotation import annotate_results
from islands.workflows.cost_estimate import forecast_run
from islands.workflows.precompile import precompile_kernels
from islands.workflows.prediction import (
    add_weight_deviations,
    describe_absent_background_inputs,
    score_at_operating_point,
)
from islands.workflows.preparation import Preparation
from islands.workflows.relocation import relocate_inputs
from islands.workflows.study_identity import describe_study

logger = logging.getLogger(__name__)


def run_job(
    job: Job,
    comm: Communicator,
    progress: Progress,
    study: Study | None = None,
    preparation: Preparation | None = None,
) -> Run:
    """Start `job` on the ranks of `comm`, or resume it if its run file is unfinished, updating `progress`.

    `study`, if provided, replaces the job's input files. A search that another islands version started is
    restarted with the same settings. `preparation` may share work with the runs of other traits.
    """
    path, preparation = job.output.out, preparation or Preparation(comm)
    comm.run_on_root(lambda: check_run_output(job))
    with lock_run_file(path, comm) as lock:
        stored_run = comm.broadcast_from_root(lambda: _read_unfinished_run(job))
        search = comm.broadcast_from_root(
            lambda: restore_search_config(job, stored_run) if stored_run else job.search.resolve(comm.size)
        )
        job = replace(job, search=search)
        if study is None:
            study = preparation.load_study(job, stored_run.setup if stored_run else None, progress)

        other_version = comm.broadcast_from_root(lambda: _find_other_version(path, stored_run))
        resumed_run = None if other_version else stored_run
        run = comm.broadcast_from_root(
            lambda: (
                _update_paths(resumed_run, job, study)
                if resumed_run
                else Run(_create_setup(job, search, study))
            )
        )
        for line in (*run.setup.notes, describe_search(search, comm.size)):
            logger.info("%s", line)
        if other_version:
            logger.warning(
                "Restarting the search: islands %s wrote the unfinished run, and this is islands %s",
                other_version,
                __version__,
            )
        elif resumed_run:
            logger.info("Resuming from the checkpoint at %.0f%%", 100 * resumed_run.progress)

        checkpoints = create_checkpoint_manager(job, run, lock, comm, progress)
        if path and resumed_run:
            checkpoints.states = comm.run_on_root(lambda: read_checkpoint(path).states) or {}
        precompile_kernels(checkpoints, search.preset)
        task, known_sets = checkpoints.create_task("run"), load_known_sets(job, study, comm)
        with (
            checkpoints.save_on_abort(),
            preparation.open_context(
                task, study, search, run.setup.grammar, known_sets, job.output.device
            ) as context,
        ):
            if not resumed_run:  # after all validation, so that an error leaves an existing file intact
                comm.run_on_root(lambda: save_run(path, lock, run))
            try:
                is_observed = comm.broadcast_from_root(lambda: bool(path) or progress.is_visible)
                with progress.follow_forecast(
                    forecast_run(context, comm, run.progress) if is_observed else None
                ):
                    results = replace(analyse_study(task, context, job.decision), version=__version__)
            except IslandsError:
                if not stored_run:
                    comm.run_on_root(lambda: _remove_empty_run_file(path, lock))
                raise
            return comm.broadcast_from_root(
                lambda: _finish_run(
                    job, study, Run(run.setup, 1.0, add_weight_deviations(results, study)), lock
                )
            )


def check_run_output(job: Job) -> None:
    """Raise IslandsError if the output path of `job` is not writable, or holds anything but a run file."""
    if job.output.out:
        check_output(job.output.out, OutputKind.RUN, job.sources.paths)


def restore_job(
    run: Run,
    path: Path | None,
    checkpoint_every: float | None = None,
    relocate: Any = None,
    device: str | None = None,
) -> Job:
    """Rebuild the job of `run`, whose file is `path`, with the current paths of its input files.

    `checkpoint_every` overrides the stored interval. `relocate` is the unparsed value of --relocate, and
    `device` that of --device, which is not stored.
    """
    directories = parse_config(RelocationConfig, {"relocate": relocate}).relocate
    overrides = {} if checkpoint_every is None else {"checkpoint_every": checkpoint_every}
    settings = run.setup.settings | {"out": path, "device": device} | overrides
    if run.results:  # the test set has been scored, and the run holds the grammar's text and the genes
        settings |= dict.fromkeys(("test", "test_pheno", "test_inputs", "grammar", "genes"))
    return relocate_inputs(make_job(settings), run.setup.digests, directories)


def describe_search(search: ResolvedSearchConfig, rank_count: int) -> str:
    """Return the status line for the resolved config `search` on `rank_count` ranks."""
    ranks = "1 rank" if rank_count == 1 else f"{rank_count} ranks"
    return (
        f"{search.method.upper()}, {search.preset} search, on {ranks}: "
        f"{search.folds} folds, {search.generations:,} generations, {search.population:,} networks per deme. "
        f"To reproduce it: --demes {search.demes} --seed {search.seed}"
    )


@contextmanager
def lock_run_file(path: Path | None, comm: Communicator) -> Iterator[RunFileLock | None]:
    """Check that `path` is writable, and lock it. Yield the lock on the root of `comm`, otherwise None.

    The study cache of `path` is deleted afterwards, unless the block leaves a run to resume.
    """
    lock = RunFileLock(path.resolve()) if path and comm.is_root else None

    def acquire_lock() -> None:
        if path and lock:
            check_writable(path)
            lock.acquire()

    comm.run_on_root(acquire_lock)
    is_resumable = False
    try:
        yield lock
    except BaseException as error:
        is_resumable = isinstance(error, RunInterrupted) or bool(path and path.exists())
        raise
    finally:
        if path and lock:
            if not is_resumable:
                StudyCache(path).remove_files()
            lock.release()


def save_run(
    path: Path | None, lock: RunFileLock | None, run: Run, checkpoint: Checkpoint | None = None
) -> None:
    """Write `run` and `checkpoint` to `path`, if there is a path and this rank holds `lock`."""
    if path and lock:
        lock.check_ownership()
        write_run(path, run, checkpoint)


def create_checkpoint_manager(
    job: Job, run: Run, lock: RunFileLock | None, comm: Communicator, progress: Progress
) -> CheckpointManager:
    """Return a manager for `comm` and `progress` that saves `run` to the file of `job`, under `lock`."""
    path = job.output.out

    def save_checkpoint(states: dict[str, TaskState], completed_fraction: float) -> None:
        updated_run = run if run.results else replace(run, progress=completed_fraction)
        save_run(path, lock, updated_run, Checkpoint(states))

    return CheckpointManager(
        comm,
        progress,
        save=save_checkpoint if path else None,
        save_interval=job.output.checkpoint_every,
        completed_fraction=run.progress,
    )


def load_known_sets(job: Job, study: Study, comm: Communicator) -> list[tuple[int, ...]]:
    """Return the --known-sets of `job`, as indices of the inputs of `study`, on all ranks of `comm`."""
    path = job.search.known_sets
    return comm.broadcast_from_root(lambda: read_known_sets(path, study)) if path else []


def _get_result_settings(job: Job) -> dict[str, object]:
    """Return the settings of `job` that affect the result."""
    return to_dict(job.sources) | to_dict(job.search) | to_dict(job.decision)


def read_stored_run(job: Job) -> Run | None:
    """Return the run in the output file of `job`, unless there is none or it is to be overwritten."""
    path = job.output.out
    return read_run(path) if path and not job.output.overwrite and has_content(path) else None


def _read_unfinished_run(job: Job) -> Run | None:
    path, run = job.output.out, read_stored_run(job)
    if path and run and run.results:
        raise IslandsError(
            f"{path.name} holds a finished run; choose another --out, or replace it with --overwrite"
        )
    return run


def _find_other_version(path: Path | None, stored_run: Run | None) -> str | None:
    """Return the islands version that wrote `stored_run` or the checkpoint in `path`, if not this one."""
    if path is None or stored_run is None:
        return None
    versions = (read_checkpoint_version(path), stored_run.setup.versions["islands"])
    return next((version for version in versions if version != __version__), None)


def restore_search_config(job: Job, stored_run: Run) -> ResolvedSearchConfig:
    """Take an unspecified seed and deme count of `job` from `stored_run`; all settings must match it."""
    stored_job = make_job(stored_run.setup.settings)
    seed = stored_job.search.seed if job.search.seed is None else job.search.seed
    search = replace(job.search, seed=seed, demes=job.search.demes or stored_job.search.demes).resolve(1)
    requested, stored = _get_result_settings(replace(job, search=search)), _get_result_settings(stored_job)
    # A file may have moved, so `read_verified_study` compares its content instead of its path.
    changed_names = [
        name
        for name in stored | requested
        if requested.get(name) != stored.get(name)
        and not (name in PATH_SETTINGS and name in stored.keys() & requested)
    ]
    if changed_names:
        name = changed_names[0]
        state, remedy = (
            ("a finished", "")
            if stored_run.results
            else ("an unfinished", "finish it with `islands resume`, ")
        )
        raise IslandsError(
            f"{job.output.out} holds {state} run with other settings ({format_flag(name)} was "
            f"{stored.get(name, 'not given')}); {remedy}choose another --out, or --overwrite it"
        )
    return search


def _create_setup(job: Job, search: ResolvedSearchConfig, study: Study) -> Setup:
    """Validate `job` against `study` before an existing run file is replaced, and record its provenance."""
    if job.sources.genes:
        read_genes(job.sources.genes, set(study.variants.chromosome.tolist()) - {"", "0"})
    grammar = read_grammar(search.grammar)
    compile_grammar(grammar, str(search.grammar))
    fold_indices = assign_folds(study, search.folds, search.seed)
    for fold_index in range(search.folds):
        build_covariate_features(study.covariates, fold_indices != fold_index)
    trait_model = get_trait_model(study.trait)
    trait_model.family.resolve_fitness(search.fitness)
    trait_model.check_decision_config(job.decision)
    library_versions = {name: import_module(name).__version__ for name in ("numpy", "numba", "h5py")}
    return Setup(
        settings=_get_result_settings(job) | {"checkpoint_every": job.output.checkpoint_every},
        grammar=grammar,
        digests=_compute_digests(job, study),
        versions={"islands": __version__, **library_versions, "python": platform.python_version()},
        notes=[
            *study.notes,
            *_describe_known_sets(job, study),
            *describe_anchors(search, study),
            *_describe_test_set(job, study),
        ],
        quality=study.quality,
        excluded_snps=study.excluded_snps or None,
        sequence_encoder=study.sequence_encoder,
        study=describe_study(study) if job.output.out and job.sources.genotypes else None,
    )


def _update_paths(run: Run, job: Job, study: Study) -> Run:
    """Record the files that the resumed `run` reads from now on."""
    paths = {name: value for name, value in _get_result_settings(job).items() if name in PATH_SETTINGS}
    setup = replace(run.setup, settings=run.setup.settings | paths, digests=_compute_digests(job, study))
    return replace(run, setup=setup)


def _compute_digests(job: Job, study: Study) -> dict[str, str]:
    test_paths = resolve_genotype_files(job.sources.test) if job.sources.test else []
    extra_paths = [*job.search.paths, *test_paths]
    return study.digests | {str(path): compute_digest(path) for path in extra_paths}


def _describe_known_sets(job: Job, study: Study) -> list[str]:
    if not (path := job.search.known_sets):
        return []
    usable_count = len(read_known_sets(path, study))
    listed_count = sum(1 for _ in text.read_list_file(path))
    note = f"Known sets: {usable_count:,} of the {listed_count:,} in {path.name} are usable"
    if usable_count < listed_count:
        note += "; the others are duplicates, or name an input that the study lacks"
    return [f"{note}."]


def _describe_test_set(job: Job, study: Study) -> tuple[str, ...]:
    if job.sources.test:
        covariates = [*map(study.covariates.get_variable_info, range(len(study.covariates.names)))]
        return read_test_set(job.sources, study, [], covariates).notes
    if job.sources.test_pheno or job.sources.test_inputs:
        raise IslandsError("--test-pheno and --test-inputs describe the samples of --test; give that too")
    return ()


def _remove_empty_run_file(path: Path | None, lock: RunFileLock | None) -> None:
    """Remove a run file with no progress, whose settings would conflict with the corrected command."""
    if path and lock:
        lock.check_ownership()
        if not read_run(path).progress:
            path.unlink()


def _finish_run(job: Job, study: Study, run: Run, lock: RunFileLock | None) -> Run:
    """Name any genes, score any test set, and save `run`."""
    try:
        if job.sources.genes and run.results:
            run = replace(run, results=annotate_results(run.results, job.sources.genes))
        if job.sources.test and run.results:
            model = run.results.model
            variables = [model_input.input for model_input in model.inputs]
            background_inputs = list_background_inputs(run.results.background)
            test_set = read_test_set(job.sources, study, variables, model.covariates, background_inputs)
            notes = [*run.setup.notes, *describe_absent_background_inputs(run.results, test_set)]
            results = replace(run.results, test=score_at_operating_point(run, test_set).accuracy)
            run = replace(run, setup=replace(run.setup, notes=notes), results=results)
    finally:  # the results are saved even if the test set lacks one of the model's inputs
        save_run(job.output.out, lock, run)
    return run
