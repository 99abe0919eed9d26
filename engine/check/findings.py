"""What a deployment would do to a task, read from its rehearsal: the kind of disturbance, its cause and its fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from consigne.engine.check.rehearsal import Rehearsal
from consigne.engine.errors import RunFault
from consigne.engine.replay import failures
from consigne.engine.replay.journal import Journal
from consigne.engine.rules.versions import spoken
from consigne.engine.wait_traits import TRAITS
from consigne.models import Entry, Task, Wait
from consigne.models.values import ApprovalKind, EntryKind, WaitKind, WaitState

_NEW_VERSION = "declare the change as a new `version=` and keep the old function"


class Disturbance(StrEnum):
    FAILS = "FAILS"
    DIVERGES = "DIVERGES"
    LOSES_ANSWER = "LOSES_ANSWER"
    NO_WORKER = "NO_WORKER"
    UNCERTAIN = "UNCERTAIN"
    """Whether it stays on its recorded path depends on a result that only running a tool, or a person, can give."""


@dataclass(frozen=True)
class Finding:
    kind: Disturbance
    cause: str
    fix: str
    pattern: str = ""
    """Groups findings whose causes differ only in a task's own values, such as an id. If empty, `cause` groups them."""


def unknown_agent(task: Task) -> Finding:
    fix = f'Keep the agent until its tasks have finished. If it was renamed, declare it as @app.agent("{task.agent}").'
    return Finding(Disturbance.NO_WORKER, f"The app has no agent named {task.agent!r}.", fix)


def unknown_version(task: Task, latest: str | None, if_upgraded: Finding | None) -> Finding:
    fix = f"Keep the function that is declared with {spoken(task.version)}"
    if if_upgraded:
        fix += f". An upgrade to {spoken(latest)} would disturb them too: {if_upgraded.cause}"
    else:
        fix += f", or run `consigne upgrade` after the deployment: they replay safely on {spoken(latest)}."
    pattern = f"{task.version} {if_upgraded and (if_upgraded.pattern or if_upgraded.cause)}"
    return Finding(Disturbance.NO_WORKER, f"The app lacks {task.agent} with {spoken(task.version)}.", fix, pattern)


def unfit_input(problem: str) -> Finding:
    return Finding(Disturbance.FAILS, problem, f"Give new fields a default, or {_NEW_VERSION}.")


def not_resumable(task: Task) -> Finding:
    cause = f"{task.agent} now has resumable=False, so it would run as one new call."
    return Finding(Disturbance.DIVERGES, cause, f"Keep it resumable, or {_NEW_VERSION}.")


def of_rehearsal(rehearsal: Rehearsal) -> Finding | None:
    error = rehearsal.error
    if error and not (rehearsal.depends_on or rehearsal.stand_ins or failures.unknown_effects_in(error)):
        return _failure(error, rehearsal.run.journal)
    return _divergence(rehearsal) or _lost_answer(rehearsal) or _unreached_steps(rehearsal)


def _failure(error: BaseException, journal: Journal) -> Finding:
    failure = failures.failure_of(error, journal)
    if failure.code == "RESULT_MISMATCH":
        fix = "Give new fields a default. Or add a second tool for the new type, and call it from a new `version=`."
        pattern = failure.message.partition(" (call ")[0]
    else:
        fix = f"Correct the agent, or {_NEW_VERSION}."
        pattern = failure.code if isinstance(error, RunFault) else f"{type(error)} {_place_of(error)}"
    return Finding(Disturbance.FAILS, f"{failure.code}: {failure.message}", fix, pattern)


def _place_of(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""


def _divergence(rehearsal: Rehearsal) -> Finding | None:
    if rehearsal.dropped_delegations:
        dropped = _steps(rehearsal.dropped_delegations)
        cause = f"It no longer makes its recorded {dropped}, whose work would be discarded."
        return Finding(Disturbance.DIVERGES, cause, f"Keep the delegation as it was, or {_NEW_VERSION}.")
    left = rehearsal.newly_unreached
    for wait in rehearsal.new_waits if left else ():
        if wait.approval and wait.approval.kind is ApprovalKind.DIVERGENCE:
            new = wait.approval.tool
            if any(entry.name == new for entry in left):
                cause = f"It now uses {new} with other arguments than those recorded, so a person would be asked."
                return Finding(Disturbance.DIVERGES, cause, f"Keep the arguments as they were, or {_NEW_VERSION}.")
            step = f"use {new}" if new else "finish"
            cause = f"It would {step} without reaching its recorded {_steps(left)}, so a person would be asked."
            renamed = f"If {new} is that tool under a new name, give it `formerly=`. Otherwise " if new else "Instead, "
            return Finding(Disturbance.DIVERGES, cause, f"{renamed}{_NEW_VERSION}.")
    return None


def _lost_answer(rehearsal: Rehearsal) -> Finding | None:
    journal = rehearsal.run.journal
    asked = [wait for wait in rehearsal.new_waits if wait.kind is WaitKind.QUESTION]
    if refused := next((wait for wait in asked if wait.note), None) or next(iter(rehearsal.stricter_questions), None):
        cause = f"An answer to “{_text_of(refused)}” as it was asked does not fit what the agent now expects."
        fix = f"Keep the old choices, and give new fields a default, or {_NEW_VERSION}."
        return Finding(Disturbance.LOSES_ANSWER, cause, fix, "unfit answer")
    if journal.unreached_questions and (asked or not _stopped_short(rehearsal)):
        old = next(iter(journal.unreached_questions.values()))
        instead = f", and asks “{_text_of(asked[0])}”" if asked else ""
        what = "has been answered" if old.state is WaitState.RESOLVED else "is open"
        cause = f"It no longer asks “{_text_of(old)}”, which {what}{instead}."
        fix = f"If it is the same question, pass its old words to ctx.ask as `formerly=`. Otherwise {_NEW_VERSION}."
        return Finding(Disturbance.LOSES_ANSWER, cause, fix, f"question {what} {bool(asked)}")
    for wait in () if _stopped_short(rehearsal) else journal.unreached_waits.values():
        if wait.approval and wait.approval.kind is ApprovalKind.EFFECTS:
            cause = f"It no longer makes the call of {wait.approval.tool} whose approval is open."
            fix = f"Keep the call's arguments, give a renamed tool `formerly=`, or {_NEW_VERSION}."
            return Finding(Disturbance.LOSES_ANSWER, cause, fix)
    return None


def _unreached_steps(rehearsal: Rehearsal) -> Finding | None:
    journal = rehearsal.run.journal
    left = rehearsal.newly_unreached
    if _stopped_short(rehearsal):
        if not (left or journal.unreached_questions):
            return None
        ahead = _steps(left) if left else "questions"
        step = rehearsal.depends_on or ("a result of a new call" if rehearsal.error else "what follows a new wait")
        cause = f"Whether it reaches its recorded {ahead} depends on {step}."
        fix = f"Move the new step after the recorded ones, give a renamed tool `formerly=`, or {_NEW_VERSION}."
        return Finding(Disturbance.UNCERTAIN, cause, fix, f"{ahead} {step.partition('“')[0]}")
    already_asked = any(
        wait.approval and wait.approval.kind is ApprovalKind.DIVERGENCE and wait.closed_at is None
        for slot, wait in journal.waits.items()
        if slot not in journal.unreached_waits
    )
    if not left or rehearsal.completed or already_asked:
        return None
    cause = f"It no longer reaches its recorded {_steps(left)}, so a person would be asked before its next effect."
    return Finding(Disturbance.DIVERGES, cause, f"Keep those steps, or {_NEW_VERSION}.")


def _stopped_short(rehearsal: Rehearsal) -> bool:
    """Whether the replay ended at something new, beyond which the agent may still reach what is recorded."""
    at_new_wait = not rehearsal.completed and any(TRAITS[wait.kind].hides_later_steps for wait in rehearsal.new_waits)
    return bool(rehearsal.depends_on or rehearsal.error or at_new_wait)


def _steps(entries: Iterable[Entry]) -> str:
    steps = {f"{'delegation to' if e.kind is EntryKind.DELEGATION else 'call of'} {e.name}" for e in entries}
    return " and ".join(sorted(steps))


def _text_of(wait: Wait) -> str:
    assert wait.question
    return wait.question.text[:200]
