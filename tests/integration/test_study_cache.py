"""A study too large for memory, whose genotypes are kept in files. The size threshold is lowered to 0."""

import dataclasses
import pickle

import numpy as np
import pytest

import islands
from islands.config.inputs import InputConfig
from islands.data import mapped_array
from islands.io import read_study
from islands.io.genotypes import base
from islands.io.study_cache import StudyCache
from islands.methods.networks.conditioning import FoldConditioner
from islands.parallel import shared_array
from islands.parallel.signals import RunInterrupted
from islands.workflows import study_identity
from islands.workflows.study_identity import compute_study_digest
from jobs.benchmarks.interruptions import diff_run_files
from tests.support.runs import build_run_args, write_study
from tests.support.study_files import CALLS, IDS, STATUS, write_table, write_vcf

SETTINGS = {"demes": 6, "population": 40, "migrate_every": 7, "folds": 3, "seed": 1, "generations": 30}
SMALL_BLOCKS_SCRIPT = """
import sys
from islands.cli import main
from islands.data import mapped_array
from islands.parallel import shared_array
mapped_array.MAX_BUFFER_BYTES, shared_array._BLOCK_BYTES = 0, 1000
sys.exit(main())
"""


@pytest.fixture(scope="module")
def reference_path(tmp_path_factory):
    """A run whose genotypes are in memory. Its study is beside it."""
    study_path = write_study(tmp_path_factory.mktemp("reference"), 40, exposures=2)
    output_path = study_path.with_name("run.h5")
    islands.run(study_path, inputs=study_path.with_suffix(".inputs"), out=output_path, **SETTINGS)
    return output_path


@pytest.fixture
def interrupted_path(tmp_path, monkeypatch):
    """The run of `reference_path`, with a cache, aborted in its first fold."""
    monkeypatch.setattr(mapped_array, "MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr(shared_array, "_BLOCK_BYTES", 1000)
    study_path, output_path = write_study(tmp_path, 40, exposures=2), tmp_path / "run.h5"

    def abort_fold(_):
        raise RunInterrupted

    with monkeypatch.context() as patch, pytest.raises(RunInterrupted, match="at a checkpoint"):
        patch.setattr(FoldConditioner, "fit_additive_model", abort_fold)
        islands.run(study_path, inputs=study_path.with_suffix(".inputs"), out=output_path, **SETTINGS)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.cached-*")] == [0o600] * 2
    return output_path


def test_resuming_reads_no_input_and_deletes_the_cache(reference_path, interrupted_path, monkeypatch):
    monkeypatch.setattr(study_identity, "read_study", None)
    islands.resume(interrupted_path)
    assert not diff_run_files(interrupted_path, reference_path)
    assert not list(interrupted_path.parent.glob("run.h5.*"))


@pytest.mark.parametrize("content", ["calls", "study"])
def test_truncated_cache_is_replaced(reference_path, interrupted_path, content):
    path = StudyCache(interrupted_path).get_path(content)
    path.write_bytes(path.read_bytes()[:-200])
    islands.resume(interrupted_path)
    assert not diff_run_files(interrupted_path, reference_path)


def test_changed_input_is_rejected_despite_the_cache(interrupted_path):
    write_study(interrupted_path.parent, 40, exposures=2, seed=77)
    with pytest.raises(islands.IslandsError, match="has changed"):
        islands.resume(interrupted_path)
    assert not list(interrupted_path.parent.glob("*.cached-*"))


def test_result_is_equal_on_separate_nodes(reference_path, mpirun, tmp_path):
    study_path = reference_path.with_name("study.bed")
    args = build_run_args(study_path, tmp_path / "run.h5", "--inputs", study_path.with_suffix(".inputs"))
    mpirun(3).run_python("-c", SMALL_BLOCKS_SCRIPT, *args, env={"MPIR_CVAR_NUM_CLIQUES": "2"})
    assert not diff_run_files(tmp_path / "run.h5", reference_path)


def test_cache_restores_every_field_and_dosages_that_follow_calls(tmp_path, monkeypatch):
    dosages = np.vstack([CALLS[:2], abs(CALLS[2:] - 0.25)])
    write_vcf(tmp_path / "study.vcf", [[*map(str, row)] for row in dosages], "DS")
    write_table(tmp_path / "traits.tsv", IID=IDS, status=STATUS, site=["a", "b", "c", "d"] * 5 + ["e"] * 20)
    table_path, cache = tmp_path / "traits.tsv", StudyCache(tmp_path / "run.h5")
    config = InputConfig(tmp_path / "study.vcf", pheno=table_path, trait="status", covar_name=("site",))
    expected = read_study(config)
    monkeypatch.setattr(mapped_array, "MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr(base, "_MAX_VARIANTS_PER_BLOCK", 1)
    cache.save_study(read_study(config, study_cache=cache), "key")
    assert cache.load_study("other key") is None
    study = pickle.loads(pickle.dumps(cache.load_study("key")))
    assert study.genotypes.has_dosages and compute_study_digest(study) == compute_study_digest(expected)
    np.testing.assert_equal(
        *(
            dataclasses.asdict(dataclasses.replace(item, genotypes=item.variants))
            for item in (study, expected)
        )
    )
