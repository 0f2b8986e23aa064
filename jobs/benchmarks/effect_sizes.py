"""Measure the calibration of `islands test`, and compare the mixed model's statistics with GEMMA's.

python -m jobs.benchmarks.effect_sizes calibration|gemma --data DIRECTORY [--gemma FILE]
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

import islands
from islands.data.study import Trait
from islands.traits.ranks import compute_normal_scores
from jobs.benchmarks.panel import realistic
from jobs.benchmarks.timing import run_command

SET_COUNT = 150  # in each cohort
SAMPLE_COUNT, SNP_COUNT = 1000, 150
GEMMA_TRAITS, GEMMA_TESTED_COUNT = ("HDL", "ALP", "weight"), 200
LOCO_CHROMOSOMES = ("1", "4", "11")
P_COLUMNS = ("p", "p_table", "risk_difference_p")


def simulate_unrelated(rng, scenario):
    """Return a study with no interaction, and sets of two SNPs, or of a SNP and an exposure."""
    calls = rng.binomial(2, rng.uniform(0.1, 0.5, SNP_COUNT), (SAMPLE_COUNT, SNP_COUNT))
    inputs = pd.DataFrame(calls, columns=[f"rs{index}" for index in range(SNP_COUNT)])
    exposure, noise = rng.normal(size=(2, SAMPLE_COUNT))
    names = inputs.columns.tolist()
    sets = [rng.choice(names, 2, replace=False).tolist() for _ in range(SET_COUNT)]
    if scenario == "variance depends on the exposure":
        sets = [[name, "exposure"] for name in names]
    trait = {
        "quantitative": noise,
        "log-normal": np.exp(noise),
        "binary, 20% cases": rng.random(SAMPLE_COUNT) < expit(-1.4),
        "variance depends on the exposure": exposure + noise * np.exp(exposure / 2),
    }[scenario]
    return islands.load_arrays(inputs.assign(exposure=exposure), trait), sets


def simulate_related(rng, scenario, mice, data_directory):
    """Return the study `mice` with a simulated trait, and sets that have no effect on it.

    The polygenic score is from the odd chromosomes, and the sets are from the even ones.
    """
    chromosomes = mice.variants.chromosome.astype(int)
    calls = mice.genotypes.read_dosages(np.flatnonzero(chromosomes % 2 == 1))
    score = rng.normal(size=len(calls)) @ np.nan_to_num(calls)
    cages = np.unique(
        realistic.load_sample_column(data_directory, realistic.MOUSE_PREFIX, "cage"), return_inverse=True
    )[1]
    values = score / score.std() + rng.normal(size=len(score))
    if "cage" in scenario:
        values += rng.normal(size=cages.max() + 1)[cages]
    names, order = mice.variants.name[chromosomes % 2 == 0], 1 if "single" in scenario else 2
    sets = [rng.choice(names, order, replace=False).tolist() for _ in range(SET_COUNT)]
    return replace(mice, trait=Trait("trait", "quantitative", values)), sets


def measure_calibration(data_directory, pattern, cohort_count):
    stem = data_directory / realistic.MOUSE_PREFIX
    mice = islands.load_study(stem.with_suffix(".bed"), pheno=stem.with_name("pheno.tsv"), trait="black")
    unrelated = ("quantitative", "log-normal", "binary, 20% cases", "variance depends on the exposure")
    related = ("mice, polygenic", "mice, polygenic and cage effects", "mice, with cage effects: single SNPs")
    print("| Null trait | Tests | `p` | `p_table` | `risk_difference_p` |\n|---|---|---|---|---|")
    for scenario in (name for name in (*unrelated, *related) if re.search(pattern, name)):
        rng, tables = np.random.default_rng(1), []
        for _ in range(cohort_count):
            study, sets = (
                simulate_related(rng, scenario, mice, data_directory)
                if scenario in related
                else simulate_unrelated(rng, scenario)
            )
            tables.append(islands.test_sets(study, sets))
        table = pd.concat(tables)
        cells = [
            f"{(table[name] < 0.05).mean():.1%}, {(table[name] < 0.005).mean():.2%}" if name in table else ""
            for name in P_COLUMNS
        ]
        print(f"| {scenario[0].upper()}{scenario[1:]} | {len(table):,} | {' | '.join(cells)} |", flush=True)


def run_gemma(gemma, stem, study, kinship_names, tested_names):
    """Return GEMMA's Wald tests of `tested_names` in `study`, with the kinship of `kinship_names`."""
    table = pd.read_table(stem.with_name("pheno.tsv"), index_col="IID")
    with TemporaryDirectory() as name:
        directory = Path(name)
        trait = pd.Series(study.trait.values, study.ids).reindex(table.index)
        trait.to_csv(directory / "trait.txt", header=False, index=False, na_rep="NA")
        covariates = pd.DataFrame({"intercept": 1, "sex": (table["sex"] == "M").astype(int)})
        covariates.to_csv(directory / "covariates.txt", sep=" ", header=False, index=False)
        command = [gemma, "-bfile", stem, "-p", "trait.txt"]
        options = ["-c", "covariates.txt", "-k", "output/result.sXX.txt", "-lmm", 1]
        for names, arguments in ((kinship_names, ["-gk", 2]), (tested_names, options)):
            (directory / "snps.txt").write_text("".join(f"{name}\n" for name in names))
            run_command([*command, "-snps", "snps.txt", *arguments], directory)
        tests = pd.read_table(directory / "output" / "result.assoc.txt", index_col="rs")
    return tests.assign(z=tests["beta"] / tests["se"])


def compare_with_gemma(gemma, data_directory):
    stem = data_directory.absolute() / realistic.MOUSE_PREFIX
    print(
        "| Trait | A run's z | Beta of `islands test` | Its z | Its SE over GEMMA's |\n|---|---|---|---|---|"
    )
    for trait in GEMMA_TRAITS:
        study = islands.load_study(
            stem.with_suffix(".bed"), pheno=stem.with_name("pheno.tsv"), trait=trait, covar_name="sex"
        )
        study = replace(study, trait=replace(study.trait, values=compute_normal_scores(study.trait.values)))
        names, chromosomes = study.variants.name, study.variants.chromosome
        expected = run_gemma(gemma, stem, study, names, names[:: len(names) // GEMMA_TESTED_COUNT])
        expected_loco = pd.concat(
            run_gemma(gemma, stem, study, names[chromosomes != name], names[chromosomes == name])
            for name in LOCO_CHROMOSOMES
        )
        results = islands.run(study, pcs=0, seed=1, folds=2, generations=1, screen_order=0).results
        run_z = pd.Series(results.association.z[0], names)
        tests = islands.test_sets(study, expected.index.tolist(), pcs=0).set_index("loci")
        correlations = [
            run_z.corr(expected_loco["z"]),
            tests["beta"].corr(expected["beta"]),
            (tests["beta"] / tests["se"]).corr(expected["z"]),
        ]
        cells = [
            *(f"{value:.3f}" for value in correlations),
            f"{(tests['se'] / expected['se']).median():.2f}",
        ]
        print(f"| {trait} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=("calibration", "gemma"))
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--gemma", default="gemma", metavar="FILE")
    parser.add_argument("--cohorts", type=int, default=10, help="for each scenario")
    parser.add_argument("--scenarios", default="", metavar="REGEX", help="selects them by name")
    args = parser.parse_args()
    if args.table == "gemma":
        compare_with_gemma(args.gemma, args.data)
    else:
        measure_calibration(args.data, args.scenarios, args.cohorts)


if __name__ == "__main__":
    main()
