"""I/O in agent code fails the task before anything is sent."""

import asyncio
import gc
import importlib
import logging
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import urllib.request
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from logging.handlers import DatagramHandler
from pathlib import Path

import aiosqlite
import asyncpg
import httpx
import pytest

from consigne import Effect
from consigne.ai.steps import is_replayed_code
from tests.support.tasks import respond, summary


@pytest.fixture
def bank():
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_every_kind_of_io_is_refused_with_its_line_even_on_an_open_connection(app, start, bank, tmp_path):
    pooled, pooled_async = httpx.Client(trust_env=False), httpx.AsyncClient(trust_env=False)
    pooled.get(f"{bank.url}/before")
    await pooled_async.get(f"{bank.url}/before")
    _, stream = await asyncio.open_connection(*bank.server_address)
    pool = ThreadPoolExecutor(1)

    async def swallowing():
        for _ in range(3):
            with suppress(BaseException):
                pooled.get(bank.url)

    def in_a_thread_of_its_own():
        def fetch():
            with suppress(BaseException):
                pooled.get(bank.url)

        (thread := threading.Thread(target=fetch)).start()
        thread.join()
        return asyncio.sleep(0)

    ways = {
        "in a pool": lambda: list(pool.map(lambda url: pooled.get(url), [bank.url])),
        "in a thread of its own": in_a_thread_of_its_own,
        "blocking": lambda: urllib.request.urlopen(bank.url),
        "async": lambda: asyncio.open_connection(*bank.server_address),
        "pooled": lambda: pooled.get(bank.url),
        "pooled async": lambda: pooled_async.get(bank.url),
        "open stream": lambda: stream.write(b"GET / HTTP/1.1\r\n\r\n"),
        "in a thread": lambda: asyncio.to_thread(pooled.get, bank.url),
        "subprocess": lambda: subprocess.run(["touch", tmp_path / "made"]),
        "async subprocess": lambda: asyncio.create_subprocess_exec("touch", tmp_path / "made"),
        "swallowed": swallowing,
    }

    @app.agent()
    async def careless(ctx):
        await ways[ctx.request]()
        return "done"

    engine = await start()
    failures = {way: (await engine.submit("careless", way)).failure for way in ways}
    pool.submit(pooled.get, f"{bank.url}/after").result()  # The pool's thread is free again for other code.
    pool.shutdown()
    pooled.close()
    await pooled_async.aclose()
    stream.close()

    assert {way: failure and failure.code for way, failure in failures.items()} == dict.fromkeys(ways, "FOREIGN_IO")
    for failure in failures.values():
        assert f"{__file__}:" in failure.message
        assert all(advice in failure.message for advice in ("a tool", "ctx.unrecorded", "resumable=False"))
    assert (bank.requests, list(tmp_path.iterdir())) == (["/before", "/before", "/after"], [])


async def test_changes_to_files_and_sqlite_are_refused_even_on_an_open_connection(app, start, tmp_path):
    (folder := tmp_path / "office").mkdir()
    ledger, database, insert = folder / "ledger", folder / "shop.db", "INSERT INTO payments VALUES (1)"
    ledger.write_text("before")
    connection = sqlite3.connect(database)
    cursor = connection.cursor().execute("CREATE TABLE payments (cents int)")
    async_connection = await aiosqlite.connect(database, isolation_level=None)

    def replace_with_a_temporary_file():
        with tempfile.NamedTemporaryFile() as draft:
            os.replace(draft.name, ledger)

    ways = {
        "append": lambda: ledger.open("a"),
        "create": lambda: (folder / "new").touch(),
        "in a thread": lambda: asyncio.to_thread(ledger.write_text, "after"),
        "remove": lambda: ledger.unlink(),
        "rename": lambda: ledger.rename(folder / "old"),
        "remove a folder": lambda: shutil.rmtree(folder),
        "replace": replace_with_a_temporary_file,
        "connect": lambda: sqlite3.connect(folder / "new.db"),
        "open connection": lambda: connection.execute(insert),
        "open cursor": lambda: cursor.execute(insert),
        "open async connection": lambda: async_connection.execute(insert),
    }

    @app.agent()
    async def careless(ctx):
        await ways[ctx.request]()

    engine = await start()
    failures = {way: (await engine.submit("careless", way)).failure for way in ways}
    await async_connection.close()
    with closing(connection):
        assert connection.execute("SELECT * FROM payments").fetchall() == []
    assert {way: failure.code for way, failure in failures.items()} == dict.fromkeys(ways, "FOREIGN_IO")
    assert f"(it changes {ledger}) at {__file__}:" in failures["append"].message
    assert (sorted(folder.iterdir()), ledger.read_text()) == ([ledger, database], "before")


async def test_reading_logging_imports_and_temporary_files_are_let_through(app, start, tmp_path, monkeypatch):
    (tmp_path / "late_import.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    sqlite3.connect(tmp_path / "zips.db").close()

    @app.agent()
    async def careful(ctx):
        logger = logging.Logger("file")
        with closing(logging.FileHandler(tmp_path / "log")) as handler:
            logger.addHandler(handler)
            logger.warning("Starting")
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as scratch:
            scratch.write(b"notes")
            Path(folder, "draft").write_text("Draft")
            Path(folder, "draft").rename(Path(folder, "final"))
            sqlite3.connect(Path(folder, "work.db")).execute("CREATE TABLE work (x)").connection.close()
        Path(folder := tempfile.mkdtemp(), "draft").touch()
        shutil.rmtree(folder)
        for database in ":memory:", f"file:{tmp_path}/zips.db?mode=ro":
            sqlite3.connect(database, uri=True).execute("SELECT 1").connection.close()
        Path(os.devnull).write_text("Nothing")
        return f"{importlib.import_module('late_import').ANSWER} {(tmp_path / 'log').read_text()}"

    task = await (await start()).submit("careful")
    assert (task.failure, task.outcome.summary.strip()) == (None, "42 Starting")


async def test_a_temporary_folder_is_known_by_its_real_path(app, start, tmp_path):
    (real := tmp_path / "private").mkdir()
    (linked := tmp_path / "var").symlink_to(real)  # As on macOS.
    (ledger := tmp_path / "ledger").write_text("before")

    @app.agent()
    async def drafter(ctx):
        with tempfile.TemporaryDirectory(dir=linked) as folder:
            Path(folder, "draft").resolve().write_text("Draft")
            sqlite3.connect(f"{Path(folder, 'work.db').as_uri()}?mode=rwc", uri=True).close()
            (link := Path(folder, "link")).symlink_to(ledger)
            if ctx.request == "Write through the link":
                link.write_text("after")
            link.unlink()
        return "Drafted"

    engine = await start()
    assert (await engine.submit("drafter")).failure is None
    assert (await engine.submit("drafter", "Write through the link")).failure.code == "FOREIGN_IO"
    assert ledger.read_text() == "before"


async def test_a_finalizer_of_other_code_may_clean_up_while_an_agent_runs(app, start, tmp_path):
    (lock_file := tmp_path / "lock").touch()
    locks = [threading.Event()]
    locks[0].itself = locks[0]  # Only the cycle collector can free it.
    weakref.finalize(locks[0], lock_file.unlink)

    @app.agent()
    async def bystander(ctx):
        locks.clear()
        gc.collect()  # Any allocation can start a collection.
        (tmp_path / "ledger").touch()

    task = await (await start()).submit("bystander")
    assert list(tmp_path.iterdir()) == []
    assert f"(it changes {tmp_path / 'ledger'})" in task.failure.message


async def test_a_query_on_the_hosts_open_database_connection_is_refused(app, start, postgres_url):
    pool = await asyncpg.create_pool(postgres_url, min_size=1)
    connection = await asyncpg.connect(postgres_url)
    await connection.execute("CREATE TABLE payments (cents int)")

    @app.agent()
    async def careless(ctx):
        return await {"connection": connection, "pool": pool}[ctx.request].execute("INSERT INTO payments VALUES (1)")

    engine = await start()
    codes = [(await engine.submit("careless", way)).failure.code for way in ("connection", "pool")]
    assert (codes, await connection.fetch("SELECT * FROM payments")) == (["FOREIGN_IO"] * 2, [])
    await connection.close()
    pool.terminate()


async def test_tools_unrecorded_remember_and_logging_may_do_io(app, start, bank):
    client, logger = httpx.AsyncClient(trust_env=False), logging.Logger("remote")

    def fetch(path):
        return httpx.get(f"{bank.url}/{path}", trust_env=False).status_code

    tool = app.tool(effect=Effect.READ)(fetch)

    @app.agent()
    async def careful(ctx):
        async def fetch_async(path):
            return (await client.get(f"{bank.url}/{path}")).status_code

        logger.warning("Starting")
        statuses = [
            await ctx.call(tool, "tool"),
            await ctx.remember("a", lambda: fetch("remember")),
            await ctx.remember("b", lambda: fetch_async("remember")),
            await ctx.unrecorded(fetch, "unrecorded"),
            await ctx.unrecorded(fetch_async, "unrecorded"),
        ]
        await ctx.ask("Replay?")
        return str(set(statuses))

    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        logger.addHandler(handler := DatagramHandler(*collector.getsockname()))
        engine = await start(max_suspended_runs=0)
        task = await engine.submit("careful")
        await respond(engine, task, "QUESTION", "yes")
        await client.aclose()
        handler.close()
        assert await summary(engine, task) == "{200}"
        assert b"Starting" in collector.recv(10_000)

    assert bank.requests == ["/tool"] + ["/remember"] * 2 + ["/unrecorded"] * 4


async def test_the_agents_log_says_each_thing_once(app, start, caplog):
    replaying = []

    @app.agent()
    async def chatty(ctx):
        for word in ("one", "two"):
            ctx.log.warning(word)
            replaying.append(ctx.replaying)
            await ctx.ask("Go on?")
        ctx.log.warning("three")
        return "done"

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("chatty")
    for _ in range(2):
        await respond(engine, task, "QUESTION", "yes")

    said = [(record.message, record.task_id) for record in caplog.records if record.name == "consigne.agent"]
    assert said == [(word, task.id) for word in ("one", "two", "three")]
    assert replaying == [False, True, False, True, True]
    assert asyncio.get_running_loop().get_task_factory() is None


async def test_a_remembered_function_does_not_count_as_replayed_code(app, start):
    @app.agent()
    async def asker(ctx):
        inside = await ctx.remember("inside", lambda: is_replayed_code(ctx))
        return f"{inside} {is_replayed_code(ctx)}"

    engine = await start()
    assert (await engine.submit("asker")).outcome.summary == "False True"
