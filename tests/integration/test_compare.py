"""End-to-end tests of `islands compare`."""

import shutil

import pytest

from islands.config.comparison import ComparisonConfig
from islands.parallel import signals
from islands.parallel.communicator import Communicator
from islands.parallel.signals import RunInterrupted
from islands.progress import Progress
from islands.runfile.storage import read_checkpoint, read_run
from islands.simulate import Simulation, simulate
from islands.workflows import comparison as workflow


@pytest.fixture(scope="module")
def finished_run(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    simulate(Simulation(model="xor", people=400, snps=8)).write(directory / "xor")
    cli("run", directory / "xor.bed", "--folds", 4, "--seed", 3, "--out", directory / "run.h5")
    return directory / "run.h5"


@pytest.fixture
def run_path(finished_run, tmp_path):
    return shutil.copy(finished_run, tmp_path / "run.h5")


def test_results_are_printed_stored_and_extended(cli, run_path):
    original_results = read_run(run_path).results
    stdout = cli("compare", run_path, "--methods", "BackProp,mdr").stdout
    assert "Back-propagation" in stdout and "contribution values" in stdout
    cli("compare", run_path, "--methods", "default")
    updated_run = read_run(run_path)
    comparison = updated_run.comparison
    assert comparison.method == ["run", "default", "backprop", "mdr"]
    assert updated_run.results.formula == original_results.formula
    assert (
        comparison.heldout[0] == comparison.heldout[1] == original_results.heldout
    )  # so the folds are the run's own
    assert comparison.intervals[0] == comparison.intervals[1]
    assert (
        sorted(comparison.named[3])
        == sorted(original_results.selected)
        == sorted(list(comparison.importance[2])[:2])
    )
    for heldout, intervals in zip(comparison.heldout, comparison.intervals, strict=True):
        assert 0.5 < intervals["auc"][0] < heldout["auc"] < intervals["auc"][1]
    assert f"{comparison.heldout[3]['auc']:.3f}" in stdout


def test_interrupted_comparison_repeats_no_finished_method(run_path, monkeypatch):
    started_names, run_method = [], workflow.run_method

    def run_or_stop(name, context):
        started_names.append(name)
        if len(started_names) == 2:
            monkeypatch.setattr(signals, "_signal_times", [0.0])
            raise RunInterrupted
        return run_method(name, context)

    def compare_methods():
        config = ComparisonConfig(methods=("mdr", "stepwise"))
        return workflow.compare_methods(run_path, config, Communicator(), Progress())

    monkeypatch.setattr(workflow, "run_method", run_or_stop)
    with pytest.raises(RunInterrupted):
        compare_methods()
    signals._signal_times.clear()
    assert set(compare_methods().method) == {"run", "mdr", "stepwise"}
    assert len(started_names) == 3 and started_names[1] == started_names[2]
    assert not read_checkpoint(run_path).states


def test_results_are_independent_of_rank_count(cli, mpirun, run_path):
    def run_comparison(launcher):
        stdout = launcher("compare", run_path, "--methods", "mdr,gp,default").stdout
        assert stdout.count("Selected inputs") == 1
        return vars(read_run(run_path).comparison) | {"seconds": None}

    assert run_comparison(mpirun(2)) == run_comparison(cli)


def test_unknown_method_gives_one_line_error(cli, run_path):
    (line,) = cli("compare", run_path, "--methods", "forrest", status=1).stderr.splitlines()
    assert 'did you mean "forest"' in line


def test_changed_study_is_rejected(cli, finished_run, run_path):
    fam_path = finished_run.with_name("xor.fam")
    text = fam_path.read_text()
    try:
        fam_path.write_text(text.replace("person1", "someone1"))
        assert "has changed" in cli("compare", run_path, "--methods", "mdr", status=1).stderr
    finally:
        fam_path.write_text(text)
    assert read_run(run_path).comparison is None


def test_covariate_only_model_has_row(cli, tmp_path):
    simulate(Simulation(model="xor", people=200, snps=4, exposures=1)).write(tmp_path / "s")
    cli("run", "s.bed", "--covar", "s.inputs", "--folds", 3, "--seed", 1, "--out", "s.h5", cwd=tmp_path)
    assert "Covariates alone" in cli("compare", "s.h5", "--methods", "mdr", cwd=tmp_path).stdout
    run = read_run(tmp_path / "s.h5")
    assert run.comparison.method == ["run", "covariates", "mdr"]
    assert run.comparison.heldout[1] == run.results.covariates_alone
