import subprocess

from consigne.builtin import app as builtin
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks, names_of
from tests.support.processes import environment
from tests.transports.agents import BYTES, delivery, send


async def test_the_example_of_delivering_a_bundle_works(tmp_path):
    create, files, deliver = blocks("files.md", "graphql")
    async with TestEngine(builtin, tmp_path / "consigne.db") as engine:
        api = await admin_on(engine)
        task_id = (await api.reply(create))["data"]["taskCreate"]["task"]["id"]
        await engine.settle()
        (file,) = (await api.reply(files, id=task_id))["data"]["task"]["workingSet"]["nodes"]
        assert (tmp_path / "outbox" / file["deliveries"][0]["receipt"]).read_bytes() == await engine.read_file(
            file["id"]
        )
        assert (await api.reply(deliver, file=file["id"]))["data"]["fileDeliver"]["delivery"] == {"state": "SENT"}


async def test_the_examples_of_setting_up_transports_work(app, monkeypatch):
    script = "".join(blocks("files.md", "sh")) + "env"
    printed = subprocess.check_output(["sh", "-c", script], env=environment(), text=True)
    given = dict(line.split("=", 1) for line in printed.splitlines() if line.startswith("CONSIGNE_"))
    for name, value in (given | {"CRM_SECRET": given["CONSIGNE_WEBHOOK_SECRET"]}).items():
        monkeypatch.setenv(name, value)
    names = names_of("files.md")
    app.registry.transports = names["app"].registry.transports
    async with TestEngine(app) as engine:
        assert await engine.transports() == ["crm", "email", "outbox", "pin", "reports", "staff", "webhook"]
        assert (await delivery(engine, await send(engine, "pin", "floor-2"))).receipt == "Pinned on floor-2"
    assert list(names["noticeboard"].values()) == [BYTES]
