"""How the tests are shared among parallel pytest processes."""

import gc
import os
from collections import defaultdict
from itertools import cycle

import pytest

from consigne.cli import COLLECTOR_THRESHOLDS

_SLOW_FOLDERS = ["browser", "chaos", "faults", "operations", "ai", "cli", "server", "resolvers"]
"""These start first, so that the run does not end with one process still busy and the others idle."""
_ABOUT_STORAGE = ["effects", "faults", "models", "operations", "reads"]

gc.set_threshold(*COLLECTOR_THRESHOLDS)  # As in `consigne serve`.


def pytest_addoption(parser):
    parser.addoption("--every-database", action="store_true", help="run each case of a test on both databases")


def _left_out_by_taking_turns(items):
    """The tests of a file take turns with the two databases.

    In the folders about storage, only the cases of one test take turns, so each test still meets both.
    """
    groups = defaultdict(lambda: defaultdict(list))
    for item in items:
        if hasattr(item, "callspec") and "db_url" in item.callspec.params:
            case = "-".join(part for part in item.callspec.id.split("-") if part not in ("sqlite", "postgres"))
            group = item.path, item.originalname if item.path.parent.name in _ABOUT_STORAGE else None
            groups[group][item.originalname, case].append(item)
    return {
        item
        for cases in groups.values()
        for number, on_each_database in enumerate(cases.values())
        for item in on_each_database
        if len(cases) > 1 and item is not on_each_database[number % len(on_each_database)]
    }


def _left_out_of_shared_databases(items):
    """The files whose tests share one database take turns too."""
    sharing = [
        item
        for item in items
        if hasattr(item, "callspec")
        and "module_db_url" in item.callspec.params
        and item.path.parent.name not in _ABOUT_STORAGE
    ]
    chosen = dict(zip(dict.fromkeys(item.path for item in sharing), cycle(("sqlite", "postgres"))))
    return {item for item in sharing if item.callspec.params["module_db_url"] != chosen[item.path]}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, because many tests wait for a lease or a timer."""
    return min((os.cpu_count() or 1) + 2, 8)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """One process runs all the tests of a file, which often share a server, and one runs all those in the browser."""
    if not config.getoption("every_database"):
        left_out = _left_out_by_taking_turns(items) | _left_out_of_shared_databases(items)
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
