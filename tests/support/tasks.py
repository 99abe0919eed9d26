"""Short ways to start a task on a `TestEngine`, to look at it and to reply to it."""

from consigne import NewTask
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


async def settled_state(engine, task):
    await engine.settle()
    return await state(engine, task)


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


async def deploy(engine, app):
    """Restarts the engine with other code."""
    engine.app = app
    await engine.restart()
    await engine.settle()
