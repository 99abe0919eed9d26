"""python -m benchmarks [SUITE]..."""

import argparse
from pathlib import Path

from benchmarks import finding, growth, peers, scaling, soak, survey
from benchmarks.databases import KINDS
from benchmarks.limits import suite as limits

SUITES = {
    "restate": peers.restate,
    "libraries": peers.libraries,
    "slow": peers.slow,
    "growth": growth.main,
    "finding": finding.main,
    "limits": limits.main,
    "scaling": scaling.main,
    "soak": soak.main,
    "survey": survey.main,
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Prints Markdown tables. Run it on a quiet machine."
)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"among {', '.join(SUITES)}; default: restate")
parser.add_argument("--db", dest="kinds", nargs="+", choices=KINDS, default=KINDS)
parser.add_argument("--runs", type=int, default=3, help="runs of each system on each workload")
parser.add_argument("--only", nargs="+", metavar="NAME", help="some workloads, or some cases of growth or limits")
parser.add_argument("--tasks", type=int, default=1_000_000, help="stored tasks in the large database")
parser.add_argument("--seconds", type=float, default=600, help="how long a soak lasts on each database")
parser.add_argument("--rate", type=float, default=50, help="actions a second in a soak")
parser.add_argument("--chart", type=Path, help="where to write the SVG chart of the peers' table")
options = parser.parse_args()
if unknown := set(options.suites) - SUITES.keys():
    parser.error(f"there is no suite named {unknown.pop()}")
for suite in options.suites or ("restate",):
    SUITES[suite](options)
