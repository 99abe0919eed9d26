"""The server under a prefix, inside another application, through an outage, and as it stops."""

import asyncio
import hashlib
import signal
import sys

import httpx
import psutil
import pytest
from websockets import ConnectionClosed

from tests.server.agents import APP, CHANGED, CREATE, EVENTS, PROGRESS, go, heard, sse, sse_events, start
from tests.support.client import Client, until
from tests.support.ports import free_port
from tests.support.processes import TOKEN, Process, environment


async def copied_url(api, content):
    task_id = await api.create("copier", "copy", files=[{"name": "in", "uploadId": await api.upload(content)}])
    async with api.subscribe(PROGRESS, id=task_id) as results:
        assert [data async for data in results] == []
    return (await api.task(task_id, "outcome { files { url } }"))["outcome"]["files"][0]["url"]


@pytest.mark.parametrize(
    ("host", "prefix", "stop"),
    [
        ("alone", "", signal.SIGTERM),
        ("site", "/agents", signal.SIGTERM),
        ("without_lifespan", "/agents", signal.SIGINT),
    ],
)
async def test_it_works_in_a_host_application_and_lets_it_stop(serve, host, prefix, stop):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"tests.server.hosts:{host}", "--port", port]
    process = Process(command, serve.folder, environment(token=TOKEN), serve.folder / "host.log")
    serve.started.append(process)
    process.start(wait=False).wait_for_log("Uvicorn running")
    origin = f"http://127.0.0.1:{port}"
    async with Client(origin + prefix, TOKEN) as api:
        url = await copied_url(api, b"mounted")
        assert url.startswith(f"{prefix}/files/") and await api.download(origin + url) == b"mounted"
        for path in ("/", "/console/icon.svg", "/graphql", "/graphiql/page.js", "/healthz"):
            assert (await api.http.get(path)).status_code == 200
        async with sse(api, "subscription { waitsChanged { id } }"):
            process.signal(stop)
            await asyncio.to_thread(process.wait, 20)
    assert "Traceback" not in process.log


async def test_behind_a_proxy_links_carry_its_prefix_whether_or_not_it_cuts_it_off(serve):
    server = serve(APP, root_path="tasks/")
    for base in (server.url, f"{server.url}/tasks"):
        async with Client(base, TOKEN) as api:
            url = await copied_url(api, b"proxied")
            assert url.startswith("/tasks/files/") and await api.download(url.removeprefix("/tasks")) == b"proxied"
            assert (await api.http.get("/console/icon.svg")).status_code == 200


async def test_a_large_file_streams_in_and_out_and_stalled_clients_do_not_hold_the_stop(serve):
    server, block = serve(APP), bytes(range(256)) * 4096
    process = psutil.Process(server.pid)
    before = peak = process.memory_info().rss

    async def blocks():
        nonlocal peak
        for _ in range(100):
            yield block
            peak = max(peak, process.memory_info().rss)

    async with server.client() as api:
        files = [{"name": "large", "uploadId": await api.upload(blocks())}]
        task_id = await api.create("counter", input={"count": 501, "step": 500, "width": 50_000}, files=files)
        url = (await api.task(task_id, "origin { files { url } }"))["origin"]["files"][0]["url"]
        checksum = hashlib.sha256()
        async with api.http.stream("GET", url) as response:
            async for chunk in response.aiter_raw():
                checksum.update(chunk)
                peak = max(peak, process.memory_info().rss)
        assert checksum.digest() == hashlib.sha256(block * 100).digest()
        assert peak - before < 64 << 20

        await go(api, task_id)
        await api.until(task_id, "progress(last: 1) { text }", lambda task: "499" in str(task))
        async with (
            api.socket() as reading,
            api.socket(max_queue=1) as stalled,
            sse(api, CHANGED, id=task_id) as stream,
            sse(api, EVENTS, id=task_id),
            api.http.stream("GET", url),
        ):
            await start(stalled, "1", EVENTS, id=task_id)
            await heard(stalled)
            assert await asyncio.to_thread(server.terminate) == 0
            with pytest.raises(ConnectionClosed, match="1012"):
                await heard(reading)
            assert {name for name, _ in sse_events((await stream.aread()).decode())} == {"next"}
            stalled.transport.abort()
    assert "Traceback" not in server.log and "timeout" not in server.log


async def test_an_outage_gives_clear_errors_and_open_subscriptions_go_on_after_it(serve, private_postgres):
    server = serve(APP, private_postgres.create_database())
    async with server.client() as api:
        task_id = await api.create("counter", input={"count": 4, "step": 2})
        async with api.subscribe(PROGRESS, id=task_id) as results:
            await go(api, task_id)
            seen = [await anext(results), await anext(results)]
            private_postgres.stop()
            assert (await api.http.get("/healthz")).status_code == 503
            for document in (CREATE, "{ tasks { totalCount } }"):
                (error,) = (await api.reply(document, input={"agent": "echo", "request": "Go"}))["errors"]
                assert error["extensions"]["code"] == "UNAVAILABLE" and "database" in error["message"]
            private_postgres.start()
            await until(lambda: api.http.get("/healthz"), lambda response: response.status_code == httpx.codes.OK)
            await go(api, task_id)
            seen += [data async for data in results]
    assert [data["taskProgress"]["text"] for data in seen] == ["0", "1", "2", "3"]
