"""Batched, cached reads, so that a query needs no more SQL statements for many rows than for one."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any

from strawberry.dataloader import DataLoader

from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import agent_id, online_agents_and_versions, online_transports
from consigne.engine.errors import ErrorCode
from consigne.engine.reads import agent_versions, redaction, visibility
from consigne.engine.rules import actions
from consigne.engine.rules.actions import Action
from consigne.engine.service import Engine
from consigne.models import Agent, Output, Row, Task, Tree, TreeRow, Wait, ids
from consigne.models.db import spans, streamed_text
from consigne.models.db.spans import Selection, Span
from consigne.models.db.streamed_text import LatestRun, Stream
from consigne.models.db.tasks_with_trees import select_tasks_with_trees
from consigne.models.db.trimming import Trim, unread
from consigne.resolvers.reply_size import ReplyTooLarge
from consigne.schema.context import Eventually, R, ready, then
from consigne.schema.errors import request_error

_Where = tuple[tuple[str, Any], ...]

_SMALL_VALUES = Trim(2048)
"""A larger value is read only for a field that uses it. Every name, subject and title is smaller."""
_INSPECTED_BYTES = 16 << 20


class Loaders:
    """The implementation of `schema.context.Loaders`.

    With `tree_first`, a tree's row, and so its cursor, is read no later than anything in that tree. Whatever the
    request shows of the tree is then at least as recent as the cursor.
    """

    __slots__ = (
        "_batches",
        "_db",
        "_engine",
        "_large_bytes",
        "_redacted",
        "_rows",
        "_tree_first",
        "viewer",
        "went_beyond_given_tasks",
    )

    def __init__(self, engine: Engine, viewer: Viewer, rows: dict[str, Any], *, tree_first: bool) -> None:
        self.viewer = viewer
        self.went_beyond_given_tasks = False
        """True once a field has asked for a tree's row, or for anything that is not among `rows`."""
        self._engine = engine
        self._db = engine.db
        self._rows = rows
        """By id, whether or not the viewer may see them. None marks a row that does not exist."""
        self._redacted: dict[str, Any] = {}
        """The redacted copies of rows, by id. They are kept because large values are later read into them."""
        self._tree_first = tree_first
        self._large_bytes = 0
        """The size of the large values read so far."""
        self._batches: dict[Hashable, DataLoader[Any, Any]] = {}

    def release(self) -> None:
        """Breaks the reference cycle between this object and its batches, so that its rows are freed at once."""
        self._batches.clear()

    def one(self, model: type[R], id: str | None) -> Eventually[R | None]:
        if id is None or id.partition("_")[0] != model.KIND:
            return None
        if id in self._rows:
            return self._if_seen(self._rows[id])
        return then(self._loader(self._read_rows, model).load(id), self._if_seen)

    async def many(self, model: type[R], ids: Iterable[str]) -> list[R]:
        rows = await self._unchecked(model, list(ids))
        checks = [visibility.check(self.viewer, row) for row in rows]
        seen: set[str] = set()
        if guards := [check for check in checks if not isinstance(check, bool)]:
            seen = {row.id for row in await self.many(guards[0][0], {id for _, id in guards})}
        passed = (check if isinstance(check, bool) else check[1] in seen for check in checks)
        return await ready(self.shown(list(compress(rows, passed))))

    def shown(self, rows: list[R]) -> Eventually[list[R]]:
        viewer = self.viewer
        if not (concerned := [row for row in rows if redaction.may_apply(viewer, row)]):
            return rows

        def redact(tasks: list[Task]) -> list[R]:
            by_id = {task.id: task for task in tasks}
            for row in concerned:
                self._redacted.setdefault(row.id, redaction.applied(viewer, row, by_id.get(redaction.task_of(row))))
            return [self._redacted.get(row.id, row) for row in rows]

        return then(self.many(Task, set(map(redaction.task_of, concerned))), redact)

    async def tree(self, id: str) -> Tree:
        tree_id, self.went_beyond_given_tasks = ids.tree_of(id), True
        if id not in self._rows:
            await self._load_trees_of([id])
        trees = await self._unchecked(Tree, [tree_id])
        return trees[0] if trees else Tree(id=tree_id)  # Deleted during the request, so empty.

    def under(
        self, model: type[R], column: str, key: str, *, order: str = "id", limit: int | None = None, **where: Any
    ) -> Eventually[list[R]]:
        rows: Any = self._loader(self._read_under, model, column, order, limit, tuple(where.items())).load(key)
        return then(rows.result() if rows.done() else rows, self.shown)

    def count_under(self, model: type[Row], column: str, key: str, **where: Any) -> Awaitable[int]:
        return self._loader(self._count_under, model, column, tuple(where.items())).load(key)

    def span(
        self, model: type[R], span: Span, selection: Selection, *, limit: int, from_end: bool = False
    ) -> Awaitable[list[R]]:
        return self._loader(self._read_spans, model, selection, limit, from_end).load(span)

    def count_span(self, model: type[Row], span: Span, selection: Selection) -> Awaitable[int]:
        return self._loader(self._count_spans, model, selection).load(span)

    def outputs(self, tree_id: str) -> Awaitable[list[Output]]:
        return self._loader(self._read_outputs).load(tree_id)

    def latest_run(self, stream: Stream) -> Awaitable[LatestRun]:
        return self._loader(self._read_latest_runs).load(stream)

    def streamed_text(self, stream: Stream) -> Awaitable[str]:
        return self._loader(self._read_streamed_texts).load(stream)

    async def read_rest(self, row: Row, column: str) -> None:
        """Gives the row a large value that it was read without."""
        if column in unread(row):
            batch = self._loader(self._read_large_values, type(row), column)
            found = await batch.load((row.id, unread(row)[column]))
            if row.id not in found:
                raise request_error("The task has just been deleted.", ErrorCode.NOT_FOUND)
            setattr(row, column, found[row.id])

    def agent(self, name: str) -> Eventually[Agent]:
        return self._engine.store.catalog.agents.get(name) or self._loader(self._read_agents).load(name)

    def online(self, name: str) -> Eventually[bool]:
        return self._runs_here(name) or self._loader(self._read_online, online_agents_and_versions).load(name)

    def version_online(self, agent: str, version: str | None) -> Eventually[bool]:
        if self._runs_here(agent) and version in self._engine.store.committer.process.versions_of(agent):
            return True
        return self._loader(self._read_online, online_agents_and_versions).load((agent, version))

    def _runs_here(self, agent: str) -> bool:
        """Whether this process is itself online and runs the agent. The database then need not be asked."""
        process = self._engine.store.committer.process
        return (process.online_until or 0) > self._engine.clock.now() and agent in process.agents

    def versions(self, agent: str) -> Awaitable[list[agent_versions.VersionStatus]]:
        return self._loader(self._read_versions).load(agent)

    def transport_online(self, name: str) -> Awaitable[bool]:
        return self._loader(self._read_online, online_transports).load(name)

    def actions(self, task: Task) -> Awaitable[list[Action]]:
        return self._loader(self._read_actions).load(task)

    def can_resolve(self, wait: Wait) -> Eventually[bool]:
        known = visibility.can_resolve_if_known(self.viewer, wait)
        return self._loader(self._read_resolvable).load(wait.id) if known is None else known

    def _if_seen(self, row: R | None) -> Eventually[R | None]:
        if row is None:
            return None

        def unless_hidden(seen: object) -> Any:
            if seen is None or seen is False:
                return None
            return then(self.shown([row]), itemgetter(0)) if redaction.may_apply(self.viewer, row) else row

        check = visibility.check(self.viewer, row)
        return unless_hidden(check) if isinstance(check, bool) else then(self.one(*check), unless_hidden)

    async def _unchecked(self, model: type[R], wanted: Sequence[str]) -> list[R]:
        if lacking := [id for id in wanted if id not in self._rows]:
            await self._loader(self._read_rows, model).load_many(lacking)
        return [row for id in wanted if (row := self._rows[id]) is not None]

    async def _load_trees_of(self, row_ids: Iterable[str]) -> None:
        if lacking := [id for id in row_ids if ids.tree_of(id) not in self._rows]:
            await self._loader(self._read_trees_of).load_many(lacking)

    def _loader(self, read: Callable[..., Awaitable[Sequence[Any]]], *shape: Hashable) -> DataLoader[Any, Any]:
        key, self.went_beyond_given_tasks = (read.__name__, shape), True
        if (loader := self._batches.get(key)) is None:
            loader = self._batches[key] = DataLoader(lambda keys: read(keys, *shape))
        return loader

    def _keep(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows.setdefault(row.id, row)

    async def _read_rows(self, wanted: list[str], model: type[R]) -> list[R | None]:
        if self._tree_first and issubclass(model, TreeRow):
            await self._load_trees_of(wanted)
        if lacking := [id for id in wanted if id not in self._rows]:
            where: dict[str, Any] = {"id": lacking[0]} if len(lacking) == 1 else {"id__in": lacking}
            self._keep(await self._db.select(model, trim=_SMALL_VALUES, **where))
        return [self._rows.setdefault(id, None) for id in wanted]

    async def _read_trees_of(self, row_ids: list[str]) -> list[Tree | None]:
        """Reads the rows' trees. Their root tasks, and any tasks among the rows, are read at the same moment."""
        task_ids = {*map(ids.root_of, row_ids), *(id for id in row_ids if ids.kind_of(id) == Task.KIND)}
        for task, tree in await select_tasks_with_trees(self._db, task_ids, _SMALL_VALUES):
            # Another batch may have read a later version of the tree, and this task would be older than its cursor.
            if (kept := self._rows.setdefault(tree.id, tree)) and kept.version <= tree.version:
                self._keep([task])
        return [self._rows.setdefault(ids.tree_of(id), None) for id in row_ids]

    async def _read_under(
        self, keys: list[str], model: type[R], column: str, order: str, limit: int | None, where: _Where
    ) -> list[list[R]]:
        conditions: dict[str, Any] = dict(where, trim=_SMALL_VALUES)
        if limit is not None:
            found = await self._db.select_each(model, column, keys, order=order, limit=limit, **conditions)
        else:
            found = {key: [] for key in keys}
            conditions[f"{column}__in"] = keys
            for row in sorted(await self._db.select(model, **conditions), key=attrgetter(order)):
                found[getattr(row, column)].append(row)
        for rows in found.values():
            self._keep(row for row in rows if not self._tree_first or ids.tree_of(row.id) in self._rows)
        return [found[key] for key in keys]

    async def _count_under(self, keys: list[str], model: type[Row], column: str, where: _Where) -> list[int]:
        counts = await self._db.count_each(model, column, **{f"{column}__in": keys}, **dict(where))
        return [counts.get(key, 0) for key in keys]

    async def _read_spans(
        self, wanted: list[Span], model: type[R], selection: Selection, limit: int, from_end: bool
    ) -> list[list[R]]:
        return await spans.select_spans(
            self._db, model, wanted, selection, limit=limit, from_end=from_end, trim=_SMALL_VALUES
        )

    async def _count_spans(self, wanted: list[Span], model: type[Row], selection: Selection) -> list[int]:
        return await spans.count_spans(self._db, model, wanted, selection)

    async def _read_outputs(self, tree_ids: list[str]) -> list[list[Output]]:
        found: dict[str, list[Output]] = {id: [] for id in tree_ids}
        for output in sorted(await spans.select_trees(self._db, Output, tree_ids), key=attrgetter("first_event_id")):
            found[ids.tree_of(output.id)].append(output)
        return list(found.values())

    async def _read_large_values(
        self, wanted: list[tuple[str, int]], model: type[Row], column: str
    ) -> list[dict[str, Any]]:
        self._count_towards_reply(sum(size for _, size in wanted))
        return [await self._db.select_column(model, column, [id for id, _ in wanted])] * len(wanted)

    async def _read_latest_runs(self, streams: list[Stream]) -> list[LatestRun]:
        return await streamed_text.latest_runs(self._db, streams)

    async def _read_streamed_texts(self, streams: list[Stream]) -> list[str]:
        self._count_towards_reply(
            sum(run.size for run in await self._loader(self._read_latest_runs).load_many(streams))
        )
        return await streamed_text.latest_texts(self._db, streams)

    def _count_towards_reply(self, size: int) -> None:
        """Refuses values that cannot fit in the reply, before they take any memory."""
        self._large_bytes += size
        settings: Any = self._engine.settings
        if self._large_bytes > settings.max_reply_bytes:
            raise ReplyTooLarge(settings.max_reply_bytes)

    async def _read_agents(self, names: list[str]) -> list[Agent]:
        catalog = self._engine.store.catalog
        await catalog.refresh(self._db)
        # A follow-up can name an agent that no worker has registered yet.
        return [catalog.agents.get(name) or Agent(id=agent_id(name), name=name) for name in names]

    async def _read_versions(self, names: list[str]) -> list[list[agent_versions.VersionStatus]]:
        agents = await self._read_agents(names)
        return await agent_versions.of_agents(self._db, self.viewer, agents, self._engine.clock.now())

    async def _read_online(self, names: list[Hashable], read: Callable[..., Awaitable[set[Any]]]) -> list[bool]:
        online = await read(self._db, self._engine.clock.now())
        return [name in online for name in names]

    async def _read_resolvable(self, wait_ids: list[str]) -> list[bool]:
        return await self._engine.store.inspect(actions.resolves, self.viewer, wait_ids)

    async def _read_actions(self, tasks: list[Task]) -> list[list[Action]]:
        """The rules load each task with all its large values, so this bounds the bytes in one call of them."""
        found: list[list[Action]] = []
        size = 0
        for end, task in enumerate(tasks, 1):
            size += sum(unread(task).values())
            if size > _INSPECTED_BYTES or end == len(tasks):
                found += await self._engine.actions(tasks[len(found) : end], viewer=self.viewer)
                size = 0
        return found
