"""The interface of a method that analyses all samples at once, with no folds and no fitted network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from islands.parallel.checkpoint import Task


class LoadedData(Protocol):
    """A dataclass of input data, such as a `Study`. Its other fields make up its digest."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def quality(self) -> dict[str, int]: ...

    @property
    def digests(self) -> dict[str, str]: ...


Data = TypeVar("Data", bound=LoadedData)
Results = TypeVar("Results")


class ExploratoryMethod(ABC, Generic[Data, Results]):
    """A method that `workflows.exploration` runs. `runfile.exploration.KINDS` lists them.

    The constructor takes one parsed config for each of `config_types`, in order.
    """

    config_types: ClassVar[tuple[type, ...]]
    export_names: ClassVar[tuple[str, ...]] = ()  # the settings that are paths of further outputs

    @abstractmethod
    def __init__(self, *configs: Any) -> None: ...

    @abstractmethod
    def read_data(self) -> Data:
        """Read and validate the input files. Only the root calls it."""

    def check_data(self, data: Data) -> None:
        """Raise IslandsError if the settings do not suit `data`, before a run file is replaced."""

    @abstractmethod
    def analyse_data(self, data: Data, task: Task) -> Results:
        """Analyse `data` as the checkpointed `task`. All ranks call it, and the root's result is stored."""

    def check_exports(self, input_paths: Sequence[Path], run_path: Path | None) -> None:
        """Raise IslandsError if `export_results` would fail, or replace `input_paths` or `run_path`."""

    def export_results(self, results: Results) -> None:
        """Write the further outputs of `results`, before the run is finished. Only the root calls it."""
