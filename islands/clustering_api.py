"""The Python interface of class discovery."""

from os import PathLike
from typing import Any

from islands.config.clustering import FeatureTableConfig
from islands.config.options import extract_config
from islands.exploration_api import Exploration, start_exploration
from islands.io.feature_table import read_feature_table
from islands.parallel.communicator import get_communicator


def cluster(table: Any, *, verbose: bool = False, **settings: Any) -> Exploration:
    """Discover classes in `table`: a path, or a data frame or an array with a row for each sample.

    The IDs are a data frame's ID column or index. `verbose` writes progress to stderr. `settings` are the
    flags of `islands cluster`, with underscores.
    """
    is_path = isinstance(table, str | PathLike)
    settings = settings | {"table": table if is_path else None}
    config = extract_config(FeatureTableConfig, settings)
    data = None if is_path else get_communicator().run_on_root(lambda: read_feature_table(config, table))
    return start_exploration("cluster", settings, data, verbose)
