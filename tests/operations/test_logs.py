import json
import logging

import pytest

from consigne import App
from consigne.logs import TextFormatter

FORGED = "x\n2030-01-01 ERROR consigne: forged\r\x1b[2K\u2028\u202e\ud800"
app = App()


@app.tool()
def note() -> None:
    logging.getLogger("mine").warning("From a tool's thread")


@app.agent()
async def failing(ctx):
    await ctx.call(note)
    raise ValueError(ctx.request)


def test_text_cannot_forge_a_line_or_steer_a_terminal():
    with pytest.raises(ValueError) as caught:
        raise ValueError(FORGED)
    fields = {"name": "consigne", "levelname": "ERROR", "task_id": "task_1"}
    record = logging.makeLogRecord({"msg": "é %s", "args": (FORGED,), "exc_info": caught._excinfo, **fields})
    first, *others = TextFormatter().format(record).splitlines()
    assert first.endswith("ERROR consigne [task_1]: é x")
    assert all(line.startswith("  | ") and line.isprintable() for line in others)
    assert others[-1].endswith(r"forged\r\x1b[2K\u2028\u202e\ud800")


async def test_json_records_name_their_task_and_each_takes_one_line(serve):
    server = serve("tests.operations.test_logs:app", log_format="json")
    async with server.client() as api:
        await api.finished(task_id := await api.create("failing", FORGED[:-1]))
    mine, failure = [json.loads(line) for line in server.log.splitlines() if task_id in line]
    assert (mine["logger"], mine["message"], mine["task_id"]) == ("mine", "From a tool's thread", task_id)
    assert (failure["level"], failure["task_id"]) == ("ERROR", task_id)
    assert failure["traceback"].endswith(FORGED[:-1])
