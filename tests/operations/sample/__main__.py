"""`python -m tests.operations.sample` stores a database of this release, with tasks in every state and wait."""

import asyncio
from importlib.metadata import version
from unittest.mock import patch

from consigne import ApprovalKind, Contract, Destination, Limits, NewAmendment, NewGoal, NewTask
from consigne.testing import TestEngine
from tests.operations.sample import agents, storage
from tests.support.client import until


async def sample():
    agents.stalling |= {"verification", "retry", "fail", "running", "stopping", "replaced"}
    with patch("socket.gethostname", lambda: "sample"):
        async with TestEngine(agents.app) as engine:
            await _at_rest(engine)
            await _caught_by_a_crash(engine)
            return await storage.dump(engine.db, engine.clock.now())


async def _at_rest(engine):
    for name in ("plain", "fail", "colleague", "deadline", "signal", "verification", "retry"):
        await engine.submit("sample", name)
    question = await engine.submit("sample", "question", idempotency_key="question")
    await engine.amend_task(question.id, NewAmendment(question.revision, "Shorter"))
    await engine.pause_task((await engine.submit("sample", "paused")).id)
    await engine.cancel_task((await engine.submit("sample", "cancelled")).id)
    await engine.submit("sample", "budget", limits=Limits(tokens=5))
    await engine.submit("sample", "approval", contract=Contract(approvals=(ApprovalKind.EFFECTS,)))
    sent = Contract(approvals=(ApprovalKind.DELIVERY,), deliver_to=(Destination("post"),))
    await engine.submit("sample", "delivery", contract=sent)
    await engine.create_goal(NewGoal("sample", "cycle", every_seconds=3600, max_cycles=2))
    await engine.settle()


async def _caught_by_a_crash(engine):
    async def stalled(name):
        task = await engine.create_task(NewTask("sample", name))
        await until(lambda: (name, "before") in agents.effects)
        return task

    replaced = await stalled("replaced")
    await engine.replace_task(replaced.id, replaced.revision, NewTask("sample", "successor"))
    await engine.crash()
    await engine.settle()
    await stalled("running")
    await engine.cancel_task((await stalled("stopping")).id)
    engine.running.worker.abort()
    await engine.create_task(NewTask("sample", "queued"))


path = storage.FOLDER / f"{version('consigne')}.jsonl"
path.write_text(asyncio.run(sample()))
print(f"Wrote {path}")
