"""Real `consigne serve` and `consigne worker` processes."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar

from tests.support.client import PATIENCE, Client
from tests.support.forking import ForkedCommand
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
TOKEN = "the-admin-token-of-these-tests"
CONSIGNE = (sys.executable, "-m", "consigne")


def environment(env=None, **settings):
    """This process's variables, with `settings` as the only `CONSIGNE_` ones and `tests` importable."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CONSIGNE_")}
    ours = {f"CONSIGNE_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling at every start would double its time.
    return {**inherited, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **ours, **(env or {})}


def run_consigne(folder, *arguments, input="", **settings):
    """Runs the command to its end. Output is decoded as it is, carriage returns included."""
    arguments = [str(argument) for argument in arguments]
    with tempfile.TemporaryDirectory() as temporary:
        stdin, stdout, stderr = (Path(temporary, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_bytes(input.encode())
        env = environment(**settings)
        process = ForkedCommand(arguments, cwd=folder, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            code = process.wait(PATIENCE)
        finally:
            process.send_signal(signal.SIGKILL)
        return subprocess.CompletedProcess(arguments, code, stdout.read_bytes().decode(), stderr.read_bytes().decode())


class Process:
    """A worker, and the base of `Server`. Every method blocks."""

    ready = "Consigne is working"
    _watched: ClassVar[set] = set()

    def __init__(self, command, folder, env, log_file, *, forked=False):
        self.command = [str(part) for part in command]
        self.folder = folder
        self.env = env
        """Edit it, or `command`, to restart with other settings."""
        self._log_file = log_file
        self._forked = forked
        self._popen = None
        self._bytes_read = 0

    @classmethod
    def unread_logs(cls):
        """What each process has printed since the last call."""
        for process in list(cls._watched):
            if not process.running:
                cls._watched.remove(process)
            with contextlib.suppress(FileNotFoundError), process._log_file.open("rb") as log:
                log.seek(process._bytes_read)
                unread = log.read()
                process._bytes_read += len(unread)
                yield unread.decode(errors="replace")

    @property
    def pid(self):
        return self._popen.pid

    @property
    def running(self):
        return self._popen is not None and self._popen.poll() is None

    @property
    def log(self):
        """Standard output and error together, across restarts."""
        return self._log_file.read_text(errors="replace")

    def start(self, *, wait=True):
        with self._log_file.open("ab") as log:
            self._log_start = len(self.log)
            place = {"cwd": self.folder, "env": self.env}
            if self._forked:
                arguments = self.command[len(CONSIGNE) :]
                self._popen = ForkedCommand(arguments, **place, stdin=os.devnull, stdout=log.name, stderr=log.name)
            else:
                self._popen = subprocess.Popen(self.command, **place, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._watched.add(self)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        return self.wait_for_log(self.ready)

    def wait_for_log(self, text, timeout=PATIENCE):
        """Returns once the process has printed `text` since it last started."""
        deadline = time.monotonic() + timeout
        while True:
            hopeless = not self.running or time.monotonic() > deadline
            if text in self.log[self._log_start :]:
                return self
            assert not hopeless, f"{self.command} never printed {text!r}:\n{self.log}"
            time.sleep(0.02)

    def signal(self, number):
        self._popen.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """The exit code."""
        return self._popen.wait(timeout)

    def kill(self):
        """SIGKILL."""
        self.signal(signal.SIGKILL)
        return self.wait()

    def terminate(self):
        """SIGTERM. Returns the exit code."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def restart(self):
        """Kills the process if it still runs, then starts it with the same port, folder and database."""
        self.kill()
        return self.start()


class Server(Process):
    ready = "Consigne is serving"

    @property
    def port(self):
        return int(self.env["CONSIGNE_PORT"])

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def token(self):
        """The admin token."""
        return self.env.get("CONSIGNE_TOKEN") or self.log.split("#token=")[1].split()[0]

    def client(self, token=None):
        """`async with server.client() as api:`, as the admin unless `token` is given."""
        return Client(self.url, token or self.token)


class Processes:
    """Starts processes in `folder`, and kills those that are left when its `with` block ends.

    With `forked`, they start several times sooner: see `forking.py`. Leave it off to measure time or memory.
    """

    def __init__(self, folder, *, forked=False):
        self._forked = forked
        self.folder = folder
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            if process.running:
                process.kill()

    def __call__(self, app=None, db=None, *, port=None, token=TOKEN, **options):
        """Starts a server and returns it once it serves. It takes what `worker` takes.

        With `token=None` the server makes its own admin token.
        """
        return self._start(Server, "serve", app, db, port=port or free_port(), token=token, **options)

    def worker(self, app=None, db=None, **options):
        """Starts a worker and returns it once it works.

        `app` is an APP such as "tests.cli.agents:app"; None means the built-in agents. `db` defaults to SQLite in
        the folder. Options: `args` (more arguments), `env` (more variables), `wait=False` (return at once; then
        call `wait_until_ready`), `program` (in place of `python -m consigne`), and any setting, as `lease_seconds=1`.
        """
        return self._start(Process, "worker", app, db, **options)

    def _start(self, kind, verb, app, db, *, args=(), env=None, wait=True, program=CONSIGNE, **settings):
        command = [*program, verb, *([app] if app else []), *args]
        log_file = self.folder / f"{verb}-{len(self.started) + 1}.log"
        # Python reads its own variables only when it starts.
        forked = self._forked and program is CONSIGNE and not any(name.startswith("PYTHON") for name in env or ())
        process = kind(command, self.folder, environment(env, db=db, **settings), log_file, forked=forked)
        self.started.append(process)
        return process.start(wait=wait)
