"""Tools with which a model works on its task. Their docstrings are written for the model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic_ai import BinaryContent, ModelRetry, Tool
from pydantic_ai.toolsets import FunctionToolset

from consigne import File, FollowUp, Outcome, Plan, Rejected
from consigne.ai.conversation import current, current_context
from consigne.models.values import PlanStepState

PAGE_CHARACTERS = 50_000
SHOWN_BYTES = 20_000_000
_SHOWN_AS_THEY_ARE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def task_tools(*names: str, delegates: Mapping[str, str | None] | None = None) -> FunctionToolset[Any]:
    """The named tools, by default all. `delegate` needs `delegates`: the agents that it may use, and what each does."""

    async def delegate(
        agent: str, request: str, contribution: str, input: Any = None, files: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Hand part of the work to another agent, and wait for its outcome.

        Args:
            agent: The agent's name.
            request: All that it needs to know: it does not see this conversation.
            contribution: In a few words, what you expect back.
            input: Structured input, if the agent takes any.
            files: Names of working-set files to give it.
        """
        if agent not in (delegates or {}):
            raise Rejected(f"There is no agent {agent!r}. Choose from: {', '.join(delegates or {})}.")
        child = await current_context().delegate(
            agent, request, contribution=contribution, input=input, files=await _named(files)
        )
        outcome = await child.outcome()
        names = [file.name for file in outcome.files]
        return {"kind": outcome.kind, "summary": outcome.summary, "data": outcome.data, "files": names}

    functions: tuple[Any, ...] = (
        ask_person,
        read_plan,
        set_plan,
        mark_step,
        list_files,
        read_file,
        write_file,
        verify_call,
    )
    tools = {function.__name__: Tool[Any](function, durable=False) for function in functions}
    if delegates:
        tools["delegate"] = tool = Tool[Any](delegate, durable=False)
        agents = "".join(f"\n- {name}: {description or 'No description.'}" for name, description in delegates.items())
        tool.description = f"{tool.description} The agents:{agents}"
    if unknown := set(names) - tools.keys():
        raise ValueError(f"No task tool is named {', '.join(sorted(unknown))}. Choose from: {', '.join(tools)}.")
    return FunctionToolset([tools[name] for name in names or tools], id="consigne")


async def ask_person(question: str, choices: list[str] | None = None) -> Any:
    """Ask the person that you work for, and wait for the answer. Give choices if only those will do."""
    if not question.strip():
        raise Rejected("The question is empty.")
    return await current_context().ask(question, choices=choices or None)


async def read_plan() -> list[dict[str, str]]:
    """Read the plan, which a person may have edited."""
    return _steps(await current_context().plan())


async def set_plan(titles: list[str], reason: str | None = None) -> list[dict[str, str]]:
    """Write or revise the plan that the person sees: one title for each step. Steps that are done stay."""
    return _steps(await current_context().set_plan(titles, reason=reason))


async def mark_step(key: str, state: PlanStepState) -> str:
    """Say where a step of the plan stands."""
    await current_context().mark_step(key, state)
    return "Marked."


async def list_files() -> list[dict[str, Any]]:
    """List the working set: the input files, and those written so far."""
    return [{"name": f.name, "media_type": f.media_type, "bytes": f.size} for f in (await _latest()).values()]


async def read_file(name: str, start: int = 0) -> str | BinaryContent:
    """Read a working-set file. A long text comes in pages; `start` is the position of a page's first character."""
    (file,) = await _named([name])
    if file.media_type in _SHOWN_AS_THEY_ARE:
        if file.size > SHOWN_BYTES:
            raise Rejected(f"{name} is over the {SHOWN_BYTES:,} bytes that a model can be shown.")
        return BinaryContent(await file.read(), media_type=file.media_type)
    start, content = max(start, 0), bytearray()
    end = start + PAGE_CHARACTERS
    async for chunk in file:
        content += chunk
        if len(content) > 4 * (end + 2):  # At 4 bytes a character, this holds the page and one more character.
            break
    text = content.decode("utf-8-sig", errors="replace")
    return text[start:end] + (f"\n[More follows: read again with start={end}]" if len(text) > end else "")


async def write_file(name: str, text: str, derived_from: Sequence[str] = ()) -> str:
    """Write a text file to the working set. `derived_from` names the files that it was made from."""
    file = await current_context().write_file(name, text, derived_from=await _named(derived_from))
    return f"Wrote {file.name}."


async def verify_call(call_id: str) -> dict[str, Any]:
    """Find out whether a call whose effect is unknown took effect. It may wait for a person."""
    conversation = current.get()
    if call_id not in conversation.unknown_calls:
        raise Rejected(f"The calls whose effect was unknown are: {', '.join(conversation.unknown_calls) or 'none'}.")
    verification = await conversation.ctx.verify(conversation.unknown_calls[call_id])
    return {"happened": verification.happened, "result": verification.result}


async def finish(
    kind: Literal["deliverable", "synthesis", "prepared_decision", "impossibility"],
    summary: str,
    files: Sequence[str] = (),
    data: Any = None,
    follow_ups: Sequence[str] = (),
    goal_achieved: bool = False,
) -> Outcome:
    """End the task.

    Args:
        kind: deliverable: you made files or data. synthesis: the summary is the answer. prepared_decision: a person
            must choose among the options that you give. impossibility: it cannot be done, and the summary says why.
        summary: What the person reads.
        files: Names of the working-set files to hand over.
        data: A structured result.
        follow_ups: Requests for further work, which start only if the person accepts them.
        goal_achieved: For recurring work: its objective is now met for good.
    """
    if kind == "deliverable" and not files and data is None:
        raise ModelRetry("A deliverable needs at least one file, or data.")
    try:
        handed = await _named(files)
    except Rejected as rejection:
        raise ModelRetry(str(rejection)) from rejection
    proposed = [FollowUp(request) for request in follow_ups if request.strip()]
    outcome: Outcome = getattr(Outcome, kind)(
        summary, data=data, files=handed, follow_ups=proposed, goal_achieved=goal_achieved
    )
    return outcome


def _steps(plan: Plan | None) -> list[dict[str, str]]:
    return [{"key": step.key, "title": step.title, "state": step.state} for step in (plan.steps if plan else ())]


async def _latest() -> dict[str, File]:
    return {file.name: file for file in await current_context().files()}


async def _named(names: Sequence[str]) -> list[File]:
    files = await _latest() if names else {}
    if missing := [name for name in names if name not in files]:
        raise Rejected(f"There is no file {missing[0]!r}. The working set has: {', '.join(files) or 'no files'}.")
    return [files[name] for name in names]
