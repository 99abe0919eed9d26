import asyncio

from consigne import App, NewTask, Role, Viewer
from consigne.testing import TestEngine
from tests.support.client import until


async def test_one_owners_ten_thousand_queued_tasks_do_not_starve_anothers_one(db_url):
    app, started = App(), []

    @app.agent()
    async def quick(ctx):
        started.append(ctx.request)
        return "Done"

    hog, other = Viewer("hog", Role.MEMBER), Viewer("other", Role.MEMBER)
    async with TestEngine(app, db_url, work=False) as front:
        flood = NewTask("quick", "flood", priority=100)
        await asyncio.gather(*(front.create_task(flood, viewer=hog) for _ in range(10_000)))
        async with TestEngine(app, db_url, max_running_tasks=8) as worker:
            await until(lambda: started)
            task = await worker.create_task(NewTask("quick", "single"), viewer=other)
            ahead = len(started)
            await worker.finished(task.id)
    assert ahead < 5000, "the flood was nearly over"
    assert started.index("single") - ahead <= 3 * 8
