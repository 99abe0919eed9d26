"""The earlier turns of a task's conversation.

When a task first reads its history, the journal records only a `HistoryCut`: the conversation's position and version
at that moment. So the journal does not grow with the conversation. Each replay reads the turns from their own tasks, as
they were at that cut. For example, a turn that had failed, and has been retried since, still shows as failed.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from consigne import models
from consigne.engine import encoding
from consigne.engine.input import validation
from consigne.engine.replay import notes
from consigne.engine.replay.run import Run
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.files import File
from consigne.engine.sdk.outcomes import Outcome
from consigne.models import Entry, Origin, Task, ids
from consigne.models.db.database import Reader
from consigne.models.values import EntryKind, HistoryCut, TaskState, TurnEnding

_PAGE = 200
_TRANSCRIPT = "transcript"


@dataclass(frozen=True)
class Turn:
    """A message of the conversation, and how its task ended."""

    task_id: str
    position: str
    """Sorts the turns of a conversation from the oldest."""
    agent: str
    text: str
    files: list[File]
    """The files that came with the message, then those that came with its amendments."""
    amendments: list[str]
    state: TaskState
    """COMPLETED, FAILED, CANCELLED or REPLACED."""
    outcome: Outcome | None = None
    error: str | None = None
    """Why it failed, or the reason given for cancelling it."""
    transcript: Any = None
    """What its agent last gave to `ctx.keep_transcript`."""

    @property
    def answer(self) -> str | None:
        return self.outcome.summary if self.outcome else None


async def read(run: Run, last: int | None, before: Turn | None) -> list[Turn]:
    if run.task.conversation_id is None:
        return []
    cut = await _cut(run)
    end = cut.place if before is None else min(cut.place, before.position)
    return await run.read(_turns(run, cut.version, end, last))


async def keep_transcript(run: Run, transcript: Any) -> None:
    if run.task.conversation_id is None:
        return
    content = validation.value(transcript, "transcript", run.store.settings)
    slot, entry = notes.reach(run, _TRANSCRIPT, ids.digest(content))
    if entry is None:
        await run.catch_up()
        entry = notes.record(run, slot, EntryKind.NOTE, _TRANSCRIPT, result=content, attempt=run.lease.number)
    await notes.hand_over(run, entry)


async def _cut(run: Run) -> HistoryCut:
    return HistoryCut(*encoding.loads(await notes.applied(run, "history", (), run.writer.read_history)))


async def _turns(run: Run, version: int, before: str, last: int | None) -> list[Turn]:
    """The `last` turns before the position `before` that had ended by the conversation's `version`, oldest first."""
    turns: list[Turn] = []
    while size := _PAGE if last is None else min(last - len(turns), _PAGE):
        tasks = await run.store.db.select(
            Task,
            conversation_id=run.task.conversation_id,
            owner=run.task.owner,
            place__lt=before,
            order="-place",
            limit=size,
        )
        if ended := [(task, ending) for task in tasks if (ending := _ending_at(task, version))]:
            turns += await _load(run, ended)
        if len(tasks) < size:
            break
        before = tasks[-1].place
    return turns[::-1]


def _ending_at(task: Task, version: int) -> TurnEnding | None:
    """How the turn had last ended at that version of the conversation. A turn that is retried ends more than once."""
    return next((ending for ending in reversed(task.turn_endings or ()) if ending.version <= version), None)


async def _load(run: Run, ended: list[tuple[Task, TurnEnding]]) -> list[Turn]:
    db, endings = run.store.db, {task.id: ending for task, ending in ended}
    origins = {row.task_id: row for row in await db.select(Origin, id__in=[ids.twin("origin", id) for id in endings])}
    amendments = await _amendments(db, endings)
    transcripts = await _transcripts(db, endings)
    ended = [(task, ending) for task, ending in ended if task.id in origins]  # The others have just been deleted.

    sent_file_ids = {
        task.id: [*(origins[task.id].file_ids or ()), *(id for row in amendments[task.id] for id in row.file_ids)]
        for task, _ in ended
    }
    results = {task.id: task.outcome for task, ending in ended if task.outcome and ending.state is TaskState.COMPLETED}
    file_ids = list(chain(*sent_file_ids.values(), *(outcome.file_ids for outcome in results.values())))
    files = {file.id: file for file in await run.readable_files.load(file_ids)}
    run.readable_files.earlier_file_ids = tuple({*run.readable_files.earlier_file_ids, *files})
    return [
        Turn(
            task_id=task.id,
            position=task.place,
            agent=task.agent,
            text=origins[task.id].request,
            files=[files[id] for id in sent_file_ids[task.id] if id in files],
            amendments=[row.text for row in amendments[task.id]],
            state=ending.state,
            outcome=outcomes.with_files(results[task.id], files) if task.id in results else None,
            error=_error(task, ending),
            transcript=transcripts.get(task.id),
        )
        for task, ending in ended
    ]


def _error(task: Task, ending: TurnEnding) -> str | None:
    """Why the turn did not complete. A model may repeat this to the owner, so a tool's exception text is left out."""
    if ending.failure:
        return ending.failure.redacted_message or ending.failure.message
    return task.stop_reason if ending.state is TaskState.CANCELLED else None


async def _amendments(db: Reader, endings: dict[str, TurnEnding]) -> dict[str, list[models.Amendment]]:
    found: dict[str, list[models.Amendment]] = {id: [] for id in endings}
    if amended := [id for id, ending in endings.items() if ending.revision > 1]:
        for row in await db.select(models.Amendment, task_id__in=amended, order="id"):
            if row.revision <= endings[row.task_id].revision:
                found[row.task_id].append(row)
    return found


async def _transcripts(db: Reader, endings: dict[str, TurnEnding]) -> dict[str, Any]:
    kept = await db.select(Entry, task_id__in=list(endings), kind=EntryKind.NOTE, name=_TRANSCRIPT)
    # A note with `same_as_id` stands for a repeated call, here of a tool that is itself named "transcript".
    in_time = (entry for entry in kept if not entry.same_as_id and entry.attempt <= endings[entry.task_id].attempts)
    latest = {entry.task_id: entry for entry in sorted(in_time, key=lambda entry: entry.id)}
    return {task_id: encoding.loads(entry.result) for task_id, entry in latest.items()}
