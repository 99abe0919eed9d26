"""Slots: the names by which a replay recognises the steps in a task's journal.

Slots are stored, so their spelling can never change. Only this file builds them or reads their parts.
"""

import re
from typing import Self

_KEYED = "key:"
_BUDGET = "budget:"
_RERUN = "+"
_REDO = "!"
_BEFORE_A_CALL = re.compile(r"(?:approve|repeat|diverge|held|budget|throttle):([^#]+#\d+)")


class Slot(str):
    """The slot of a step that the agent asks for is `FINGERPRINT#OCCURRENCE`, such as that of its second `send("a")`.

    A step that takes another's place adds a mark to that one's slot. The steps that the engine adds, such as an
    approval, are named after what they are about.
    """

    __slots__ = ()

    @classmethod
    def numbered(cls, fingerprint: str, occurrence: int) -> Self:
        return cls(f"{fingerprint}#{occurrence}")

    @staticmethod
    def keyed_fingerprint(digest: str) -> str:
        """The fingerprint of a call that has a key, from the digest of its tool and key."""
        return _KEYED + digest

    @property
    def fingerprint(self) -> str:
        return self.partition("#")[0]

    @property
    def occurrence(self) -> str:
        return self.first.partition("#")[2]

    @property
    def is_keyed(self) -> bool:
        return self.startswith(_KEYED)

    # Steps that take another's place

    @property
    def rerun(self) -> "Slot":
        """For a call that runs again because it did not happen, or a question whose answer was refused."""
        return Slot(self + _RERUN)

    @property
    def redo(self) -> "Slot":
        """For a step that is done again because the task was retried."""
        return Slot(self + _REDO)

    @property
    def first(self) -> "Slot":
        """The slot that the step had before any rerun or redo."""
        return Slot(self.rstrip(_RERUN + _REDO))

    @property
    def previous(self) -> "Slot | None":
        """The slot of the step whose place this one takes."""
        return Slot(self[:-1]) if self.endswith((_RERUN, _REDO)) else None

    @property
    def reruns(self) -> int:
        return self.count(_RERUN)

    # The engine's steps about a call, a delegation or a phase. An approval also covers the call's reruns.

    def effect_approval(self, arguments_fingerprint: str) -> "Slot":
        return Slot(f"approve:{self.replace(_RERUN, '')}:{arguments_fingerprint}")

    def repeat_approval(self, number: int) -> "Slot":
        return Slot(f"repeat:{self.replace(_RERUN, '')}:{number}")

    @property
    def divergence_approval(self) -> "Slot":
        return Slot(f"diverge:{self}")

    def hold_note(self, number: int) -> "Slot":
        return Slot(f"held:{self}:{number}")

    def retry_pause(self, tries: int) -> "Slot":
        return Slot(f"retry:{self}:{tries}")

    @property
    def throttle_wait(self) -> "Slot":
        return Slot(f"throttle:{self}")

    @property
    def call_held(self) -> "Slot | None":
        """For a wait or a note that comes before a call has an entry: the first slot of that call."""
        match = _BEFORE_A_CALL.match(self)
        return Slot(match[1]) if match else None

    @property
    def left_behind(self) -> "Slot":
        """For a fork's copy of a step that no run should reach. A DIVERGENCE approval then shows it to a person."""
        return Slot(f"left:{self}")

    @property
    def budget_wait(self) -> "Slot":
        return Slot(_BUDGET + self)

    @property
    def admitted_step(self) -> "Slot":
        """The reverse of `budget_wait`."""
        return Slot(self.removeprefix(_BUDGET))

    # The engine's other steps

    @classmethod
    def verification(cls, call_id: str, delivery_id: str | None = None) -> Self:
        return cls(f"{delivery_id or 'verify'}:{call_id}")

    @classmethod
    def running_call(cls, call_id: str) -> Self:
        return cls(f"running:{call_id}")

    @classmethod
    def outcome_approval(cls, revision: int, outcome_fingerprint: str) -> Self:
        return cls(f"outcome:{revision}:{outcome_fingerprint}")

    @classmethod
    def completion(cls, retries: int) -> Self:
        """The agent's return, as the step that a divergence approval is about."""
        return cls(f"completion:{retries}")

    @classmethod
    def last_child(cls, child_id: str) -> Self:
        return cls(f"join:{child_id}")

    @classmethod
    def predecessor(cls, task_id: str) -> Self:
        return cls(f"predecessor:{task_id}")

    @classmethod
    def delivery_approval(cls, delivery_id: str, request: int) -> Self:
        return cls(f"{delivery_id}:{request}")

    @property
    def is_about_delivery(self) -> bool:
        return self.startswith("delivery_")
