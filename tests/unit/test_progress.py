"""The stderr handler for status messages."""

import errno
import io
import logging
import sys
from types import SimpleNamespace

import pytest

from islands import progress as progress_module
from islands.progress import RunForecast, log_to_stderr, open_console

logger = logging.getLogger("islands.example")


class FullStream(io.StringIO):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


def create_closed_stream():
    stream = io.StringIO()
    stream.close()
    return stream


def test_nested_blocks_write_each_message_once(capsys):
    with log_to_stderr():
        with log_to_stderr():
            logger.info("inner")
        logger.info("outer")
    logger.warning("after")
    assert capsys.readouterr().err == "inner\nouter\n"


def test_logger_config_is_restored_after_exception():
    package_logger = logging.getLogger("islands")
    before = package_logger.level, package_logger.propagate, list(package_logger.handlers)
    with pytest.raises(KeyError), log_to_stderr():
        raise KeyError
    assert (package_logger.level, package_logger.propagate, package_logger.handlers) == before


@pytest.mark.parametrize(
    "stream", [FullStream(), create_closed_stream(), None], ids=["full", "closed", "absent"]
)
def test_unwritable_stderr_raises_nothing(monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with open_console(enabled=True) as progress, progress.open_bar("Evolving", 0) as update_bar:
            logger.info("message")
            update_bar(0.5)


@pytest.mark.parametrize(
    ("expected_seconds", "initial_fraction", "run_status"),
    [(400, 0.0, "12%, about 6 min"), (800, 0.5, "56%, about 6 min"), (10, 0.0, "48%, about 55 s")],
    ids=["as expected", "resumed", "slower than expected"],
)
def test_lines_follow_the_forecast(monkeypatch, capsys, expected_seconds, initial_fraction, run_status):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress_module, "time", clock)
    monkeypatch.setattr(progress_module, "_FIRST_LOG_DELAY_SECONDS", 50)
    fractions = [initial_fraction]
    with (
        open_console(enabled=True) as progress,
        progress.follow_forecast(RunForecast(expected_seconds, initial_fraction)),
        progress.open_bar("Screening", 0) as update_bar,
    ):
        for step in range(1, 51):
            clock.now = step
            update_bar(step / 100)
            fractions.append(progress.advance_run(0.9))
    assert capsys.readouterr().err == f"Screening: 50%, about 50 s left. The run: {run_status} left\n"
    assert fractions == sorted(set(fractions)) and progress.advance_run(0.9) == 0.9
