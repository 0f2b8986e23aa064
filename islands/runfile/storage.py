"""Reads and writes run files. Each write replaces the file atomically, since HDF5 has no journaling."""

import dataclasses
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import h5py
import numpy as np

from islands import __version__
from islands.atomic_write import replace_file
from islands.config.options import get_value_type
from islands.errors import IslandsError
from islands.model import Model
from islands.output_guard import OutputKind
from islands.parallel.checkpoint import TaskState
from islands.parallel.signals import call_to_completion
from islands.runfile.exploration import KINDS, ExplorationRun
from islands.runfile.integrity import HEADER_BYTES, is_intact, write_checksum
from islands.runfile.schema import FORMAT, FORMAT_VERSION, UNRECORDED_VERSION, Run


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The task states by task name, and the islands version that computed them."""

    states: dict[str, TaskState]
    version: str = __version__


def write_run(path: Path, run: Run | ExplorationRun, checkpoint: Checkpoint | None = None) -> None:
    """Write `run` and any `checkpoint` to `path`. With a checkpoint, the old file becomes PATH.previous."""
    call_to_completion(
        lambda: _write_file(path, run, checkpoint if checkpoint and checkpoint.states else None)
    )


def _write_file(path: Path, run: Run | ExplorationRun, checkpoint: Checkpoint | None) -> None:
    image = io.BytesIO()  # built in memory, so that a full disk raises an OSError outside the HDF5 library
    with h5py.File(image, "w", libver=("v108", "v110"), userblock_size=HEADER_BYTES) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, finished=run.results is not None)
        _write_group(file, run)
        if checkpoint:
            _write_checkpoint(file.create_group("checkpoint"), checkpoint)
    write_checksum(image)
    with suppress(OSError):  # the backup is optional, and some file systems have no hard links
        _get_backup_path(path).unlink(missing_ok=True)
        if checkpoint:
            os.link(path.resolve(), _get_backup_path(path))
    replace_file(path, image.getbuffer())


def read_any_run(path: Path) -> Run | ExplorationRun:
    """Read everything in the run file `path`, of any kind, except its checkpoint."""
    with _open_run_file(path) as file:
        if "kind" not in file:
            return _read_group(file, Run)
        kind = _read_dataset(file["kind"], str)
        if kind not in KINDS:
            raise IslandsError(f"{path.name} was written by a later islands; upgrade to read it")
        return _read_group(file, ExplorationRun, results=resolve_name(KINDS[kind].results_type))


def read_run(path: Path) -> Run:
    """Read the run file `path` as `read_any_run` does. Raise IslandsError for an exploratory run."""
    run = read_any_run(path)
    if isinstance(run, ExplorationRun):
        raise IslandsError(
            f"{path.name} holds a run of `islands {run.kind}`, which has no network model; "
            "name a run file of `islands run`"
        )
    return run


def read_checkpoint(path: Path) -> Checkpoint:
    """Read the checkpoint of the run file `path`. It has no states if the file has no checkpoint."""
    with _open_run_file(path) as file:
        states = {
            task_name: {name: np.asarray(dataset[()]) for name, dataset in group.items()}
            for task_name, group in file.get("checkpoint", {}).items()
        }
        return Checkpoint(states, _get_checkpoint_version(file))


def read_checkpoint_version(path: Path) -> str:
    """Return the `version` of `read_checkpoint(path)`, without reading the states."""
    with _open_run_file(path) as file:
        return _get_checkpoint_version(file)


def describe_schema(group_type: type = Run, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path and description of each dataset of `group_type`, whose own path is `prefix`."""
    for field in dataclasses.fields(group_type):
        if _is_group(get_value_type(field)):
            yield from describe_schema(get_value_type(field), f"{prefix}/{field.name}")
        else:
            yield f"{prefix}/{field.name}", field.metadata["description"]


def _get_checkpoint_version(file: h5py.File) -> str:
    if "checkpoint" not in file:
        return __version__  # an empty checkpoint is compatible with this version
    return file["checkpoint"].attrs.get("version", UNRECORDED_VERSION)


def _get_backup_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


@contextmanager
def _open_run_file(path: Path) -> Iterator[h5py.File]:
    try:
        handle = path.open("rb")  # a file object bypasses HDF5's locks, which fail on some network mounts
    except OSError as error:
        raise IslandsError(f"cannot read {path}: {error.strerror}") from None
    with handle:
        try:
            if not (OutputKind.RUN.matches_file(path) and is_intact(handle)):
                raise IslandsError(_describe_unreadable_file(path))
            with h5py.File(handle, "r") as file:
                if file.attrs.get("format") != FORMAT:
                    raise IslandsError(f"{path.name} is not a run file of islands")
                if file.attrs["format_version"] > FORMAT_VERSION:
                    raise IslandsError(f"{path.name} was written by a later islands; upgrade to read it")
                yield file
        except (OSError, KeyError, ValueError, TypeError, RuntimeError):
            raise IslandsError(_describe_unreadable_file(path)) from None


def _describe_unreadable_file(path: Path) -> str:
    backup_path = _get_backup_path(path)
    if backup_path.exists():
        remedy = f"rename the previous checkpoint, {backup_path.name}, to {path.name}, and resume"
    elif path.is_file() and OutputKind.RUN.matches_file(path):
        remedy = "restore it from a copy, or restart with `islands run --overwrite`"
    else:
        return (
            f"{path.name} is truncated, damaged or not a run file; "
            "name the .h5 file that is the --out of `islands run`"
        )
    return f"{path.name} is truncated, damaged or was edited by another program; {remedy}"


def _is_group(value_type: Any) -> bool:
    return dataclasses.is_dataclass(value_type) and value_type is not Model


def _write_array(group: h5py.Group, name: str, array: np.ndarray) -> None:
    if array.dtype.kind in "UO":
        group.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
    else:
        group.create_dataset(name, data=array, fletcher32=array.size > 1)


def _write_checkpoint(group: h5py.Group, checkpoint: Checkpoint) -> None:
    group.attrs["version"] = checkpoint.version
    for task_name, state in checkpoint.states.items():
        task_group = group.create_group(task_name)
        for name, array in state.items():
            _write_array(task_group, name, array)


def _write_group(group: h5py.Group, record: Any) -> None:
    for field in dataclasses.fields(record):
        value_type, value = get_value_type(field), getattr(record, field.name)
        if value is None:
            continue
        if _is_group(type(value)):
            _write_group(group.create_group(field.name), value)
        elif value_type == tuple[Model, ...]:
            _write_array(group, field.name, np.array([model.to_json() for model in value], object))
        elif value_type in (np.ndarray, int, float, bool, str):
            _write_array(group, field.name, np.asarray(value))
        else:
            group[field.name] = value.to_json() if value_type is Model else json.dumps(value)


def _read_group(group: h5py.Group, group_type: Any, **generic_field_types: type) -> Any:
    values = {}
    for field in dataclasses.fields(group_type):
        if field.name not in group and field.default is None:
            continue
        value_type = generic_field_types.get(field.name) or get_value_type(field)
        read_member = _read_group if _is_group(value_type) else _read_dataset
        values[field.name] = read_member(group[field.name], value_type)
    return group_type(**values)


def _read_dataset(dataset: h5py.Dataset, value_type: Any) -> Any:
    is_text = h5py.check_string_dtype(dataset.dtype)
    value = dataset.asstr()[()] if is_text else dataset[()]
    if value_type == tuple[Model, ...]:
        return tuple(map(Model.from_json, value))
    if value_type is np.ndarray:
        return np.asarray(value, str) if is_text else value
    if value_type in (int, float, bool, str):
        return value_type(value)
    return Model.from_json(value) if value_type is Model else json.loads(value)
