"""Stop signals during a long computation, and during exit, when the batch script repeats SIGUSR1."""

import signal
import subprocess
import sys
import time

from islands.parallel.signals import EXIT_INTERRUPTED

EXIT_SCRIPT = """
from islands.parallel.signals import EXIT_INTERRUPTED, install_stop_handlers
install_stop_handlers()
print(flush=True)
import numba  # as in a run, so that the exit is slow
raise SystemExit(EXIT_INTERRUPTED)
"""
# Item 1 ends only by an abort. The first rank completes item 0 in the same batch.
ABORT_SCRIPT = """
import os, signal
import numpy as np
from islands.cli.ranks import open_parallel_session
from islands.parallel import signals
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.task_map import map_items

def compute_item(index):
    if index == 1:
        signals._ABORT_DELAY_SECONDS = 0.01
        os.kill(os.getpid(), signal.SIGUSR1)
        while True:
            try:
                sum(range(1000))
            except Exception:
                pass
    return {"value": np.array(index)}

with open_parallel_session() as (comm, _):
    saved_states = {}
    checkpoints = CheckpointManager(comm, save=lambda states, _: saved_states.update(states))
    try:
        map_items(checkpoints.create_task("items"), "", 2, compute_item)
    except signals.RunInterrupted:
        signals._ABORT_DELAY_SECONDS = 60
        task = CheckpointManager(comm, states=saved_states, stoppable=False).create_task("items")
        items = map_items(task, "", 2, lambda index: {"value": np.array(10 + index)})
        comm.run_on_root(lambda: print([int(item["value"]) for item in items]))
"""


def test_long_item_is_aborted_and_completed_items_are_saved(mpirun):
    assert mpirun(2).run_python("-c", ABORT_SCRIPT).stdout == "[0, 11]\n"


def test_sigusr1_during_exit_preserves_status():
    with subprocess.Popen([sys.executable, "-c", EXIT_SCRIPT], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        while process.poll() is None:
            process.send_signal(signal.SIGUSR1)
            time.sleep(0.001)
    assert process.returncode == EXIT_INTERRUPTED
