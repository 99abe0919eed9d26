"""How an LLM agent's work becomes steps of the journal."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from typing import Any, TypeVar

from consigne import Context, Tool
from consigne.engine import encoding
from consigne.engine.input import validation
from consigne.engine.replay.run import current_phase
from consigne.engine.sdk import phases
from consigne.models.slots import Slot

T = TypeVar("T")
Body = Callable[[], Awaitable[Any]]
"""Does the work, and returns its result as JSON values."""


@lru_cache(maxsize=256)
def _template(returns: Any) -> Tool[..., Any]:
    """A tool that takes any arguments. Inspecting a signature is slow, so each call uses a copy of this one."""

    async def function(**arguments: Any) -> Any: ...

    function.__annotations__["return"] = returns
    return Tool(function)


@dataclass
class _Requests:
    """The model requests of all the task's conversations."""

    made: int = 0
    counted_from: int = 0
    """The value of `made` when the task last went past its ceiling. The next ceiling is counted from there."""
    latest_response_id: str = ""


def instance_for_run(ctx: Context, kind: type[T]) -> T:
    """The run's one instance of that class, created at first use.

    It is stored on the context, not in a global table, so it can refer to the context and still be collected with it.
    """
    instances: dict[type, Any] = vars(ctx).setdefault("_kept_for_ai", {})
    if kind not in instances:
        instances[kind] = kind()
    return instances[kind]  # type: ignore[no-any-return]


def call(ctx: Context, body: Body, arguments: Mapping[str, Any], **options: Any) -> Awaitable[Any]:
    """Runs `body` as a journalled call, with the `options` of `@app.tool`.

    `body` does not get the `arguments`. The journal shows them, and a replay finds the call by them.
    """

    async def function(**_: Any) -> Any:
        return await body()

    return call_with_arguments(ctx, function, arguments, **options)


def call_with_arguments(
    ctx: Context,
    function: Callable[..., Awaitable[Any]],
    arguments: Mapping[str, Any],
    returns: Any = Any,
    **options: Any,
) -> Awaitable[Any]:
    """Like `call`, for a function that takes the arguments, which a reviewer may have changed."""
    return ctx.call(_template(returns).bound(function, **options), **arguments)


def is_agent_code(ctx: Context) -> bool:
    """Whether the running code may use the task's context directly. Tools and functions on the host loop may not."""
    return ctx._run.loop.is_current() or not ctx._run.agent.resumable


def is_replayed_code(ctx: Context) -> bool:
    """Unlike `is_agent_code`, this is false in an agent with `resumable=False`."""
    return ctx._run.loop.is_current()


def at_end_of_attempt(ctx: Context) -> list[Callable[[], None]]:
    """The functions to call when the current attempt ends."""
    return ctx._run.at_end_of_attempt


def requests_made(ctx: Context) -> int:
    return instance_for_run(ctx, _Requests).made


def is_recorded(ctx: Context, name: str, arguments: Mapping[str, Any]) -> bool:
    """Whether an earlier run started the next call with that name and those arguments."""
    journal = ctx._run.journal
    return bool(journal.entries) and journal.has_unreached(encoding.fingerprint(name, arguments))


def is_remembered(ctx: Context, name: str) -> bool:
    """Whether the next `ctx.remember` of that name would be read from the journal."""
    journal = ctx._run.journal
    return bool(journal.entries) and journal.has_unreached(encoding.fingerprint("note", "remember", name))


def last_seen(ctx: Context) -> str:
    """The id of the step whose result the agent got last."""
    return ctx._run.journal.last_seen_id or ""


def note_response(ctx: Context) -> None:
    """Remembers the step of the model's response that the agent just got, for `ask_about_effects_skipped_since`."""
    instance_for_run(ctx, _Requests).latest_response_id = last_seen(ctx)


def ask_about_effects_skipped_since(ctx: Context, first_step: str) -> None:
    """Call it when a conversation ends. If its replay skipped a recorded effect, the task asks before it completes.

    That happens when a tool is renamed or removed. The model is then told that its recorded call failed, although the
    effect happened, so its answer must not become the outcome unseen.
    """
    journal, latest = ctx._run.journal, instance_for_run(ctx, _Requests).latest_response_id
    if any(entry.id > first_step for entry in takewhile(lambda entry: entry.id < latest, journal.unreached.values())):
        journal.first_redone_id = min(journal.first_redone_id or first_step, first_step)


def record_usage_on_host(ctx: Context, tokens: int, cost: Decimal | int, model: str) -> None:
    """For usage in a tool or a recorded function. Unlike `ctx.record_usage`, it counts each time that it is called."""
    if not ctx._run.parked:
        ctx._run.writer.record_usage(validation.amounts(tokens, cost), current_phase.get() or None, None, model, False)


def phase_if_limited(
    ctx: Context, name: str, reservation: Callable[[], tuple[int, Decimal]], *, recorded: bool
) -> AbstractAsyncContextManager[None]:
    """A phase that reserves budget for a call. It costs a commit, so a task with no limits gets none.

    `recorded` says that an earlier run started the call. A replay then uses a phase only if that run did.
    """
    run = ctx._run
    if phases.is_recorded(run, name) or (run.limits and not recorded):
        tokens, cost = reservation()
        return ctx.phase(name, tokens=tokens, cost=cost)
    phases.skip(run, name)
    return nullcontext()


async def count_request(ctx: Context, arguments: Mapping[str, Any], ceiling: int | None, *, recorded: bool) -> None:
    """Counts a model request across the task's conversations. At the ceiling, a task with no limits waits."""
    run, requests = ctx._run, instance_for_run(ctx, _Requests)
    made, requests.made = requests.made, requests.made + 1
    if ceiling is None or made < requests.counted_from + ceiling:
        return
    slot = Slot.numbered(encoding.fingerprint("request ceiling", arguments), 1).budget_wait
    if slot in run.journal.waits or not (recorded or any(limit is not None for limit in run.limits or ())):
        await run.see(await run.wait(slot, lambda slot: run.writer.wait_at_request_ceiling(slot, made)))
    requests.counted_from = max(requests.counted_from, made)
