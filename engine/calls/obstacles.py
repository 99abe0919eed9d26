"""Gets a new effect past all that stands in its way: earlier effects that it might repeat, approvals and the budget.

The rules decide, in the commit of the effect's intent. Each time that they say "not yet", this finds out what they
need, or asks a person, and the call is proposed again.
"""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from consigne.engine import encoding
from consigne.engine.calls.approval import Approvals
from consigne.engine.calls.verification import verified
from consigne.engine.errors import AlreadyHappened, Declined, NotMade
from consigne.engine.input.proposals import Obstacle, Obstructed, Proposal
from consigne.engine.replay import checks, divergence, notes
from consigne.engine.replay.run import Run
from consigne.engine.sdk.definitions import Tool
from consigne.models import Entry, Wait
from consigne.models.db.trimming import Trim
from consigne.models.values import Approval, ApprovalKind, CallState, Effect, EntryKind, WaitState

_SHOWN_TO_MODEL = 2000
"""Characters of an earlier call's arguments, and of its result."""


class Obstacles:
    def __init__(
        self, run: Run, tool: Tool[..., Any], entry: Entry, approvals: Approvals | None, fingerprints: tuple[str, ...]
    ) -> None:
        self._run, self._tool, self._slot, self._approvals = run, tool, entry.slot, approvals
        self._holds = self._questions = 0
        self._proposal = Proposal(
            entry,
            made_at=entry.started_at,
            admitted=checks.in_phase(),
            approved=approvals is None or not approvals.are_needed(),
            chosen_by_model=tool.chosen_by_model,
            key_is_the_tools=tool.key is None,
            former_names=tool.formerly,
            fingerprints=fingerprints,
            binding_ids=tuple(run.journal.keyed_in_doubt.get(entry.slot.fingerprint, ())),
        )

    async def check_path(self) -> None:
        """Raises `NotMade` if the run has left effects behind and a person refuses the call."""
        run = self._run
        # An agent with resumable=False runs as one call, and reaches its recorded calls only from inside that call.
        is_whole_agent = not run.agent.resumable and self._tool.name == run.agent.name
        if not run.has_history or is_whole_agent or self._reruns_an_unseen_try():
            return
        if decision := await divergence.check(run, self._slot, self._question(ApprovalKind.DIVERGENCE)):
            self._follow(decision)
            if decision.same_as_id:
                await divergence.set_aside(run, [decision.same_as_id])

    async def proposal(self) -> Proposal:
        """Returns the call's proposal, updated with its recorded holds and answers. Raises `NotMade` for a refusal."""
        run, proposal = self._run, self._proposal
        while note := run.journal.entries.get(self._slot.hold_note(self._holds + 1)):
            await run.read_in_full(note)
            self._note_hold(note)
        while (asked := run.journal.waits.get(self._slot.repeat_approval(self._questions + 1))) and asked.approval:
            if asked.state is not WaitState.RESOLVED:
                break  # The rules say whether the question still stands.
            self._questions += 1
            self._follow(asked)
        proposal.related_ids = await run.read(self._unseen_in_related_trees()) if run.relation_keys else ()
        if asked and asked.approval:  # The question is unanswered, and the calls that it shows may have been deleted.
            proposal.related_ids += asked.approval.unreached_ids
        if run.journal.informed_of:
            return replace(proposal, dismissed_ids=(*proposal.dismissed_ids, *run.journal.informed_of))
        return proposal

    async def overcome(self, obstructed: Obstructed) -> None:
        """Returns when the call is worth proposing again. Raises `NotMade`."""
        match obstructed.obstacle:
            case Obstacle.IN_DOUBT:
                await self._await_earlier(obstructed)
            case Obstacle.REPEAT:
                await self._ask_whether_repeat(obstructed.earlier)
            case Obstacle.TELL_MODEL:
                raise _already_happened(obstructed.earlier[0])
            case Obstacle.APPROVAL:
                assert self._approvals
                await self._approvals.obtain()
                self._proposal.approved = True

    async def await_budget(self) -> None:
        await checks.admission(self._run, self._slot)
        self._proposal.admitted = True

    def _reruns_an_unseen_try(self) -> bool:
        """Whether the call reruns an effect whose error the agent never saw. No fallback can have followed that."""
        previous = self._slot.previous
        before = self._run.journal.entries.get(previous) if previous else None
        return bool(before and before.key and before.effect is not Effect.READ and not before.raised)

    async def _await_earlier(self, obstructed: Obstructed) -> None:
        run, proposal, first = self._run, self._proposal, obstructed.earlier[0]
        # Another task's agent may read the verdict first. This task must still not take the effect for a new one.
        binding = [e.id for e in obstructed.earlier if e.task_id != run.task.id and e.id not in proposal.binding_ids]
        if binding or not self._holds:
            slot = self._slot.hold_note(self._holds + 1)
            self._note_hold(notes.record(run, slot, EntryKind.NOTE, "held", result=encoding.dumps(binding)))
        held_call = None
        if obstructed.question_follows:
            slot = self._slot.repeat_approval(self._questions + 1)
            held_call = replace(self._question(ApprovalKind.REPEAT), unreached_ids=(first.id,), slot=slot)
        await verified(run, self._tool, first.id, held_call)
        proposal.checked_ids += (first.id,)

    def _note_hold(self, note: Entry) -> None:
        """Applies a journal note that says when the call was first held, and by which calls of other tasks."""
        self._holds += 1
        self._proposal.made_at = min(self._proposal.made_at, note.started_at)
        self._proposal.binding_ids += tuple(encoding.loads(note.result))

    async def _ask_whether_repeat(self, earlier: list[Entry]) -> None:
        """Asks one question at a time for each tool, since its answer may cover the tool's other calls too.

        If another call's question is open, this only waits for it to close, and the call is then proposed again.
        """
        run = self._run
        slot, lock = self._slot.repeat_approval(self._questions + 1), run.locks[f"repeat {self._tool.name}"]
        asked_before = (wait := run.journal.waits.get(slot)) is not None and wait.state is WaitState.OPEN
        if lock.locked() and not asked_before:
            async with lock:
                return
        question = replace(self._question(ApprovalKind.REPEAT), unreached_ids=tuple(entry.id for entry in earlier))
        async with nullcontext() if lock.locked() else lock:
            await checks.approval(run, slot, question)

    def _follow(self, decision: Wait) -> None:
        """Applies one of the three answers to a REPEAT or a DIVERGENCE approval."""
        assert decision.approval
        if (note := checks.refusal_in(decision)) is not None:
            raise NotMade(Declined, note)
        if decision.same_as_id:
            self._proposal.same_as_id = decision.same_as_id
        else:
            self._proposal.dismissed_ids += decision.approval.unreached_ids

    def _question(self, kind: ApprovalKind) -> Approval:
        entry = self._proposal.entry
        return Approval(kind, entry.name, entry.arguments, result_schema=entry.result_schema)

    async def _unseen_in_related_trees(self) -> tuple[str, ...]:
        found: list[Entry] = []
        for column, key in self._run.relation_keys.items():
            where: dict[str, Any] = {column: key, "name__in": self._tool.names}
            found += await self._run.store.db.select(Entry, trim=Trim(0), **where)
        return tuple({entry.id for entry in found})


def _already_happened(earlier: Entry) -> NotMade:
    assert earlier.state is CallState.SUCCEEDED
    arguments, result = (encoding.dumps(encoding.loads(each)) for each in (earlier.arguments, earlier.result))
    message = (
        f"The earlier call of {earlier.name} with {arguments[:_SHOWN_TO_MODEL]} did happen. "
        f"Its result: {result[:_SHOWN_TO_MODEL]}. This call was not made. Make it again only if it is another action."
    )
    return NotMade(AlreadyHappened, message, earlier.id)
