"""Refuses network I/O, subprocesses and changes to files in agent code, which every replay would repeat.

Async I/O is refused by the run's loop, and blocking I/O by an audit hook. Sending on a connection that is already open
raises no audit event, so the methods that do so are wrapped. Work that agent code hands to a thread is agent code too.
"""

import gc
import inspect
import socket
import ssl
import sys
import sysconfig
from asyncio import StreamWriter, _get_running_loop
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial, wraps
from threading import Thread, get_ident, local
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from consigne.engine.errors import RunFault
from consigne.engine.replay import local_io

LOOP_METHODS = (
    *("getaddrinfo", "getnameinfo", "create_connection", "create_unix_connection", "create_datagram_endpoint"),
    *("create_server", "create_unix_server", "connect_accepted_socket", "start_tls", "sendfile"),
    *("sock_connect", "sock_accept", "sock_sendall", "sock_sendto", "sock_sendfile", "sock_recv", "sock_recv_into"),
    *("add_reader", "add_writer", "connect_read_pipe", "connect_write_pipe", "subprocess_exec", "subprocess_shell"),
)
_NETWORK_AND_PROCESS_EVENTS = (
    *("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.sendmsg"),
    *("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec", "os.fork"),
)
_AUDIT_EVENTS = frozenset((*_NETWORK_AND_PROCESS_EVENTS, *local_io.CHANGE_EVENTS, *local_io.TEMPORARY_FILE_EVENTS))
_SENDING_METHODS = (
    (socket.socket, "send"),
    (socket.socket, "sendall"),
    (ssl.SSLSocket, "send"),
    (ssl.SSLSocket, "write"),
    (StreamWriter, "write"),
    (StreamWriter, "writelines"),
)
_ASYNCPG_METHODS = ("execute", "executemany", "fetch", "fetchrow", "fetchval", "fetchmany", "prepare")
_LIBRARY_METHODS = {
    "httpx": [("AsyncHTTPTransport", "handle_async_request")],
    "httpx2": [("AsyncHTTPTransport", "handle_async_request")],
    "asyncpg": [("Connection", method) for method in _ASYNCPG_METHODS],
    "psycopg": [("Connection", "wait"), ("AsyncConnection", "wait")],
    "aiosqlite": [("Connection", "__await__"), ("Connection", "_execute")],
}
"""These clients work through the host loop's transports, from C or in a thread, where the guards above do not reach."""
_HARMLESS_MODULES = (
    *("logging.", "loguru._handler.", "importlib._bootstrap.", "platform.", "asyncio.selector_events."),
    *("opentelemetry.sdk.", "opentelemetry.exporter.", "sentry_sdk.client.", "ddtrace.internal.", "pydevd.", "bdb."),
    *("tempfile.", "zipimport.", "langsmith.", "langchain_core.tracers."),
)
"""I/O inside these is allowed: logging, tracing, an import, a debugger, a temporary file, or waking the host loop."""
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LOOP_MODULE = __name__.rpartition(".")[0] + ".loop"

_GENERAL_ADVICE = (
    "Move it into a tool, use ctx.unrecorded if it is harmless to repeat, or declare the agent resumable=False."
)

listener: ContextVar[Callable[[str], None] | None] = ContextVar("consigne_io_listener", default=None)
"""If set, this function is told of each I/O that agent code would be refused, even in code where that is allowed."""
advice: ContextVar[str] = ContextVar("consigne_io_advice", default=_GENERAL_ADVICE)
"""How to mend the running code if it does I/O. An LLM framework's adapter puts this in its framework's terms."""
_this_thread = local()
"""In a thread that is working for agent code, its attribute `loop` is that run's loop."""
_temporary_paths: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
"""The files and folders that each run has made with `tempfile`, by the run's loop."""
_collecting_thread: int | None = None
"""The thread in which the cycle collector is at work. The finalizers that it calls may belong to any code."""


def watch() -> None:
    """Installs the guards that are missing. Outside agent code they let everything through."""
    _watch_standard_library()
    for name in _LIBRARY_METHODS:
        if name in sys.modules:
            _watch_library(name)


def fault(action: str) -> RunFault:
    message = f"Agent code does I/O of its own ({action}) at {_line_of_agent_code()}, and every replay would repeat it."
    return RunFault("FOREIGN_IO", f"{message} {advice.get()}")


@cache
def _watch_standard_library() -> None:
    sys.addaudithook(_audit)
    gc.callbacks.append(_note_collection)
    for owner, method in _SENDING_METHODS:
        _guard(owner, method)
    _follow_into_threads()


def _follow_into_threads() -> None:
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    start = Thread.start

    @wraps(submit)
    def submit_as_agent_code(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (loop := _agent_loop()) and not _is_harmless():
            function = partial(_run_for, loop, function)
        return submit(pool, function, *args, **kwargs)

    @wraps(start)
    def start_as_agent_code(thread: Thread) -> None:
        # A thread that a library starts, such as a pool's or an exporter's, goes on to serve other code.
        if (loop := _agent_loop()) and not _is_in_library(sys._getframe(1)):
            thread.run = partial(_run_for, loop, thread.run)  # type: ignore[method-assign]
        start(thread)

    ThreadPoolExecutor.submit, Thread.start = submit_as_agent_code, start_as_agent_code  # type: ignore[method-assign, assignment]


def _run_for(loop: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _this_thread.loop = loop
    try:
        return function(*args, **kwargs)
    finally:
        _this_thread.loop = None


def _agent_loop() -> Any:
    """The loop of the run whose agent code is running, or None if this is not agent code."""
    return loop if hasattr(loop := _get_running_loop(), "refuse_io") else getattr(_this_thread, "loop", None)


@cache
def _watch_library(name: str) -> None:
    for owner, method in _LIBRARY_METHODS[name]:
        _guard(getattr(sys.modules[name], owner), method)


def _note_collection(phase: str, _: object) -> None:
    global _collecting_thread
    _collecting_thread = get_ident() if phase == "start" else None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _AUDIT_EVENTS:
        return
    if not ((loop := _agent_loop()) or listener.get()):
        return
    if event in _NETWORK_AND_PROCESS_EVENTS:
        _check(event)
    elif event in local_io.TEMPORARY_FILE_EVENTS:
        if loop:
            _temporary_paths.setdefault(loop, set()).add(local_io.in_real_folder(arguments[0]))
    elif path := local_io.changed_path(event, arguments, _temporary_paths.get(loop, ()) if loop else ()):
        _check(f"it uses the database {path}" if event == "sqlite3.connect" else f"it changes {path}")


def _guard(owner: type, name: str) -> None:
    original, action = getattr(owner, name), f"{owner.__name__}.{name}"

    def guarded(*args: Any, **kwargs: Any) -> Any:
        _check(action)
        return original(*args, **kwargs)

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await guarded(*args, **kwargs)

    setattr(owner, name, wraps(original)(guarded_async if inspect.iscoroutinefunction(original) else guarded))


def _check(action: str) -> None:
    react = loop.refuse_io if (loop := _agent_loop()) else listener.get()
    if react and not _is_harmless():
        react(action)


def _is_harmless() -> bool:
    if _collecting_thread == get_ident():
        return True
    return any(f"{_module_of(frame)}.".startswith(_HARMLESS_MODULES) for frame in _frames_of_branch())


def _is_in_library(frame: FrameType) -> bool:
    is_ours = _module_of(frame).startswith("consigne.")
    return is_ours or frame.f_code.co_filename.startswith((*_LIBRARY_FOLDERS, "<frozen"))


def _frames_of_branch() -> Iterator[FrameType]:
    """From the innermost frame out to the one that steps the run's loop."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "_advance" and _module_of(frame) == _LOOP_MODULE):
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _line_of_agent_code() -> str:
    """The innermost line that is not a library's or, if all are, the outermost that is not ours or asyncio's."""
    frames = [frame for frame in _frames_of_branch() if not _module_of(frame).startswith(("consigne.", "asyncio."))]
    own = [frame for frame in frames if not _is_in_library(frame)]
    frame = next(iter(own or reversed(frames)), None)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}, in {frame.f_code.co_name}" if frame else "an unknown line"


# This cannot wait for `watch`: an application often opens its database as it is imported, before any task runs.
local_io.report_sqlite_use(_audit)
