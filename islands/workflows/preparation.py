"""The steps of a run that precede the search, which consecutive runs of different traits may share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from islands.config.job import Job
from islands.config.search import ResolvedSearchConfig
from islands.data.study import Study, Trait
from islands.io.file_cache import FileCache
from islands.methods.networks.context import SearchContext
from islands.methods.networks.cross_validation import open_search_context
from islands.parallel.checkpoint import Task
from islands.parallel.communicator import Communicator
from islands.parallel.signals import call_abortably
from islands.progress import Progress
from islands.runfile.schema import Setup
from islands.workflows.study_identity import compute_study_digest, read_verified_study

_NO_TRAIT = Trait("", "quantitative", np.empty(0))


class Preparation:
    """Prepares one run on the ranks of `comm`, all of which must call each method."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm

    def load_study(self, job: Job, stored_setup: Setup | None, progress: Progress | None = None) -> Study:
        """Read the study of `job`, which must have the data of any `stored_setup`, updating `progress`."""
        return self._comm.share_persistently(lambda: read_verified_study(job, stored_setup, progress))

    def open_context(
        self,
        task: Task,
        study: Study,
        search: ResolvedSearchConfig,
        grammar: str,
        known_sets: Sequence[tuple[int, ...]],
        device: str,
    ) -> AbstractContextManager[SearchContext]:
        """As `open_search_context`, for the `study` that was loaded last."""
        return open_search_context(task, study, search, grammar, known_sets, device)


class SharedPreparation(Preparation):
    """Reads the files once, through `file_cache`. While consecutive traits have the same samples and inputs,
    they also share the imputation, LD, principal components and kinship, which `stack` keeps in memory."""

    def __init__(self, comm: Communicator, file_cache: FileCache, stack: ExitStack) -> None:
        super().__init__(comm)
        self._file_cache, self._stack = file_cache, stack
        self._input_digest = ""
        self._study: Study | None = None
        self._context: SearchContext | None = None

    def load_study(self, job: Job, stored_setup: Setup | None, progress: Progress | None = None) -> Study:
        comm = self._comm
        read = partial(read_verified_study, job, stored_setup, progress, self._file_cache)
        studies = comm.run_on_root(lambda: [call_abortably(read)]) or []
        digest, own_fields = comm.broadcast_from_root(lambda: _split_study(studies[0]))
        if self._study is None or digest != self._input_digest:
            self._context = self._study = None
            self._stack.close()
            self._study, self._input_digest = (
                self._stack.enter_context(comm.share_on_node(studies.pop)),
                digest,
            )
        return replace(self._study, **own_fields)

    @contextmanager
    def open_context(
        self,
        task: Task,
        study: Study,
        search: ResolvedSearchConfig,
        grammar: str,
        known_sets: Sequence[tuple[int, ...]],
        device: str,
    ) -> Iterator[SearchContext]:
        if self._context is None or self._context.settings != search:
            self._context = self._stack.enter_context(
                open_search_context(task, study, search, grammar, known_sets, device)
            )
        # Every run checkpoints the components, as `open_search_context` does for the first.
        design = self._context.adjustment_design
        state = task.create_subtask("ancestry", 0, 1).run_cached(lambda _: {"components": design.components})
        yield replace(
            self._context, study=study, adjustment_design=replace(design, components=state["components"])
        )


def _split_study(study: Study) -> tuple[str, dict[str, Any]]:
    """Return the digest of all data but the trait, and all fields but the candidates, which are large."""
    names = (field.name for field in fields(study) if field.name not in ("genotypes", "non_genetic_inputs"))
    return compute_study_digest(replace(study, trait=_NO_TRAIT)), {
        name: getattr(study, name) for name in names
    }
