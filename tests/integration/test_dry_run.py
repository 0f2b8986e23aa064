"""`islands run --dry-run`. The times themselves depend on the machine, so they are not tested."""

import numpy as np
import pytest

import islands
from islands.simulate import Simulation, simulate


def test_dry_run_prints_the_estimate_and_writes_nothing(cli, tmp_path):
    simulate(Simulation(model="xor", snps=30, people=400)).write(tmp_path / "study")
    output = cli("run", tmp_path / "study.bed", "--dry-run", "--out", tmp_path / "run.h5").stdout
    assert "0.3 GB on 1 core" in output and not list(tmp_path.glob("run*"))


def test_estimate_follows_the_settings():
    calls = np.random.default_rng(0).integers(3, size=(300, 40))
    study = islands.load_arrays(calls, np.arange(300) % 2)
    assert islands.estimate_run(study, screen_order=0).screen_seconds == 0
    plain, adjusted = islands.estimate_run(study), islands.estimate_run(study, pcs=2)
    assert adjusted.is_polygenic and not plain.is_polygenic and adjusted.memory_bytes > plain.memory_bytes
    with pytest.raises(islands.IslandsError, match="--preset classic"):
        islands.estimate_run(study, preset="classic")


def test_run_states_no_cpu_time_for_a_screen_on_a_gpu(monkeypatch, capsys):
    monkeypatch.setattr("islands.workflows.cost_estimate._MIN_GPU_SCREEN_SECONDS", -1)
    monkeypatch.setattr("islands.screen.devices.Devices.has_gpu", lambda _: True)
    study = islands.load_arrays(np.random.default_rng(0).integers(3, size=(100, 5)), np.arange(100) % 2)
    islands.run(study, verbose=True, folds=2, generations=1, population=50)
    assert "Expected, besides the screen on the GPU" in capsys.readouterr().err
