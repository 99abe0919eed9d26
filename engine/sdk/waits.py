"""The waits that an agent asks for: questions, timers and signals."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import Refusal, Rejected, WaitExpired
from consigne.engine.input import secrets
from consigne.engine.replay.run import Run
from consigne.models import Wait
from consigne.models.slots import Slot
from consigne.models.values import Question, WaitKind, WaitState


async def see_wait(run: Run, wait: Wait) -> None:
    """Gives the agent a closed wait in its turn. Raises `WaitExpired` if its time ran out."""
    try:
        await run.see(wait)
    except asyncio.CancelledError:
        if wait.kind is WaitKind.SIGNAL:
            run.withdraw(wait.slot)
        raise
    if wait.state is WaitState.EXPIRED:
        run.forgotten_children.note_error()
        error = WaitExpired(f"The time ran out. {wait.reason}")
        error.step_id = wait.id
        raise error


async def ask(
    run: Run,
    question: Question,
    answer_type: Any,
    addressee: str | None,
    timeout: int | None,
    key: str | None = None,
    formerly: tuple[str, ...] = (),
) -> Any:
    codec = encoding.codec(answer_type)
    schema = encoding.dumps({"type": "string", "enum": question.choices}) if question.choices else codec.schema
    journal = run.journal
    if key is None:
        fingerprint = encoding.fingerprint("ask", question, addressee, timeout)
    else:
        fingerprint = Slot.keyed_fingerprint(encoding.fingerprint("ask", key))
    former_fingerprint = None
    if (key or formerly) and not journal.has_begun(fingerprint):
        # It may have been asked before it had a key, or under other words.
        former_fingerprint = journal.unreached_question_worded(question.text, *formerly, key or question.text)
    slot = journal.next_slot(former_fingerprint or fingerprint)
    complaint = None

    def open_question(slot: Slot, complaint: str | None) -> Awaitable[Wait]:
        return run.writer.ask(slot, question, schema, addressee, timeout, complaint)

    while True:
        known = journal.waits.get(slot)
        outdated = bool(known and known.open_in and (known.question, known.answer_schema) != (question, schema))
        wait: Wait = await run.wait(slot, partial(open_question, complaint=complaint), afresh=outdated)
        if wait.slot in journal.unused_answers:
            journal.unused_answers.remove(wait.slot)
            run.writer.note_answer_used(wait.id)
        try:
            answer = None if wait.state is WaitState.EXPIRED else codec.decode(wait.answer)
            if question.choices and wait.answer and encoding.loads(wait.answer) not in question.choices:
                raise ValueError(f"{encoding.shown(wait.answer)[:200]} is no longer one of the choices")
        except ValueError as error:
            # The answer fitted the schema, but a validator refuses it or a deployment has changed its type. Ask again.
            slot, complaint = wait.slot.rerun, str(error)
        else:
            await see_wait(run, wait)
            return answer


async def sleep(run: Run, duration: int | None, until: int) -> None:
    slot = run.journal.next_slot(encoding.fingerprint("sleep", duration, until))
    await see_wait(run, await run.wait(slot, lambda slot: run.writer.sleep(slot, duration, until)))


async def signal(run: Run, name: str, payload_type: Any, timeout: int | None) -> Any:
    codec, journal = encoding.codec(payload_type), run.journal
    slot, known = journal.reach(journal.waits, journal.next_slot(encoding.fingerprint("signal", name, timeout)))
    if known is None and journal.unreached_waits:
        await run.catch_up()
        # An earlier run may have given a signal of this name to a wait that this run has not reached. Withdrawing
        # that wait puts the signal back in the queue, so that signals still arrive in order.
        run.withdraw(
            *(w.slot for w in journal.unreached_waits.values() if w.kind is WaitKind.SIGNAL and w.name == name)
        )
    wait: Wait = await run.wait(slot, lambda slot: run.writer.wait_for_signal(slot, name, codec.schema, timeout))
    await see_wait(run, wait)
    try:
        # A signal that came before the wait could not be checked when it was sent.
        secrets.refuse_masks(codec.schema, wait.answer or "null", "payload")
        return codec.decode(wait.answer)
    except (ValueError, Refusal) as problem:
        error = Rejected(f"The payload of the signal {name!r} does not fit: {str(problem).removesuffix('.')}.")
        error.step_id = wait.id
        raise error from None
