from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks, names_of


async def test_the_examples_of_amending_and_replacing_work():
    allowed, amend, replace = blocks("amending.md", "graphql")
    async with TestEngine(names_of("amending.md")["app"]) as engine:
        api = await admin_on(engine)
        answered, replaced = await engine.submit("quoter"), await engine.submit("quoter")
        actions = (await api.reply(allowed, id=answered.id))["data"]["task"]["actions"]
        assert {"kind": "AMEND", "allowed": True, "refusal": None} in actions
        for task in (answered, replaced):
            assert (await api.reply(amend, id=task.id))["data"]["taskAmend"]["task"] == {"revision": 2}
        await engine.reply((await engine.waits(answered.id))[0], "North")
        assert (await engine.outcome(answered.id)).summary == "A quote from North in EUR"
        successor = (await api.reply(replace, id=replaced.id))["data"]["taskReplace"]["task"]
        assert successor["replaces"] == {"state": "REPLACED", "stopProof": {"kind": "NOT_RUNNING"}}
