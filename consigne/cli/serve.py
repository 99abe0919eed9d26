"""`serve` and `worker`."""

import asyncio
import contextlib
import gc
import socket
from collections.abc import Coroutine
from typing import Any

import typer
import uvloop

from consigne import logs
from consigne.app import App
from consigne.cli import COLLECTOR_THRESHOLDS
from consigne.cli.discovery import announced
from consigne.cli.exits import CommandError
from consigne.cli.setup import Setup, load_settings
from consigne.credentials import read_token
from consigne.models.db.database import DatabaseError
from consigne.settings import Settings
from consigne.signals import on_first_signal

_LOOPBACKS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(setup: Setup, *, host: str | None, port: int | None, work: bool, workers: int | None = None) -> None:
    settings = load_settings(db=setup.db, host=host, port=port)
    logs.configure(settings)
    app = setup.load_app()
    with _listen(settings) as listener, contextlib.ExitStack() as stack:
        from consigne import server

        url = _url_of(listener)

        def ready() -> None:
            stack.enter_context(announced(url, settings))
            # A token that the operator supplied stays out of the log.
            fragment = "" if settings.token else f"#token={read_token(settings.db)}"
            lines = [
                f"Consigne is serving {_agents(app)}{_workers(work, workers)}",
                f"  Console   {url}/{fragment}",
                f"  GraphiQL  {url}/graphql{fragment}",
                "Sign in with CONSIGNE_TOKEN." if settings.token else "Both links sign you in as the admin.",
            ]
            typer.echo("\n".join(lines))

        if workers:
            from consigne.cli.worker_processes import WorkerProcesses

            children = WorkerProcesses(setup, settings, workers)
            run_loop(server.serve(app, settings, listener, work=False, ready=ready, workers=children))
        else:
            run_loop(server.serve(app, settings, listener, work=work, ready=ready))


def work(setup: Setup) -> None:
    settings = load_settings(db=setup.db)
    logs.configure(settings)
    app = setup.load_app()

    async def until_signalled() -> None:
        signalled = asyncio.Event()
        async with app.running(settings):
            with on_first_signal(lambda number: signalled.set(), second_kills=True):
                typer.echo(f"Consigne is working for {_agents(app)}")
                await signalled.wait()
            typer.echo("Stopping once the calls in flight are recorded. A second signal stops at once.")

    run_loop(until_signalled())


def work_with_metrics(setup: Setup, *, host: str | None, port: int) -> None:
    from consigne import server

    settings = load_settings(db=setup.db, host=host, port=port)
    logs.configure(settings)
    app = setup.load_app()
    with _listen(settings) as listener:

        def ready() -> None:
            typer.echo(f"Consigne is working for {_agents(app)}\n  Metrics  {_url_of(listener)}/metrics")

        run_loop(server.serve(app, settings, listener, ready=ready, monitoring_only=True))


def _agents(app: App) -> str:
    return ", ".join(sorted(app.registry.agents)) or "no agent"


def _workers(work: bool, processes: int | None) -> str:
    if processes:
        return f", with {processes} worker process{'es' * (processes > 1)}"
    return "" if work else ", with no worker"


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    # With Python's defaults, a busy process spends a third of its time searching live objects for garbage.
    gc.freeze()
    gc.set_threshold(*COLLECTOR_THRESHOLDS)
    try:
        uvloop.run(main)
    except DatabaseError as error:
        raise CommandError(str(error)) from error


def _listen(settings: Settings) -> socket.socket:
    host = settings.host.strip().strip("[]")
    try:
        return socket.create_server((host, settings.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise CommandError(f"Cannot listen on {host}, port {settings.port}: {reason}. Try --port or --host.") from error


def _url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = _LOOPBACKS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
