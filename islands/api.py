"""The Python interface. Keywords are the flags' names. Under mpirun, all ranks make the same calls."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from islands.association_api import map_haplotypes as map_haplotypes
from islands.association_api import mine_rules as mine_rules
from islands.atomic_write import replace_file, write_table
from islands.clustering_api import cluster as cluster
from islands.config.decision import DecisionConfig
from islands.config.inputs import InputConfig
from islands.config.job import (
    Job,
    PermutationConfig,
    make_job,
    read_settings,
    read_trait_settings,
    split_genotype_paths,
)
from islands.config.options import (
    check_setting_names,
    extract_config,
    get_field_names,
    parse_config,
    resolve_path,
    to_dict,
)
from islands.config.scan import parse_scan_job
from islands.config.set_tests import TEST_INPUT_SETTINGS, SetTestConfig
from islands.data.study import PredictionInput, Study, TraitKind
from islands.data.variables import VariableInfo
from islands.errors import IslandsError, format_suggestion
from islands.exploration_api import Exploration, resume_exploration
from islands.io import encode_sequences, extract_input_values, load_study_from_arrays, read_study
from islands.output_guard import OutputKind, check_output, has_content
from islands.parallel.communicator import get_communicator
from islands.polygenic.scoring import list_background_inputs
from islands.progress import Progress, open_console
from islands.report.overview import build_overview_table, format_overview
from islands.report.summary import format_summary
from islands.report.summary_json import build_json_summary
from islands.runfile.exploration import ExplorationRun
from islands.runfile.schema import Results, Run
from islands.runfile.storage import read_any_run, read_run
from islands.stats.operating_point import apply_decision_config
from islands.workflows.annotation import annotate_results
from islands.workflows.cost_estimate import CostEstimate, estimate_cost
from islands.workflows.permutation import permute_run
from islands.workflows.prediction import (
    Prediction,
    build_prediction_table,
    predict_with_run,
    score_at_operating_point,
)
from islands.workflows.runner import check_run_output, restore_job, run_job
from islands.workflows.scan import run_scan
from islands.workflows.set_tests import SetSource, run_set_tests
from islands.workflows.several_traits import get_overview_path, get_run_path, run_trait_jobs
from islands.workflows.study_identity import compute_study_digest

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

FilePath = str | PathLike[str]
FilePaths = FilePath | list[FilePath] | tuple[FilePath, ...]

_IN_MEMORY_DIGEST_KEY = "the study given in Python"  # a key of /setup/digests


@dataclass(frozen=True, repr=False)
class Analysis:
    """A run, finished or not. `stored` is the content of its run file."""

    stored: Run
    path: Path | None = None
    study: Study | None = None  # set if the run was given a study instead of files

    def __repr__(self) -> str:
        return format_summary(self.stored)

    @property
    def finished(self) -> bool:
        return self.stored.results is not None

    @property
    def results(self) -> Results:
        if self.stored.results is None:
            raise IslandsError(f"{self.path} is not finished; finish it with `islands resume`")
        return self.stored.results

    @property
    def loci(self) -> list[str]:
        """The selected inputs."""
        return self.results.selected

    @property
    def p_value(self) -> float | None:
        """The permutation test's p-value, or None if there is no test."""
        return self.stored.permutations.p_value if self.stored.permutations else None

    def with_stakes(self, **settings: float) -> "Analysis":
        """Return a copy with another `prevalence`, `cost_false_negative` or `cost_false_positive`.

        The run file is not changed.
        """
        return replace(
            self, stored=apply_decision_config(self.stored, parse_config(DecisionConfig, settings))
        )

    def with_genes(self, genes: FilePath) -> "Analysis":
        """Return a copy whose loci are annotated from `genes`, a GFF3, GTF or BED file.

        The run file is not changed.
        """
        results = annotate_results(self.results, resolve_path(genes))
        return replace(self, stored=replace(self.stored, results=results))

    def permute(
        self,
        permutations: int = 99,
        *,
        checkpoint_every: float | None = None,
        relocate: FilePaths | None = None,
        device: str | None = None,
        verbose: bool = False,
    ) -> "Analysis":
        """Return the run with a total of `permutations` permutations, which its run file also records.

        `checkpoint_every`, `relocate`, `device` and `verbose` are as for `resume`.
        """
        count = parse_config(PermutationConfig, {"permutations": permutations}).permutations
        # The run file may have been replaced since this object was created.
        _check_same_study(_open_analysis(self.path) if self.path else self, self.study)
        source = self.path or self.stored
        with _open_root_console(verbose) as progress:
            permuted = permute_run(
                source,
                count,
                get_communicator(),
                progress,
                self.study,
                checkpoint_every=checkpoint_every,
                relocate=relocate,
                device=device,
            )
        decision = extract_config(DecisionConfig, self.stored.setup.settings)
        return replace(self, stored=apply_decision_config(permuted, decision))

    def summary(self) -> dict[str, Any]:
        """Return the dictionary that `islands summary --json` prints."""
        return build_json_summary(self.stored)

    def table(self, name: str) -> "pd.DataFrame":
        """Return the table `name`, one of those that docs/api.md lists."""
        from islands.report.tables import TABLES

        if name not in TABLES:
            hint = format_suggestion(name, TABLES) or f"; choose from {', '.join(TABLES)}"
            raise IslandsError(f'"{name}" is not a table{hint}')
        return _create_data_frame(TABLES[name](self._get_finished_run()))

    def predict(self, genotypes: FilePaths, **sources: Any) -> "pd.DataFrame":
        """Score the samples in the files `genotypes`. `sources` are the flags of `islands predict`."""
        config = parse_config(InputConfig, sources | split_genotype_paths(genotypes))
        prediction = predict_with_run(self._get_finished_run(), config, DecisionConfig())
        return self._tabulate_prediction(prediction)

    def predict_arrays(self, inputs: Any, covariates: Any = None) -> "pd.DataFrame":
        """Score the rows of `inputs` and `covariates`, arrays or data frames as for `load_arrays`."""
        model, index = self.results.model, _get_common_index(inputs, covariates)
        if model.covariates and (covariates is None or len(covariates) != len(inputs)):
            names = ", ".join(covariate.name for covariate in model.covariates)
            raise IslandsError(f"the model adjusts for {names}; give covariates with {len(inputs):,} rows")
        inputs = encode_sequences(inputs, self.stored.setup.sequence_encoder)
        values = extract_input_values(inputs, [model_input.input for model_input in model.inputs])
        covariate_values = extract_input_values(
            covariates if model.covariates else inputs, model.covariates, "c"
        )
        background_values = _extract_optional_values(inputs, list_background_inputs(self.results.background))
        samples = PredictionInput(
            np.arange(len(inputs)), values, covariate_values, None, optional_values=background_values
        )
        prediction = score_at_operating_point(self.stored, samples)
        table = self._tabulate_prediction(prediction).drop(columns="IID")
        return table if index is None else table.set_axis(index)

    def report(self, out: FilePath) -> None:
        """Write the HTML report to the path `out`."""
        run, input_paths = self._get_finished_run(), [self.path, *self.stored.setup.digests]

        def write_report() -> None:
            from islands.report.html import render_report

            check_output(resolve_path(out), OutputKind.REPORT, input_paths)
            replace_file(resolve_path(out), render_report(run).encode())

        get_communicator().run_on_root(write_report)

    def _tabulate_prediction(self, prediction: Prediction) -> "pd.DataFrame":
        if self.results.background and not prediction.uses_background:
            logger.warning("%s", " ".join(prediction.notes))
        table = _create_data_frame(build_prediction_table(self.results.model, prediction))
        table.attrs.update(accuracy=prediction.accuracy, notes=list(prediction.notes))
        return table

    def _get_finished_run(self) -> Run:
        return replace(self.stored, results=self.results)


class TraitAnalyses(dict[str, Analysis]):
    """The finished analyses of several traits, by name."""

    def __repr__(self) -> str:
        return format_overview(self._get_runs())

    def table(self) -> "pd.DataFrame":
        """Return the overview, with a row for each trait."""
        return _create_data_frame(build_overview_table(self._get_runs()))

    def _get_runs(self) -> dict[str, Run]:
        return {name: analysis.stored for name, analysis in self.items()}


def load_study(genotypes: FilePaths, **sources: Any) -> Study:
    """Read a study from the files `genotypes`. `sources` are input settings, such as `pheno`."""
    config = parse_config(InputConfig, sources | split_genotype_paths(genotypes))
    if config.test:
        raise IslandsError("a study holds no test set; give `test` to run(), with the study's files")
    return get_communicator().share_persistently(lambda: read_study(config))


def load_arrays(
    inputs: Any,
    trait: Any,
    *,
    trait_type: TraitKind | None = None,
    covariates: Any = None,
    fold_by: Any = None,
    event: Any = None,
    levels: Any = None,
    keep_faulty_snps: bool = False,
    assume_distinct: bool = False,
    sequence: str | None = None,
    sequence_encoding: str | None = None,
) -> Study:
    """Build a study from `inputs`, `trait` and `covariates`: arrays or data frames with a row per sample.

    `trait_type` overrides the inferred type. Samples with equal `fold_by` values share a fold. `event` marks
    the events of a survival trait, and `levels` lists an ordinal trait's labels from lowest to highest.
    `keep_faulty_snps`, `assume_distinct`, `sequence` and `sequence_encoding` are the settings of those names.
    """
    config = parse_config(InputConfig, {"trait_type": trait_type, "levels": levels})
    index = _get_common_index(inputs, trait, covariates, fold_by, event)
    study = get_communicator().share_persistently(
        lambda: load_study_from_arrays(
            inputs,
            trait,
            kind=trait_type,
            covariates=covariates,
            groups=fold_by,
            event=event,
            levels=config.levels,
            keep_faulty_snps=keep_faulty_snps,
            assume_distinct=assume_distinct,
            sequence=sequence,
            sequence_encoding=sequence_encoding,
        )
    )
    return study if index is None else replace(study, ids=np.array([*map(str, index)]))


def run(source: FilePaths | Study, *, verbose: bool = False, **settings: Any) -> Analysis:
    """Analyse `source`, a study, genotype files or a job file, with `islands run`'s flags as `settings`.

    An unfinished run in the file `out` is resumed. `verbose` writes status messages and progress to stderr.
    """
    comm = get_communicator()
    job = comm.broadcast_from_root(lambda: _create_job(source, settings))
    study, path = _attach_digest(source) if isinstance(source, Study) else None, job.output.out
    comm.run_on_root(lambda: check_run_output(job))
    if path and not job.output.overwrite and comm.broadcast_from_root(lambda: has_content(path)):
        stored_analysis = _open_analysis(path)
        if not stored_analysis.finished:
            _check_same_study(stored_analysis, study)
    with _open_root_console(verbose) as progress:
        return Analysis(run_job(job, comm, progress, study), path, study)


def estimate_run(source: FilePaths | Study, *, verbose: bool = False, **settings: Any) -> CostEstimate:
    """Estimate the time and memory of `run` with the same `source` and `settings`, and write no file.

    `verbose` is as for `run`.
    """
    comm, study = get_communicator(), source if isinstance(source, Study) else None
    job = comm.broadcast_from_root(lambda: _create_job(source, settings))
    with _open_root_console(verbose) as progress:
        return estimate_cost(job, comm, progress, study)


def scan(source: FilePaths | Study, *, verbose: bool = False, **settings: Any) -> "pd.DataFrame":
    """List the best sets of `source`, a study or genotype files, with `islands scan`'s flags as `settings`.

    The table is written only if `out` is given. `verbose` is as for `run`.
    """
    study = source if isinstance(source, Study) else None
    job = parse_scan_job(None if study else source, settings)
    if study:
        _reject_input_settings(job.sources, settings)
    with _open_root_console(verbose) as progress:
        sets = run_scan(job, get_communicator(), progress, study).sets
    return _create_data_frame({name: column.tolist() for name, column in sets.items()})


def run_traits(source: FilePaths, *, verbose: bool = False, **settings: Any) -> TraitAnalyses:
    """As `run` for the files `source`, `verbose` and `settings`, but with a list as `trait`, or `all_traits`.

    With `out="RUN.h5"`, it writes RUN.NAME.h5 for each trait, and the overview RUN.traits.tsv.
    """
    comm = get_communicator()
    job, traits = comm.broadcast_from_root(
        lambda: read_trait_settings(_resolve_source_paths(source), settings)
    )
    with _open_root_console(verbose) as progress:
        runs, path = run_trait_jobs(job, traits, comm, progress), job.output.out
    if path:
        table = build_overview_table(runs)
        rows = zip(*table.values(), strict=True)
        comm.run_on_root(lambda: write_table(get_overview_path(path), list(table), rows))
    return TraitAnalyses(
        {name: Analysis(run, path and get_run_path(path, name)) for name, run in runs.items()}
    )


def open_run(path: FilePath, study: Study | None = None) -> Analysis | Exploration:
    """Read the run file `path`. To permute a run that was given a study, pass the same `study`."""
    stored = get_communicator().broadcast_from_root(lambda: read_any_run(resolve_path(path)))
    if isinstance(stored, ExplorationRun):
        return Exploration(stored, resolve_path(path))
    analysis = Analysis(stored, resolve_path(path))
    if study is None:
        return analysis
    study = _attach_digest(study)
    _check_same_study(analysis, study)
    return replace(analysis, study=study)


def resume(
    path: FilePath,
    study: Study | None = None,
    *,
    checkpoint_every: float | None = None,
    relocate: FilePaths | None = None,
    device: str | None = None,
    verbose: bool = False,
) -> Analysis | Exploration:
    """Finish the run in `path`, on any number of ranks. If it was given a study, pass the same `study`.

    `checkpoint_every` overrides the checkpoint interval, in seconds. `relocate` is the directory of input
    files that were moved without the run file. `device` and `verbose` are as for `run`.
    """
    analysis = open_run(path, study)
    if isinstance(analysis, Exploration):
        return resume_exploration(analysis, study, checkpoint_every, relocate, verbose)
    with _open_root_console(verbose) as progress:
        if analysis.finished:
            logger.info("%s is already finished", resolve_path(path).name)
            return analysis
        _check_same_study(analysis, analysis.study)
        job = get_communicator().broadcast_from_root(
            lambda: restore_job(
                analysis.stored,
                analysis.path,
                checkpoint_every=checkpoint_every,
                relocate=relocate,
                device=device,
            )
        )
        return replace(analysis, stored=run_job(job, get_communicator(), progress, analysis.study))


def _open_analysis(path: Path) -> Analysis:
    return Analysis(get_communicator().broadcast_from_root(lambda: read_run(path)), path)


def test_sets(
    source: FilePaths | Study,
    sets: FilePath | Analysis | Iterable[Iterable[str] | str],
    *,
    verbose: bool = False,
    **settings: Any,
) -> "pd.DataFrame":
    """Test `sets` in `source`, a study or genotype files, with `islands test`'s flags as `settings`.

    `sets` is a file of sets, a run file, a finished analysis, or lists of names. The table is written only if
    `out` is given. `verbose` is as for `run`.
    """
    input_names = () if isinstance(source, Study) else TEST_INPUT_SETTINGS
    check_setting_names(settings, {*get_field_names(SetTestConfig), *input_names})
    inputs = (
        source
        if isinstance(source, Study)
        else extract_config(InputConfig, settings | split_genotype_paths(source))
    )
    set_source: SetSource
    if isinstance(sets, str | PathLike):
        set_source = resolve_path(sets)
    elif isinstance(sets, Analysis):
        set_source = sets.results
    else:
        set_source = [[names] if isinstance(names, str) else [*map(str, names)] for names in sets]
    with _open_root_console(verbose) as progress:
        config = extract_config(SetTestConfig, settings)
        return _create_data_frame(run_set_tests(inputs, set_source, config, get_communicator(), progress))


def _create_job(source: FilePaths | Study, settings: dict[str, Any]) -> Job:
    if isinstance(source, Study):
        job = make_job(settings)
        _reject_input_settings(job.sources, settings)
        return job
    return read_settings(_resolve_source_paths(source), settings)


def _resolve_source_paths(source: FilePaths) -> list[Path]:
    paths = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise IslandsError(f"run() takes a file or a study, not a {type(source).__name__}; see load_arrays()")
    return [*map(resolve_path, paths)]


def _reject_input_settings(sources: InputConfig, settings: dict[str, Any]) -> None:
    if names := sorted(to_dict(sources).keys() & settings.keys()):
        raise IslandsError(f'"{names[0]}" applies to input files, but the study is loaded already; remove it')


def _attach_digest(study: Study) -> Study:
    """Return `study` with a digest of all its data that affects a result, for the run file to record."""
    comm, local_digest = get_communicator(), compute_study_digest(study)
    if comm.allreduce_max(local_digest != comm.broadcast_from_root(lambda: local_digest))[0]:
        raise IslandsError(
            "the ranks were given different studies; seed any random generator that builds them"
        )
    return replace(study, digests=study.digests | {_IN_MEMORY_DIGEST_KEY: local_digest})


def _check_same_study(analysis: Analysis, study: Study | None) -> None:
    stored_digest = analysis.stored.setup.digests.get(_IN_MEMORY_DIGEST_KEY)
    provided_digest = study.digests[_IN_MEMORY_DIGEST_KEY] if study else None
    if stored_digest == provided_digest:
        return
    if stored_digest is None:
        problem = "reads its study from files, so it takes none in Python"
    elif provided_digest is None:
        problem = "was given its study in Python, and needs it again: pass it to resume() or open_run()"
    else:
        problem = "was made from other data; pass the study that it started with, or restart it"
    raise IslandsError(f"the run in {analysis.path} {problem}")


def _extract_optional_values(table: Any, variables: list[VariableInfo]) -> np.ndarray:
    """Extract `variables` from `table` as [variables, rows], with NaN for those that are not its columns."""
    names = set(getattr(table, "columns", ()))
    if not (names and all(isinstance(name, str) for name in names)):
        names = {f"x{index}" for index in range(np.size(table) // max(len(table), 1))}
    is_present = np.array([variable.name in names for variable in variables], bool)
    values = np.full((len(variables), len(table)), np.nan)
    values[is_present] = extract_input_values(table, list(compress(variables, is_present)))
    return values


def _get_common_index(*tables: Any) -> "pd.Index | None":
    indexes = [table.index for table in tables if hasattr(table, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise IslandsError("the data frames' indexes differ, but rows are matched by position; align them")
    return indexes[0] if indexes else None


def _open_root_console(verbose: bool) -> AbstractContextManager[Progress]:
    return open_console(verbose and get_communicator().is_root)


def _create_data_frame(columns: dict[str, list]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
