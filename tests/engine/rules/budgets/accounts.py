"""Starts scripted tasks with limits, and reads their budgets."""

from consigne import Limits, NewTask
from consigne.engine.rules.budgets import remaining
from consigne.models import Goal, Tree, ids
from tests.support.client import until
from tests.support.steps import once_amended


async def start(engine, *steps, amended=None, agent="scripted", **limits):
    """A task that is under way. `amended` are the steps that it takes once amended."""
    script = [once_amended(amended, before=steps)] if amended else list(steps)
    return await engine.create_task(NewTask(agent, "Go", input=script, limits=Limits(**limits)))


async def run(engine, *steps, **options):
    task = await start(engine, *steps, **options)
    await engine.settle()
    return await engine.get(task.id)


async def account(engine, subject):
    return await engine.db.get(*((Goal, subject.id) if isinstance(subject, Goal) else (Tree, ids.tree_of(subject.id))))


async def tokens(engine, subject):
    """Recorded, reserved and remaining."""
    row = await account(engine, subject)
    return row.recorded.tokens, row.reserved.tokens, remaining(row).tokens


async def tokens_become(engine, subject, *expected):
    await until(lambda: tokens(engine, subject), lambda seen: seen == expected, timeout=10)
