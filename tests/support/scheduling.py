"""Which database each test runs on, and how the tests are shared among parallel pytest processes."""

import gc
import os
from collections import defaultdict
from itertools import cycle

import pytest

from consigne.cli import COLLECTOR_THRESHOLDS

_SLOW_FOLDERS = ["browser", "chaos", "faults", "operations", "ai", "cli", "server", "resolvers"]
"""These start first, so that the run does not end with one process still busy and the others idle."""
_DATABASES = ["sqlite", "postgres"]
_ABOUT_STORAGE = ["effects", "faults", "models", "operations", "reads", "storage"]
"""In these folders, every test runs on both databases."""

gc.set_threshold(*COLLECTOR_THRESHOLDS)  # As in `consigne serve`.


def pytest_addoption(parser):
    parser.addoption("--every-database", action="store_true", help="run each case of a test on both databases")


def _turn_of(item):
    """The item's group, its case within that group, and its database. None if the item always runs.

    The cases of a group alternate between the databases. Usually the group is a file, and its cases are its tests.
    The files that use `module_db_url` form one group, in which each file is a case. In the folders about storage the
    group is one test and its cases are its parameters, so that each test still meets both databases.
    """
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    about_storage = item.path.parent.name in _ABOUT_STORAGE
    if "db_url" in parameters:
        others = tuple(part for part in item.callspec.id.split("-") if part not in _DATABASES)
        return (item.path, about_storage and item.originalname), (item.originalname, others), parameters["db_url"]
    if "module_db_url" in parameters and not about_storage:
        return "files", item.path, parameters["module_db_url"]
    return None


def _left_out_by_taking_turns(items):
    """The first case of a group keeps only SQLite, the second only PostgreSQL, and so on. A lone case keeps both."""
    groups = defaultdict(lambda: defaultdict(list))
    for item in items:
        if turn := _turn_of(item):
            group, case, database = turn
            groups[group][case].append((item, database))
    return {
        item
        for cases in groups.values()
        if len(cases) > 1
        for runs, chosen in zip(cases.values(), cycle(_DATABASES))
        if len({database for _, database in runs}) > 1
        for item, database in runs
        if database != chosen
    }


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, because many tests wait for a lease or a timer."""
    return min((os.cpu_count() or 1) + 2, 8)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """One process runs all the tests of a file, which often share a server, and one runs all those in the browser."""
    if not config.getoption("every_database"):
        left_out = _left_out_by_taking_turns(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
    rank = {folder: place for place, folder in enumerate(_SLOW_FOLDERS)}
    items.sort(key=lambda item: rank.get(item.path.parent.name, len(rank)))
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_collection_finish():
    # Otherwise the cycle collector spends much of the run searching imported modules.
    gc.freeze()
