"""`python -m tests.chaos`: tasks with effects, on five processes and a PostgreSQL that keep failing."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.run import run
from tests.support.postgres import Postgres
from tests.support.processes import Processes

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--tasks", type=int, default=10_000, help="root tasks; a third of them delegate")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
if min(options.tasks, options.faults) < 1:
    parser.error("--tasks and --faults are at least 1")

folder = Path(tempfile.mkdtemp(prefix="consigne-chaos-"))
print(f"The logs and the ledger are in {folder}, which stays if the run fails.", flush=True)
with Postgres(fsync="on") as postgres, Processes(folder) as processes:
    report = asyncio.run(asyncio.wait_for(run(processes, postgres, **vars(options)), 300 + 10 * options.faults))
for name, figure in report.figures.items():
    print(f"{name:45}{figure:>8,}")
for name, cases in report.failures.items():
    print(f"{name:45}{len(cases):>8,}", *cases[:5], sep="\n    ")
if any(report.failures.values()):
    sys.exit(1)
shutil.rmtree(folder)
