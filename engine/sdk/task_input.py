"""What a run knows before it starts: the origin, the contract and the amendments."""

from dataclasses import dataclass, field

from consigne import models
from consigne.engine import encoding
from consigne.engine.replay.run import Run
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.files import File
from consigne.engine.sdk.outcomes import Outcome
from consigne.models import Origin, Task, Wait, ids
from consigne.models.values import Contract, WaitKind, WaitState


@dataclass(frozen=True)
class Amendment:
    revision: int
    text: str
    author: str
    files: list[File]
    answers: list[tuple[str, str]]
    """The questions answered since the amendment before this one, each with its answer as text."""


@dataclass
class TaskInput:
    origin: Origin
    inputs: list[File] = field(default_factory=list)
    amendments: list[Amendment] = field(default_factory=list)
    previous_outcome: Outcome | None = None

    def text(self, contract: Contract) -> str:
        """`ctx.brief`. Never reword it: agents pass it to tools, so a replay would no longer match their calls."""
        parts = [self.origin.request, *context_and_contract(self.origin.context, contract)]
        for amendment in self.amendments:
            parts += [f"Question: {question}\nAnswer: {answer}" for question, answer in amendment.answers]
            parts.append(f"Amendment {amendment.revision - 1}:\n{amendment.text}")
        return "\n\n".join(parts)


def context_and_contract(context: str | None, contract: Contract) -> list[str]:
    """The paragraphs that `ctx.brief` and a model's briefing share."""
    terms = [f"Deliverable: {contract.deliverable}"] if contract.deliverable else []
    if contract.sources is not None:
        terms.append(f"Allowed sources: {', '.join(contract.sources) or 'none'}")
    terms += [f"Constraint: {constraint}" for constraint in contract.constraints]
    return [paragraph for paragraph in (context and f"Context:\n{context}", "\n".join(terms)) if paragraph]


async def load(run: Run, origin: Origin | None) -> TaskInput:
    """Reads the origin, unless it is given, and any files, amendments and predecessors that the task has."""
    db, task, readable_files = run.store.db, run.task, run.readable_files
    origin = origin or await db.get(Origin, ids.twin(Origin.KIND, task.id))
    assert origin
    given = TaskInput(origin, await readable_files.load(origin.file_ids or ()))
    predecessor: Task | None = task
    while predecessor and (earlier_id := predecessor.replaces_id or predecessor.forked_from_id):
        readable_files.tree_ids.append(ids.tree_of(earlier_id))
        predecessor = await db.get(Task, earlier_id)
    if origin.previous_outcome:
        given.previous_outcome = await outcomes.from_stored(origin.previous_outcome, readable_files)
        readable_files.earlier_file_ids = origin.previous_outcome.file_ids
    if task.revision > 1:
        answered = [
            w for w in run.journal.waits.values() if w.kind is WaitKind.QUESTION and w.state is WaitState.RESOLVED
        ]
        await db.read_rest(answered, "answer")
        answered.sort(key=lambda wait: wait.wake or 0)
        since = 0
        for row in await db.select(models.Amendment, task_id=task.id, revision__lte=task.revision, order="id"):
            answers = [_question_and_answer(wait) for wait in answered if since < (wait.wake or 0) <= row.wakes]
            given.amendments.append(
                Amendment(row.revision, row.text, row.author, await readable_files.load(row.file_ids), answers)
            )
            given.inputs += given.amendments[-1].files
            since = row.wakes
        for wait in answered:
            if (wait.wake or 0) <= since:  # The agent gets this answer with an amendment, whether or not it asks again.
                run.journal.unreached_questions.pop(wait.slot, None)
    return given


def _question_and_answer(wait: Wait) -> tuple[str, str]:
    assert wait.question and wait.answer
    answer = encoding.loads(wait.answer)
    return wait.question.text, answer if isinstance(answer, str) else encoding.shown(wait.answer)
