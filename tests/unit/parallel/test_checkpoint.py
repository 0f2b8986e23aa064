"""Checkpoints and progress, within one process. A fake clock makes the timings deterministic."""

import copy
import dataclasses
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from islands import progress
from islands.config.search import SearchConfig
from islands.methods.networks.cross_validation import analyse_study, open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.parallel import checkpoint
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.screen.enumeration import SetEnumeration
from islands.simulate import Simulation, simulate


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (checkpoint, progress):
        monkeypatch.setattr(module, "time", clock)
    return clock


def run_with_checkpoints(checkpoints, study, **settings):
    defaults = {"folds": 3, "seed": 1, "demes": 2, "population": 60, "generations": 6, "migrate_every": 2}
    task = checkpoints.create_task("run")
    with open_search_context(
        task, study, SearchConfig(**defaults | settings).resolve(1), read_grammar(None)
    ) as context:
        return dataclasses.asdict(analyse_study(task, context))


@pytest.mark.parametrize("method", ["gpnn", "genn"])
@pytest.mark.parametrize(
    ("preset", "study"),
    [
        ("default", Simulation(model="xor", people=200, snps=20)),
        ("default", Simulation(model="xor", trait_type="quantitative", heritability=0.7, people=80, snps=70)),
        ("classic", Simulation(model="xor", people=200, snps=2)),
    ],
    ids=["shared screen", "screen per fold", "classic"],
)
def test_resume_from_any_checkpoint_gives_same_result(preset, study, method):
    study, saved = simulate(study).study(), []
    checkpoints = CheckpointManager(
        Communicator(), save=lambda *state: saved.append(copy.deepcopy(state)), save_interval=0
    )
    expected = run_with_checkpoints(checkpoints, study, preset=preset, method=method)
    fractions = [fraction for _, fraction in saved]
    assert fractions == sorted(fractions) and fractions[0] > 0 and fractions[-1] == pytest.approx(1)
    checkpoint_states = [states for states, _ in saved]
    if preset == "default":  # the two methods share the first, middle and last checkpoint of each task
        groups = [[*group] for _, group in groupby(checkpoint_states, set)]
        checkpoint_states = [
            group[index] for group in groups for index in sorted({0, len(group) // 2, len(group) - 1})
        ][["gpnn", "genn"].index(method) :: 2]
    for states in [{}, *checkpoint_states]:
        resumed = run_with_checkpoints(
            CheckpointManager(Communicator(), states=states), study, preset=preset, method=method
        )
        np.testing.assert_equal(resumed, expected)


def test_resume_within_a_generation_gives_same_result(monkeypatch):
    study, saved = simulate(Simulation(model="xor", people=200, snps=6)).study(), []
    settings = {"preset": "classic", "generations": 3}
    expected = run_with_checkpoints(CheckpointManager(Communicator()), study, **settings)
    monkeypatch.setattr("islands.methods.networks.context._SLOW_GENERATION_CALL_COUNT", 0)
    checkpoints = CheckpointManager(
        Communicator(), save=lambda states, _: saved.append(copy.deepcopy(states)), save_interval=0
    )
    np.testing.assert_equal(run_with_checkpoints(checkpoints, study, **settings), expected)
    for states in (saved[0], saved[7]):  # in generation 0, and before the last fold migrates
        resumed = run_with_checkpoints(CheckpointManager(Communicator(), states=states), study, **settings)
        np.testing.assert_equal(resumed, expected)


@pytest.mark.parametrize("interval", [1, 60])
@pytest.mark.parametrize("step_seconds", [(0.001, 0.3), (0.3, 0.01)], ids=["slower", "faster"])
def test_checkpoint_interval_is_bounded(clock, interval, step_seconds):
    save_times = [0.0]
    checkpoints = CheckpointManager(
        Communicator(),
        save=lambda *_: save_times.append(clock.now),
        save_interval=interval,
        _last_save_time=0,
    )
    for phase, seconds in enumerate(step_seconds):

        def advance_clock(start, stop, seconds=seconds):
            clock.now += (stop - start) * seconds

        checkpoints.create_task(f"phase {phase}").run_batches(
            "", round(4 * interval / seconds), advance_clock, dict
        )
    assert interval / 4 <= np.diff(save_times).min() and np.diff([*save_times, clock.now]).max() <= interval


def test_slow_saves_take_under_two_percent_of_the_time(clock):
    save_times = []

    def save_slowly(*_):
        save_times.append(clock.now)
        clock.now += 17

    def advance_clock(start, stop):
        clock.now += stop - start

    checkpoints = CheckpointManager(Communicator(), save=save_slowly, _last_save_time=0)
    checkpoints.create_task("").run_batches("", 10_000, advance_clock, dict)
    assert save_times[0] <= 60 and 0.01 < 17 * len(save_times) / clock.now < 0.02


@pytest.mark.parametrize("sample_count", [400, 80], ids=["shared screen", "screen per fold"])
def test_screen_logs_early_time_estimate(clock, monkeypatch, sample_count):
    messages, list_prefixes = [], SetEnumeration.list_prefixes

    def list_and_advance_clock(screen, batches):
        clock.now += 1200 * (
            screen.get_completed_fraction(batches.stop) - screen.get_completed_fraction(batches.start)
        )
        return list_prefixes(screen, batches)

    monkeypatch.setattr(SetEnumeration, "list_prefixes", list_and_advance_clock)
    monkeypatch.setattr(progress, "write_stderr", lambda line: messages.append((clock.now, line)))
    study = simulate(
        Simulation(model="null", trait_type="quantitative", people=sample_count, snps=3000)
    ).study()
    with progress.open_console(enabled=True) as reporter:
        run_with_checkpoints(CheckpointManager(Communicator(), reporter), study, screen_order=2, pcs=0)
    first_time, line = messages[0]
    assert first_time < clock.now / 10 and len(messages) > 5
    assert line.startswith("Screening pairs") and line.endswith(
        f"{progress.format_duration(clock.now - first_time)} left"
    )
