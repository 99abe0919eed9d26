from consigne import App
from consigne.engine.storage import batch
from consigne.models import ids
from consigne.testing import TestEngine


async def test_a_tree_that_is_left_waiting_leaves_the_committers_memory_and_still_resumes(monkeypatch):
    app = App()

    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Go on?")

    monkeypatch.setattr(batch, "_IDLE_SECONDS", 0)
    async with TestEngine(app) as engine:
        idle, _ = await engine.submit("asker"), await engine.submit("asker")
        assert engine.store.committer.cache.take(ids.tree_of(idle.id)) is None
        await engine.reply(*await engine.waits(idle.id), "Yes")
        assert (await engine.outcome(idle.id)).summary == "Yes"
