"""Time the screen on a GPU, and compare whole runs with the CPU's.

python -m jobs.benchmarks.gpu_speed rates
python -m jobs.benchmarks.gpu_speed runs [--mpirun "mpirun -n 10"]
python -m jobs.benchmarks.gpu_speed equality --data DIRECTORY
"""

import argparse
import json
import shlex
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import islands
from islands.screen.cpu import CpuScorer
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import ScreenPass, Segment
from islands.screen.shortlist import TOP_K
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import create_heap, merge_heaps
from islands.stats.set_space import SetSpace
from jobs.benchmarks.panel.idealized import SCENARIOS
from jobs.benchmarks.studies import Study, simulate_study
from jobs.benchmarks.timing import run_command, time_command

ISLANDS = [sys.executable, "-m", "islands"]
# Order, SNPs, samples, folds, and whether the trait is binary
SHAPES = [
    (2, 100_000, 20_000, 1, True),
    (2, 100_000, 20_000, 1, False),
    (2, 100_000, 20_000, 10, True),
    (2, 100_000, 20_000, 10, False),
    (2, 100_000, 2000, 10, True),
    (3, 3000, 2000, 1, True),
    (3, 3000, 2000, 10, True),
]
CPU_SET_SAMPLE_COUNT = 1e11  # the CPU scores the first batches only
YEAST_TRAITS = ("CopperSulfate", "Neomycin")


def simulate_pass(snp_count, sample_count, fold_count, is_binary):
    """Return null genotypes, stratified for one pass."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(1 << 32, size=(2, snp_count, -(-sample_count // 32)), dtype=np.uint32)
    planes = np.stack([first ^ second, first & second], axis=1)
    scores = 2.0 * rng.integers(2, size=sample_count) if is_binary else rng.normal(size=sample_count)
    parts = [*np.array_split(np.arange(sample_count), fold_count), *[np.arange(0)] * (fold_count == 1)]
    screen_pass = ScreenPass(
        [Segment(part, scores[part]) for part in parts], [*range(len(parts))][-fold_count:]
    )
    return build_stratified_genotypes(planes, np.arange(snp_count), screen_pass)


def time_screen(scorer, enumeration, batch_count, fold_count):
    """Return the sets a second of `scorer` in the first `batch_count` batches, and the top sets."""
    heap, start = create_heap(fold_count, TOP_K), time.perf_counter()
    scorer.score_sets(enumeration.list_prefixes(range(batch_count)), heap)
    set_count = enumeration.get_completed_fraction(batch_count) * enumeration.space.count_sets(
        enumeration.order
    )
    return set_count / (time.perf_counter() - start), merge_heaps([heap], TOP_K)


def measure_rates(_):
    import torch

    from islands.screen.gpu import GpuScorer

    print(f"| Sets | SNPs | Samples | Folds | Trait | {torch.cuda.get_device_name()} | One core |")
    print("|---" * 7 + "|")
    for order, snp_count, sample_count, fold_count, is_binary in SHAPES:
        genotypes = simulate_pass(snp_count, sample_count, fold_count, is_binary)
        sets = SetEnumeration(SetSpace.create_complete(np.arange(snp_count)), order)
        scorer = GpuScorer([genotypes], order, torch.device("cuda"))
        batch_count = int(CPU_SET_SAMPLE_COUNT / (64 * snp_count * sample_count)) + 1
        cpu_scorer = CpuScorer([genotypes], order)
        time_screen(cpu_scorer, sets, 0, fold_count)  # loads the kernel
        cpu_rate, expected = time_screen(cpu_scorer, sets, batch_count, fold_count)
        np.testing.assert_equal(time_screen(scorer, sets, batch_count, fold_count)[1], expected)
        gpu_rate, _ = time_screen(scorer, sets, sets.batch_count, fold_count)
        print(
            f"| {('Pairs', 'Triples')[order - 2]} | {snp_count:,} | {sample_count:,} | {fold_count} "
            f"| {'Binary' if is_binary else 'Quantitative'} | {gpu_rate * sample_count:.1e} "
            f"| {cpu_rate * sample_count:.1e} |",
            flush=True,
        )


def measure_runs(args):
    print("| Command | Wall seconds | Planted set |\n|---|---|---|")
    with TemporaryDirectory() as name:
        study = Study(Path(name) / "study")
        simulate = [*ISLANDS, "simulate", "--out", study.stem, "--overwrite"]
        run_command([*simulate, "--snps", 10_000, "--order", 3])
        scan = [*ISLANDS, "scan", study.get_path(".bed"), "--out", study.get_path(".tsv"), "--device", "cuda"]
        run_command([*scan, "--order", 3, "--anchors", "snp1"])  # fills the compilation caches
        seconds = time_command([*scan, "--order", 3]).wall
        is_found = (
            set(study.get_path(".tsv").read_text().splitlines()[1].split()[:3]) == study.read_causal_loci()
        )
        label = "`scan --order 3`, 10,000 SNPs, 2,000 samples"
        print(f"| {label} | {seconds:.0f} | {'found' if is_found else 'missed'} |", flush=True)

        run_command([*simulate, "--snps", 500_000, "--people", 20_000, "--heritability", 0.01])
        run = [*ISLANDS, "run", study.get_path(".bed"), "--out", study.get_path(".h5"), "--seed", 1]
        seconds = time_command([*shlex.split(args.mpirun), *run, "--device", "cuda"]).wall
        summary = json.loads(run_command([*ISLANDS, "summary", study.get_path(".h5"), "--json"]))
        is_found = set(summary["loci"]) == study.read_causal_loci()
        label = "`run`, 10 folds, 500,000 SNPs, 20,000 samples"
        print(f"| {label} | {seconds:.0f} | {'found' if is_found else 'missed'} |")


def compare_findings(args):
    yeast = args.data / "yeast_bloom2015"
    jobs = {
        trait: (yeast / "geno.bed", {"pheno": yeast / "pheno.tsv", "trait": trait}) for trait in YEAST_TRAITS
    }
    with TemporaryDirectory() as name:
        for scenario in SCENARIOS:
            study = simulate_study(scenario, 1, Path(name))
            files = {key: path for key in ("pheno", "inputs") if (path := study.get_path(f".{key}")).exists()}
            jobs[scenario] = study.get_path(".bed"), files
        for label, (path, settings) in jobs.items():
            on_cpu, on_gpu = (
                islands.run(path, seed=1, device=device, **settings) for device in ("cpu", "cuda")
            )
            print(label, "equal" if on_cpu.summary() == on_gpu.summary() else "DIFFERENT", flush=True)


def main() -> None:
    measures = {"rates": measure_rates, "runs": measure_runs, "equality": compare_findings}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--mpirun", default="", metavar="COMMAND", help="the launcher of the whole run")
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help="public studies")
    args = parser.parse_args()
    measures[args.measure](args)


if __name__ == "__main__":
    main()
