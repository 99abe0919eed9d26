"""Ways to look at a task under way, and to put an operation exactly between two of the engine's own."""

import asyncio
from contextlib import contextmanager

import pytest

from consigne import NewTask, Refusal
from consigne.models import Attempt, Event, LateReply
from tests.support.client import until


async def reaches(engine, task, state):
    async def check():
        current = await engine.get(task.id)
        return current if current.state == state else None

    return await until(check)


async def begin(engine, agent, request="test", **fields):
    """Creates a task without waiting for it to settle."""
    return await engine.create_task(NewTask(agent, request, **fields))


async def state(engine, task):
    return (await engine.get(task.id)).state


async def summary(engine, task):
    return (await engine.outcome(task.id)).summary


async def kinds(engine, task):
    return sorted(wait.kind for wait in await engine.waits(task.id))


async def call_states(engine, task):
    return [call.state for call in await engine.calls(task.id)]


async def wait_of(engine, task, kind):
    """The task's one open wait of that kind."""
    found = [wait for wait in await engine.waits(task.id) if wait.kind == kind]
    current = await engine.get(task.id)
    assert len(found) == 1, (current.state, current.failure, [wait.reason for wait in await engine.waits(task.id)])
    return found[0]


async def respond(engine, task, kind, value=None, **options):
    await engine.reply(await wait_of(engine, task, kind), value, **options)


async def questions(engine, task):
    return {wait.question.text: wait for wait in await engine.waits(task.id) if wait.question}


async def events(engine, task, kind):
    return await engine.db.select(Event, task_id=task.id, kind=kind, order="id")


async def attempts(engine, task):
    return await engine.db.select(Attempt, task_id=task.id, order="id")


async def late_replies(engine, task):
    return await engine.db.select(LateReply, task_id=task.id, order="id")


@contextmanager
def refused(code, match=None):
    with pytest.raises(Refusal, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


class Latch:
    """Holds the tools or agents that `await latch` until `open()`."""

    def __init__(self):
        self.entered = 0
        self._open = asyncio.Event()

    def __await__(self):
        self.entered += 1
        return self._open.wait().__await__()

    async def reached(self, count=1):
        await until(lambda: self.entered >= count)

    def open(self):
        self._open.set()


class Held:
    """Keeps the engine's next operation with that rule from the committer, and all that follow it in its attempt."""

    def __init__(self, engine, rule):
        self._committer = engine.store.committer
        self._submit, self._rule, self._kept = self._committer.submit, rule, []
        self._committer.submit = self._intercept

    def _intercept(self, operation):
        if operation.lane is self._kept[0].lane if self._kept else operation.rule is self._rule:
            self._kept.append(operation)
        else:
            self._submit(operation)

    async def reached(self):
        await until(lambda: self._kept)

    def release(self):
        self._committer.submit = self._submit
        for operation in self._kept:
            self._submit(operation)
