"""Map a trait's locus by the haplotypes that its cases share."""

import argparse
from pathlib import Path

from islands.cli.exploration import add_association_flags, run_exploration_command
from islands.cli.flags import add_flags
from islands.config.association import HaplotypeConfig, HaplotypeInputConfig, MaxTestConfig
from islands.config.job import split_genotype_paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `islands haplotypes` to `parser`."""
    parser.add_argument(
        "genotypes",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="phased genotypes, haplotypes, inbred lines or trios",
    )
    add_flags(parser, HaplotypeConfig, "the method")
    add_association_flags(
        parser, HaplotypeInputConfig, excluded={"inputs", "input_name", "input_map", "haplotype_candidates"}
    )


def main(args: argparse.Namespace) -> None:
    """Run `islands haplotypes` with the parsed `args`."""
    flags = vars(args) | split_genotype_paths(args.genotypes)
    run_exploration_command("haplotypes", (HaplotypeInputConfig, HaplotypeConfig, MaxTestConfig), flags)
