"""The choice of a device, without the `gpu` extra."""

import numpy as np
import pytest

import islands
from islands.errors import IslandsError
from islands.parallel.communicator import Communicator
from islands.runfile.schema import Run
from islands.runfile.storage import write_run
from islands.screen import devices
from tests.support.datasets import QUICK_SETTINGS


def test_each_card_goes_to_one_rank():
    two_shared_cards, bound_card = {0: "a", 1: "b"}, {0: "c"}
    cards_by_rank = [two_shared_cards] * 3 + [{}, bound_card, bound_card]
    assert devices.assign_cards(cards_by_rank) == [0, 1, None, None, 0, None]


def test_only_cuda_requires_the_extra(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    devices.Devices(Communicator(), "auto").check_setting()
    with pytest.raises(IslandsError, match=r"islands\[gpu\]"):
        devices.Devices(Communicator(), "cuda").check_setting()


def test_resume_and_permute_take_a_device(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    study = islands.load_arrays(np.random.default_rng(0).integers(3, size=(60, 3)), np.arange(60) % 2)
    analysis = islands.run(study, **QUICK_SETTINGS)
    write_run(tmp_path / "unfinished.h5", Run(analysis.stored.setup))
    with pytest.raises(IslandsError, match="--device is cuda"):
        analysis.permute(1, device="cuda")
    with pytest.raises(IslandsError, match="--device is cuda"):
        islands.resume(tmp_path / "unfinished.h5", study, device="cuda")
