"""Signal handlers that request a stop at the next checkpoint, and abort a computation that delays it."""

import atexit
import signal
import time
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from math import inf
from types import FrameType
from typing import TypeVar

Value = TypeVar("Value")

EXIT_INTERRUPTED = 75  # EX_TEMPFAIL: the run can be resumed
_SIGNAL_DEBOUNCE_SECONDS = 1.0  # a launcher may forward a SIGINT that the terminal has already delivered
_ABORT_DELAY_SECONDS, _ABORT_POLL_SECONDS = 2.0, 0.1
_MIN_ABORTED_CALL_SECONDS = 0.3  # bookkeeping, such as listing the saved tasks, is never aborted

_signal_times: list[float] = []
# When the outermost `call_abortably` started. It is infinite in `call_to_completion`.
_call_start_time: ContextVar[float | None] = ContextVar("call_start_time", default=None)


class RunInterrupted(Exception):
    """Raised on all ranks after a stop request, once any checkpoint is written."""


class _Abort(BaseException):
    """Like KeyboardInterrupt, it passes the handlers that translate a library's exceptions."""


def install_stop_handlers() -> None:
    """Make SIGINT, SIGTERM and SIGUSR1 request a stop. A later SIGINT terminates the process at once."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(signal_number, _handle_stop_signal)
    # Python resets its handlers during exit, when a repeated SIGUSR1 would replace the exit status.
    atexit.register(signal.signal, signal.SIGUSR1, signal.SIG_IGN)


def is_stop_requested() -> bool:
    """Return whether this process has received a stop signal."""
    return bool(_signal_times)


def call_abortably(function: Callable[[], Value]) -> Value:
    """Return the result of `function`, or raise RunInterrupted if it still runs 2 s after a stop request.

    It may be aborted between any two bytecodes, so it must not communicate with other ranks.
    """
    if _call_start_time.get() is not None:
        return function()
    try:
        return _call_in_context(function, time.monotonic())
    except _Abort:
        raise RunInterrupted("stopped") from None


def call_to_completion(function: Callable[[], Value]) -> Value:
    """Return the result of `function`, which is not aborted even within `call_abortably`."""
    return _call_in_context(function, inf)


def _call_in_context(function: Callable[[], Value], start_time: float) -> Value:
    context = copy_context()
    context.run(_call_start_time.set, start_time)
    return context.run(function)


def _abort_overdue_call(_signal_number: int, _frame: FrameType | None) -> None:
    start_time = _call_start_time.get()
    if start_time is None:
        return
    if time.monotonic() > max(
        start_time + _MIN_ABORTED_CALL_SECONDS, _signal_times[0] + _ABORT_DELAY_SECONDS
    ):
        _call_start_time.set(time.monotonic())  # so that its clean-up code has time to run
        raise _Abort


def _handle_stop_signal(signal_number: int, _frame: FrameType | None) -> None:
    _signal_times.append(time.monotonic())
    if len(_signal_times) == 1:
        signal.signal(signal.SIGALRM, _abort_overdue_call)
        signal.setitimer(signal.ITIMER_REAL, _ABORT_DELAY_SECONDS, _ABORT_POLL_SECONDS)
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
    if signal_number == signal.SIGINT and _signal_times[-1] - _signal_times[0] > _SIGNAL_DEBOUNCE_SECONDS:
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)
