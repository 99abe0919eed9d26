"""How MCP and A2A follow a task."""

from contextlib import aclosing

from consigne.engine.auth.viewer import ADMIN
from consigne.engine.live.subscriptions import Watch
from consigne.engine.reads.task_status import StatusReads, TaskStatus


async def test_a_task_that_is_retried_just_as_its_events_end_is_followed_to_its_new_end(app, start):
    runs = []

    @app.agent()
    async def flaky(ctx):
        await ctx.ask("Ready?")
        runs.append(None)
        if len(runs) == 1:
            raise ValueError("Not this time")
        return await ctx.ask("Which colour?")

    engine = await start()
    task = await engine.submit("flaky")

    class RetriedAtTheEnd(StatusReads):
        async def of(self, task_id):
            if (await super().of(task_id)).task.state == "FAILED":
                await engine.retry_task(task_id)
                await engine.settle()
            return await super().of(task_id)

    statuses = RetriedAtTheEnd(engine.store, Watch(engine.store), ADMIN)
    first = await statuses.of(task.id)
    await engine.reply(first.questions[0], "Yes")
    async with aclosing(statuses.follow(first)) as updates:
        async for update in updates:
            if isinstance(update, TaskStatus) and update.questions:
                await engine.reply(update.questions[0], "Blue")

    assert update.task.outcome.summary == "Blue"
