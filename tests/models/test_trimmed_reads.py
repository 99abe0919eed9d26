"""Reading rows without their large values."""

import pytest

from consigne import App, Effect
from consigne.models import Entry
from consigne.models.db.trimming import LEFT_OUT, NotRead, Trim, unread
from consigne.testing import TestEngine

app = App()


@app.tool(effect=Effect.READ)
async def repeat(text: str, times: int) -> str:
    if not times:
        raise ValueError(text)
    return text * times


@app.agent()
async def reader(ctx):
    await ctx.call(repeat, "é", 10)
    await ctx.call(repeat, "é", 5000)
    with pytest.raises(Exception, match="size"):
        await ctx.call(repeat, f"{LEFT_OUT}12", 0)
    return "Done"


async def test_a_large_value_is_left_out_with_its_size_and_is_read_on_demand(db_url):
    async with TestEngine(app, db=db_url) as engine:
        task, db = await engine.submit("reader"), engine.db
        whole = await db.select(Entry, task_id=task.id, order="id")
        small, large, failed = await db.select(Entry, task_id=task.id, order="id", trim=Trim(1000))
        assert (vars(small), vars(failed)) == (vars(whole[0]), vars(whole[2]))
        assert unread(large) == {"result": 10_002}
        with pytest.raises(NotRead, match="result"):
            getattr(large.copy(), "result", None)

        await db.read_rest([small, large], "result")
        assert large.result == whole[1].result
        assert not unread(large)

        found = await db.select_each(Entry, "task_id", [task.id], order="id", limit=1, trim=Trim(0, ("result",)))
        assert [(unread(row), row.arguments) for row in found[task.id]] == [({"result": 22}, whole[0].arguments)]
        with pytest.raises(ValueError, match="reslut"):
            await db.select(Entry, trim=Trim(0, ("reslut",)))
