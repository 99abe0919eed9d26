"""The call that is running, as its tool sees it."""

from collections.abc import Awaitable, Callable, Generator, Sequence
from contextvars import ContextVar
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from consigne.engine.sdk import resources


class PromptMessage(TypedDict):
    role: str
    """One of system, user, assistant and tool."""
    text: str
    tool: NotRequired[str | None]


class OptionalAwait:
    """An awaitable that need not be awaited, because a tool in a thread cannot await."""

    def __init__(self, wait: Callable[[], Awaitable[None]] | None = None) -> None:
        self._wait = wait

    def __await__(self) -> Generator[Any, None, None]:
        if self._wait:
            yield from self._wait().__await__()


class CurrentCall:
    """The running call. Its methods take effect at once. Await them in async code, and just call them in a thread.

    A tool gets the subclass in `reports.py`. In a transport, a probe or `ctx.unrecorded`, the reports do nothing.
    """

    def __init__(self, key: str, task_id: str, owner: str) -> None:
        self.key = key
        """The same across repeats of the call. Give it to the outside service as an idempotency key or a reference."""
        self.task_id = task_id
        self.owner = owner
        """The subject for whom the task works. Check it before acting on someone's data."""

    @property
    def resources(self) -> Any:
        """What the app's `@app.lifespan` function yielded in this process."""
        return resources.current()

    def progress(self, text: str, fraction: float | None = None) -> Awaitable[None]:
        """Adds a progress message to the task. `fraction` is how much is done, from 0 to 1."""
        return OptionalAwait()

    def stream(self, text: str) -> Awaitable[None]:
        """Adds to the call's output. If the call runs again, its output starts again."""
        return OptionalAwait()

    def record_usage(
        self, tokens: int = 0, cost: Decimal | float | str = 0, *, model: str | None = None, estimated: bool = False
    ) -> Awaitable[None]:
        """Pass `estimated=True` if the provider reported no usage, so that you had to estimate it."""
        return OptionalAwait()

    def record_prompt(self, messages: Sequence[PromptMessage]) -> Awaitable[None]:
        """Keeps, for admins, the messages that this model call added to its conversation."""
        return OptionalAwait()


running_call: ContextVar[CurrentCall | None] = ContextVar("consigne_call", default=None)


def current_call() -> CurrentCall:
    if (call := running_call.get()) is None:
        raise RuntimeError("current_call() works inside a tool, a probe or a transport.")
    return call
