"""Runs the cases, and exits with 1 if one fails. It needs Linux, where one process can set another's caps."""

import asyncio
import sys
from typing import NamedTuple

import httpx
import psutil
import uvloop

from benchmarks.databases import databases
from benchmarks.limits import protocol_cases  # noqa: F401 (it adds its cases)
from benchmarks.limits.cases import CASES
from benchmarks.limits.user import PastLimit, User, receiving_notifications
from benchmarks.systems.api import serving
from benchmarks.tables import show

_MEMORY_CAP = 1 << 30
"""Bytes of resident memory. The kernel's own caps count address space too, of which each thread reserves megabytes."""
_PROCESSOR_CAP = 120
"""Seconds for each try."""
_QUICK_REFUSAL = 1.0
"""Seconds of processor time."""
_SECRET = "whsec_" + "A" * 32


class Trial(NamedTuple):
    refusal: str | None
    seconds: float
    megabytes: float


async def _try(user, case, amount):
    server = psutil.Process(user.api.server.pid)
    before, peak, refusal = sum(server.cpu_times()[:2]), 0, None
    server.rlimit(psutil.RLIMIT_CPU, (int(before) + _PROCESSOR_CAP, psutil.RLIM_INFINITY))
    using = asyncio.create_task(case.use(user, amount))
    while not using.done():
        await asyncio.wait([using], timeout=0.01)
        if (peak := max(peak, server.memory_info().rss)) > _MEMORY_CAP:
            user.api.server.kill()
            sys.exit(f"{case.name}: the server went over its cap on memory at {amount:,}.")
    try:
        await using
    except PastLimit as past:
        refusal = str(past)
    return Trial(refusal, sum(server.cpu_times()[:2]) - before, peak / 1e6)


def _fault(case, below, above):
    if below.refusal:
        return f"It was refused below the limit: {below.refusal}"
    if not above.refusal:
        return "It was not refused above the limit."
    if case.refusal not in above.refusal:
        return f"The refusal does not mention {case.refusal}: {above.refusal}"
    if above.seconds > _QUICK_REFUSAL + (2 * below.seconds if case.builds_up else 0):
        return "The refusal was slow."
    return None


async def _run(db, cases):
    """A row of the table for each case. One server takes them all, so it has to stay well after each refusal."""
    rows = []
    async with (
        receiving_notifications() as (notify_url, notifications),
        serving(db, app="benchmarks.limits.agents:app", notify_url=notify_url, notify_secret=_SECRET) as api,
        httpx.AsyncClient(base_url=api.server.url, trust_env=False, timeout=None) as http,
    ):
        for case in cases:
            above = await _try(User(api, http, notifications), case, case.limit + (case.margin or 1))
            below = await _try(User(api, http, notifications), case, case.limit - case.margin)
            result = _fault(case, below, above) or "ok"
            rows.append([case.name, f"{case.limit:,}", *below[1:], *above[1:], result])
            print(f"{case.name}: {result} ({above.refusal})"[:500], file=sys.stderr)
    return rows


def main(options):
    cases, failed = [case for case in CASES if not options.only or case.name in options.only], False
    for kind in options.kinds:
        with databases(kind) as fresh:
            rows = uvloop.run(_run(fresh(), cases))
        show([kind, "Limit", "Below: processor s", "Peak MB", "Above: processor s", "Peak MB", "Result"], rows)
        failed |= any(row[-1] != "ok" for row in rows)
    if failed:
        sys.exit("Some limits do not hold as documented.")
