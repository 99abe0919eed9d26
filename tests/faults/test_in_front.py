"""Behind the programs that operators put in front of the database and of the server."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx
import pytest

from consigne import NewTask, TaskState
from consigne.models import Task
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.support.client import Client
from tests.support.pages import blocks
from tests.support.ports import free_port
from tests.support.postgres import unprivileged
from tests.support.world import World


@contextmanager
def running(program, arguments, configuration, port):
    if not (path := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"{program} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "conf").write_text(configuration)
        with subprocess.Popen([path, *arguments, "conf"], cwd=folder, **unprivileged()) as process:
            try:
                for _ in range(500):
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", port)) == 0 or process.poll() is not None:
                            break
                    time.sleep(0.02)
                yield
            finally:
                process.terminate()


@pytest.fixture
def pooled_url(postgres_url):
    direct, port = urlsplit(postgres_url), free_port()
    configuration = f"""
[databases]
pooled = host=127.0.0.1 port={direct.port} dbname={direct.path[1:]} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""
    with running("pgbouncer", ["--quiet"], configuration, port):
        yield f"postgresql://postgres@127.0.0.1:{port}/pooled"


@pytest.mark.parametrize("listens", [True, False], ids=["with a direct listener", "with the pooler's URL alone"])
async def test_two_engines_work_behind_pgbouncer_in_transaction_mode(pooled_url, postgres_url, listens, caplog):
    world, settings = World(), {"db_listen": postgres_url if listens else None}
    async with (
        TestEngine(world.app, pooled_url, work=False, **settings) as front,
        TestEngine(world.app, pooled_url, **settings) as worker,
    ):
        new = NewTask("scripted", "Go", input=["pay", "file", ["child", ["pay"]]])
        tasks = await asyncio.gather(*(front.create_task(new) for _ in range(20)))
        assert {(await front.finished(task.id)).state for task in tasks} == {TaskState.COMPLETED}
        await worker.settle()
        assert await front.db.query(lambda: Task.filter(state=TaskState.COMPLETED).count()) == 40
        (await Snapshot.of(front.db)).audit()
    assert list(world.effects.values()) == [1] * 40
    assert not caplog.records


async def test_every_path_works_behind_nginx_under_a_prefix_as_the_docs_set_it_up(serve):
    server, port = serve(root_path="/consigne"), free_port()
    (location,) = blocks("operations.md", "nginx")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"server {{ listen 127.0.0.1:{port}; {location.replace('8000', str(server.port))} }}"
    configuration = f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {site} }}"
    origin = f"http://127.0.0.1:{port}"
    with running("nginx", ["-e", "stderr", "-p", ".", "-c"], configuration, port):
        async with Client(f"{origin}/consigne", server.token) as api, httpx.AsyncClient(trust_env=False) as browser:
            api.http.headers["Origin"] = origin
            content = os.urandom(2 << 20)
            task = await api.create("bundle", files=[{"name": "a.bin", "uploadId": await api.upload(content)}])

            progress = "subscription($id: ID!) { taskProgress(taskId: $id) { text } }"
            async with api.subscribe(progress, id=task) as results:
                assert [result async for result in results]
            async with api.socket(origin=origin):
                pass
            endless = {"query": f'subscription {{ taskChanged(taskId: "{task}") {{ state }} }}'}
            async with api.http.stream(
                "POST", "/graphql", json=endless, headers={"Accept": "text/event-stream"}
            ) as sse:
                assert "COMPLETED" in await anext(line async for line in sse.aiter_lines() if line.startswith("data"))

            files = (await api.task(task, "workingSet { nodes { name url } }"))["workingSet"]["nodes"]
            link = next(file["url"] for file in files if file["name"] == "a.bin")
            assert (await browser.get(urljoin(origin, link))).content == content

            for page in (f"{origin}/consigne/", f"{origin}/consigne/graphql"):
                html = (await browser.get(page, headers={"Accept": "text/html"})).raise_for_status().text
                own = [url for url in re.findall(r'(?:src|href)="([^"#]+)"', html) if not urlsplit(url).scheme]
                assert own
                for url in own:
                    (await browser.get(urljoin(page, url))).raise_for_status()
