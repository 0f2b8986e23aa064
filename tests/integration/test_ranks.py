"""Runs under a real launcher."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from islands.runfile.storage import read_run
from jobs.benchmarks.interruptions import diff_run_files
from tests.support.polygenic import TRAIN, write_samples
from tests.support.runs import (
    INFREQUENT_CHECKPOINTS,
    build_run_args,
    get_error_line,
    start_until_evolution,
    write_study,
)


@pytest.mark.parametrize(
    ("method", "preset", "snp_count", "rank_count"),
    [
        ("gpnn", "default", 40, 2),
        ("genn", "default", 40, 3),
        ("gpnn", "classic", 5, 3),
        ("genn", "classic", 5, 2),
    ],
)
def test_result_is_invariant_to_rank_count(cli, mpirun, tmp_path, method, preset, snp_count, rank_count):
    study_path, flags = write_study(tmp_path, snp_count), ["--method", method, "--preset", preset]
    cli(*build_run_args(study_path, tmp_path / "1.h5", *flags))
    assert read_run(tmp_path / "1.h5").results.selected  # so the final search ran too
    stderr = mpirun(rank_count)(*build_run_args(study_path, tmp_path / "parallel.h5", *flags)).stderr
    assert f"on {rank_count} ranks" in stderr and ("Expected from here on" in stderr) == (preset == "default")
    assert not diff_run_files(tmp_path / "parallel.h5", tmp_path / "1.h5")


def test_polygenic_result_is_invariant_to_rank_count_and_kill(cli, mpirun, tmp_path, output_path):
    study_path, reference_path = write_samples(tmp_path / "study.bed", TRAIN), tmp_path / "reference.h5"
    cli(*build_run_args(study_path, reference_path, "--screen-order", 2))
    results = read_run(reference_path).results
    assert results.background and results.evidence.interactions[0]["significant"]
    args = build_run_args(study_path, output_path, "--screen-order", 2, "--checkpoint-every", 0)
    with start_until_evolution(mpirun(3), args, output_path):
        pass
    assert "Resuming" in mpirun(2)("resume", output_path, *INFREQUENT_CHECKPOINTS).stderr
    assert not diff_run_files(output_path, reference_path)


def test_more_ranks_than_cores_and_demes(cli, mpirun, tmp_path):
    study_path = write_study(tmp_path, 30, trait_type="quantitative", heritability=0.4, exposures=2)
    flags = ["--demes", 2, "--folds", 2, "--inputs", study_path.with_suffix(".inputs")]
    cli(*build_run_args(study_path, tmp_path / "1.h5", *flags, generations=8))
    mpirun(5)(*build_run_args(study_path, tmp_path / "5.h5", *flags, generations=8))
    assert not diff_run_files(tmp_path / "5.h5", tmp_path / "1.h5")


def truncate_bed(study_path):
    study_path.write_bytes(study_path.read_bytes()[:-10])
    return [], "study.bed"


def use_unmatched_ids(study_path):
    study_path.with_name("other.tsv").write_text("IID\ty\nx\t0\ny\t1\n")
    return ["--pheno", study_path.with_name("other.tsv")], "ID"


def make_trait_constant(study_path):
    fam = study_path.with_suffix(".fam")
    fam.write_text(re.sub(r"\d$", "2", fam.read_text(), flags=re.MULTILINE))
    return [], "must vary"


def use_too_few_cases(study_path):
    write_study(study_path.parent, people=100, cases=4)
    return ["--folds", 5], "too few for 5 folds"


def exceed_network_limit(study_path):
    return ["--population", 1_000_000, "--demes", 100], "limit"


def request_too_many_pcs(study_path):
    return ["--pcs", 50], "--pcs is 50"


def use_oversized_grammar(study_path):
    study_path.with_name("wide.bnf").write_text("<net> ::= sum(variable, variable, variable, variable)")
    return [
        "--method",
        "genn",
        "--grammar",
        study_path.with_name("wide.bnf"),
        "--max-nodes",
        4,
    ], "--max-nodes 4"


def use_unknown_flag(study_path):
    return ["--generatoins", 5], "--generatoins"


@pytest.mark.parametrize(
    "prepare_invalid_input",
    [
        truncate_bed,
        use_unmatched_ids,
        make_trait_constant,
        use_too_few_cases,
        exceed_network_limit,
        request_too_many_pcs,
        use_oversized_grammar,
        use_unknown_flag,
    ],
)
def test_invalid_input_prints_one_line_and_leaves_no_file(mpirun, output_path, prepare_invalid_input):
    study_path = write_study(output_path.parent)
    flags, cause = prepare_invalid_input(study_path)
    result = mpirun(2)(*build_run_args(study_path, output_path, *flags), status=None, timeout=60)
    assert result.returncode in (1, 2) and cause in get_error_line(result.stderr)
    assert not list(output_path.parent.glob("run.h5*"))


@pytest.mark.parametrize("launcher", ["Open MPI", "MPICH"])
def test_mismatched_launcher_is_rejected(mpirun, program, monkeypatch, study_path, output_path, launcher):
    open_mpi = f"{program('mpirun.openmpi')} --allow-run-as-root --oversubscribe"
    monkeypatch.setenv("ISLANDS_MPIRUN", open_mpi if launcher == "Open MPI" else "")
    library = "libmpi.so.40" if launcher == "MPICH" else str(Path(sys.prefix, "lib/libmpi.so.12"))
    result = mpirun(2)(*build_run_args(study_path, output_path), env={"MPI4PY_LIBMPI": library}, status=1)
    assert "MPI_COMM_WORLD has size 1" in get_error_line(result.stderr)
    assert not output_path.exists()


def test_missing_mpi_library_allows_only_one_process(cli, mpirun, study_path, output_path):
    missing_library_env = {"MPI4PY_LIBMPI": str(output_path.with_name("libmpi.so"))}
    assert "no MPI library" in get_error_line(
        mpirun(2)(*build_run_args(study_path, output_path), env=missing_library_env, status=1).stderr
    )
    mpirun(1)(*build_run_args(study_path, output_path), env=missing_library_env)
    assert read_run(output_path).results


def test_cold_cache_compiles_each_kernel_once(mpirun, tmp_path):
    """The study has what the precompilation study lacks: a quantitative trait, covariates and exposures."""
    study_path = write_study(tmp_path, 250, trait_type="quantitative", heritability=0.4, exposures=3)
    table, cold_cache_env = (
        study_path.with_suffix(".inputs"),
        {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"},
    )
    exposure_name, covariate_name, _ = table.read_text().split("\n", 1)[0].split()[-3:]
    flags = [
        "--inputs",
        table,
        "--input-name",
        exposure_name,
        "--covar",
        table,
        "--covar-name",
        covariate_name,
    ]
    result = mpirun(2)(
        *build_run_args(study_path, tmp_path / "run.h5", *flags, generations=3),
        env=cold_cache_env,
        timeout=900,
    )
    save_counts = Counter(re.findall(r"data saved to '([^']*)'", result.stdout))
    assert set(save_counts.values()) == {1} and len(save_counts) == len(list(tmp_path.rglob("*.nbc")))
    assert result.stderr.count("Compiling") == 1
