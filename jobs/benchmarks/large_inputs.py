"""Time the phases of runs on large studies, against the estimate at their start. Linux only.

With --stop, time instead how soon a run stops after a signal in each phase.
"""

import argparse
import logging
import os
import re
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from islands.config.job import make_job
from islands.parallel.communicator import Communicator
from islands.progress import Progress, RunForecast
from islands.workflows.runner import run_job

CAUSAL_SNPS = ("rs10", "rs20")
_ANCHORED = {"anchors": CAUSAL_SNPS[0]}
SHAPES = {  # samples, SNPs and settings
    "triples": (2016, 600, {}),
    "pairs": (2016, 20_000, {}),
    "background": (2016, 2000, {"pcs": 2}),
    "genome-tenth": (4992, 50_000, _ANCHORED),
    "genome": (4992, 500_000, _ANCHORED),
    "biobank-tenth": (20_000, 50_000, _ANCHORED),
    "biobank": (200_000, 50_000, _ANCHORED),
}
PHASES = ("Reading", "Imputing", "Computing", "Selecting", "Screening", "Extending", "Evolving", "Testing")

_BED_MAGIC = b"\x6c\x1b\x01"
_BLOCK_BYTES = 1 << 20
_LOW_BITS = np.uint64(0x5555555555555555)
_INTERACTION_Z = 12.0


def write_study(stem: Path, sample_count: int, snp_count: int) -> None:
    """Write a .bed of `snp_count` independent SNPs of `sample_count` samples, a multiple of 32, at `stem`.

    Allele frequencies are 0.25, and 0.4% of the calls are missing. Only the product of `CAUSAL_SNPS` affects
    the binary trait. `islands simulate` would take longer than the run.
    """
    rng, word_count = np.random.default_rng(1), sample_count // 32
    block_size = max(_BLOCK_BYTES // (8 * word_count), 32)
    with stem.with_suffix(".bed").open("wb") as file:
        file.write(_BED_MAGIC)
        for start in range(0, snp_count, block_size):
            shape = (min(block_size, snp_count - start), word_count)
            first, second, third = rng.bit_generator.random_raw((3, *shape))
            alleles, missing = first & second, third & third >> 1
            missing &= missing >> 14 | missing << 50
            missing &= (missing >> 32 | missing << 32) & _LOW_BITS
            low = ~(alleles | alleles >> 1) & _LOW_BITS | missing
            high = ~(alleles & alleles >> 1) & _LOW_BITS & ~missing
            words = low | high << 1
            file.write(words.data)
            if start == 0:
                codes = words[[int(name[2:]) for name in CAUSAL_SNPS], :, None] >> np.arange(
                    0, 64, 2, dtype=np.uint64
                )
    product = np.array([1.5, 0, 0.5, -0.5])[codes & 3].prod(0).ravel()
    liability = _INTERACTION_Z * product / np.linalg.norm(product) + rng.normal(size=sample_count)
    fam_lines = (f"S{index} S{index} 0 0 0 {1 + int(value > 0)}\n" for index, value in enumerate(liability))
    stem.with_suffix(".fam").write_text("".join(fam_lines))
    bim_lines = (
        f"{1 + 22 * index // snp_count} rs{index} 0 {1000 * index + 1} A G\n" for index in range(snp_count)
    )
    stem.with_suffix(".bim").write_text("".join(bim_lines))


class PhaseTimer(Progress):
    """Sums the CPU seconds under each of `PHASES`, and records the expected seconds of the whole run."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.expected_seconds = 0.0

    @contextmanager
    def open_bar(self, label: str, initial_fraction: float) -> Iterator[Callable[[float], None]]:
        start_time = time.process_time()
        yield lambda _: None
        phase = label.removeprefix("Final model: ").split()[0]
        self.seconds[phase] += time.process_time() - start_time

    @contextmanager
    def follow_forecast(self, forecast: RunForecast) -> Iterator[None]:
        self.expected_seconds, start_time = forecast.get_remaining_seconds(), time.process_time()
        yield
        self.search_seconds = time.process_time() - start_time


def measure_run(stem: Path, settings: dict[str, Any]) -> list[str]:
    """Run the study at `stem` with `settings` in this process, and return its table cells."""
    timer, log, logger = PhaseTimer(), BufferingHandler(1000), logging.getLogger("islands")
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    paths = {"genotypes": stem.with_suffix(".bed"), "out": stem.with_suffix(".h5")}
    results = run_job(make_job(paths | settings | {"seed": 1}), Communicator(), timer).results
    findings = [sorted(item["loci"]) for item in results.evidence.interactions if item["significant"]]
    phase_seconds = [timer.seconds[phase] for phase in PHASES]
    expected_gb = re.search(r"([\d.]+) GB", " ".join(record.getMessage() for record in log.buffer))[1]
    return [
        *(f"{seconds:.1f}" for seconds in (*phase_seconds, time.process_time() - sum(phase_seconds))),
        f"{timer.search_seconds:.1f} ({timer.expected_seconds:.1f})",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} ({expected_gb})",
        "yes" if findings == [[*CAUSAL_SNPS]] else "no",
    ]


def measure_stop(stem: Path, phase: str) -> str:
    """Start or resume a run on all pairs at `stem`, signal it in `phase`, and return its table row."""
    command = [sys.executable, "-m", "islands", "run", stem.with_suffix(".bed"), "--seed", "1"]
    with subprocess.Popen(
        [*command, "--out", stem.with_suffix(".h5")], stderr=subprocess.PIPE, text=True
    ) as process:
        if not any(line.startswith(phase) for line in process.stderr):
            sys.exit(f"the run ended before it reported {phase}")
        start_time = time.monotonic()
        process.send_signal(signal.SIGUSR1)
        _, status, usage = os.wait4(process.pid, 0)
    cells = (
        f"{time.monotonic() - start_time:.1f} s",
        os.waitstatus_to_exitcode(status),
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB",
    )
    return format_row(phase, *cells)


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--stop", nargs="+", metavar="PHASE", help="the first words of progress lines")
    args = parser.parse_args()
    header = ["Samples x SNPs", *PHASES, "Other", "Search (expected)", "Peak GB (expected)", "Pair found"]
    if args.stop:
        header = ["Signal during", "Stops after", "Exit status", "Peak memory"]
    print(format_row(*header), "|---" * len(header) + "|", sep="\n")
    for sample_count, snp_count, settings in (SHAPES[name] for name in args.shapes):
        with TemporaryDirectory() as directory:
            stem = Path(directory) / "study"
            write_study(stem, sample_count, snp_count)
            if args.stop:
                print(*(measure_stop(stem, phase) for phase in args.stop), sep="\n")
                continue
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a new process has its own peak
                cells = pool.submit(measure_run, stem, settings).result()
        flags = (f", `--{name}`" for name in settings)
        print(format_row(f"{sample_count:,} x {snp_count:,}{''.join(flags)}", *cells), flush=True)


if __name__ == "__main__":
    main()
