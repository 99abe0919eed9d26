"""The operator's commands, against real processes."""

import json
import re
import shlex

import httpx
import psutil

from tests.support.client import until
from tests.support.ports import free_port
from tests.support.processes import run_consigne

APP = "tests.engine.reads.agents:app"


async def test_an_operator_finds_steers_answers_and_counts(serve):
    server = serve(APP)

    def consigne(line, input=""):
        done = run_consigne(server.folder, *shlex.split(line), input=input, url=server.url, token=server.token)
        return done.returncode, done.stdout + done.stderr

    async with server.client() as api:
        assert consigne("run done Go --label customer:42")[0] == 0
        waiting = [await api.create("thinker", f"Müller {n}", labels=["customer:42"]) for n in range(2)]
        for task_id in waiting:
            await api.wait(task_id, "QUESTION")

        code, text = consigne("cancel --label customer:42 --since 1h")
        assert (code, "Cancel 3 tasks?" in text, "Nothing was changed" in text) == (2, True, True)
        code, text = consigne("pause --label customer:42", "y\n")
        assert (code, "Paused 2 of 3 tasks.\n1 refused (TASK_FINISHED)" in text) == (1, True)
        assert consigne(f"resume {' '.join(waiting)}") == (0, "Resumed 2 of 2 tasks.\n")
        assert consigne("inbox --answer", "Yes\n")[0] == 0
        assert (await api.finished(waiting[0]))["state"] == "COMPLETED"
        counts = json.loads(consigne("cancel --search muller --state waiting,paused --yes --json")[1])
        assert (counts["matched"], counts["applied"]) == (1, 1)
        assert "think\n  user:\n    Müller 0\n" in consigne(f"debug {waiting[0]}")[1]
        assert re.search(r"customer:42 +~216 +0\.5000", consigne("usage --by label")[1])


async def test_a_worker_serves_its_metrics_and_nothing_else(serve):
    port = free_port()
    serve.worker(APP, args=["--metrics-port", port], token="the-admin-token")
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        assert (await http.get("/metrics")).status_code == 401
        http.headers["authorization"] = "Bearer the-admin-token"
        assert "consigne_commit_seconds_count" in (await http.get("/metrics")).text
        assert (await http.get("/healthz")).status_code == 200
        assert (await http.post("/graphql", json={"query": "{ viewer { role } }"})).status_code == 404


async def test_a_reloading_server_survives_a_syntax_error_and_ends_with_its_parent(serve):
    source = serve.folder / "shop.py"
    text = "from consigne import App\napp = App()\n@app.agent()\nasync def {}(ctx):\n    return await ctx.ask('Go?')\n"
    source.write_text(text.format("first"))
    server = serve("shop.py", args=["--reload"])
    source.write_text("def (")
    server.wait_for_log("Waiting for the source to change")
    source.write_text(text.format("second"))
    server.wait_for_log("serving second")
    children = psutil.Process(server.pid).children()
    server.kill()
    await until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
