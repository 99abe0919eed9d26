"""A worker process of `consigne serve --workers N`. Only its parent runs this module."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import threading
from functools import partial

from consigne import logs
from consigne.app import App
from consigne.cli.exits import CommandError
from consigne.cli.serve import run_loop
from consigne.cli.worker_link import Link, announce_commits
from consigne.settings import Settings

_EXIT_BLOCKED = 70
"""The exit code after a blocked event loop has cost the process its leases."""


def main() -> None:
    # The parent writes its options to our standard input, and then keeps that pipe open for as long as it lives.
    parent_pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    setup, settings, descriptor = pickle.load(parent_pipe)
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_at_end_of, args=(parent_pipe.fileno(),), daemon=True, name="consigne parent").start()
    logs.configure(settings)
    try:
        run_loop(_work(setup.load_app(), settings, socket.socket(fileno=descriptor)))
    except CommandError as error:
        sys.exit(str(error))


def _exit_at_end_of(parent_pipe: int) -> None:
    """Ends this process when the parent dies. It runs in a thread, so it works while the event loop is blocked."""
    os.read(parent_pipe, 1)
    os._exit(1)


async def _work(app: App, settings: Settings, end: socket.socket) -> None:
    signalled, link = asyncio.Event(), await Link.over(end)
    # Both a service manager and the parent may signal this process, so a second signal must not kill it.
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with app.running(settings) as engine:
        store, supervisor = engine.store, engine.supervisor
        # The parent abandons attempts by this name. Containers can share both a host name and a process id.
        store.name = f"{socket.gethostname()}/{store.committer.process.id[-8:]}:{os.getpid()}"
        engine.lease_keeper.gave_up = partial(os._exit, _EXIT_BLOCKED)
        supervisor.listeners.append(lambda: link.send("failing", sorted(supervisor.failing)))
        announce_commits(store, partial(link.send, "notices"))

        async def listen() -> None:
            async for _, notices in link.messages():
                store.hear(notices)

        supervisor.start("parent's notices", listen)
        link.send("ready", [store.name, store.committer.process.id])
        await signalled.wait()


if __name__ == "__main__":
    main()
