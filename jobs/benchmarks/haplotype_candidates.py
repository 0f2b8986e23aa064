"""Measure how often `islands run` finds an untyped variant's interaction, with and without haplotypes."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import islands

SAMPLE_COUNT, MARKER_COUNT = 2000, 60  # markers of each of two chromosomes
RARE_FREQUENCIES = (0.03, 0.12)  # of the hidden SNP; only commoner ones are typed
CROSSOVERS_PER_BASE_PAIR = 1e-6
VARIANCE_FRACTION = 0.06  # of the liability
SEARCH_SETTINGS = {"folds": 3, "generations": 5, "screen_order": 2}


def draw_mosaics(panel: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return [SNPs, samples, 2]: recombinants of `panel`, [SNPs, haplotypes], at `positions`."""
    rates = CROSSOVERS_PER_BASE_PAIR * np.diff(positions, prepend=positions[0])
    segments = (rng.random((len(panel), 2 * SAMPLE_COUNT)) < rates[:, None]).cumsum(0)
    sources = np.take_along_axis(rng.integers(panel.shape[1], size=segments.shape), segments, 0)
    return np.take_along_axis(panel, sources, 1).reshape(len(panel), -1, 2)


def write_genotypes(
    path: Path, panel: np.ndarray, positions: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Write two regions of `panel` to the VCF `path`, as chromosomes 1 and 2.

    Return the allele counts of a hidden SNP of the first, and of a typed SNP of the second.
    """
    frequencies, half = panel.mean(1), MARKER_COUNT // 2
    common = np.flatnonzero(frequencies > RARE_FREQUENCIES[1])
    rare = np.flatnonzero((frequencies >= RARE_FREQUENCIES[0]) & (frequencies <= RARE_FREQUENCIES[1]))
    header = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *map(str, range(SAMPLE_COUNT))]
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += ["##contig=<ID=1>", "##contig=<ID=2>", "\t".join(header)]
    causal_counts = []
    for chromosome, choices in enumerate((rare, common), 1):
        causal = rng.choice(choices[(common[half] < choices) & (choices < common[-half])])
        typed = common[np.searchsorted(common, causal) - half :][:MARKER_COUNT]
        indices = np.union1d(typed, causal)
        alleles = dict(zip(indices, draw_mosaics(panel[indices], positions[indices], rng), strict=True))
        causal_counts.append(alleles[causal].sum(1))
        for index in typed:
            calls = "\t".join(np.array(["0|0", "0|1", "1|0", "1|1"])[alleles[index] @ [2, 1]])
            lines.append(
                f"{chromosome}\t{positions[index]}\tc{chromosome}m{index}\tA\tC\t.\t.\t.\tGT\t{calls}"
            )
    path.write_text("\n".join(lines) + "\n")
    return causal_counts[0], causal_counts[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY", help="public studies")
    parser.add_argument("--replicates", type=int, default=40, help="alternately quantitative and binary")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    source = args.data / "kg_chr21_phased"
    table = pd.read_csv(source / "haplotypes.tsv.gz", sep="\t", index_col=0)
    panel = (table == (table.mean() < 0.5)).to_numpy(int).T
    positions = pd.read_csv(source / "map.tsv", sep="\t")["bp"].to_numpy()
    rng, counts = np.random.default_rng(args.seed), Counter[tuple[str, bool]]()
    with tempfile.TemporaryDirectory() as directory:
        genotype_path, trait_path = Path(directory, "study.vcf"), Path(directory, "trait.tsv")
        for replicate in range(args.replicates):
            hidden, partner = (
                (values - values.mean()) / values.std()
                for values in write_genotypes(genotype_path, panel, positions, rng)
            )
            effects = {"interaction": hidden * partner, "main effect": hidden, "none": 0}
            for scenario, effect in effects.items():
                noise = rng.normal(0, np.sqrt(1 - VARIANCE_FRACTION), SAMPLE_COUNT)
                liability = np.sqrt(VARIANCE_FRACTION) * effect + noise
                trait = pd.Series((liability > 0).astype(int) if replicate % 2 else liability, name="y")
                trait.to_csv(trait_path, sep="\t", index_label="IID")
                for has_haplotypes in (False, True):
                    summary = islands.run(
                        genotype_path,
                        pheno=trait_path,
                        haplotype_candidates=has_haplotypes,
                        seed=replicate,
                        **SEARCH_SETTINGS,
                    ).summary()
                    chromosome_sets = [
                        sorted(name[:2] for name in interaction["loci"])
                        for interaction in summary["interactions"]
                        if interaction["significant"]
                    ]
                    has_locus = any(effect["significant"] for effect in summary["effects"])
                    counts[scenario, has_haplotypes] += {
                        "interaction": ["c1", "c2"] in chromosome_sets,
                        "main effect": bool(chromosome_sets),
                        "none": bool(chromosome_sets) or has_locus,
                    }[scenario]
    outcomes = {
        "interaction": "An interaction of the two regions",
        "main effect": "Any interaction (false)",
        "none": "Any locus or interaction (false)",
    }
    print(f"| The hidden SNP's effect | Significant, in {args.replicates} studies | SNPs | With haplotypes |")
    print("|---|---|---|---|")
    for scenario, outcome in outcomes.items():
        print(
            f"| {scenario.capitalize()} | {outcome} | {counts[scenario, False]} | {counts[scenario, True]} |"
        )


if __name__ == "__main__":
    main()
