"""Prometheus metrics. Those about work are read from the database, so any one server shows the whole deployment."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from tortoise.functions import Count, Min
from tortoise.queryset import QuerySet

from consigne.engine.auth.viewer import ADMIN, Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.reads import usage
from consigne.engine.service import Engine
from consigne.models import Attempt, Delivery, Entry, Notification, Task, Wait
from consigne.models.db.database import DatabaseError
from consigne.models.values import UNFINISHED_STATES, CallState, DeliveryState, Role, TaskState, WaitKind

SCRAPER = Viewer("metrics", Role.VIEWER)
"""The viewer for a Prometheus scraper's token. It may read the metrics, and sees no task because it owns none."""

_COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
READ_SECONDS = 5
_HOUR_MICROS = 3_600_000_000


@dataclass(eq=False)
class _StoredCounters(Collector):
    """Counters whose values come from the database. A `Counter` would claim to have been created at each scrape."""

    families: list[CounterMetricFamily]

    def collect(self) -> list[CounterMetricFamily]:
        return self.families


class Metrics:
    def __init__(self, engine: Engine, subscribers: Callable[[], int]) -> None:
        self._engine = engine
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        commits = Histogram(
            "consigne_commit_seconds", "This process's commits.", buckets=_COMMIT_BUCKETS, registry=self._process
        )
        engine.store.on_commit(lambda commit: commits.observe(commit.seconds))
        _gauge(self._process, "subscribers", "Subscriptions open on this server.").set_function(subscribers)
        self._up = _gauge(self._process, "database_up", "Whether this server can read and write its database.")

    @staticmethod
    def check_reader(viewer: Viewer) -> None:
        if viewer != SCRAPER and (viewer.role is not Role.ADMIN or viewer.task_id):
            message = f"Metrics need an ADMIN token, or a VIEWER token for the subject {SCRAPER.subject!r}."
            raise Refusal(ErrorCode.FORBIDDEN, message)

    def text_during_outage(self) -> bytes:
        """This process's own metrics alone."""
        self._up.set(0)
        return generate_latest(self._process)

    async def text(self, viewer: Viewer) -> bytes:
        self.check_reader(viewer)
        work = CollectorRegistry()
        try:
            async with asyncio.timeout(READ_SECONDS):
                for measure in (self._tasks, self._waits, self._outgoing, self._attempts, self._calls, self._usage):
                    await measure(work)
        except (DatabaseError, TimeoutError):
            return self.text_during_outage()
        self._up.set(self._engine.store.committer.available)
        return generate_latest(self._process) + generate_latest(work)

    async def _tasks(self, registry: CollectorRegistry) -> None:
        groups = await self._groups(lambda: Task.filter(state__in=UNFINISHED_STATES), "changed_at", "agent", "state")
        tasks = _gauge(registry, "tasks", "Unfinished tasks.", "agent", "state")
        depth = _gauge(registry, "queue_depth", "Tasks waiting for a worker.", "agent")
        age = _gauge(registry, "queue_age_seconds", "How long the oldest of them has waited.", "agent")
        online = _gauge(registry, "agent_online", "Whether the agent has a live worker.", "agent")
        for agent, live in await self._engine.agents():
            for state in UNFINISHED_STATES:
                tasks.labels(agent.name, state).set(groups.get((agent.name, state), (0, 0))[0])
            queued, seconds = groups.get((agent.name, TaskState.QUEUED), (0, 0))
            depth.labels(agent.name).set(queued)
            age.labels(agent.name).set(seconds)
            online.labels(agent.name).set(live)

    async def _waits(self, registry: CollectorRegistry) -> None:
        # Only an open wait has a place in the inbox.
        groups = await self._groups(lambda: Wait.filter(place__gt=""), "since", "kind")
        waits = _gauge(registry, "waits", "Open waits.", "kind")
        age = _gauge(registry, "wait_age_seconds", "How long the oldest has been open.", "kind")
        for kind in WaitKind:
            count, seconds = groups.get((kind,), (0, 0))
            waits.labels(kind).set(count)
            age.labels(kind).set(seconds)

    async def _outgoing(self, registry: CollectorRegistry) -> None:
        db = self._engine.db
        unsettled = await db.count_each(Delivery, "state", unsettled_in__gt="")
        deliveries = _gauge(registry, "deliveries", "Deliveries that are pending, or whose result is unknown.", "state")
        for state in (DeliveryState.PENDING, DeliveryState.UNKNOWN):
            deliveries.labels(state).set(unsettled.get(state, 0))
        unsent = await db.query(lambda: Notification.all().count())
        _gauge(registry, "notifications", "Notifications that the receiver has yet to accept.").set(unsent)

    async def _attempts(self, registry: CollectorRegistry) -> None:
        since = self._engine.clock.now() - _HOUR_MICROS
        abandoned = await self._engine.db.query(lambda: Attempt.filter(abandoned_at__gt=since).count())
        _gauge(registry, "abandoned_attempts", "Attempts abandoned in the last hour.").set(abandoned)

    async def _calls(self, registry: CollectorRegistry) -> None:
        groups = await self._groups(
            lambda: Entry.filter(doubted_in__gt="", state=CallState.UNKNOWN), "started_at", "kind"
        )
        count = sum(count for count, _ in groups.values())
        _gauge(registry, "unverified_calls", "Calls and sends whose effect is unknown.").set(count)
        age = max((seconds for _, seconds in groups.values()), default=0)
        _gauge(registry, "unverified_call_age_seconds", "How long ago the oldest of them started.").set(age)

    async def _usage(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"consigne_{name}", meaning, labels=labels)

        tokens = counter("tokens", "Model tokens used.", "agent", "model")
        cost = counter("cost", "Money spent, in the unit that the agents report.", "agent", "model")
        seconds = counter("running_seconds", "Time that attempts ran.", "agent")
        failures = counter("failures", "Times that a task failed.", "agent")
        report = await usage.report(self._engine.db, ADMIN, ("agent", "model"), usage.UsageFilter(), usage.MOST_GROUPS)
        for group in report.groups:
            agent = group.agent or ""
            tokens.add_metric([agent, group.model or ""], group.tokens)
            cost.add_metric([agent, group.model or ""], float(group.cost))
            if group.model is None:
                seconds.add_metric([agent], group.seconds)
                failures.add_metric([agent], group.failures)
        registry.register(_StoredCounters([tokens, cost, seconds, failures]))

    async def _groups(
        self, rows: Callable[[], QuerySet[Any]], time: str, *columns: str
    ) -> dict[tuple[Any, ...], tuple[int, float]]:
        """Groups the rows by the columns. Gives each group's count, and its oldest row's age in seconds, by `time`."""
        found: Iterable[Any] = await self._engine.db.query(
            lambda: (
                rows().annotate(n=Count("id"), first=Min(time)).group_by(*columns).values_list("n", "first", *columns)
            )
        )
        now = self._engine.clock.now()
        return {tuple(values): (count, max(now - first, 0) / 1e6) for count, first, *values in found}


def _gauge(registry: CollectorRegistry, name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"consigne_{name}", meaning, labels, registry=registry)
