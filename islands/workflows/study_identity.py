"""Records which data a run analysed, and verifies that a study that is loaded later has the same data."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from islands import __version__
from islands.config.inputs import InputConfig
from islands.config.job import Job
from islands.data.genotype_store import split_variants
from islands.data.study import Columns, Study
from islands.errors import IslandsError
from islands.io import compute_digest, read_study
from islands.io.file_cache import FileCache
from islands.io.study_cache import StudyCache, compute_source_key
from islands.progress import Progress
from islands.runfile.schema import Setup

StudyReader = Callable[[InputConfig], Study]


def compute_study_digest(study: Study) -> str:
    """Compute the SHA-256 of all the data in `study` that affects a result."""
    tables, trait = (study.non_genetic_inputs, study.covariates), study.trait
    names = [
        np.asarray(array).tolist()
        for array in (study.ids, study.groups, study.sex, *vars(study.variants).values())
    ]
    metadata = names, [(table.names, table.levels) for table in tables], trait.name, trait.kind, trait.labels
    digest = hashlib.sha256(repr(metadata).encode())
    blocks = [*split_variants(study.variant_count, study.sample_count)]
    for array in chain(
        map(study.genotypes.read_block, blocks), [trait.values], (table.values for table in tables)
    ):
        digest.update(np.ravel(array).data)
    if study.genotypes.has_dosages:
        for block in blocks:
            digest.update(np.nan_to_num(study.genotypes.read_dosages(block), nan=-1).tobytes())
    return digest.hexdigest()


def describe_study(study: Study) -> dict[str, Any]:
    """Return the record of `study` that /setup/study stores."""
    return {
        "digest": compute_study_digest(study),
        "trait": study.trait.name,
        "covariates": list(study.covariates.names),
        "inputs": list(study.non_genetic_inputs.names),
    }


def read_verified_study(
    job: Job, setup: Setup | None, progress: Progress | None = None, file_cache: FileCache | None = None
) -> Study:
    """Read the study of `job`. With a stored `setup`, raise IslandsError unless it has that run's data.

    The data are compared as loaded, so a file may have been reformatted, or have gained a column.
    `progress` and `file_cache` are as for `read_study`. Without a `file_cache`, a large study is cached
    beside the job's run file.
    """
    if job.sources.genotypes is None:
        raise IslandsError("this run was given its study in Python, so only the Python API can continue it")
    if setup:
        _reject_changed_files({str(path): compute_digest(path) for path in job.search.paths}, setup)
    if file_cache:
        return _read_matching_study(
            job.sources, setup, partial(read_study, file_cache=file_cache, progress=progress)
        )
    return read_cached_study(job.sources, job.output.out, progress, setup)


def read_cached_study(
    sources: InputConfig, output_path: Path | None, progress: Progress | None, setup: Setup | None = None
) -> Study:
    """Read `sources` with `progress`, through the cache of any `output_path`, whose lock the caller holds.

    `setup` is as for `read_verified_study`.
    """
    if output_path is None:
        return _read_matching_study(sources, setup, partial(read_study, progress=progress))
    cache, source_key = StudyCache(output_path), compute_source_key(sources)
    study = cache.load_study(source_key)
    if study is None or (setup and not study.digests.items() <= setup.digests.items()):
        cache.remove_files()
        try:
            study = _read_matching_study(
                sources, setup, partial(read_study, study_cache=cache, progress=progress)
            )
            cache.save_study(study, source_key)
        except BaseException:
            cache.remove_files()
            raise
    return study


def _read_matching_study(sources: InputConfig, setup: Setup | None, read: StudyReader) -> Study:
    if setup is None:
        return read(sources)
    try:
        study = read(sources)
    except IslandsError:
        if pinned_study := _read_recorded_columns(sources, setup.study, read):
            return pinned_study
        _reject_changed_files(
            {str(path): compute_digest(path) for path in sources.paths if path.is_file()}, setup
        )
        raise
    if setup.study and compute_study_digest(study) == setup.study["digest"]:
        return study
    if pinned_study := _read_recorded_columns(sources, setup.study, read):
        return pinned_study
    _reject_changed_files(study.digests, setup)
    if setup.study and setup.versions["islands"] == __version__:  # another version may parse differently
        raise IslandsError(
            "the input files are the run's, but under other flags, so they give another study; "
            "use `islands resume`, or restart with --overwrite"
        )
    return read(sources) if setup.study else study  # the second read has replaced any cached genotypes


def _reject_changed_files(digests: Mapping[str, str], setup: Setup) -> None:
    for name, digest in digests.items():
        if digest not in setup.digests.values():
            raise IslandsError(
                f"{name} has changed since the run started; restore it, or restart with --overwrite"
            )


def _read_recorded_columns(
    sources: InputConfig, record: Mapping[str, Any] | None, read: StudyReader
) -> Study | None:
    """Read only the columns that `record` names. Return the study if it has the digest of `record`."""
    if record is None:
        return None
    covariate_names, input_names = tuple(record["covariates"]), tuple(record["inputs"])
    sources = replace(sources, trait=record["trait"], covar_name=sources.covar_name or covariate_names)
    with suppress(IslandsError):
        study = read(sources)
        columns = study.non_genetic_inputs
        indices = [index for index, name in enumerate(columns.names) if name in input_names]
        levels = {name: labels for name, labels in columns.levels.items() if name in input_names}
        names = tuple(columns.names[index] for index in indices)
        study = replace(study, non_genetic_inputs=Columns(names, columns.values[indices], levels))
        if compute_study_digest(study) == record["digest"]:
            return study
    return None
