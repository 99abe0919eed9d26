"""The client for code that is not async. It runs the async client on an event loop in a thread of its own."""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from consigne.client.client import Client
from consigne.client.connection import CLOSED
from consigne.client.handles import TaskHandle
from consigne.client.results import File
from consigne.client.tokens import TokenSource

P = ParamSpec("P")
T = TypeVar("T")


class _LoopThread:
    """An async client and the thread that runs it. The thread starts at the first call."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._closed = False

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._closed:
                coroutine.close()
                raise RuntimeError(CLOSED)
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._run_loop, args=[self._loop], name="consigne-client", daemon=True).start()
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        except CancelledError:  # Another thread has closed the client, which ends the calls under way.
            raise RuntimeError(CLOSED) from None
        finally:
            future.cancel()  # After Ctrl-C, the call must not go on unseen.

    def iterate(self, items: AsyncGenerator[T]) -> Generator[T]:
        async def next_item() -> T:
            return await anext(items)

        async def end() -> None:
            with suppress(RuntimeError):  # A read that was interrupted is ending the generator already.
                await items.aclose()

        try:
            with suppress(StopAsyncIteration):
                while True:
                    yield self.run(next_item())
        finally:
            if loop := self._loop:
                # It does not wait, because the garbage collector may end a generator on the loop's own thread.
                asyncio.run_coroutine_threadsafe(end(), loop)

    def close(self) -> None:
        try:
            self.run(self.client.close())
        except RuntimeError:
            if not self._closed:  # Closing twice is no error.
                raise
        with self._lock:
            self._closed = True
            if loop := self._loop:
                self._loop = None
                loop.call_soon_threadsafe(loop.stop)

    @staticmethod
    def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # On leaving, it cancels the calls under way.
            runner.get_loop().run_forever()


class _Blocking:
    def _target(self) -> tuple[_LoopThread, Any]:
        """The thread, and the async object whose methods this one offers."""
        raise NotImplementedError


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: _Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        thread, target = self._target()
        return thread.run(method(target, *args, **kwargs))

    return call


def _iterating(method: Callable[Concatenate[Any, P], AsyncGenerator[T]]) -> Callable[Concatenate[Any, P], Generator[T]]:
    @functools.wraps(method)
    def call(self: _Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        thread, target = self._target()
        return thread.iterate(method(target, *args, **kwargs))

    return call


def _giving_handle(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, TaskHandle]],
) -> Callable[Concatenate[Any, P], "BlockingTaskHandle"]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> "BlockingTaskHandle":
        thread, client = self._target()
        return self.handle(thread.run(method(client, *args, **kwargs)).id)

    return call


class BlockingClient(_Blocking):
    """`Client`, with plain functions and iterators. It takes the same arguments.

    Make one for the whole program: threads can share it, and a forked process gets connections of its own.
    Closing it is optional.
    """

    def __init__(self, url: str, token: TokenSource, **options: Any) -> None:
        self._new_client = functools.partial(Client, url, token, **options)
        # A parent's entry stays in a forked child, so that nothing there closes the parent's connections.
        self._threads_by_process = {os.getpid(): _LoopThread(self._new_client())}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._target()[0].close()

    def handle(self, id: str) -> "BlockingTaskHandle":
        return BlockingTaskHandle(self, id)

    def link(self, file: File) -> str:
        return self._target()[1].link(file)

    def _target(self) -> tuple[_LoopThread, Client]:
        threads, process = self._threads_by_process, os.getpid()
        thread = threads.get(process) or threads.setdefault(process, _LoopThread(self._new_client()))
        return thread, thread.client

    submit = _giving_handle(Client.submit)
    send_message = _giving_handle(Client.send_message)
    fork_task = _giving_handle(Client.fork_task)
    replace_task = _giving_handle(Client.replace_task)
    accept_follow_up = _giving_handle(Client.accept_follow_up)

    subscribe = _iterating(Client.subscribe)
    tasks = _iterating(Client.tasks)
    waits = _iterating(Client.waits)
    goals = _iterating(Client.goals)
    changes = _iterating(Client.changes)
    events = _iterating(Client.events)
    stream_file = _iterating(Client.stream_file)

    query = _blocking(Client.query)
    viewer = _blocking(Client.viewer)
    agents = _blocking(Client.agents)
    task = _blocking(Client.task)
    goal = _blocking(Client.goal)
    finished = _blocking(Client.finished)
    next_wait = _blocking(Client.next_wait)
    read_file = _blocking(Client.read_file)
    download = _blocking(Client.download)
    run = _blocking(Client.run)
    upload = _blocking(Client.upload)
    amend_task = _blocking(Client.amend_task)
    confirm_stop = _blocking(Client.confirm_stop)
    pause_task = _blocking(Client.pause_task)
    resume_task = _blocking(Client.resume_task)
    cancel_task = _blocking(Client.cancel_task)
    retry_task = _blocking(Client.retry_task)
    upgrade_task = _blocking(Client.upgrade_task)
    signal_task = _blocking(Client.signal_task)
    delete_task = _blocking(Client.delete_task)
    apply_to_tasks = _blocking(Client.apply_to_tasks)
    usage = _blocking(Client.usage)
    edit_plan = _blocking(Client.edit_plan)
    answer_question = _blocking(Client.answer_question)
    decide_approval = _blocking(Client.decide_approval)
    verify_call = _blocking(Client.verify_call)
    deliver_file = _blocking(Client.deliver_file)
    set_budget = _blocking(Client.set_budget)
    create_goal = _blocking(Client.create_goal)
    update_goal = _blocking(Client.update_goal)
    run_goal = _blocking(Client.run_goal)
    pause_goal = _blocking(Client.pause_goal)
    resume_goal = _blocking(Client.resume_goal)
    close_goal = _blocking(Client.close_goal)
    create_token = _blocking(Client.create_token)
    revoke_token = _blocking(Client.revoke_token)


class BlockingTaskHandle(_Blocking):
    """`TaskHandle`, with plain functions and iterators."""

    def __init__(self, client: BlockingClient, id: str) -> None:
        self.client = client
        self.id = id

    def __repr__(self) -> str:
        return f"BlockingTaskHandle(id={self.id!r})"

    def _target(self) -> tuple[_LoopThread, TaskHandle]:
        thread, client = self.client._target()
        return thread, client.handle(self.id)

    events = _iterating(TaskHandle.events)
    get = _blocking(TaskHandle.get)
    result = _blocking(TaskHandle.result)
    next_wait = _blocking(TaskHandle.next_wait)
    amend = _blocking(TaskHandle.amend)
    signal = _blocking(TaskHandle.signal)
    pause = _blocking(TaskHandle.pause)
    resume = _blocking(TaskHandle.resume)
    cancel = _blocking(TaskHandle.cancel)
    retry = _blocking(TaskHandle.retry)
