"""Stopping, killing and resuming runs from the command line."""

import json
import os
import shutil
import signal

import pytest

from islands.parallel.signals import EXIT_INTERRUPTED
from islands.runfile.storage import read_run
from jobs.benchmarks.interruptions import diff_run_files, get_run_phase, wait_until
from tests.support.launcher import REPOSITORY_ROOT
from tests.support.runs import (
    INFREQUENT_CHECKPOINTS,
    build_long_run_args,
    build_run_args,
    build_slow_run_args,
    get_error_line,
    get_root_process,
    list_rank_processes,
    start_until_evolution,
)

SIGNALS = [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT]
IS_OPEN_MPI = "openmpi" in os.environ.get("ISLANDS_MPIRUN", "")


@pytest.fixture(scope="module")
def killed_run_directory(cli, study_path, tmp_path_factory):
    """The directory of a killed run that was started with relative paths."""
    output_path = tmp_path_factory.mktemp("killed") / "run.h5"
    with start_until_evolution(
        cli, build_slow_run_args(study_path.name, output_path), output_path, cwd=study_path.parent
    ):
        pass
    assert output_path.with_name("run.h5.claim").exists()
    return output_path.parent


@pytest.fixture
def killed_run(killed_run_directory, tmp_path):
    return shutil.copytree(killed_run_directory, tmp_path / "killed") / "run.h5"


def test_killed_runs_resume_on_other_rank_counts(cli, mpirun):
    launcher_args = ["--mpirun", os.environ["ISLANDS_MPIRUN"]] if "ISLANDS_MPIRUN" in os.environ else []
    args = ["-m", "jobs.benchmarks.kill_and_resume", "--runs", 4, *launcher_args]
    report = cli.run_python(*args, cwd=REPOSITORY_ROOT, timeout=600).stdout
    assert "4 of 4 equal the undisturbed run" in report


def test_repeated_run_command_resumes(cli, study_path, killed_run, reference_run):
    assert (
        "Resuming from the checkpoint"
        in cli(*build_slow_run_args(study_path, killed_run, *INFREQUENT_CHECKPOINTS)).stderr
    )
    assert not diff_run_files(killed_run, reference_run)
    assert [path.name for path in killed_run.parent.iterdir()] == ["run.h5"]


def test_resume_from_other_directory(cli, killed_run, reference_run):
    cli("resume", "killed/run.h5", *INFREQUENT_CHECKPOINTS, cwd=killed_run.parent.parent)
    assert not diff_run_files(killed_run, reference_run)


def test_diff_detects_different_runs(cli, study_path, reference_run, tmp_path):
    cli(*build_slow_run_args(study_path, tmp_path / "run.h5", *INFREQUENT_CHECKPOINTS, "--seed", 2))
    assert {"people/fold", "evolution/fitness"} <= set(diff_run_files(tmp_path / "run.h5", reference_run))


def test_resume_reuses_stored_seed_and_demes(cli, mpirun, study_path, tmp_path):
    output_path = tmp_path / "run.h5"
    command = [
        "run",
        study_path,
        "--population",
        20,
        "--generations",
        1000,
        "--folds",
        2,
        "--out",
        output_path,
    ]
    with start_until_evolution(mpirun(2), [*command, "--checkpoint-every", 0], output_path):
        seed = read_run(output_path).setup.settings["seed"]
    assert f"--demes 2 --seed {seed}" in cli(*command).stdout


def test_changed_setting_is_rejected(cli, study_path, killed_run):
    before = killed_run.read_bytes()
    error_line = get_error_line(
        cli(*build_slow_run_args(study_path, killed_run, "--method", "genn"), status=1).stderr
    )
    assert "--method was gpnn" in error_line
    assert killed_run.read_bytes() == before


def test_changed_input_file_is_rejected(cli, study_path, killed_run):
    original_bytes = study_path.read_bytes()
    study_path.write_bytes(original_bytes[:-1] + bytes([original_bytes[-1] ^ 3]))
    try:
        assert "study.bed has changed" in get_error_line(cli("resume", killed_run, status=1).stderr)
    finally:
        study_path.write_bytes(original_bytes)


def test_finished_run_requires_overwrite(cli, study_path, reference_run, tmp_path):
    output_path = shutil.copy(reference_run, tmp_path / "run.h5")
    assert "holds a finished run" in get_error_line(
        cli(*build_run_args(study_path, output_path), status=1).stderr
    )
    assert output_path.read_bytes() == reference_run.read_bytes()
    cli(*build_run_args(study_path, output_path, "--overwrite"))
    assert read_run(output_path).setup.settings["generations"] == 30


def test_active_run_is_readable_but_locked(cli, study_path, tmp_path):
    output_path = tmp_path / "run.h5"
    command = build_long_run_args(study_path, output_path, "--checkpoint-every", 0.5)
    with start_until_evolution(cli, command, output_path) as process:
        summary = json.loads(cli("summary", output_path, "--json").stdout)
        assert not summary["finished"] and 0 < summary["progress"] < 1
        assert f"active run (process {process.pid}" in get_error_line(
            cli(*command, "--overwrite", status=1).stderr
        )
        assert process.poll() is None and get_root_process(output_path).pid == process.pid


def test_run_with_lost_lock_does_not_write(cli, study_path, reference_run, tmp_path):
    output_path = tmp_path / "run.h5"
    with start_until_evolution(
        cli, build_long_run_args(study_path, output_path, "--checkpoint-every", 1), output_path
    ) as process:
        process.send_signal(signal.SIGSTOP)
        output_path.with_name(
            "run.h5.claim"
        ).unlink()  # as a run on another node would, when the lock expires
        shutil.copy(reference_run, output_path)
        process.send_signal(signal.SIGCONT)
        assert "so this run exits" in get_error_line(process.communicate(timeout=60)[1])
    assert output_path.read_bytes() == reference_run.read_bytes()


def run_and_signal(launcher, study_path, output_path, signal_number):
    """Send `signal_number` before the first periodic checkpoint. Return the exit status and stderr."""
    with launcher.start(*build_long_run_args(study_path, output_path)) as process:
        assert any(line.startswith("Evolving: 0%, about") for line in process.stderr)
        assert get_run_phase(output_path) == "start"
        process.send_signal(signal_number)
        stderr = process.communicate(timeout=60)[1]
    assert get_run_phase(output_path) == "evolution"
    assert not output_path.with_name("run.h5.claim").exists()
    return process.returncode, stderr


def test_signal_writes_checkpoint(cli, study_path, tmp_path):
    status, stderr = run_and_signal(cli, study_path, tmp_path / "run.h5", signal.SIGINT)
    assert status == EXIT_INTERRUPTED and "stopped at a checkpoint" in get_error_line(stderr)


@pytest.mark.parametrize("signal_number", SIGNALS, ids=lambda signal_number: signal_number.name)
def test_signal_to_mpirun_writes_checkpoint(mpirun, study_path, tmp_path, signal_number):
    status, stderr = run_and_signal(mpirun(2), study_path, tmp_path / "run.h5", signal_number)
    if IS_OPEN_MPI and signal_number != signal.SIGUSR1:  # its mpirun forwards neither status nor stderr
        assert status != 0
    else:
        assert status == EXIT_INTERRUPTED and "stopped at a checkpoint" in get_error_line(stderr)


def test_signal_to_one_rank_stops_all(cli, mpirun, study_path, reference_run, tmp_path):
    output_path = tmp_path / "run.h5"
    with start_until_evolution(
        mpirun(3), build_slow_run_args(study_path, output_path), output_path
    ) as process:
        next(
            rank for rank in list_rank_processes(process) if rank != get_root_process(output_path)
        ).send_signal(signal.SIGUSR1)
        assert process.wait(60) == EXIT_INTERRUPTED
    cli("resume", output_path, *INFREQUENT_CHECKPOINTS)
    assert not diff_run_files(output_path, reference_run)


def test_second_sigint_terminates_immediately(cli, tmp_path):
    os.mkfifo(tmp_path / "job.toml")  # simulates a slow read
    with cli.start("run", tmp_path / "job.toml") as process, (tmp_path / "job.toml").open("w"):
        wait_until(lambda: process.send_signal(signal.SIGINT), process, 0.2)
    assert process.returncode == -signal.SIGINT
