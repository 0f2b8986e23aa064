"""A scan that is stopped after its screen, and repeated."""

import pytest

import islands
from islands.parallel.signals import RunInterrupted
from islands.workflows import scan
from tests.support.runs import write_study


@pytest.mark.parametrize("change", ["nothing", "setting", "study", "checkpoint"])
def test_scan_resumes_only_an_intact_checkpoint_of_the_same_job(tmp_path, monkeypatch, capsys, change):
    study_path, checkpoint_path = write_study(tmp_path, 30), tmp_path / "sets.tsv.checkpoint"
    settings = {"out": tmp_path / "sets.tsv", "top": 3}

    def abort_ranking(*_):
        raise RunInterrupted

    with monkeypatch.context() as patch, pytest.raises(RunInterrupted, match="repeat the command"):
        patch.setattr(scan, "_rank_sets", abort_ranking)
        islands.scan(study_path, **settings)
    if change == "setting":
        settings["order"] = 3
    elif change == "study":
        write_study(tmp_path, 30, seed=77)
    elif change == "checkpoint":
        checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:-100])
    expected = islands.scan(study_path, **settings | {"out": None})
    if change == "nothing":
        monkeypatch.setattr("islands.screen.driver.Screen._find_top_sets", lambda *_, **__: pytest.fail())
    assert islands.scan(study_path, verbose=True, **settings).equals(expected)
    assert ("Resuming" if change == "nothing" else "Restarting") in capsys.readouterr().err
    assert not list(tmp_path.glob("sets.tsv.*"))
