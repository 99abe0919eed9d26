"""How the tests are shared among parallel pytest processes."""

import gc
import os

import pytest

_SLOW_FOLDERS = ["browser", "chaos", "faults", "operations", "ai", "cli", "api"]
"""These start first, so that the run does not end with one process still busy and the others idle."""

gc.set_threshold(25_000, 8, 8)  # As in `consigne serve`.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, because many tests wait for a lease or a timer."""
    return min((os.cpu_count() or 1) + 2, 8)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all the tests of a file, which often share a server, and one runs all those in the browser."""
    rank = {folder: place for place, folder in enumerate(_SLOW_FOLDERS)}
    items.sort(key=lambda item: rank.get(item.path.parent.name, len(rank)))
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_collection_finish():
    # Otherwise the cycle collector spends much of the run searching imported modules.
    gc.freeze()
