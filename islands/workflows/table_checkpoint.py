"""Checkpoints of a command that writes a table and has no run file. They are kept in TABLE.checkpoint."""

import io
import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from islands import __version__
from islands.atomic_write import replace_file
from islands.config.inputs import InputConfig
from islands.data.study import Study
from islands.parallel.checkpoint import CheckpointManager, TaskState
from islands.parallel.communicator import Communicator
from islands.progress import Progress
from islands.workflows.runner import lock_run_file
from islands.workflows.study_identity import compute_study_digest, read_cached_study

logger = logging.getLogger(__name__)


@contextmanager
def open_table_checkpoints(
    table_path: Path | None,
    source: InputConfig | Study,
    settings: dict[str, Any],
    comm: Communicator,
    progress: Progress,
) -> Iterator[tuple[Study, CheckpointManager]]:
    """Yield the study of `source`, and a manager for `comm` and `progress` that saves beside `table_path`.

    It resumes a checkpoint of the same study and `settings`, and deletes it when the block completes. With
    no `table_path`, or a pipe, nothing is saved.
    """
    path = comm.broadcast_from_root(lambda: _get_checkpoint_path(table_path))
    with lock_run_file(path, comm) as lock:
        study = (
            source
            if isinstance(source, Study)
            else comm.share_persistently(lambda: read_cached_study(source, path, progress))
        )

        @cache
        def compute_key() -> str:
            return json.dumps([__version__, settings, compute_study_digest(study)])

        def save_states(states: dict[str, TaskState], _: float) -> None:
            assert path and lock
            lock.check_ownership()
            _write_states(path, compute_key(), states)

        checkpoints = CheckpointManager(comm, progress, save=save_states if path else None)
        if path and lock and path.is_file():
            checkpoints.states = _read_states(path, compute_key())
        with checkpoints.save_on_abort():
            yield study, checkpoints
        if path and lock:
            path.unlink(missing_ok=True)


def _get_checkpoint_path(table_path: Path | None) -> Path | None:
    if table_path is None or (table_path.exists() and not table_path.is_file()):
        return None
    return Path(f"{table_path.resolve()}.checkpoint")


def _write_states(path: Path, key: str, states: dict[str, TaskState]) -> None:
    header = json.dumps([key, {task: list(state) for task, state in states.items()}])
    image = io.BytesIO()
    np.savez(image, header, *(array for state in states.values() for array in state.values()))
    replace_file(path, image.getbuffer())


def _read_states(path: Path, key: str) -> dict[str, TaskState]:
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        arrays = iter(np.load(file).values())
        stored_key, names_by_task = json.loads(next(arrays).item())
        if stored_key == key:
            states = {task: {name: next(arrays) for name in names} for task, names in names_by_task.items()}
            logger.info("Resuming from %s", path.name)
            return states
    logger.warning("Restarting: %s is damaged, or is of other data, settings or version", path.name)
    return {}
