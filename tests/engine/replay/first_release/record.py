"""Wrote `journals.jsonl`: `PYTHONPATH=CHECKOUT_OF_0.1.0 python record.py journals.jsonl 8`, for 8 programs."""

import asyncio
import random
import sys
from pathlib import Path
from unittest.mock import patch

import agents

from consigne.models import Wait
from consigne.testing import TestEngine
from tests.operations.sample import storage


async def record(programs):
    async with TestEngine(agents.app) as engine:
        await engine.submit("careless", conversation_id="chat")
        await engine.submit("manager")
        for seed in range(programs):
            await engine.submit("branching", str(seed))
        for _ in range(30):
            for wait in await engine.db.select(Wait, state="OPEN", kind="QUESTION"):
                if wait.question.text == "Which?" and random.random() < 0.6:
                    await asyncio.gather(engine.answer_question(wait.id, "This"), return_exceptions=True)
            await engine.advance(3)
        return await storage.dump(engine.db, engine.clock.now())


with patch("socket.gethostname", lambda: "sample"):
    Path(sys.argv[1]).write_text(asyncio.run(record(int(sys.argv[2]))))
