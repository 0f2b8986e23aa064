"""Discover classes of samples, such as subtypes of a disease, without labels."""

import argparse
from pathlib import Path

from islands.cli.flags import add_flags
from islands.cli.ranks import open_parallel_session
from islands.config.clustering import ClusteringConfig, FeatureTableConfig
from islands.config.job import OutputConfig
from islands.config.options import get_field_names
from islands.errors import IslandsError
from islands.progress import write_stderr

_CONFIG_TYPES = {"the table": FeatureTableConfig, "clustering": ClusteringConfig, "output": OutputConfig}
_FLAG_NAMES = [name for type_ in _CONFIG_TYPES.values() for name in get_field_names(type_) if name != "table"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `islands cluster` to `parser`."""
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="expression, measurements or clinical signs"
    )
    for title, config_type in _CONFIG_TYPES.items():
        add_flags(parser, config_type, title, only=_FLAG_NAMES)


def main(args: argparse.Namespace) -> None:
    """Cluster the table that `args` names, and print the summary."""
    if args.out is None:
        raise IslandsError("the run has no output file; give --out RUN.h5")
    with open_parallel_session() as (comm, _):
        from islands.clustering_api import cluster

        settings = {name: getattr(args, name) for name in _FLAG_NAMES}
        exploration = cluster(args.table, verbose=True, **settings)
        if comm.is_root:
            write_stderr("")  # separates the status messages from the summary
            print(exploration)
