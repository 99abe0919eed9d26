"""How the rest of the engine reaches the database: to read, to write through the committer, and to hear of changes."""

import asyncio
import os
import socket
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar

from consigne.engine.catalog import Catalog
from consigne.engine.clock import Clock
from consigne.engine.settings import EngineSettings
from consigne.engine.storage.batch import Batch, Operation, TreeCache
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.committer import Committer
from consigne.engine.storage.receipts import with_receipt
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Conversation, Delivery, Row, Task, Token, Tombstone, Transport, Tree, ids
from consigne.models.db.database import Database

P = ParamSpec("P")
T = TypeVar("T")
Rule = Callable[Concatenate[Transaction, P], T]

WORK = "work"
"""A notice that a task or a delivery may be waiting for a worker."""
CATALOG = "catalog"
"""A notice that an agent or a transport was registered."""
TOKENS = "tokens"
"""A notice that a token was minted or revoked."""


class Store:
    def __init__(self, db: Database, settings: EngineSettings, clock: Clock) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        """The name of this process in `Attempt.worker`."""
        self.db = db
        self.settings = settings
        self.clock = clock
        self.catalog = Catalog()
        self.committer = Committer(db, clock, settings, self.catalog)
        self.committer.notices = notices_of
        self.notice_listeners: list[Callable[[list[str] | None], None]] = [self.committer.cache.forget]
        """Called when other processes commit, with tree ids and the notices above. None means: check everything.

        A notice only says where to look, and can be lost, so None also comes every second or so.
        """
        self.restore_listeners: list[Callable[[], None]] = []
        """Called when the database was restored under this process, whose memory may then be ahead of it."""

    def on_commit(self, listener: Callable[[Commit], None], *models: type[Row]) -> None:
        """Calls the listener after each commit of this process. With `models`, only if it changed one of them."""
        self.committer.listeners[listener] = frozenset(models) or None

    def stop_calling(self, listener: Callable[[Commit], None]) -> None:
        del self.committer.listeners[listener]

    def submit(self, operation: Operation) -> asyncio.Future[Any]:
        """The future's result is the rule's, once durable. Cancelling it does not stop the operation."""
        operation.future = asyncio.get_running_loop().create_future()
        self.committer.submit(operation)
        return operation.future

    def write(self, near: str | None, rule: Rule[P, T], *arguments: P.args, **named: P.kwargs) -> asyncio.Future[T]:
        """Commits a rule. `near` is any id in the tree that it works on, if it has one."""
        rule = update_wrapper(partial(rule, **named), rule) if named else rule
        locks = ((Tree, ids.tree_of(near)),) if near else ()
        return self.submit(Operation(with_receipt(rule, near), arguments, locks))

    async def inspect(self, rule: Rule[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """Runs a rule on the latest commit, without locks, and discards whatever it changes."""
        await self.rehearse([operation := Operation(partial(rule, **named), arguments)])
        if operation.error:
            raise operation.error
        return operation.result  # type: ignore[no-any-return]

    async def rehearse(self, operations: list[Operation]) -> None:
        """As `inspect`, for several rules that share their reads. Each operation gets its `result` or its `error`."""
        tx = Transaction(self.clock.now(), self.settings, self.catalog)
        await Batch(tx, self.db, TreeCache()).run(operations)
        for scope in tx.trees.values():
            scope.clear()
        tx.close()

    def hear(self, notices: list[str] | None) -> None:
        for listener in self.notice_listeners:
            listener(notices)


def notices_of(commit: Commit) -> list[str]:
    """What other processes are told of a commit: the ids of its trees, and the notices above."""
    notices = [tree.id for tree in commit.of(Tree)]
    notices += {ids.tree_of(tombstone.id) for tombstone in commit.of(Tombstone)}
    if commit.of(Agent) or any(t.queue for t in commit.of(Task)) or any(d.due for d in commit.of(Delivery)):
        notices.append(WORK)
    if commit.of(Transport) or any(not agent.running for agent in commit.of(Agent)):
        notices.append(CATALOG)
    if commit.of(Token):
        notices.append(TOKENS)
    return notices + [conversation_notice(conversation.id) for conversation in commit.of(Conversation)]


def conversation_notice(id: str) -> str:
    """A notice that the conversation has changed. Its id can be long and hold spaces, which a notice cannot."""
    return f"{Conversation.KIND}_{ids.digest(id)}"
