"""Time islands against its peers, as whole processes on one core, and print a Markdown table. Linux only.

    python -m jobs.benchmarks.peers --plink PATH --fiuncho PATH --athena PATH --athena-grammar PATH

A comparison runs if its peer is given; start-up needs none. The exit status is 1 if islands misses the
causal loci, or if a classic run does less work than ATHENA, which would invalidate the comparison.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jobs.benchmarks import studies
from jobs.benchmarks.machine import describe_processor
from jobs.benchmarks.programs import (
    FOLD_COUNT,
    GENERATION_COUNT,
    ISLANDS_COMMAND,
    POPULATION_SIZE,
    Athena,
    Fiuncho,
    Islands,
    Plink,
    ProgramResult,
)
from jobs.benchmarks.studies import Study
from jobs.benchmarks.timing import time_command

PEERS = ("athena", "plink", "fiuncho")
COLUMNS = ("Case", "Peer", "Peer's time", "Our time", "Speed-up", "Causal loci: peer, ours", "Notes")


class Row(NamedTuple):
    cells: tuple[str, ...]
    errors: list[str]


class Benchmark:
    """Each comparison is a method that yields its rows."""

    def __init__(self, args: argparse.Namespace, directory: Path) -> None:
        self.args = args
        self.directory = directory
        self.islands = Islands(args.seed, args.repeats)
        self.versions = [self.islands.get_version()]

    def simulate_study(self, scenario: str) -> Study:
        return studies.simulate_study(scenario, self.args.seed, self.directory)

    def compare_athena(self) -> Iterator[Row]:
        athena, study = Athena(self.args.athena, self.args.athena_grammar), self.simulate_study("pair-1k")
        self.versions.append(athena.get_version())
        runs = {
            name: self.islands.run_search(study, "--method", name, "--preset", "classic")
            for name in ("genn", "gpnn")
        }
        peer_result = athena.run_search(study, self.args.seed)
        for method, result in runs.items():
            notes = (
                f"{result.evaluation_count:,} networks; "
                f"inputs per best network {peer_result.mean_input_count:.1f}, "
                f"ours {result.mean_input_count:.1f}"
            )
            row = build_comparison_row(
                f"Classic {method.upper()}, pair-1k", "ATHENA", peer_result, result, study, notes
            )
            # Unguided evolution is not expected to find a pure pair among 1,000 SNPs.
            yield row._replace(errors=list(check_equal_work(peer_result, result)))

    def compare_plink(self) -> Iterator[Row]:
        plink, study = Plink(self.args.plink, self.args.repeats), self.simulate_study("pair-10k")
        self.versions.append(plink.get_version())
        peer_result, base_result = plink.scan_pairs(study), self.islands.run_search(study)
        yield build_comparison_row("Default run, pair-10k", "PLINK BOOST", peer_result, base_result, study)
        incomplete = studies.add_missing_calls_and_covariates(study, self.args.seed)
        quantitative = studies.add_quantitative_trait(study, self.args.seed)
        for case, modified_study, flags in [
            (
                "With 2% missing calls and 10 covariates",
                incomplete,
                ["--covar", incomplete.get_path(".covar")],
            ),
            ("With a quantitative trait", quantitative, []),
            (
                "With three classes",
                studies.add_third_class(study, self.args.seed),
                ["--trait-type", "classes"],
            ),
        ]:
            result = self.islands.run_search(modified_study, *flags)
            notes = f"{result.seconds.cpu / base_result.seconds.cpu:.1f}x the plain run's time"
            yield build_comparison_row(
                case, "PLINK BOOST, on the plain study", peer_result, result, modified_study, notes
            )

    def compare_fiuncho(self) -> Iterator[Row]:
        fiuncho = Fiuncho(self.args.fiuncho, self.args.repeats)
        self.versions.append(fiuncho.get_version())
        for set_name, order, scenario in [("pairs", 2, "pair-10k"), ("triples", 3, "triple-500")]:
            study = self.simulate_study(scenario)
            peer_result, result = fiuncho.scan_sets(study, order), self.islands.scan_sets(study, order)
            yield build_comparison_row(
                f"Scan of {set_name}, {scenario}", "Fiuncho", peer_result, result, study
            )

    def measure_startup(self) -> Iterator[Row]:
        study = self.simulate_study("xor-10")
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(self.directory / "empty-cache")}
        cold_time = time_command(self.islands.build_run_command(study), env=empty_cache)
        yield Row(("First run, xor-10", "", "", str(cold_time), "", "", "compiles the kernels"), [])
        warm_result = self.islands.run_search(study)
        yield Row(
            (
                "Later runs, xor-10",
                "",
                "",
                str(warm_result.seconds),
                "",
                format_detection(warm_result, study),
                "",
            ),
            check_loci(warm_result, study),
        )
        help_time = min(time_command([*ISLANDS_COMMAND, "--help"]) for _ in range(self.args.repeats))
        yield Row(("`islands --help`", "", "", str(help_time), "", "", ""), [])


def build_comparison_row(
    case: str, peer: str, peer_result: ProgramResult, result: ProgramResult, study: Study, notes: str = ""
) -> Row:
    """Return the row for `case`: `peer_result` of `peer` against `result` on `study`, with `notes`."""
    speed_up = f"{peer_result.seconds.cpu / result.seconds.cpu:.1f}x"
    loci = f"{format_detection(peer_result, study)}, {format_detection(result, study)}"
    return Row(
        (case, peer, str(peer_result.seconds), str(result.seconds), speed_up, loci, notes),
        check_loci(result, study),
    )


def format_detection(result: ProgramResult, study: Study) -> str:
    """Say whether `result` has exactly the causal loci of `study`."""
    return "missed" if check_loci(result, study) else "found"


def check_loci(result: ProgramResult, study: Study) -> list[str]:
    """Return an error unless `result` has exactly the causal loci of `study`."""
    if result.loci == study.read_causal_loci():
        return []
    return [f"selected {sorted(result.loci)}, not {sorted(study.read_causal_loci())}"]


def check_equal_work(peer_result: ProgramResult, result: ProgramResult) -> Iterator[str]:
    """Yield an error for each way in which `result` took less work than `peer_result`."""
    expected_count = POPULATION_SIZE * GENERATION_COUNT * FOLD_COUNT
    # Copies of a parent may not be evaluated, and the final model adds evaluations.
    if not 0.85 * expected_count <= result.evaluation_count <= 1.2 * expected_count:
        yield f"scored {result.evaluation_count:,} networks, not about {expected_count:,}"
    if result.mean_input_count < peer_result.mean_input_count / 2:
        yield "the best networks have under half as many inputs as ATHENA's"


def resolve_program(name: str) -> Path:
    """Return the absolute path of the executable `name`; an argparse type."""
    if path := shutil.which(name):
        return Path(path).absolute()
    raise argparse.ArgumentTypeError(f'"{name}" is not a program')


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=[*PEERS, "startup"], help="run these comparisons alone")
    parser.add_argument("--athena", type=resolve_program, help="C++ ATHENA, serial and optimised")
    parser.add_argument("--athena-grammar", type=Path, help="its example.gram")
    parser.add_argument("--plink", type=resolve_program, help="PLINK 1.9")
    parser.add_argument("--fiuncho", type=resolve_program, help="Fiuncho, built for this processor")
    parser.add_argument("--seed", type=int, default=1, help="of the studies and the runs")
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs, of which the fastest is reported; ATHENA runs once"
    )
    args = parser.parse_args()
    args.only = args.only or [*(peer for peer in PEERS if getattr(args, peer)), "startup"]
    for peer in PEERS:
        if peer in args.only and not getattr(args, peer):
            parser.error(f"the {peer} comparison needs --{peer}")
    if "athena" in args.only and not (args.athena_grammar and args.athena_grammar.is_file()):
        parser.error("--athena-grammar must name ATHENA's example.gram")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # children inherit it
    errors = []
    with TemporaryDirectory() as directory:
        benchmark = Benchmark(args, Path(directory))
        comparisons = {
            "athena": benchmark.compare_athena,
            "plink": benchmark.compare_plink,
            "fiuncho": benchmark.compare_fiuncho,
            "startup": benchmark.measure_startup,
        }
        print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
        for comparison in dict.fromkeys(args.only):
            for row in comparisons[comparison]():
                print("|", " | ".join(row.cells), "|", flush=True)
                errors += [f"{row.cells[0]}: {error}" for error in row.errors]
    print(
        f"\nCPU seconds, with wall seconds in brackets, on one core of {describe_processor()}. "
        "Speed-ups compare CPU seconds. "
        f"Best of {args.repeats}, but ATHENA and the first run are timed once. Seed {args.seed}.\n"
    )
    print(*(f"- {version}" for version in benchmark.versions), sep="\n")
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
