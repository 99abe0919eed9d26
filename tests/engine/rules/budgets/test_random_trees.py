"""Seeded random trees of phases, calls and waits, under crashes, pauses and changing limits."""

import asyncio
import itertools
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from consigne import Effect, Limits, Refusal, Unavailable, current_call
from consigne.engine.rules import states
from consigne.models import Event, Phase, Task, Wait, ids
from consigne.testing import TestEngine
from tests.engine.rules.budgets.accounts import account, start
from tests.support.steps import ask, both, child, phase, read, use

SEEDS = range(int(os.environ.get("BUDGET_SEEDS", 6)))


class Script:
    """Agent code records tokens, and tools record cost."""

    def __init__(self, chance):
        self.chance, self.names, self.totals = chance, map(str, itertools.count()), Counter()

    def steps(self, depth):
        return [self.step(depth) for _ in range(self.chance.randint(1, 3))]

    def step(self, depth):
        name, amount = next(self.names), self.chance.randint(0, 30)
        self.totals["steps"] += 1
        match self.chance.choice(["use", "read", "ask", "audit"] + ["phase", "phase", "child", "both"] * depth):
            case "use":
                self.totals["tokens"] += amount
                return use(tokens=amount)
            case "read":
                self.totals["calls"] += 1
                return read(name, cost=1)
            case "ask":
                return ask(name)
            case "audit":
                return ["audit", name]
            case "phase":
                return phase(name, ["audit", name], *self.steps(depth - 1), tokens=amount * 2, cost=amount % 3)
            case "child":
                return child(*self.steps(depth - 1), name=name)
            case _:
                return both(self.steps(depth - 1), self.steps(depth - 1))


def faults_of(tx, task_id):
    """Looks at the tree under its lock."""
    tree = tx.tree(task_id)
    tasks = {task.id: task for task in states.subtree(tx, tx.one(Task, ids.root_of(task_id)), finished_too=True)}
    live, faults = tx.find(Phase, "held_in", *tasks), []
    if list(tree.reserved) != [sum(phase.held[n] for phase in live) for n in range(3)]:
        faults.append(f"{tree.reserved} is not the sum of the live reservations")
    for each in live:
        if each.ended or tasks[each.task_id].state not in ("RUNNING", "QUEUED") or each.held > each.unspent:
            faults.append(f"a {tasks[each.task_id].state} task holds {vars(each)}")
    for wait in tx.find(Wait, "open_for", tree.id):
        parts = zip(tree.limits or (), tree.recorded, tree.reserved, wait.needed, strict=False)
        fits = all(limit is None or limit - used - held >= max(need, 1) for limit, used, held, need in parts)
        if fits and not tasks[wait.task_id].pauses:
            faults.append(f"{wait.needed} waits, though it fits in {vars(tree)}")
    return faults


async def disturb(engine, chance, root):
    tasks = await engine.db.select(Task, root_id=root.id, order="id")
    questions = await engine.db.select(Wait, open_in__in=[task.id for task in tasks], kind="QUESTION", order="slot")
    used = (await account(engine, root)).recorded
    if chance.random() < 0.3:
        engine.crash_at(chance.randint(1, 6), chance.choice(["before", "after"]))
    limits = Limits(used.tokens + chance.randint(0, 90), used.nanos // 10**9 + chance.randint(0, 6))
    moves = [engine.answer_question(wait.id, "Yes") for wait in questions if chance.random() < 0.7]
    moves += [engine.set_budget(root.id, limits)] if chance.random() < 0.7 else []
    moves += [engine.resume_task(task.id) for task in tasks if task.pauses]
    moves += [engine.pause_task(chance.choice(tasks).id)] if chance.random() < 0.2 else []
    for result in await asyncio.gather(*moves, return_exceptions=True):
        assert not isinstance(result, Exception) or isinstance(result, Refusal | Unavailable), result
    await engine.settle()
    engine.crash_at(10**9)
    await engine.settle()


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_sums_hold_and_no_task_waits_while_it_fits_or_wakes_in_a_loop(world, db_url, seed):
    chance, faults = random.Random(seed), []

    @world.app.tool(effect=Effect.READ)
    async def audit(name: str) -> None:
        with suppress(Unavailable):
            faults.extend(await engine.store.write(current_call().task_id, faults_of, current_call().task_id))

    script = Script(chance)
    steps = both(*([child(*script.steps(2), name=f"top {n}")] for n in range(3)), script.steps(2))
    async with TestEngine(world.app, db_url, max_suspended_runs=seed % 2 * 256) as engine:
        root = await start(engine, steps, tokens=60, cost=3)
        await engine.settle()
        for rounds in range(1, 200):  # noqa: B007
            row = await account(engine, root)
            usages = [event.usage for event in await engine.db.select(Event, kind="USAGE_RECORDED")]
            assert row.recorded[:2] == (sum(each.tokens for each in usages), sum(each.nanos for each in usages))
            assert row.reserved == (0, 0, 0)
            assert faults + await engine.store.inspect(faults_of, root.id) == []
            if (await engine.get(root.id)).finished:
                break
            await disturb(engine, chance, root)
        assert (await engine.get(root.id)).state == "COMPLETED"
        assert row.recorded.tokens == script.totals["tokens"]
        assert script.totals["calls"] <= row.recorded.nanos // 10**9 <= world.effects.total()
        attempts = sum(task.attempts for task in await engine.db.select(Task))
        assert attempts <= 2 * (script.totals["steps"] + rounds) + 8
