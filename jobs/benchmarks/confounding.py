"""Measure false and true G x E findings under confounding, for binary and quantitative traits.

python -m jobs.benchmarks.confounding --data DIRECTORY [--replicates 20] [--seed 11]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

import islands
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL, SetFamilies
from jobs.benchmarks.panel import realistic, score
from jobs.benchmarks.real_traits import print_row

SCENARIOS = (
    "ancestry-by-exposure", "covariate-by-genotype", "quadratic-exposure",
    "variance-by-exposure", "variance-by-genotype",
)  # fmt: skip
PLANTED_Z = 5.5  # expected under equal variances, so that power is neither 0 nor 1
FOLD_COUNT = 3  # the tests use all samples
CODING_COUNT = 2  # the product and the table


def run_trait(directory, table, values):
    """Return the summary of the study in `directory`, whose phenotypes are `table`, for `values`."""
    table.assign(y=values).to_csv(directory / "pheno.tsv", sep="\t", index=False)
    return islands.run(directory / "job.toml", seed=1, folds=FOLD_COUNT).summary()


def measure_replicate(directory):
    """Return whether the binary version is clean, and whether islands and a regression find a true pair."""
    table, markers = pd.read_table(directory / "pheno.tsv"), score.Markers(directory / "study.bed")
    summary = run_trait(directory, table, np.where(table.y > table.y.median(), 2, 1))
    is_clean = set(summary["loci"]) <= {"snp0", "E"} and all(
        set(members) == {"snp0", "C"} for members in score.list_significant_sets(summary)
    )

    is_common = abs(np.nanmean(markers.bed.read(), axis=0) - 1) < 0.5
    name = markers.bed.sid[np.flatnonzero(is_common)[-1]]
    genotype = markers.values[:, markers.indices[name]]
    modified = markers.values[:, markers.indices["snp0"]] if "snp0" in markers.indices else 0.0
    product = realistic.standardize_values(genotype * realistic.standardize_values(table.E))
    values = table.y + PLANTED_Z * table.y.std() / np.sqrt(len(table)) * product
    significant = score.list_significant_sets(run_trait(directory, table, values))

    curvature = " + I(E**2)" if table.E.nunique() > 2 else ""
    formula = f"y ~ G * E + G * C + E * C{curvature}" + (" + M * C" if "snp0" in markers.indices else "")
    data = table.assign(y=values, G=genotype, M=modified).rename(columns={"C": "Z"})
    p = smf.ols(formula.replace("C", "Z"), data).fit(cov_type="HC3").pvalues["G:E"]
    families = SetFamilies(len(markers.indices) + 1, {0: 1.0})
    is_found_by_regression = families.compute_e_value((0, 1), CODING_COUNT * p) <= SIGNIFICANCE_LEVEL
    return is_clean, markers.count_matches([[name, "E"]], significant) == 1, is_found_by_regression


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=11)
    args = parser.parse_args()
    headings = "Binary trait: no false finding", "Planted G x E: islands", "Planted G x E: regression"
    print_row("Scenario", *headings, is_header=True)
    with (
        TemporaryDirectory() as directory,
        ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool,
    ):
        options = ["--data", args.data, "--replicates", args.replicates, "--seed", args.seed]
        realistic.main([directory, *SCENARIOS, *map(str, options)])
        for scenario in SCENARIOS:
            counts = np.sum([*pool.map(measure_replicate, sorted(Path(directory, scenario).iterdir()))], 0)
            print_row(f"`{scenario}`", *(f"{count}/{args.replicates}" for count in counts))


if __name__ == "__main__":
    main()
