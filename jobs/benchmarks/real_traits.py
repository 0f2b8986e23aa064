"""Measure the default search on public traits, and on traits simulated over public genotypes.

python -m jobs.benchmarks.real_traits TABLE --data DIRECTORY [--seed 11]

DIRECTORY holds yeast_bloom2015/, wheat_cimmyt/ and mouse_hs_coat/. Each TABLE is printed as Markdown.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import islands
from islands.config.search import SearchConfig
from islands.methods.base import ComparisonContext
from islands.methods.networks.cross_validation import analyse_study, open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.methods.registry import run_method
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.stats.folds import assign_folds
from jobs.benchmarks.panel import realistic, score
from jobs.benchmarks.screen_only import ScreenOnlyPipeline

YEAST_TRAITS = (
    "CopperSulfate", "Diamide", "Ethanol", "Hydroxyurea", "IndolaceticAcid",
    "Lactate", "Menadione", "Neomycin", "Xylose", "YNB",
)  # fmt: skip
STUDIES = {  # by trait: the genotypes, and the covariates
    **dict.fromkeys(YEAST_TRAITS, ("yeast_bloom2015/geno.bed", ())),
    **dict.fromkeys(("E1", "E2", "E3", "E4"), ("wheat_cimmyt/geno.bed", ())),
    **dict.fromkeys(("HDL", "ALP", "weight", "BMI"), ("mouse_hs_coat/mice.bed", ("sex",))),
}
PEER_METHODS = ("gblup", "lasso", "histboost")
ABLATED_TRAITS = ("CopperSulfate", "IndolaceticAcid", "Neomycin")
ABLATIONS = {"screen-only": {}, "islands": {"demes": 4}, "no-migration": {"demes": 4, "migrate_every": 1000}}
ADDITIVE_QTL_COUNT, ADDITIVE_HERITABILITY = 40, 0.5


def load_study(data_directory, trait):
    """Load `trait` from `data_directory`."""
    bed_name, covariates = STUDIES[trait]
    bed_path = data_directory / bed_name
    return islands.load_study(
        bed_path, pheno=bed_path.with_name("pheno.tsv"), trait=trait, covar_name=covariates
    )


def analyse_trait(args, trait, arm=None):
    """Return the counts of `score_yeast` if they apply, R², and CPU seconds for `trait` under `arm`."""
    start_time, task = time.process_time(), CheckpointManager(Communicator()).create_task("run")
    settings = SearchConfig(seed=args.seed, **ABLATIONS.get(arm, {})).resolve(1)
    with open_search_context(task, load_study(args.data, trait), settings, read_grammar(None)) as context:
        results = analyse_study(
            task, context, pipeline=ScreenOnlyPipeline() if arm == "screen-only" else None
        )
    row = {"r2": results.heldout["r2"], "seconds": time.process_time() - start_time}
    if trait not in YEAST_TRAITS:
        return row
    summary = {
        "loci": results.selected,
        "interactions": results.evidence.interactions,
        "heldout": results.heldout,
    }
    return row | score.score_yeast(trait, summary, args.data / "yeast_bloom2015")


def measure_peers(args, trait):
    """Return the held-out R² of each peer method for `trait`, on the folds of `analyse_trait`."""
    study = load_study(args.data, trait)
    context = ComparisonContext(study, assign_folds(study, 10, args.seed), args.seed, len(study.input_names))
    values, results = study.trait.values, (run_method(name, context)[0] for name in PEER_METHODS)
    return [
        context.trait_model.compute_metrics(values, result.scores, result.predicted)["r2"]
        for result in results
    ]


def count_false_discoveries(args, replicate):
    """Return the numbers of sets with q <= 0.1 and of significant sets, for an additive trait."""
    study, rng = load_study(args.data, YEAST_TRAITS[0]), np.random.default_rng([args.seed, replicate])
    genotypes = np.array(
        [*map(study.values, rng.choice(study.variant_count, ADDITIVE_QTL_COUNT, replace=False))]
    )
    values = realistic.mix_components(
        rng, (rng.normal(size=len(genotypes)) @ genotypes, ADDITIVE_HERITABILITY)
    )
    # The tests use all samples, so two folds suffice.
    analysis = islands.run(replace(study, trait=replace(study.trait, values=values)), seed=replicate, folds=2)
    tests = analysis.results.evidence.interactions
    return sum(test["q"] <= score.MAX_FDR for test in tests), sum(test["significant"] for test in tests)


def check_replicate(study_directory):
    """Return whether the default search passes the simulated study in `study_directory`."""
    summary = islands.run(study_directory / "job.toml", seed=1).summary()
    return score.score_realistic(study_directory, summary)["passed"]


def print_row(*cells, is_header=False):
    """Print `cells` as a row of a Markdown table, followed by the separator if `is_header`."""
    print(
        "|",
        " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
    if is_header:
        print("|---" * len(cells) + "|")


def format_counts(row):
    """Format the recovered fractions in `row`, a result of `score_yeast`."""
    keys = ("qtl_found", "published_qtl"), ("loci_published", "loci"), ("pairs_found", "published_pairs")
    keys += ("significant_published", "significant"), ("pairs_found_at_fdr", "published_pairs")
    return [f"{row[numerator]}/{row[denominator]}" for numerator, denominator in keys]


COUNT_HEADINGS = (
    "QTL found",
    "Our loci published",
    "Pairs significant",
    "Our sets published",
    "Pairs at q ≤ 0.1",
)


def print_yeast_table(args, pool):
    """Print the recovery of published loci and pairs."""
    print_row("Trait", *COUNT_HEADINGS, "R²", "CPU seconds", is_header=True)
    rows = []
    for trait, row in zip(YEAST_TRAITS, pool.map(partial(analyse_trait, args), YEAST_TRAITS), strict=True):
        print_row(trait, *format_counts(row), row["r2"], round(row["seconds"]))
        rows.append(row)
    print_row("All", *format_counts({key: sum(row[key] for row in rows) for key in rows[0]}), "", "")


def print_prediction_table(args, pool):
    """Print the held-out R² of islands and of its peers."""
    print_row("Trait", "islands", *PEER_METHODS, is_header=True)
    rows, peer_rows = (
        pool.map(partial(measure, args), STUDIES) for measure in (analyse_trait, measure_peers)
    )
    for trait, row, peer_row in zip(STUDIES, rows, peer_rows, strict=True):
        print_row(trait, row["r2"], *peer_row)


def print_ablation_table(args, pool):
    """Print what evolution and migration add on the most epistatic yeast traits."""
    print_row("Trait", "Search", *COUNT_HEADINGS, "R²", is_header=True)
    cases = [(trait, arm) for trait in ABLATED_TRAITS for arm in ABLATIONS]
    for case, row in zip(
        cases, pool.map(partial(analyse_trait, args), *zip(*cases, strict=True)), strict=True
    ):
        print_row(*case, *format_counts(row), row["r2"])


def print_calibration_table(args, pool):
    """Print how often a purely additive trait gives an interaction."""
    counts = np.array([*pool.map(partial(count_false_discoveries, args), range(args.replicates))])
    print_row("Additive traits", "With a set at q ≤ 0.1", "With a significant set", is_header=True)
    print_row(args.replicates, *np.count_nonzero(counts, axis=0))


def print_scenario_table(args, pool):
    """Print the replicates of each realistic scenario that pass."""
    print_row("Scenario", "Passed", is_header=True)
    with TemporaryDirectory() as directory:
        options = ["--data", args.data, "--replicates", args.replicates, "--seed", args.seed]
        realistic.main([directory, *args.scenarios, *map(str, options)])
        for scenario in args.scenarios:
            pass_count = sum(pool.map(check_replicate, sorted(Path(directory, scenario).iterdir())))
            print_row(f"`{scenario}`", f"{pass_count}/{args.replicates}")


TABLES = {
    "yeast": print_yeast_table,
    "prediction": print_prediction_table,
    "ablations": print_ablation_table,
    "calibration": print_calibration_table,
    "scenarios": print_scenario_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=11)
    scenarios = [*realistic.SIMULATED_SCENARIOS, *realistic.PUBLIC_DATA_SCENARIOS]
    parser.add_argument("--scenarios", nargs="+", choices=scenarios, default=scenarios, metavar="NAME")
    args = parser.parse_args()
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        TABLES[args.table](args, pool)


if __name__ == "__main__":
    main()
