"""Compiles the kernels on one rank per node, to avoid concurrent writes to Numba's cache."""

import logging

import numpy as np

from islands.config.search import SearchConfig
from islands.errors import IslandsError
from islands.io import load_study_from_arrays
from islands.kernels.cache_file import is_cache_ready, write_cache_marker
from islands.kernels.jit import CACHE_DIRECTORY
from islands.methods.networks.cross_validation import analyse_study, open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.parallel.signals import call_to_completion

logger = logging.getLogger(__name__)


def precompile_kernels(checkpoints: CheckpointManager, preset: str) -> None:
    """Compile the kernels of `preset` by analysing a minimal study. Collective over `checkpoints.comm`."""
    marker_path = CACHE_DIRECTORY / f"{preset}.ready"

    def compile_kernels() -> None:
        if is_cache_ready(marker_path):
            return
        logger.info("Compiling for this processor. It takes under a minute, and only the first time.")
        genotypes = np.random.default_rng(0).integers(3, size=(120, 4))
        study = load_study_from_arrays(genotypes, (genotypes[:, 0] + genotypes[:, 1]) % 2)
        settings = SearchConfig(
            preset=preset, folds=2, seed=0, demes=1, population=50, generations=2
        ).resolve(1)
        task = CheckpointManager(Communicator(), stoppable=False).create_task("precompile")
        try:
            with open_search_context(task, study, settings, read_grammar(None)) as context:
                analyse_study(task, context)
            write_cache_marker(marker_path)
        except OSError as error:  # typically a home directory at its quota
            raise IslandsError(
                f"cannot cache compiled code in {CACHE_DIRECTORY}: {error.strerror}; "
                "set NUMBA_CACHE_DIR to another directory"
            ) from None

    if checkpoints.comm.allreduce_max(not is_cache_ready(marker_path))[0]:
        checkpoints.comm.run_once_per_node(lambda: call_to_completion(compile_kernels))
