"""Checkpointed tasks, whose state can be resumed on any number of ranks."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from islands.parallel.communicator import Communicator
from islands.parallel.signals import RunInterrupted, is_stop_requested
from islands.progress import Progress

TaskState = dict[str, np.ndarray]

BATCH_SECONDS = 0.5  # target duration; between batches, Python handles signals and the ranks synchronize
MAX_SAVE_TIME_FRACTION = 0.015  # slow saves lengthen an interval that is at least the default
_DEFAULT_SAVE_INTERVAL = 60.0
_MIN_BATCHES_PER_CHECKPOINT = 3
_MAX_BATCH_GROWTH = 8  # ratio of consecutive batch sizes
_MIN_MEASURED_SECONDS = 1e-6
_RESUME_MESSAGE = "stopped at a checkpoint; to resume, repeat the command (without --overwrite)"


@dataclass
class CheckpointManager:
    """Holds the tasks' states, and calls `save` every `save_interval` seconds and on a stop request."""

    comm: Communicator
    progress: Progress = field(default_factory=Progress)
    states: dict[str, TaskState] = field(default_factory=dict)  # by task name; complete only on the root
    save: Callable[[dict[str, TaskState], float], None] | None = None  # takes states and completed fraction
    save_interval: float = _DEFAULT_SAVE_INTERVAL
    stoppable: bool = True
    completed_fraction: float = 0.0
    _save_seconds: float = 0.0
    _is_stopped: bool = False
    _last_save_time: float = field(default_factory=time.monotonic)

    def create_task(self, name: str) -> "Task":
        """Return the top-level task whose state is stored under `name`."""
        return Task(self, name)

    def discard_subtask_states(self, name: str) -> None:
        """Delete the states of all subtasks of task `name`."""
        for subtask_name in [key for key in self.states if key.startswith(f"{name}.")]:
            del self.states[subtask_name]

    def synchronize(
        self, batch_seconds: float, completed_fraction: float, update_state: Callable[[], None]
    ) -> float:
        """Decide collectively whether to save and to stop. Return the maximum `batch_seconds` over ranks.

        To save, all ranks call `update_state`, and the root passes `completed_fraction` to `save`.
        """
        self.completed_fraction = self.progress.advance_run(completed_fraction)
        interval = self.save_interval
        if interval >= _DEFAULT_SAVE_INTERVAL:
            interval = max(interval, self._save_seconds / MAX_SAVE_TIME_FRACTION)
        # The next batch may take twice as long as this one, and must end within the interval.
        projected_seconds = time.monotonic() - self._last_save_time + 2 * batch_seconds
        batch_seconds, must_save, must_stop = self.comm.allreduce_max(
            batch_seconds, projected_seconds >= interval, self.stoppable and is_stop_requested()
        )
        if must_stop:
            self._stop(update_state)
        if must_save:
            self._save_states(update_state)
        return batch_seconds

    @contextmanager
    def save_on_abort(self, update_state: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Call `update_state` and save, if all ranks abort a computation in the block."""
        try:
            yield
        except RunInterrupted:
            if self._is_stopped:
                raise
            self._stop(update_state)

    def _stop(self, update_state: Callable[[], None]) -> NoReturn:
        self._is_stopped = True
        self._save_states(update_state)
        raise RunInterrupted(_RESUME_MESSAGE if self.save else "stopped")

    def _save_states(self, update_state: Callable[[], None]) -> None:
        if save := self.save:
            start_time = time.monotonic()
            update_state()
            self.comm.run_on_root(lambda: save(self.states, self.completed_fraction))
            self._last_save_time = time.monotonic()
            self._save_seconds = self._last_save_time - start_time


@dataclass(frozen=True)
class Task:
    """A named unit of checkpointed work. `run_cached` and `run_batches` are collective."""

    checkpoints: CheckpointManager
    name: str
    start: float = 0.0  # the run's completed fraction when the task starts
    span: float = 1.0  # the fraction of the run that the task covers
    caption: str = ""  # prefix of its progress labels
    repetition: tuple[int, int] = (0, 1)  # (index, count) among tasks that share one progress bar

    @property
    def comm(self) -> Communicator:
        return self.checkpoints.comm

    def create_subtask(self, name: str, index: int, count: int, caption: str = "") -> "Task":
        """Return subtask `name`, which is part `index` of `count` equal parts, with `caption` appended."""
        span = self.span / count
        start, caption = self.start + index * span, self.caption + caption
        return replace(self, name=f"{self.name}.{name}", start=start, span=span, caption=caption)

    def create_round(self, index: int) -> "Task":
        """Return the subtask for round `index` of an unknown number. It covers half of the remaining span."""
        span = self.span / 2 ** (index + 1)
        return replace(
            self, name=f"{self.name}.round {index}", start=self.start + self.span - 2 * span, span=span
        )

    def open_bar(self, label: str, fraction: float = 0.0) -> AbstractContextManager[Callable[[float], None]]:
        """Open the progress bar `label` at the completed `fraction`, as `Progress.open_bar` does."""
        return self.checkpoints.progress.open_bar(self.caption + label, fraction)

    def run_cached(self, compute_state: Callable[["Task"], TaskState]) -> TaskState:
        """Return the root's result of `compute_state`, which is skipped if the checkpoint holds it."""
        states = self.checkpoints.states
        if self.comm.broadcast_from_root(lambda: self.name not in states):
            result = compute_state(replace(self, name=f"{self.name}.working"))
            self.checkpoints.discard_subtask_states(self.name)
            states[self.name] = result
        return self.comm.broadcast_from_root(lambda: states[self.name])

    def get_saved_state(self) -> TaskState:
        """On the root, return the last snapshot of `run_batches`, or an empty state."""
        return self.checkpoints.states.get(self.name, {})

    def run_batches(
        self,
        label: str,
        step_count: int,
        run_steps: Callable[[int, int], None],
        create_snapshot: Callable[[], TaskState],
        get_completed_fraction: Callable[[int], float] | None = None,
        min_batch_size: int = 1,
    ) -> None:
        """Call `run_steps(start, stop)` until `step_count` steps are done, under the progress `label`.

        Batch sizes are multiples of `min_batch_size` and depend on timing, so they must not affect the
        result. `create_snapshot` returns the state to checkpoint. `get_completed_fraction` maps a number of
        steps to progress, which is linear by default. If `run_steps` is aborted, the snapshot must be valid
        for the steps before its `start`.
        """
        checkpoints, batch_size = self.checkpoints, min_batch_size
        completed_steps = self.comm.broadcast_from_root(lambda: int(self.get_saved_state().get("done", 0)))
        get_fraction = get_completed_fraction or (lambda steps: steps / step_count)
        target_seconds = min(BATCH_SECONDS, checkpoints.save_interval / _MIN_BATCHES_PER_CHECKPOINT)

        def update_state() -> None:
            checkpoints.states[self.name] = create_snapshot() | {"done": np.array(completed_steps)}

        def get_bar_fraction() -> float:
            index, count = self.repetition
            return (index + (get_fraction(completed_steps) if step_count else 1)) / count

        with self.open_bar(label, get_bar_fraction()) as update_bar, checkpoints.save_on_abort(update_state):
            while completed_steps < step_count:
                start_time, stop = time.monotonic(), min(completed_steps + batch_size, step_count)
                run_steps(completed_steps, stop)
                completed_steps = stop
                run_fraction = self.start + self.span * get_fraction(completed_steps)
                seconds = checkpoints.synchronize(time.monotonic() - start_time, run_fraction, update_state)
                update_bar(get_bar_fraction())
                growth = min(target_seconds / max(seconds, _MIN_MEASURED_SECONDS), _MAX_BATCH_GROWTH)
                batch_size = min_batch_size * max(int(batch_size / min_batch_size * growth), 1)
