"""Resume a run from its checkpoint, on any number of ranks."""

import argparse
from pathlib import Path

import islands
from islands.cli.flags import add_flags
from islands.cli.ranks import open_parallel_session
from islands.config.job import OutputConfig, RelocationConfig
from islands.progress import write_stderr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `islands resume` to `parser`."""
    parser.add_argument("run", type=Path, metavar="RUN.h5")
    add_flags(parser, OutputConfig, only=["checkpoint_every", "device"])
    add_flags(parser, RelocationConfig)


def main(args: argparse.Namespace) -> None:
    """Run `islands resume` with the parsed `args`."""
    with open_parallel_session() as (comm, _):
        analysis = islands.resume(
            args.run,
            checkpoint_every=args.checkpoint_every,
            relocate=args.relocate,
            device=args.device,
            verbose=True,
        )
        if comm.is_root:
            write_stderr("")  # separates the status messages from the summary
            print(analysis)
