"""`serve --reload`: runs the server in a child process, and starts it again when the app's source changes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from pathlib import Path

import typer
import watchfiles

from consigne.cli.exits import CommandError
from consigne.cli.setup import Setup
from consigne.cli.text import one_line

_STOP_SECONDS = 60
"""A server stops only once its calls in flight are recorded, so that a reload leaves no effect unknown."""


def serve(setup: Setup, start: Callable[[], None]) -> None:
    """Watches the Python files under this folder, and those beside the app's file."""
    folders = {Path.cwd()}
    if (source := (setup.app or "").rsplit(":", 1)[0]).endswith(".py") and Path(source).expanduser().is_file():
        folders.add(Path(source).expanduser().resolve().parent)
    watchfiles.run_process(
        *folders,
        target=_run,
        args=(start,),
        watch_filter=watchfiles.PythonFilter(),
        callback=_say_what_changed,
        sigint_timeout=_STOP_SECONDS,
    )


def _run(start: Callable[[], None]) -> None:
    os.setpgid(0, 0)  # Ctrl-C would otherwise reach the server twice, which stops it at once.
    threading.Thread(target=_stop_with_parent, daemon=True, name="consigne parent").start()
    try:
        start()
    except CommandError as error:
        typer.echo(f"Error: {one_line(str(error))}\nWaiting for the source to change.", err=True)


def _stop_with_parent() -> None:
    """Otherwise a server whose terminal was closed would stay, and keep its port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _say_what_changed(changes: set[tuple[watchfiles.Change, str]]) -> None:
    names = sorted({os.path.relpath(path) for _, path in changes})
    typer.echo(f"Reloading, because {', '.join(names[:3])}{' and more' * (len(names) > 3)} changed.")
