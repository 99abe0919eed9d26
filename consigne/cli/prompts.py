"""Puts a task's questions, approvals and verifications to the person at the terminal. No prompt has a default."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from consigne.cli.terminal import Terminal
from consigne.client import Client, ErrorCode, Refusal
from consigne.client.inputs import Json
from consigne.client.results import (
    ApprovalWait,
    Call,
    DeliveryStatus,
    ProposedCall,
    QuestionWait,
    VerificationWait,
    Wait,
)


def is_for_a_person(wait: Wait) -> bool:
    return wait.viewer_can_resolve and isinstance(wait, QuestionWait | ApprovalWait | VerificationWait)


async def resolve(client: Client, terminal: Terminal, wait: Wait) -> None:
    """Asks until the server takes the reply or the wait proves closed. Raises `EOFError` if the input ends first."""
    while True:
        try:
            match wait:
                case QuestionWait():
                    await _answer(client, terminal, wait)
                case ApprovalWait():
                    await _decide(client, terminal, wait)
                case VerificationWait():
                    await _verify(client, terminal, wait)
            return
        except Refusal as refusal:
            terminal.warn(refusal.message)
            if refusal.code not in (ErrorCode.INVALID_INPUT, ErrorCode.TOO_LARGE):
                return


async def _answer(client: Client, terminal: Terminal, wait: QuestionWait) -> None:
    terminal.say(f"? {wait.question}", fg="yellow", bold=True)
    if wait.choices:
        answer = await choose(terminal, wait.choices)
    else:
        answer = await _ask_for_value(terminal, "Answer", wait.answer_schema or {"type": "string"})
    await client.answer_question(wait.id, answer)


async def _decide(client: Client, terminal: Terminal, wait: ApprovalWait) -> None:
    terminal.say(f"? {wait.reason}", fg="yellow", bold=True)
    for line in _approval_details(wait):
        terminal.say(f"  {line}")
    if wait.accepts_same_as:
        answer, earlier = await _ask_new_or_same(terminal, wait.unreached_calls)
        approve = answer != "REFUSE"
    else:
        approve, earlier = await _ask_yes_or_no(terminal, "Approve?"), None
    note = None if approve else await terminal.read("Why not? (optional)") or None
    await client.decide_approval(wait.id, approve, note, same_as=earlier.id if earlier else None)


async def _verify(client: Client, terminal: Terminal, wait: VerificationWait) -> None:
    call = wait.call
    terminal.say(f"? {wait.reason}", fg="yellow", bold=True)
    for line in filter(None, (describe_call(call), call.error, wait.finding)):
        terminal.say(f"  {line}")
    if not await _ask_yes_or_no(terminal, "Did it happen? If not, it may run again."):
        await client.verify_call(call.id, "DID_NOT_HAPPEN")
        return
    schema = call.result_schema
    returns = schema is not None and schema.get("type") != "null"
    result = await _ask_for_value(terminal, "Its result", schema) if returns else None
    held_call = None
    if wait.held_call:
        terminal.say(f"? The agent has since asked for {describe_call(wait.held_call)}", fg="yellow", bold=True)
        answer, _ = await _ask_new_or_same(terminal, [call])
        held_call = {"wait_id": wait.id, "answer": answer}
    await client.verify_call(call.id, "HAPPENED", result, held_call=held_call)


async def _ask_new_or_same(terminal: Terminal, earlier_calls: Sequence[Call]) -> tuple[str, Call | None]:
    """Asks whether a call repeats an earlier one. Returns the answer and, for SAME_ACTION, that earlier call."""
    answers: dict[str, tuple[str, Call | None]] = {"It is a new action: run it": ("NEW_ACTION", None)}
    for number, call in enumerate(earlier_calls, 1):
        which = f"earlier call {number}" if earlier_calls[1:] else "the earlier call"
        answers[f"It is the same action as {which}: take that result"] = "SAME_ACTION", call
    answers["Refuse it"] = "REFUSE", None
    return answers[await choose(terminal, list(answers))]


def _approval_details(wait: ApprovalWait) -> Iterator[str]:
    earlier = wait.unreached_calls
    for number, call in enumerate(earlier, 1):
        made = "Already made" if call.state == "SUCCEEDED" else "Perhaps already made"
        yield f"{made}{f' ({number})' if earlier[1:] else ''}: {describe_call(call)}"
    if wait.proposed_call:
        yield ("Now asked for: " if earlier else "") + describe_call(wait.proposed_call)
    if wait.plan:
        yield from (f"{number}. {step.title}" for number, step in enumerate(wait.plan.steps, 1))
    if outcome := wait.outcome:
        yield outcome.summary
        if outcome.data is not None:
            yield json.dumps(outcome.data, ensure_ascii=False)
        yield from (f"{file.name} ({file.size:,} bytes)" for file in outcome.files)
    if delivery := wait.delivery:
        yield f"{delivery.file.name} to {destination(delivery)}"


def explanation(wait: Wait) -> str:
    return f"{wait.reason} Resumes when: {wait.resumes_when}"


def destination(delivery: DeliveryStatus) -> str:
    return ":".join(filter(None, (delivery.destination.transport, delivery.destination.to)))


def describe_call(call: ProposedCall) -> str:
    return f"{call.tool} {json.dumps(call.arguments, ensure_ascii=False)}"


async def choose(terminal: Terminal, choices: list[str]) -> str:
    # Where a choice is itself a number, "2" would be ambiguous, so they are not numbered.
    numbered = not any(choice.strip().isdigit() for choice in choices)
    numbers = {str(number): choice for number, choice in enumerate(choices, 1)}
    for number, choice in numbers.items():
        terminal.say(f"  {number}. {choice}" if numbered else f"  - {choice}")
    spellings = {choice.strip().casefold(): choice for choice in choices} | (numbers if numbered else {})
    while True:
        line = await terminal.read(f"Choose (1-{len(choices)}):" if numbered else "Type one:")
        if line in choices:
            return line
        if line.casefold() in spellings:
            return spellings[line.casefold()]


async def _ask_yes_or_no(terminal: Terminal, prompt: str) -> bool:
    while (line := (await terminal.read(f"{prompt} (y/n)")).casefold()) not in ("y", "yes", "n", "no"):
        pass
    return line.startswith("y")


async def _ask_for_value(terminal: Terminal, prompt: str, schema: Json) -> Any:
    """Reads a value for the schema. A line that is not JSON, or that is meant to be a string, is taken as text."""
    kind = schema.get("type")
    if kind == "boolean":
        return await _ask_yes_or_no(terminal, prompt)
    if schema.keys() - {"type", "title"} or kind in ("object", "array"):
        terminal.say(f"  JSON schema: {json.dumps(schema, ensure_ascii=False)}", dim=True)
    while not (line := await terminal.read(f"{prompt}:" if kind == "string" else f"{prompt} ({kind or 'JSON'}):")):
        pass
    try:
        return line if kind == "string" else json.loads(line, parse_constant=str, parse_float=_finite)
    except ValueError:
        return line


def _finite(number: str) -> float | str:
    """A number too large for a float stays text, which the server then refuses by name."""
    return value if math.isfinite(value := float(number)) else number
