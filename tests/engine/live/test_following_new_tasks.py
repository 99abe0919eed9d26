"""Following a task that this process has just made takes next to no reading."""

import asyncio

from consigne import App, Context, NewTask
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.live.subscriptions import Watch
from consigne.models import Event, Tree
from consigne.testing import TestEngine

app = App()


@app.agent()
async def talker(ctx: Context) -> str:
    for number in range(int(ctx.request)):
        await ctx.progress(str(number))
    return "Done"


async def texts(watch, task):
    pages = watch.pages(ADMIN, task.id, 0, descendants=True)
    return [event.text async for page in pages for event in await page.events(watch.db) if event.kind == "PROGRESS"]


async def test_short_tasks_are_followed_from_memory_and_long_ones_are_still_whole(db_url, monkeypatch):
    async with TestEngine(app, db=db_url) as engine:
        watch = Watch(engine.store)
        short = [await engine.create_task(NewTask("talker", "5")) for _ in range(20)]
        long = await engine.create_task(NewTask("talker", "100"))
        await engine.settle()
        read, select = [], engine.db.select
        monkeypatch.setattr(engine.db, "select", lambda model, **where: read.append(model) or select(model, **where))
        assert await asyncio.gather(*(texts(watch, task) for task in short)) == [list("01234")] * 20
        assert Event not in read
        # Each reader checks that no other server has changed its finished task. On PostgreSQL they do so together.
        assert read.count(Tree) <= 2 or not engine.db.shared
        assert await texts(watch, long) == list(map(str, range(100)))
