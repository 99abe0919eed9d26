"""Runs the `consigne` command in a process forked from one that has already imported Consigne.

Importing takes most of the time that a server needs to start, and the tests start hundreds. A forked process is as
real as any other: it has its own memory, folder, variables and signals, and it can be killed.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import threading
import time

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "consigne.cli.run",
        "consigne.cli.serve",
        "consigne.client",
        "consigne.models.db.postgres",
        "consigne.models.db.sqlite",
        "consigne.public",
        "consigne.server.running",
        "pytest",
    ]
)
_lock = threading.Lock()
"""`multiprocessing` loses an exit code if two threads ask for it at once."""


class ForkedCommand:
    """The part of `subprocess.Popen` that the tests use. The three streams are paths, and output is appended."""

    def __init__(self, arguments, *, cwd, env, stdin, stdout, stderr):
        self.args = arguments
        self._process = _context.Process(target=_run, args=(arguments, cwd, env, stdin, stdout, stderr))
        with _lock:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _lock:
            return self._process.exitcode

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.005)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(arguments, cwd, env, stdin, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.dont_write_bytecode = False
    sys.argv = ["consigne", *arguments]
    sys.stdin = _redirect(0, stdin, "rb")
    sys.stdout = _redirect(1, stdout, "ab")
    sys.stderr = _redirect(2, stderr, "ab", errors="backslashreplace")

    from consigne.cli import main

    main()


def _redirect(descriptor, path, mode, errors="strict"):
    with open(path, mode) as file:
        os.dup2(file.fileno(), descriptor)
    stream = os.fdopen(descriptor, mode, buffering=-1 if mode == "rb" else 0, closefd=False)
    return io.TextIOWrapper(stream, "utf-8", errors, newline="\n", write_through=True)
