"""What sets each kind of wait apart. A new kind needs a row here, and a GraphQL type in `schema/waits.py`."""

from dataclasses import dataclass

from consigne.models.values import WaitKind


@dataclass(frozen=True, kw_only=True)
class WaitTraits:
    asks_a_person: bool = False
    """A person's reply closes it, so a notification goes out as soon as it opens."""
    notifies_if_lasting: bool = False
    """It often closes by itself, so a notification goes out only if it is still open after the length of a lease."""
    closes_by_itself: bool = False
    """No mutation closes it."""
    decided_on_a_task: bool = False
    """Who may close it depends on their rights on a task, which need not be the waiting one."""
    is_timer: bool = False
    """When its time comes it is RESOLVED. Any other kind is EXPIRED then."""
    can_recur: bool = False
    """It can open again for the same subject: a verdict is refused, a child is retried, or a call runs again."""
    answer_is_internal: bool = False
    """Its answer is data for the agent, which a REQUESTER does not read."""
    hides_later_steps: bool = False
    """If `consigne check` meets a new one, it cannot tell whether the recorded steps come after it."""


TRAITS: dict[WaitKind, WaitTraits] = {
    WaitKind.QUESTION: WaitTraits(asks_a_person=True),
    WaitKind.APPROVAL: WaitTraits(asks_a_person=True),
    WaitKind.VERIFICATION: WaitTraits(asks_a_person=True, decided_on_a_task=True, can_recur=True),
    WaitKind.BUDGET: WaitTraits(notifies_if_lasting=True, decided_on_a_task=True, hides_later_steps=True),
    WaitKind.PREDECESSOR: WaitTraits(notifies_if_lasting=True, decided_on_a_task=True),
    WaitKind.SIGNAL: WaitTraits(answer_is_internal=True, hides_later_steps=True),
    WaitKind.COLLEAGUE: WaitTraits(
        closes_by_itself=True, can_recur=True, answer_is_internal=True, hides_later_steps=True
    ),
    WaitKind.DEADLINE: WaitTraits(closes_by_itself=True, is_timer=True, hides_later_steps=True),
    WaitKind.RETRY: WaitTraits(closes_by_itself=True, is_timer=True, can_recur=True),
}
