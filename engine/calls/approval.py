"""Gets the approvals that a call needs, from its tool's approvers and for the contract, and applies their changes."""

import logging
from functools import partial
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import Declined, NotMade, Rejected
from consigne.engine.input import validation
from consigne.engine.input.addressees import checked_addressee
from consigne.engine.input.approvers import OWNER, Approver, CallQuestion, default_approver
from consigne.engine.json_equality import same_json
from consigne.engine.replay import checks
from consigne.engine.replay.run import Run
from consigne.engine.sdk.definitions import Tool
from consigne.models import Entry
from consigne.models.slots import Slot
from consigne.models.values import Approval, ApprovalKind, Effect

log = logging.getLogger("consigne")
_ANYONE = Approver()


class Approvals:
    """The approvals of one call.

    `given` are the agent's own arguments. `named` are the copies that the tool gets, which are updated in place if a
    person changes the arguments.
    """

    def __init__(
        self, run: Run, tool: Tool[..., Any], entry: Entry, given: dict[str, Any], named: dict[str, Any]
    ) -> None:
        self._run, self._tool, self._entry, self._named = run, tool, entry, named
        self._fingerprint = encoding.fingerprint(given)
        self._agreed: set[Approver] = set()
        self._round = 0

    @staticmethod
    def may_be_needed(run: Run, tool: Tool[..., Any]) -> bool:
        return bool(tool.approval) or _contract_asks(run, tool)

    def are_needed(self) -> bool:
        """True also if an approval was already asked for, whatever the tool's `approval=` says now."""
        return self._next_approver() is not None or self._slot() in self._run.journal.waits

    async def obtain(self) -> None:
        """Asks each approver in turn, and raises `NotMade` if one refuses. A yes covers only the arguments shown."""
        run, entry, complaint = self._run, self._entry, None
        while self.are_needed():
            asked = Approval(ApprovalKind.EFFECTS, entry.name, entry.arguments)
            schema = self._tool.arguments_schema(self._named)
            question = CallQuestion(asked, self._next_approver() or Approver(run.task.reviewers), schema, complaint)
            decision = await run.wait(self._slot(), partial(run.writer.seek_call_approval, question))
            self._round += 1
            if (note := checks.refusal_in(decision)) is not None:
                raise NotMade(Declined, note)
            try:
                self._change(decision.changed_arguments)
            except ValueError as error:
                complaint = encoding.text(str(error)[:500])
            else:
                complaint = None
                self._agreed.add(OWNER if decision.asked_by_owner else Approver(decision.addressee))

    def _slot(self) -> Slot:
        return self._entry.slot.effect_approval(self._fingerprint + (f":{self._round}" if self._round else ""))

    def _next_approver(self) -> Approver | None:
        """The owner is asked first. An approval that has no addressee also counts as the owner's."""
        needed = []
        if _contract_asks(self._run, self._tool):
            needed.append(default_approver(self._run.task, ApprovalKind.EFFECTS))
        if (for_tool := self._tool_approver()) is not None:
            needed.append(for_tool)
        covered = self._agreed | ({OWNER} if _ANYONE in (*needed, *self._agreed) else set())
        return next((approver for approver in needed if approver not in covered), None)

    def _tool_approver(self) -> Approver | None:
        tool = self._tool
        try:
            asked = self._call_with(tool.approval, self._named) if callable(tool.approval) else tool.approval
            if asked is None or asked is False:
                return None
            return Approver(self._run.task.reviewers if asked is True else checked_addressee(asked, "its result"))
        except Exception as error:
            log.exception("The approval function of %s failed.", tool.name, extra={"task_id": self._entry.task_id})
            message = f"The approval function of {tool.name} raised {type(error).__name__}, so the call was not made."
            raise NotMade(Rejected, message) from None

    def _call_with(self, function: Any, named: dict[str, Any]) -> Any:
        args, kwargs = self._tool.signature.spread(named, defaults=True)
        return function(*args, **kwargs)

    def _change(self, changed: str | None) -> None:
        """Applies a person's arguments. Only their schema was checked, so the tool's types may raise `ValueError`."""
        if changed is None:
            return
        tool, entry, wanted = self._tool, self._entry, encoding.loads(changed)
        before = encoding.loads(entry.arguments)
        # An argument that stays keeps its Python value, which its JSON may not be enough to give back.
        different = {name: value for name, value in wanted.items() if not same_json(before.get(name, ...), value)}
        kept = {name: value for name, value in self._named.items() if name in wanted}
        arguments, named = tool.signature.encode(kept | tool.signature.decode(encoding.dumps(different)))
        if validation.size_of(arguments) > self._run.store.settings.max_value_bytes:
            raise ValueError("they are too large")
        if tool.key is None and tool.key_of is not None and not self._has_same_key(named):
            raise ValueError("they give the call another key, which would make it another action")
        entry.proposed_arguments, entry.arguments = entry.proposed_arguments or entry.arguments, arguments
        self._named.clear()
        self._named.update(named)
        self._agreed &= {OWNER}  # Other approvers said yes to other arguments.

    def _has_same_key(self, named: dict[str, Any]) -> bool:
        try:
            keys = [encoding.fingerprint(self._call_with(self._tool.key_of, each)) for each in (self._named, named)]
        except Exception:
            return False
        return keys[0] == keys[1]


def _contract_asks(run: Run, tool: Tool[..., Any]) -> bool:
    return tool.effect is not Effect.READ and ApprovalKind.EFFECTS in run.task.contract.approvals
