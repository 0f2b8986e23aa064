"""The lifecycle of an exploratory method's run: lock its file, start or resume it, and save its results."""

import dataclasses
import hashlib
import logging
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from islands import __version__
from islands.config.job import OutputConfig, RelocationConfig
from islands.config.options import (
    check_setting_names,
    extract_config,
    format_flag,
    get_field_names,
    parse_config,
    to_dict,
)
from islands.data.study import Study
from islands.errors import IslandsError
from islands.methods.exploratory import ExploratoryMethod, LoadedData
from islands.output_guard import OutputKind, check_output, has_content
from islands.parallel.checkpoint import CheckpointManager, TaskState
from islands.parallel.communicator import Communicator
from islands.progress import Progress
from islands.runfile.exploration import KINDS, ExplorationRun, ExplorationSetup
from islands.runfile.storage import Checkpoint, read_any_run, read_checkpoint, write_run
from islands.workflows.relocation import relocate_config
from islands.workflows.runner import lock_run_file
from islands.workflows.study_identity import compute_study_digest

logger = logging.getLogger(__name__)

_PROVENANCE_FIELDS = ("notes", "quality", "digests")


@dataclass(frozen=True)
class ExplorationJob:
    """The validated settings of one run of the method `kind`."""

    kind: str
    configs: tuple[Any, ...]  # one for each of the method's `config_types`
    output: OutputConfig

    @property
    def method_type(self) -> type[ExploratoryMethod]:
        return resolve_name(KINDS[self.kind].method_type)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the method."""
        return {name: value for config in self.configs for name, value in to_dict(config).items()}

    @property
    def paths(self) -> dict[str, list[Path]]:
        """The input paths, by setting name."""
        return {
            name: paths
            for config in self.configs
            for name, value in vars(config).items()
            if name not in self.method_type.export_names
            and (paths := [item for item in np.ravel(np.array(value, object)) if isinstance(item, Path)])
        }


def create_exploration_job(kind: str, settings: Mapping[str, Any]) -> ExplorationJob:
    """Validate the `settings` of the method `kind`, keyed by name. A value of None selects the default."""
    config_types = resolve_name(KINDS[kind].method_type).config_types
    valid_names = [name for type_ in (*config_types, OutputConfig) for name in get_field_names(type_)]
    check_setting_names(settings, valid_names)
    configs = tuple(extract_config(config_type, settings) for config_type in config_types)
    return ExplorationJob(kind, configs, extract_config(OutputConfig, settings))


def restore_exploration_job(
    run: ExplorationRun, path: Path, checkpoint_every: float | None, relocate: Any
) -> ExplorationJob:
    """Rebuild the job of `run`, whose file is `path`. The other parameters are as for `restore_job`."""
    overrides = {} if checkpoint_every is None else {"checkpoint_every": checkpoint_every}
    job = create_exploration_job(run.kind, run.setup.settings | {"out": path} | overrides)
    directories = parse_config(RelocationConfig, {"relocate": relocate}).relocate
    configs = (relocate_config(config, path, run.setup.digests, directories) for config in job.configs)
    return replace(job, configs=tuple(configs))


def run_exploration(
    job: ExplorationJob, comm: Communicator, progress: Progress, data: LoadedData | None = None
) -> ExplorationRun:
    """Start `job` on the ranks of `comm`, or resume it if its run file is unfinished, updating `progress`.

    The root's `data`, if provided, replaces the job's input files.
    """
    method, path = job.method_type(*job.configs), job.output.out
    input_paths = [input_path for paths in job.paths.values() for input_path in paths]
    comm.run_on_root(lambda: method.check_exports(input_paths, path))
    if path:
        comm.run_on_root(lambda: check_output(path, OutputKind.RUN, input_paths))
    with lock_run_file(path, comm) as lock:

        def save_run(run: ExplorationRun, checkpoint: Checkpoint | None = None) -> ExplorationRun:
            if path and lock:
                lock.check_ownership()
                write_run(path, run, checkpoint)
            return run

        def save_checkpoint(states: dict[str, TaskState], completed_fraction: float) -> None:
            save_run(replace(run, progress=completed_fraction), Checkpoint(states))

        stored_run = comm.broadcast_from_root(lambda: _read_unfinished_run(job))
        shared_data = comm.share_persistently(lambda: _load_data(job, method, data))
        run = comm.broadcast_from_root(lambda: _create_run(job, shared_data))
        for note in run.setup.notes:
            logger.info("%s", note)
        checkpoints = CheckpointManager(
            comm, progress, save=save_checkpoint if path else None, save_interval=job.output.checkpoint_every
        )
        if path and stored_run:
            checkpoints.states = comm.run_on_root(lambda: _restore_states(path, stored_run, run)) or {}
        results = method.analyse_data(shared_data, checkpoints.create_task(job.kind))
        comm.run_on_root(lambda: method.export_results(results))
        return comm.broadcast_from_root(lambda: save_run(replace(run, progress=1.0, results=results)))


def _load_data(job: ExplorationJob, method: ExploratoryMethod, data: LoadedData | None) -> LoadedData:
    if data is None and not job.paths:
        raise IslandsError("this run was given its data in Python, so pass the same data to islands.resume()")
    if data is None:
        data = method.read_data()
    method.check_data(data)
    return data


def _read_unfinished_run(job: ExplorationJob) -> ExplorationRun | None:
    """Return the run that `job` resumes, if any. Raise IslandsError if its file holds another run."""
    path = job.output.out
    if path is None or job.output.overwrite or not has_content(path):
        return None
    run = read_any_run(path)
    if run.results or not (isinstance(run, ExplorationRun) and run.kind == job.kind):
        content = "a finished run" if run.results else "an unfinished run of another command"
        raise IslandsError(
            f"{path.name} holds {content}; choose another --out, or replace it with --overwrite"
        )
    stored, requested = create_exploration_job(run.kind, run.setup.settings).settings, job.settings
    # A file may have moved, so the data's digest is compared instead of its path.
    for name in sorted((stored.keys() | requested.keys()) - {*job.paths, *job.method_type.export_names}):
        if stored.get(name) != requested.get(name):
            raise IslandsError(
                f"{path} holds an unfinished run with other settings ({format_flag(name)} was "
                f"{stored.get(name, 'not given')}); finish it with `islands resume`, choose another --out, "
                "or --overwrite it"
            )
    return run


def _create_run(job: ExplorationJob, data: LoadedData) -> ExplorationRun:
    digest = hashlib.sha256()
    for chunk in _serialize_data(data):
        digest.update(chunk)
    setup = ExplorationSetup(
        settings=job.settings | {"checkpoint_every": job.output.checkpoint_every},
        digests=data.digests,
        data_digest=digest.hexdigest(),
        versions={"islands": __version__, "numpy": np.__version__, "python": platform.python_version()},
        notes=list(data.notes),
        quality=data.quality,
    )
    return ExplorationRun(job.kind, setup)


def _serialize_data(value: Any) -> Iterator[bytes]:
    """Yield a canonical encoding of `value`, without the fields that only describe its source."""
    if isinstance(value, Study):
        yield compute_study_digest(value).encode()
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.name not in _PROVENANCE_FIELDS:
                yield from _serialize_data(getattr(value, field.name))
    elif isinstance(value, np.ndarray):
        yield repr(value.shape).encode()
        yield repr(value.tolist()).encode() if value.dtype.kind in "OU" else value.tobytes()
    elif isinstance(value, Sequence) and not isinstance(value, str):
        for item in value:
            yield from _serialize_data(item)
    else:
        yield repr(value).encode()


def _restore_states(path: Path, stored_run: ExplorationRun, run: ExplorationRun) -> dict[str, TaskState]:
    """Return the task states in `path`, whose `stored_run` must have the data of `run`."""
    checkpoint = read_checkpoint(path)
    if checkpoint.version != __version__:
        logger.warning(
            "Restarting: islands %s wrote the unfinished run, and this is islands %s",
            checkpoint.version,
            __version__,
        )
        return {}
    if stored_run.setup.data_digest != run.setup.data_digest:
        raise IslandsError(
            f"the data have changed since the run in {path.name} started; "
            "restore them, or restart with --overwrite"
        )
    logger.info("Resuming from the checkpoint at %.0f%%", 100 * stored_run.progress)
    return checkpoint.states
