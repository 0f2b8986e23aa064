"""The screen alone, on all samples: the best sets of one order with their tests, and summary statistics."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from scipy.special import chdtrc

from islands.atomic_write import write_table
from islands.config.options import to_dict
from islands.config.scan import ScanConfig, ScanJob
from islands.data.study import Study
from islands.errors import IslandsError
from islands.io import compute_digest
from islands.io.anchors import describe_anchors
from islands.kernels.contingency import compute_table_statistic
from islands.methods.networks.context import SearchContext
from islands.methods.networks.cross_validation import open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.output_guard import OutputKind, check_output
from islands.parallel.checkpoint import CheckpointManager, Task, TaskState
from islands.parallel.communicator import Communicator
from islands.parallel.task_map import map_items
from islands.preprocessing.null_model import NullModelFit, allocate_table_workspace
from islands.progress import Progress
from islands.screen.passes import plan_passes, plan_residual_pass
from islands.screen.shortlist import TOP_K, find_top_inputs
from islands.stats.interactions import SetTest
from islands.stats.summary_statistics import Estimate
from islands.traits import get_trait_model
from islands.traits.families import Response
from islands.workflows.precompile import precompile_kernels
from islands.workflows.scan_model import ScanModel, fit_scan_model
from islands.workflows.table_checkpoint import open_table_checkpoints

logger = logging.getLogger(__name__)

Table = dict[str, np.ndarray]  # by column

MAX_SUMSTATS_ROWS = 20_000_000
# Sets rescored exactly for each set listed: the strata only approximate an adjusted or quantitative trait.
_RESCORED_PER_LISTED_SET = 4
_SETS_PER_ITEM, _PARTNERS_PER_ITEM = 50, 1 << 15  # the units of work that are divided over the ranks


@dataclass(frozen=True)
class ScanResult:
    sets: Table  # best first
    sumstats: Table  # empty unless it was requested
    null_fit: NullModelFit
    corrections: list[str]  # clauses that describe the other adjustments


def run_scan(job: ScanJob, comm: Communicator, progress: Progress, study: Study | None = None) -> ScanResult:
    """Run `job` on `study`, or else on the job's files, and write the tables that it names.

    All ranks of `comm` must call this. `progress` shows the progress bars.
    """
    config, input_paths = job.scan, [*job.sources.paths, *job.search.paths]

    def check_outputs() -> None:
        for path, kind in ((config.out, OutputKind.SCAN), (config.sumstats, OutputKind.SUMSTATS)):
            if path:
                check_output(path, kind, input_paths)

    comm.run_on_root(check_outputs)
    settings = to_dict(replace(config, out=None, device="")) | to_dict(job.search)
    settings["files"] = comm.run_on_root(lambda: [*map(compute_digest, job.search.paths)])
    with open_table_checkpoints(config.out, study or job.sources, settings, comm, progress) as (
        study,
        checkpoints,
    ):
        return _scan_study(job, study, checkpoints)


def _scan_study(job: ScanJob, study: Study, checkpoints: CheckpointManager) -> ScanResult:
    config, comm = job.scan, checkpoints.comm
    for note in (*study.notes, *comm.broadcast_from_root(lambda: describe_anchors(job.search, study))):
        logger.info("%s", note)
    responses = get_trait_model(study.trait).build_responses(study.trait.values)
    if len(responses) > 1:
        raise IslandsError(
            f"{study.trait.name} has several classes, which a scan does not support; use `islands run`"
        )
    precompile_kernels(checkpoints, job.search.preset)
    task = checkpoints.create_task("scan")
    settings = replace(job.search, screen_order=config.order, seed=config.seed).resolve(1)
    with open_search_context(task, study, settings, read_grammar(None), device=config.device) as context:
        result = _scan_response(task, context, responses[0], config)
    comm.run_on_root(lambda: _write_columns(config.out, result.sets))
    comm.run_on_root(lambda: _write_columns(config.sumstats, result.sumstats))
    return result


def _scan_response(task: Task, context: SearchContext, response: Response, config: ScanConfig) -> ScanResult:
    set_count = context.set_space.count_sets(config.order)
    if not set_count:
        input_count = len(context.set_space.indices)
        raise IslandsError(f"--order is {config.order}, but the study has {input_count} inputs to combine")
    if config.sumstats and set_count > MAX_SUMSTATS_ROWS:
        raise IslandsError(
            f"--sumstats would have {set_count:,} rows, past the limit of {MAX_SUMSTATS_ROWS:,}; "
            "use fewer --anchors, or --partners"
        )
    model = fit_scan_model(task.create_subtask("model", 0, 4), context, response, config.order)
    sets = _screen_sets(task.create_subtask("screen", 1, 4), model, response, config)
    sets, ranking = task.comm.broadcast_from_root(lambda: _rank_sets(model, sets, config.top))
    tests = _test_sets(task.create_subtask("tests", 2, 4), model, sets)
    names = {f"input{number}": _name_candidates(context, column) for number, column in enumerate(sets.T, 1)}
    positions = {
        f"{name}{number}": values
        for number, column in enumerate(sets.T, 1)
        for name, values in _locate_candidates(context, column).items()
    }
    sumstats = _test_all_inputs(task.create_subtask("sumstats", 3, 4), model) if config.sumstats else {}
    return ScanResult(names | ranking | tests | positions, sumstats, model.null_fit, model.list_corrections())


def _screen_sets(task: Task, model: ScanModel, response: Response, config: ScanConfig) -> np.ndarray:
    """Return the sets to rescore, as [sets, order] candidate indices."""
    context, fit = model.context, model.ranking_fit
    top_k = max(_RESCORED_PER_LISTED_SET * config.top, TOP_K)
    if config.order == 1 and model.snp_estimates is not None:
        top_snps = np.argsort(model.snp_estimates[2], kind="stable")[:top_k]
        return np.r_[top_snps, context.study.variant_count : len(context.candidates)][:, None]
    if config.order == 1:
        return find_top_inputs(context.candidates, fit, top_k)
    if fit is model.null_fit:
        (screen_pass,) = plan_passes([fit], response, context.adjustment_design)
    else:
        screen_pass = plan_residual_pass(fit)
    (sets,) = context.screen.run_pass(task, screen_pass, [config.order], top_k)[str(config.order)]
    return sets[sets[:, 0] >= 0]


def _rank_sets(model: ScanModel, sets: np.ndarray, row_count: int) -> tuple[np.ndarray, Table]:
    """Return the `row_count` best of `sets` by their gain over their best subset, and the statistics."""
    packed_inputs = model.context.candidates.packed_inputs
    workspace, _ = allocate_table_workspace(packed_inputs)

    def score_table(inputs: Sequence[int]) -> tuple[float, float]:
        """Return the statistic and degrees of freedom of the table of `inputs`."""
        workspace.inputs[: len(inputs)] = inputs
        residual, weight = model.ranking_fit.training.residual, model.ranking_fit.training.weight
        return compute_table_statistic(packed_inputs.planes, len(inputs), residual, weight, workspace)

    def score_set(inputs: list[int]) -> list[tuple[float, float]]:
        if model.has_mixed_estimate(inputs[0]):
            beta, se, _ = model.estimate_product((inputs[0],))
            return [(np.nan_to_num((beta / se) ** 2), 1), (0, 0)]
        subsets = combinations(inputs, len(inputs) - 1)
        return [score_table(inputs), max(map(score_table, subsets))]

    table_scores, subset_scores = np.array([*map(score_set, sets.tolist())]).swapaxes(0, 1)
    columns: Table = {}
    for prefix, scores in (("", table_scores - subset_scores), ("table_", table_scores)):
        statistic = scores[:, 0].clip(0) / model.tester.inflation
        df = np.ceil(scores[:, 1].round(1)).clip(1).astype(int)
        columns |= {f"{prefix}statistic": statistic, f"{prefix}df": df, f"{prefix}p": chdtrc(df, statistic)}
    top_indices = np.lexsort((-columns["statistic"], columns["p"]))[:row_count]
    return sets[top_indices], {name: column[top_indices] for name, column in columns.items()}


def _test_sets(task: Task, model: ScanModel, sets: np.ndarray) -> Table:
    """Test each of `sets` in a regression with its lower-order terms."""
    order, tester = sets.shape[1], model.tester
    set_count = float(model.context.set_space.count_sets(order))

    def test_input(members: tuple[int, ...]) -> dict[str, float]:
        beta, se, p = model.estimate_product(members)
        return {"beta": beta, "se": se, "p_trend": p, "p_corrected": np.minimum(p * set_count, 1)}

    def describe_interaction(members: tuple[int, ...], result: SetTest) -> dict[str, float]:
        regression, (beta, se, p) = model.get_regression(members), model.estimate_product(members)
        is_interpretable = tester.is_eligible(regression, members)
        return {
            "beta": beta,
            "se": se,
            "p_product": p,
            "p_interaction": result.test.p,
            "p_corrected": min(result.e_value, 1.0) if is_interpretable else np.nan,
            "r2": tester.measure_ld(regression, members)[0],
        }

    def test_item(index: int) -> TaskState:
        item_sets = [*map(tuple, sets[index * _SETS_PER_ITEM : (index + 1) * _SETS_PER_ITEM].tolist())]
        if order == 1:
            rows = [*map(test_input, item_sets)]
        else:
            rows = [*map(describe_interaction, item_sets, model.test_interactions(item_sets))]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    return _concatenate_tables(map_items(task, "Testing sets", -(-len(sets) // _SETS_PER_ITEM), test_item))


def _test_all_inputs(task: Task, model: ScanModel) -> Table:
    """Test every input's trend, or every product of an anchor and a partner."""
    context, space = model.context, model.context.set_space
    items: list[tuple[tuple[int, ...], np.ndarray]] = []
    anchor_sets = [(anchor,) for anchor in space.anchors.tolist()] if context.settings.has_anchors else [()]
    for anchors in anchor_sets:
        partners = np.sort(space.partners[~np.isin(space.partners, anchors)])
        for segment in np.split(partners, np.searchsorted(partners, model.segment_bounds)):
            bounds = [*range(0, len(segment), _PARTNERS_PER_ITEM), len(segment)]
            items += [(anchors, segment[start:stop]) for start, stop in pairwise(bounds)]

    def test_item(index: int) -> TaskState:
        estimates = model.estimate_products(*items[index])
        return dict(zip(Estimate._fields, estimates, strict=True))

    estimates = _concatenate_tables(map_items(task, "Testing all inputs", len(items), test_item))
    partners = np.concatenate([partners for _, partners in items])
    columns = {"input": _name_candidates(context, partners)}
    if context.settings.has_anchors:
        anchor_names = _name_candidates(context, np.array([anchors[0] for anchors, _ in items]))
        columns["anchor"] = anchor_names.repeat([len(partners) for _, partners in items])
    sample_counts = np.full(len(partners), model.null_fit.train_mask.sum())
    return columns | _locate_candidates(context, partners) | {"n": sample_counts} | estimates


def _name_candidates(context: SearchContext, indices: np.ndarray) -> np.ndarray:
    study, candidates = context.study, context.candidates
    input_indices, level_indices = candidates.input_indices[indices], candidates.level_indices[indices]
    names = np.array(study.input_names, object)[input_indices]
    for row in np.flatnonzero(level_indices >= 0):
        names[row] += f"[{study.get_variable_info(input_indices[row]).levels[level_indices[row]]}]"
    return names


def _locate_candidates(context: SearchContext, indices: np.ndarray) -> Table:
    """Return the position, alleles and effect allele frequency of the candidates `indices` that are SNPs."""
    variants, is_snp = context.study.variants, indices < context.study.variant_count
    columns = {}
    for name in ("chromosome", "position", "effect_allele", "other_allele"):
        columns[name] = np.full(len(indices), None, object)
        values = getattr(variants, name)[indices[is_snp]]
        columns[name][is_snp] = np.where(values.astype(bool), values.astype(object), np.array(None))
    return columns | {
        "frequency": np.where(is_snp, context.background.inputs.moments[0, indices] / 2, np.nan)
    }


def _concatenate_tables(tables: list[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _write_columns(path: Path | None, table: Table) -> None:
    if path:
        columns = (
            ["NA" if value is None or value != value else value for value in column.tolist()]
            for column in table.values()
        )
        write_table(path, list(table), zip(*columns, strict=True))
