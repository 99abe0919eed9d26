"""Runs Consigne and its peers in turn, and prints medians with ratios."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

from benchmarks import chart
from benchmarks.databases import databases, slow_commits
from benchmarks.tables import figure, show

NAMES = {"api": "GraphQL", "embedded": "in process", "dbos": "DBOS", "absurd": "Absurd"}


class Comparison(NamedTuple):
    title: str
    workload: str
    figure: str
    ours: str
    target: float | None
    peer: str | None = None
    """Default: the best peer that queues its tasks on that database."""

    @property
    def is_time(self):
        return self.title.endswith("ms")

    def rival(self, kind):
        return self.peer or ("dbos" if kind == "SQLite" else "absurd")


COMPARISONS = [
    Comparison("Tasks of 3 calls, 64 clients, per s", "throughput", "tasks", "api", 2),
    Comparison("Tasks of 3 calls, 64 clients, per s", "throughput", "tasks", "embedded", 4),
    Comparison("One such task, submit to result, ms", "latency", "latency", "api", 1.5),
    Comparison("One such task, submit to result, ms", "latency", "latency", "embedded", 2),
    Comparison("1,000 READ calls in a row, per s", "sequence", "reads", "api", 10),
    Comparison("1,000 EXTERNAL calls in a row, per s", "sequence", "effects", "api", 1, "dbos"),
    Comparison("A parent awaits 200 children, ms", "fan_out", "children", "api", 3),
    Comparison("Progress to one reader, per s", "progress", "one_reader", "api", 15, "dbos"),
    Comparison("Progress to each of 100 readers, per s", "progress", "many_readers", "api", 4, "dbos"),
    Comparison("Delay at 50 messages/s, 100 readers, ms", "progress", "delay", "api", 4, "dbos"),
]
SLOW = [each._replace(target=None) for each in COMPARISONS if each.workload in ("throughput", "sequence")]


def compare(comparisons, kind, runs):
    """For each comparison, our median and the peer's."""
    jobs = dict.fromkeys((system, each.workload) for each in comparisons for system in (each.ours, each.rival(kind)))
    samples = defaultdict(list)
    with databases(kind) as fresh:
        for _ in range(runs):
            for system, workload in jobs:
                command = [sys.executable, "-m", "benchmarks.workloads", system, workload, fresh()]
                printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
                print(kind, system, printed.strip(), file=sys.stderr)
                for name, value in json.loads(printed).items():
                    samples[system, name].append(value)
    return [[statistics.median(samples[s, each.figure]) for s in (each.ours, each.rival(kind))] for each in comparisons]


def report(comparisons, kinds, runs, only):
    comparisons = [each for each in comparisons if not only or each.workload in only]
    rows = [[each.title, NAMES[each.ours]] for each in comparisons]
    ratios = defaultdict(list)
    for kind in kinds:
        for row, each, (ours, theirs) in zip(rows, comparisons, compare(comparisons, kind, runs), strict=True):
            ratio = theirs / ours if each.is_time else ours / theirs
            ratios[kind].append(ratio)
            missed = " (missed)" if each.target and ratio < each.target else ""
            row += [f"{figure(ours)} / {NAMES[each.rival(kind)]} {figure(theirs)}", f"**{ratio:.1f}×**{missed}"]
    heading = ["Workload", "Through", *(column for kind in kinds for column in (f"{kind}: ours / peer", "Ratio"))]
    if any(each.target for each in comparisons):
        heading.append("Target")
        rows = [[*row, f"{each.target:g}×"] for row, each in zip(rows, comparisons, strict=True)]
    show(heading, rows)
    return [(f"{each.title.rpartition(',')[0]} ({NAMES[each.ours]})", each.target) for each in comparisons], ratios


def main(options):
    labels, ratios = report(COMPARISONS, options.kinds, options.runs, options.only)
    if options.chart:
        options.chart.write_text(chart.draw(labels, ratios))


def slow(options):
    with slow_commits():
        report(SLOW, options.kinds, options.runs, options.only)
