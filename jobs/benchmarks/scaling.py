"""Time several ranks against 1, at a fixed number of demes, and the cost of migrations and checkpoints."""

import argparse
import json
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from islands.config.job import OutputConfig
from islands.config.search import SearchConfig
from islands.kernels.genomes import INDIVIDUAL
from islands.parallel.checkpoint import MAX_SAVE_TIME_FRACTION
from jobs.benchmarks.interruptions import diff_run_files
from jobs.benchmarks.machine import CORE_COUNT, describe_processor
from jobs.benchmarks.overheads import PROJECTED_RANK_COUNT
from jobs.benchmarks.timing import run_command, time_command

ISLANDS_ARGS = ["-m", "islands"]
SAMPLE_COUNT = 2000
PILOT_SNP_COUNT, PILOT_GENERATION_COUNT = 10_000, 500
NETWORK_BYTES_PER_SECOND = 1e9  # assumed, for the projection


class ScalingBenchmark:
    def __init__(self, directory: Path, mpirun: str, repeat_count: int) -> None:
        self.directory, self.mpirun, self.repeat_count = directory, shlex.split(mpirun), repeat_count

    def simulate_study(self, snp_count: int, model: str = "xor") -> Path:
        stem = self.directory / f"{model}-{snp_count}"
        if not stem.with_suffix(".bed").exists():
            study_flags = ["--model", model, "--people", SAMPLE_COUNT, "--snps", snp_count]
            run_command([sys.executable, *ISLANDS_ARGS, "simulate", *study_flags, "--out", stem])
        return stem.with_suffix(".bed")

    def build_screen_job(self, snp_count: int) -> list[object]:
        return [self.simulate_study(snp_count), "--demes", 2]

    def build_evolution_job(self, generation_count: int) -> list[object]:
        return [self.simulate_study(1000), "--preset", "classic", "--generations", generation_count]

    def build_process_command(
        self, name: str, job: list[object], program: list[object] = ISLANDS_ARGS
    ) -> list[object]:
        output_flags = ["--seed", 1, "--overwrite", "--out", self.directory / f"{name}.h5"]
        return [sys.executable, *program, "run", *job, *output_flags]

    def build_mpi_command(
        self, rank_count: int, job: list[object], program: list[object] = ISLANDS_ARGS
    ) -> list[object]:
        return [*self.mpirun, "-n", rank_count, *self.build_process_command(str(rank_count), job, program)]

    def time_job(self, rank_count: int, job: list[object]) -> float:
        return min(
            time_command(self.build_mpi_command(rank_count, job)).wall for _ in range(self.repeat_count)
        )

    def time_independent_jobs(self, copy_count: int, job: list[object]) -> float:
        """Time `copy_count` concurrent one-rank runs of `job`, which measures contention for the hardware."""
        commands = [self.build_process_command(f"copy-{index}", job) for index in range(copy_count)]
        with ThreadPoolExecutor(copy_count) as pool:
            return max(seconds.wall for seconds in pool.map(time_command, commands))

    def calibrate_workload(self, seconds: float, minimal_job: list[object], pilot_job: list[object]) -> float:
        """Return the multiple of `pilot_job` that takes `seconds`; `minimal_job` measures the start-up."""
        run_command(self.build_mpi_command(1, minimal_job))  # compiles, if need be
        startup_seconds = time_command(self.build_mpi_command(1, minimal_job)).wall
        return max(seconds - startup_seconds, 1) / max(
            time_command(self.build_mpi_command(1, pilot_job)).wall - startup_seconds, 0.1
        )

    def measure_overheads(self, search: SearchConfig) -> dict[str, float]:
        search_flags = ["--demes", 2, "--population", search.population, "--checkpoint-every", 0]
        program = ["-m", "jobs.benchmarks.overheads"]
        lines = run_command(
            self.build_mpi_command(2, [self.simulate_study(1000, "null"), *search_flags], program)
        ).splitlines()
        return json.loads(lines[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of each run on one rank")
    parser.add_argument("--repeats", type=int, default=1, help="runs, of which the fastest is reported")
    powers_of_two = [2**power for power in range(1, CORE_COUNT.bit_length())]
    parser.add_argument("--ranks", type=int, nargs="+", default=powers_of_two, help="to compare with 1")
    parser.add_argument("--mpirun", default=shlex.quote(str(Path(sys.executable).with_name("mpirun"))))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as directory:  # so that checkpoints go to a real disk
        benchmark = ScalingBenchmark(Path(directory).absolute(), args.mpirun, args.repeats)
        print_speed_up(benchmark, args.seconds, args.ranks)
        print_overheads(benchmark)


def print_speed_up(benchmark: ScalingBenchmark, seconds: float, rank_counts: list[int]) -> None:
    """Print the speed-up of `benchmark` at each of `rank_counts`, for jobs of `seconds` on one rank."""
    screen_scale = benchmark.calibrate_workload(
        seconds, benchmark.build_screen_job(1000), benchmark.build_screen_job(PILOT_SNP_COUNT)
    )
    evolution_scale = benchmark.calibrate_workload(
        seconds, benchmark.build_evolution_job(1), benchmark.build_evolution_job(PILOT_GENERATION_COUNT)
    )
    snp_count, generation_count = (
        int(round(PILOT_SNP_COUNT * screen_scale**0.5, -2)),
        int(round(PILOT_GENERATION_COUNT * evolution_scale, -1)),
    )
    jobs = {
        f"Screen: {snp_count:,} SNPs, 2 demes": benchmark.build_screen_job(snp_count),
        f"Evolution: classic, 10 demes, {generation_count:,} generations": benchmark.build_evolution_job(
            generation_count
        ),
    }
    print(
        f"Wall time of whole processes, with {SAMPLE_COUNT:,} samples and 10 folds, on {CORE_COUNT} cores of"
    )
    print(f"{describe_processor()}.\n")
    print("| Bound by | Ranks | On 1 rank | On these | Speed-up | Upper bound |\n|---|---|---|---|---|---|")
    for name, job in jobs.items():
        serial_seconds = benchmark.time_job(1, job)
        for rank_count in rank_counts:
            parallel_seconds = benchmark.time_job(rank_count, job)
            if differences := diff_run_files(
                benchmark.directory / "1.h5", benchmark.directory / f"{rank_count}.h5"
            ):
                sys.exit(f"1 and {rank_count} ranks differ in {differences}")
            max_speedup = rank_count * serial_seconds / benchmark.time_independent_jobs(rank_count, job)
            times = f"{serial_seconds:.1f} s | {parallel_seconds:.1f} s"
            print(
                f"| {name} | {rank_count} | {times} | "
                f"{serial_seconds / parallel_seconds:.2f}x | {max_speedup:.2f}x |"
            )
    print("\nThe upper bound is the throughput of that many independent runs at once, relative to one run.")


def print_overheads(benchmark: ScalingBenchmark) -> None:
    """Print the measured and projected costs of migrations and checkpoints in `benchmark`."""
    small_config, large_config = SearchConfig().resolve(2), SearchConfig().resolve(PROJECTED_RANK_COUNT)
    small_costs, large_costs = (
        benchmark.measure_overheads(small_config),
        benchmark.measure_overheads(large_config),
    )
    migrant_bytes = PROJECTED_RANK_COUNT * large_config.folds * INDIVIDUAL.itemsize
    projected = large_costs | {
        name: large_costs[name] * PROJECTED_RANK_COUNT / 2 for name in ("gathering", "writing", "bytes")
    }
    projected["migration"] += (
        large_config.folds * large_costs["insertion"] + migrant_bytes / NETWORK_BYTES_PER_SECOND
    )

    print(
        "\nThe default search, one deme per rank, on 1,000 SNPs of noise; "
        "medians, for all 10 folds together.\n"
    )
    print("| | Ranks | Networks per deme | Generation | Migration | Checkpoint | Its size | Of the time |")
    print("|---|---|---|---|---|---|---|---|")
    for kind, rank_count, search, costs in (
        ("Measured", 2, small_config, small_costs),
        ("Measured", 2, large_config, large_costs),
        ("**Projected**", PROJECTED_RANK_COUNT, large_config, projected),
    ):
        checkpoint = costs["gathering"] + costs["writing"]
        times = (search.folds * costs["generation"], costs["migration"], checkpoint)
        cells = [
            kind,
            f"{rank_count:,}",
            f"{search.population:,}",
            *(f"{1000 * time:,.1f} ms" for time in times),
        ]
        cells += [
            f"{costs['bytes'] / 1e6:,.1f} MB",
            f"{min(checkpoint / OutputConfig().checkpoint_every, MAX_SAVE_TIME_FRACTION):.2%}",
        ]
        print(f"| {' | '.join(cells)} |")
    print(
        "\nThe last row is a projection from the one above it, not a measurement. A migration then brings "
        f"each rank {migrant_bytes / 1e6:.0f} MB, "
        f"at an assumed {NETWORK_BYTES_PER_SECOND / 1e9:g} GB/s, "
        "and each "
        f"deme inserts {PROJECTED_RANK_COUNT - 1} migrants, which was timed. One rank gathers and writes a "
        "checkpoint, so that is scaled by the demes; its fixed costs are too, which errs on the slow side. "
        "Slow checkpoints lengthen their interval, which bounds their share of the time."
    )


if __name__ == "__main__":
    main()
