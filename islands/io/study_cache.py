"""Keeps a large study in files beside a command's output, so that it is not read again on resuming."""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from islands import __version__
from islands.atomic_write import replace_file, translate_write_errors
from islands.config.inputs import InputConfig
from islands.config.options import to_dict
from islands.data.genotype_store import GenotypeStore
from islands.data.mapped_array import MappedArray
from islands.data.study import Columns, Study, Trait
from islands.data.variants import Variants
from islands.io.genotypes import list_genotype_files

_RECORD_TYPES = {cls.__name__: cls for cls in (Study, Columns, Trait, Variants, GenotypeStore, MappedArray)}


@dataclass(frozen=True)
class StudyCache:
    """The files of the study of `output_path`. The caller must hold that path's lock."""

    output_path: Path

    def get_path(self, content: str) -> Path:
        """Return the file of `content`: "calls", "dosages", or "study" for everything else."""
        return self.output_path.absolute().with_name(f"{self.output_path.name}.cached-{content}")

    def save_study(self, study: Study, source_key: str) -> None:
        """Save `study`, read from the sources of `source_key`, if its genotypes are in this cache's files."""
        if not any(isinstance(value, MappedArray) for value in vars(study.genotypes).values()):
            return
        arrays: dict[str, Any] = {}
        document = json.dumps({"key": self._compute_key(source_key), "study": _encode_value(study, arrays)})
        image, path = io.BytesIO(), self.get_path("study")
        np.savez(image, document=np.frombuffer(document.encode(), np.uint8), **arrays)
        with translate_write_errors(path):
            path.touch(0o600)
        replace_file(path, image.getbuffer())

    def load_study(self, source_key: str) -> Study | None:
        """Return the study that was saved with `source_key`, or None if it is absent, stale or damaged."""
        with (
            suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
            self.get_path("study").open("rb") as file,
            np.load(file) as arrays,
        ):
            document = json.loads(arrays["document"].tobytes())
            if document["key"] == self._compute_key(source_key):
                return _decode_value(document["study"], arrays)
        return None

    def remove_files(self) -> None:
        """Delete the cache."""
        for content in ("study", "calls", "dosages"):
            with suppress(OSError):
                self.get_path(content).unlink()

    def _compute_key(self, source_key: str) -> list[str]:
        return [source_key, *_describe_files([self.get_path("calls"), self.get_path("dosages")])]


def compute_source_key(config: InputConfig) -> str:
    """Return a key that changes with `config`, with any of its files, and with the islands version."""
    genotype_paths = [path for path in (config.genotypes, *config.more_genotypes) if path]
    files = _describe_files([*list_genotype_files(*genotype_paths), *config.paths])
    return json.dumps([__version__, to_dict(config), files])


def _describe_files(paths: list[Path]) -> list[str]:
    """A copy may preserve a file's modification time, but not its change time."""
    stats = {path: path.stat() for path in paths if path.is_file()}
    return [f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for path, stat in stats.items()]


def _encode_value(value: Any, arrays: dict[str, Any]) -> list[Any]:
    """Return `value` as [type, content] for JSON, and add its arrays to `arrays`."""
    if is_dataclass(value):
        members = {field.name: _encode_value(getattr(value, field.name), arrays) for field in fields(value)}
        return [type(value).__name__, members]
    match value:
        case np.ndarray() if value.dtype == object:
            return ["objects", value.tolist()]
        case np.ndarray():
            arrays[name := str(len(arrays))] = value
            return ["array", name]
        case dict():
            return ["dict", {key: _encode_value(item, arrays) for key, item in value.items()}]
        case tuple():
            return ["tuple", value]
        case Path():
            return ["path", str(value)]
    return ["json", value]


def _decode_value(encoded: list[Any], arrays: Any) -> Any:
    """Invert `_encode_value`."""
    match encoded:
        case ["json", value]:
            return value
        case ["objects", values]:
            return np.array(values, object)
        case ["array", name]:
            return arrays[name]
        case ["tuple", values]:
            return tuple(values)
        case ["path", name]:
            return Path(name)
    type_name, members = encoded
    return _RECORD_TYPES.get(type_name, dict)(
        **{key: _decode_value(item, arrays) for key, item in members.items()}
    )
