"""Test a run by repeating its whole search on permuted traits. Start it with mpirun to use more cores."""

import argparse
from pathlib import Path

from islands.cli.flags import add_flags
from islands.cli.ranks import open_parallel_session
from islands.config.job import OutputConfig, PermutationConfig, RelocationConfig
from islands.config.options import extract_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `islands permute` to `parser`."""
    parser.add_argument("run", type=Path, metavar="RUN.h5")
    add_flags(parser, PermutationConfig)
    add_flags(parser, OutputConfig, only=["checkpoint_every", "device"])
    add_flags(parser, RelocationConfig)


def main(args: argparse.Namespace) -> None:
    """Run `islands permute` with the parsed `args`."""
    count = extract_config(PermutationConfig, vars(args)).permutations
    with open_parallel_session() as (comm, progress):
        from islands.report.summary import format_permutation_test
        from islands.workflows.permutation import permute_run

        run = permute_run(
            args.run,
            count,
            comm,
            progress,
            checkpoint_every=args.checkpoint_every,
            relocate=args.relocate,
            device=args.device,
        )
        if comm.is_root and run.permutations:
            print(format_permutation_test(run.permutations))
