"""The guide's examples, and its table."""

from consigne import NewTask, Role
from consigne.engine.auth.permissions import WHO_MAY, Relation
from consigne.testing import TestEngine
from tests.engine.auth.agents import graph_as
from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks, names_of
from tests.support.processes import ROOT


async def test_the_guides_lead_changes_a_refund():
    names = names_of("your-own-users.md")
    async with TestEngine(names["app"]) as engine:
        ada = await names["signed_in"]({}, {"session": "s1"})
        task = await engine.create_task(NewTask("refunds", "Refund me", input=150), viewer=ada)
        await engine.settle()
        lead = await graph_as(await admin_on(engine), "lena", "MEMBER", groups=["leads"])
        await lead.query(*blocks("your-own-users.md", "graphql"), waitId=await lead.wait(task.id, "APPROVAL"))
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Paid 80 EUR to ada. A lead changed the amount."
        await names_of("access.md")["lend_a_token"](engine)


def test_the_table_in_the_docs_is_the_engines():
    table = (ROOT / "docs/access.md").read_text("utf-8").partition("| May |")[2].partition("\n\n")[0]
    rows = [line.split("|")[2:-1] for line in table.splitlines()[2:]]
    documented = [{who for who, cell in zip((*Role, *Relation), row, strict=True) if cell.strip()} for row in rows]
    assert documented == list(WHO_MAY.values())
