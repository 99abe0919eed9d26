"""Puts a task's questions, approvals and verifications to the person at the terminal. No prompt has a default."""

import json
from collections.abc import Iterator
from typing import Any

from consigne.cli import documents
from consigne.cli.api import Api, Json, Refused
from consigne.cli.terminal import Terminal


def is_for_a_person(wait: Json) -> bool:
    return bool(wait["viewerCanResolve"]) and wait["kind"] in _PROMPTS


async def resolve(api: Api, terminal: Terminal, wait: Json) -> None:
    """Asks until the server takes the reply or the wait proves closed. Raises `EOFError` if the input ends first."""
    while True:
        document, variables = await _PROMPTS[wait["kind"]](terminal, wait)
        try:
            await api.mutate(document, terminal.warn, **variables)
            return
        except Refused as refusal:
            terminal.warn(str(refusal))
            if refusal.code not in ("INVALID_INPUT", "TOO_LARGE"):
                return


async def _question(terminal: Terminal, wait: Json) -> tuple[str, Json]:
    terminal.say(f"? {wait['question']}", fg="yellow", bold=True)
    if choices := wait["choices"]:
        answer = await _choice(terminal, choices)
    else:
        answer = await _value(terminal, "Answer", wait["answerSchema"] or {"type": "string"})
    return documents.ANSWER, {"id": wait["id"], "answer": answer}


async def _approval(terminal: Terminal, wait: Json) -> tuple[str, Json]:
    terminal.say(f"? {wait['reason']}", fg="yellow", bold=True)
    for line in _at_stake(wait):
        terminal.say(f"  {line}")
    if wait["acceptsSameAs"]:
        answer, earlier = await _new_or_same(terminal, wait["unreachedCalls"])
        if earlier:
            return documents.DECIDE, {"id": wait["id"], "approve": True, "sameAs": earlier["id"]}
        approve = answer == "NEW_ACTION"
    else:
        approve = await _yes(terminal, "Approve?")
    note = None if approve else await terminal.read("Why not? (optional)") or None
    return documents.DECIDE, {"id": wait["id"], "approve": approve, "note": note}


async def _verification(terminal: Terminal, wait: Json) -> tuple[str, Json]:
    call = wait["call"]
    terminal.say(f"? {wait['reason']}", fg="yellow", bold=True)
    for line in filter(None, (describe_call(call), call["error"], wait["finding"])):
        terminal.say(f"  {line}")
    if not await _yes(terminal, "Did it happen? If not, it may run again."):
        return documents.VERIFY, {"id": call["id"], "verdict": "DID_NOT_HAPPEN"}
    schema = call["resultSchema"]
    returns = schema is not None and schema.get("type") != "null"
    result = await _value(terminal, "Its result", schema) if returns else None
    verdict = {"id": call["id"], "verdict": "HAPPENED", "result": result}
    if held := wait["heldCall"]:
        terminal.say(f"? The agent has since asked for {describe_call(held)}", fg="yellow", bold=True)
        answer, _ = await _new_or_same(terminal, [call])
        verdict["heldCall"] = {"waitId": wait["id"], "answer": answer}
    return documents.VERIFY, verdict


async def _new_or_same(terminal: Terminal, earlier_calls: list[Json]) -> tuple[str, Json | None]:
    """The answer about a call that may repeat an earlier one, and that one if it is the same action."""
    answers: dict[str, tuple[str, Json | None]] = {"It is a new action: run it": ("NEW_ACTION", None)}
    for number, call in enumerate(earlier_calls, 1):
        which = f"earlier call {number}" if earlier_calls[1:] else "the earlier call"
        answers[f"It is the same action as {which}: take that result"] = "SAME_ACTION", call
    answers["Refuse it"] = "REFUSE", None
    return answers[await _choice(terminal, list(answers))]


_PROMPTS = {"QUESTION": _question, "APPROVAL": _approval, "VERIFICATION": _verification}


def _at_stake(wait: Json) -> Iterator[str]:
    earlier = wait["unreachedCalls"]
    for number, call in enumerate(earlier, 1):
        made = "Already made" if call["state"] == "SUCCEEDED" else "Perhaps already made"
        yield f"{made}{f' ({number})' if earlier[1:] else ''}: {describe_call(call)}"
    if wait["proposedCall"]:
        yield ("Now asked for: " if earlier else "") + describe_call(wait["proposedCall"])
    if wait["plan"]:
        yield from (f"{number}. {step['title']}" for number, step in enumerate(wait["plan"]["steps"], 1))
    if outcome := wait["outcome"]:
        yield outcome["summary"]
        if outcome["data"] is not None:
            yield json.dumps(outcome["data"], ensure_ascii=False)
        yield from (f"{file['name']} ({file['size']:,} bytes)" for file in outcome["files"])
    if delivery := wait["delivery"]:
        yield f"{delivery['file']['name']} to {destination(delivery)}"


def explanation(wait: Json) -> str:
    return f"{wait['reason']} Resumes when: {wait['resumesWhen']}"


def destination(delivery: Json) -> str:
    return ":".join(filter(None, (delivery["destination"]["transport"], delivery["destination"]["to"])))


def describe_call(call: Json) -> str:
    return f"{call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)}"


async def _choice(terminal: Terminal, choices: list[str]) -> str:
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


async def _yes(terminal: Terminal, prompt: str) -> bool:
    while (line := (await terminal.read(f"{prompt} (y/n)")).casefold()) not in ("y", "yes", "n", "no"):
        pass
    return line.startswith("y")


async def _value(terminal: Terminal, prompt: str, schema: Json) -> Any:
    """A line as the schema's type: as it is for a string, and otherwise as JSON if it is that."""
    kind = schema.get("type")
    if kind == "boolean":
        return await _yes(terminal, prompt)
    if schema.keys() - {"type", "title"} or kind in ("object", "array"):
        terminal.say(f"  JSON schema: {json.dumps(schema, ensure_ascii=False)}", dim=True)
    while not (line := await terminal.read(f"{prompt}:" if kind == "string" else f"{prompt} ({kind or 'JSON'}):")):
        pass
    try:
        return line if kind == "string" else json.loads(line, parse_constant=str)
    except ValueError:
        return line
