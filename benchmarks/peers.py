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

NAMES = {
    "api": "`taskRun`",
    "api_changed": "`taskCreate`, `taskChanged`",
    "api_post": "POST, `taskProgress`, a query",
    "api_two_servers": "`taskRun`, two servers",
    "embedded": "In process",
    "restate": "Restate",
    "dbos": "DBOS",
    "absurd": "Absurd",
}
TITLES = {
    "tasks READ": "Tasks of 3 READ calls, 64 clients, per s",
    "tasks EXTERNAL": "Tasks of 3 EXTERNAL calls, 64 clients, per s",
    "latency READ": "One task of 3 READ calls, ms",
    "latency EXTERNAL": "One task of 3 EXTERNAL calls, ms",
    "calls READ": "1,000 READ calls in a row, per s",
    "calls EXTERNAL": "1,000 EXTERNAL calls in a row, per s",
    "children gathered": "200 children under `gather`, ms",
    "children in a loop": "200 children from a loop, ms",
    "one_reader": "Progress to one reader, per s",
    "many_readers": "Progress to each of 100 readers, per s",
    "delay": "Delay at 50 messages/s, 100 readers, ms",
}


class Comparison(NamedTuple):
    workload: str
    """A key of `workloads.WORKLOADS`."""
    figure: str
    """Which of that workload's figures to compare: a key of `TITLES`."""
    ours: str
    """The module in `systems/` that drives Consigne."""
    target: float
    """How many times as fast as the peer Consigne aims to be."""
    peer: str | None = "restate"
    """None stands for the best peer that queues its tasks in that database."""

    @property
    def title(self):
        return TITLES[self.figure]

    @property
    def is_time(self):
        return self.title.endswith("ms")

    @property
    def interface(self):
        return "`taskEvents`" if self.workload == "progress" else NAMES[self.ours]

    def rival(self, kind):
        return self.peer or ("dbos" if kind == "SQLite" else "absurd")


_WAYS = ("api", "api_changed", "api_post", "api_two_servers")
AGAINST_RESTATE = [
    *(Comparison("throughput", "tasks READ", way, 2) for way in _WAYS),
    *(Comparison("throughput", "tasks EXTERNAL", way, 1.5) for way in _WAYS),
    Comparison("latency", "latency READ", "api", 3),
    Comparison("latency", "latency EXTERNAL", "api", 2),
    Comparison("sequence", "calls READ", "api", 10),
    Comparison("sequence", "calls EXTERNAL", "api", 2),
    Comparison("fan_out", "children gathered", "api", 2),
    Comparison("fan_out", "children in a loop", "api", 2),
]
AGAINST_LIBRARIES = [
    Comparison("throughput", "tasks READ", "api", 2, None),
    Comparison("throughput", "tasks READ", "embedded", 4, None),
    Comparison("latency", "latency READ", "api", 1.5, None),
    Comparison("latency", "latency READ", "embedded", 2, None),
    Comparison("sequence", "calls READ", "api", 10, None),
    Comparison("sequence", "calls EXTERNAL", "api", 1, "dbos"),
    Comparison("fan_out", "children gathered", "api", 3, None),
    Comparison("progress", "one_reader", "api", 15, "dbos"),
    Comparison("progress", "many_readers", "api", 4, "dbos"),
    Comparison("progress", "delay", "api", 4, "dbos"),
]
WITH_SLOW_FLUSHES = [
    Comparison("throughput", "tasks READ", "api", 2, None),
    Comparison("sequence", "calls READ", "api", 10, None),
    Comparison("sequence", "calls EXTERNAL", "api", 1, "dbos"),
]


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
    """Prints the table, and returns the labels and the ratios that `chart.draw` takes."""
    comparisons = [each for each in comparisons if not only or each.workload in only]
    rows = [[each.title, each.interface] for each in comparisons]
    ratios = defaultdict(list)
    for kind in kinds:
        for row, each, (ours, theirs) in zip(rows, comparisons, compare(comparisons, kind, runs), strict=True):
            ratio = theirs / ours if each.is_time else ours / theirs
            ratios[kind].append(ratio)
            missed = " (missed)" if ratio < each.target else ""
            row += [f"{figure(ours)} / {NAMES[each.rival(kind)]} {figure(theirs)}", f"**{ratio:.1f}×**{missed}"]
    heading = ["Workload", "Through", *(column for kind in kinds for column in (f"{kind}: ours / peer", "Ratio"))]
    show([*heading, "Target"], [[*row, f"{each.target:g}×"] for row, each in zip(rows, comparisons, strict=True)])
    charted = [number for number, each in enumerate(comparisons) if each.ours == "api"]
    labels = [(comparisons[n].title.rpartition(",")[0].replace("`", ""), comparisons[n].target) for n in charted]
    return labels, {kind: [figures[n] for n in charted] for kind, figures in ratios.items()}


def restate(options):
    labels, ratios = report(AGAINST_RESTATE, options.kinds, options.runs, options.only)
    if options.chart:
        options.chart.write_text(chart.draw(labels, ratios))


def libraries(options):
    report(AGAINST_LIBRARIES, options.kinds, options.runs, options.only)


def slow(options):
    with slow_commits():
        report(WITH_SLOW_FLUSHES, options.kinds, options.runs, options.only)
