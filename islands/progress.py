"""Console output: the stderr handler for status messages, progress bars, and the progress of a whole run."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

logger = logging.getLogger(__name__)

_FIRST_LOG_DELAY_SECONDS = 1.0  # a shorter phase logs no progress
_LOG_INTERVAL_SECONDS = 30.0
_BAR_DELAY_SECONDS = 0.2
_MIN_LATER_PHASE_FRACTION = 0.1  # of the elapsed time, for the phases after the current one

_package_logger = logging.getLogger("islands")
_package_logger.addHandler(logging.NullHandler())  # disables logging's fallback to stderr for warnings


def write_stderr(line: str) -> None:
    """Write `line` to stderr in one call. Errors are ignored: a full or closed log must not end a run."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()


class _StderrHandler(logging.Handler):
    """Stays attached to the package's logger while any nested or concurrent caller uses it."""

    def __init__(self) -> None:
        super().__init__()
        self._attachment_lock = threading.Lock()
        self._reference_count = 0
        self._saved_config = (logging.NOTSET, True)  # the logger's level and propagate flag

    def emit(self, record: logging.LogRecord) -> None:
        write_stderr(self.format(record))

    def attach(self) -> None:
        with self._attachment_lock:
            self._reference_count += 1
            if self._reference_count == 1:
                self._saved_config = (_package_logger.level, _package_logger.propagate)
                _package_logger.addHandler(self)
                _package_logger.setLevel(logging.INFO)
                _package_logger.propagate = False  # an application's root handler would repeat each line

    def detach(self) -> None:
        with self._attachment_lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                level, _package_logger.propagate = self._saved_config
                _package_logger.setLevel(level)
                _package_logger.removeHandler(self)


_stderr_handler = _StderrHandler()


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write the package's status messages to stderr during the block."""
    _stderr_handler.attach()
    try:
        yield
    finally:
        _stderr_handler.detach()


@contextmanager
def suppress_status() -> Iterator[None]:
    """Discard the package's status messages, but not its warnings, during the block."""
    level = _package_logger.level
    _package_logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        _package_logger.setLevel(level)


@contextmanager
def open_console(enabled: bool) -> Iterator["Progress"]:
    """Yield a progress reporter. If `enabled`, it and the status messages write to stderr."""
    with log_to_stderr() if enabled else nullcontext():
        yield ConsoleProgress() if enabled else Progress()


class RunForecast:
    """The progress of a whole run, by time. It starts at `completed_fraction` of `expected_seconds`.

    The run outlasts its current phase, so a phase that is slower than expected postpones the end.
    """

    def __init__(self, expected_seconds: float, completed_fraction: float) -> None:
        self.completed_fraction = completed_fraction
        self.phase_seconds = 0.0  # that the current phase has left
        self._start_time = self._update_time = time.monotonic()
        self._expected_end_time = self._start_time + (1 - completed_fraction) * expected_seconds

    def get_remaining_seconds(self) -> float:
        """Return the expected time to the end of the run."""
        now = time.monotonic()
        later_seconds = _MIN_LATER_PHASE_FRACTION * (now - self._start_time)
        return max(self._expected_end_time - now, self.phase_seconds + later_seconds)

    def advance(self) -> float:
        """Count the time since the last call as completed work, and return the completed fraction."""
        previous_time, self._update_time = self._update_time, time.monotonic()
        if seconds := self._update_time - previous_time:
            share = seconds / (seconds + self.get_remaining_seconds())
            self.completed_fraction += (1 - self.completed_fraction) * share
        return self.completed_fraction


class Progress:
    """A progress reporter with no output."""

    is_visible = False
    _forecast: RunForecast | None = None

    @contextmanager
    def follow_forecast(self, forecast: RunForecast | None) -> Iterator[None]:
        """Report the whole run's progress by any `forecast` during the block."""
        self._forecast = forecast
        try:
            yield
        finally:
            self._forecast = None

    def advance_run(self, task_fraction: float) -> float:
        """Return the run's completed fraction: by the forecast, or else its tasks' `task_fraction`."""
        return self._forecast.advance() if self._forecast else task_fraction

    @contextmanager
    def open_bar(self, label: str, initial_fraction: float) -> Iterator[Callable[[float], None]]:
        """Yield a callback that takes the completed fraction of phase `label`, from `initial_fraction`."""
        start_time = time.monotonic()

        def update_bar(fraction: float) -> None:
            if fraction <= initial_fraction:
                return
            fraction, run_status = min(fraction, 1), ""
            seconds = (
                (time.monotonic() - start_time) * (1 - fraction) / max(fraction - initial_fraction, 1e-12)
            )
            if forecast := self._forecast:
                forecast.phase_seconds = seconds
                run_seconds = forecast.get_remaining_seconds()
                run_status = f". The run: {_format_status(forecast.completed_fraction, run_seconds)}"
            display(fraction, _format_status(fraction, seconds) + run_status)

        with self._open_display(label, initial_fraction) as display:
            yield update_bar

    @contextmanager
    def _open_display(self, label: str, initial_fraction: float) -> Iterator[Callable[[float, str], None]]:
        """Yield a callback that shows a completed fraction and its description."""
        yield lambda *_: None


class ConsoleProgress(Progress):
    """Draws a bar if stderr is a terminal, and otherwise logs periodic status messages."""

    is_visible = True

    @contextmanager
    def _open_display(self, label: str, initial_fraction: float) -> Iterator[Callable[[float, str], None]]:
        if not _is_stderr_terminal():
            yield _create_log_callback(label)
            return
        from tqdm import tqdm

        def draw_bar(fraction: float, status: str) -> None:
            bar.set_description_str(f"{label}: {status}", refresh=False)
            bar.update(fraction - bar.n)

        with tqdm(
            desc=label,
            total=1,
            initial=initial_fraction,
            bar_format="|{bar:10}| {desc}",
            leave=False,
            miniters=0,
            delay=_BAR_DELAY_SECONDS,
        ) as bar:
            yield draw_bar


def _is_stderr_terminal() -> bool:
    with suppress(ValueError):  # raised by a closed stream
        return sys.stderr is not None and sys.stderr.isatty()
    return False


def _create_log_callback(label: str) -> Callable[[float, str], None]:
    start_time = time.monotonic()
    next_log_time = start_time + _FIRST_LOG_DELAY_SECONDS

    def log_progress(fraction: float, status: str) -> None:
        nonlocal next_log_time
        now = time.monotonic()
        if now >= next_log_time and fraction < 1:
            logger.info("%s: %s", label, status)
            # The interval grows with the elapsed time, so that a run of days writes a short log.
            elapsed = now - start_time
            next_log_time = now + max(min(2 * elapsed, _LOG_INTERVAL_SECONDS), elapsed / 10)

    return log_progress


def _format_status(fraction: float, remaining_seconds: float) -> str:
    return f"{fraction:.0%}, about {format_duration(remaining_seconds)} left"


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that gives a value of at least 2."""
    for unit, unit_seconds in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
