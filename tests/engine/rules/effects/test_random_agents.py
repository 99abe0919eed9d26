"""Random agents, a misbehaving bank, crashes and retries: nothing is paid twice, and nothing claimed is unpaid.

`RANDOM_AGENTS` and `RANDOM_AGENTS_SEED` widen the search.
"""

import asyncio
import json
import logging
import os
import random
from collections import Counter

import pytest

from consigne import NewGoal, NewTask, Refusal, Verdict
from consigne.models import Entry, Task, Wait
from tests.engine.rules.effects.random_agents import Bank, application

AGENTS = int(os.environ.get("RANDOM_AGENTS", 60))
SEED = int(os.environ.get("RANDOM_AGENTS_SEED", 1))
AT_ONCE = 200


async def intention_of(engine, bank, call):
    while call.key not in bank.meant_by_key and call.same_as_id:
        call = await engine.db.get(Entry, call.same_as_id)
    return bank.meant_by_key.get(call.key)


async def answer_truthfully(engine, bank, wait):
    if wait.kind == "VERIFICATION":
        booked = bank.booked.get((await engine.db.get(Entry, wait.subject_id)).key)
        await engine.verify_call(wait.subject_id, Verdict.HAPPENED if booked else Verdict.DID_NOT_HAPPEN, booked)
        return
    meant = wait.approval.tool and bank.meant[wait.task_id, json.dumps(json.loads(wait.approval.arguments))]
    shown = await engine.db.select(Entry, id__in=wait.approval.unreached_ids)
    same = [call.id for call in shown if call.state != "REJECTED" and await intention_of(engine, bank, call) == meant]
    await engine.decide_approval(wait.id, True, same_as=same[0] if same and meant else None)


async def play(engine, bank, fixed, names):
    dice, retries = bank.dice, Counter()
    for number, name in enumerate(names):
        if number % 10:
            await engine.create_task(NewTask("payer", name))
        else:
            await engine.create_goal(NewGoal("chaser", name, every_seconds=600, max_cycles=4))
    for round in range(200):
        if round < 12 and dice.random() < 0.5:
            await asyncio.sleep(dice.random() / 30)
            await engine.crash()
        await engine.settle(120)
        bank.book_late_requests()
        await engine.advance(dice.choice([10, 700, 4000, 8000]))
        bank.book_late_requests()
        asked = await engine.db.select(Wait, place__ne=None, kind__in=["VERIFICATION", "APPROVAL"])
        failed = await engine.db.select(Task, state="FAILED", agent="payer")
        failed = [task for task in failed if retries[task.id] < 4 and (retries[task.id] or task.id not in fixed)]
        if round > 12 and not (asked or failed or await engine.db.select(Task, finished_at=None, limit=1)):
            return
        await engine.running.worker.drain()  # So that no agent goes on between the person's look and their answer.
        for wait in asked:
            try:
                if dice.random() < 0.7:
                    await answer_truthfully(engine, bank, wait)
            except Refusal as refusal:
                assert refusal.code in ("WAIT_CLOSED", "INVALID_STATE")  # An earlier answer has settled it.
        for task in failed:
            fixed.add(task.id)
            retries[task.id] += 1
            await engine.retry_task(task.id)
        if dice.random() < 0.5:
            await engine.restart()
        else:
            engine.running.worker.leaving.clear()
    raise AssertionError(f"Stuck: {[wait.reason for wait in await engine.db.select(Wait, place__ne=None)]}")


@pytest.mark.timeout(max(120, AGENTS))
async def test_each_intended_payment_is_made_at_most_once_and_each_claimed_one_is_made(start, caplog):
    caplog.set_level(logging.ERROR, "consigne")
    bank, fixed = Bank(random.Random(SEED)), set()
    engine = await start(application(bank, fixed))
    for first in range(0, AGENTS, AT_ONCE):
        await play(engine, bank, fixed, [f"{SEED}-{number}" for number in range(first, min(first + AT_ONCE, AGENTS))])

    completed = await engine.db.select(Task, state="COMPLETED")
    claims = [claim for task in completed for claim in json.loads(task.outcome.data).items()]
    questions = Counter(wait.approval.kind for wait in await engine.db.select(Wait, kind="APPROVAL"))
    print(f"{len(completed)} tasks completed, {bank.ledger.total()} payments, {len(claims)} claims, {questions}")
    assert [meant for meant, count in bank.ledger.items() if count > 1] == []
    assert [meant for meant, receipt in claims if receipt != meant or not bank.ledger[meant]] == []
    assert {task.failure.code for task in await engine.db.select(Task, state="FAILED")} <= {"AGENT_ERROR"}
    assert len(completed) > 0.9 * AGENTS
    assert questions["REPEAT"]
