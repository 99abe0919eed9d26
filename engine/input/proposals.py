"""What a run tells the rules about an effect that it wants to start, and why they may say "not yet"."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from consigne.engine.input.validation import TaskDraft
from consigne.models import Entry


@dataclass(slots=True)
class Proposal:
    """An effect that a run wants to start, with what the run knows about it. `rules/repeats.py` judges it."""

    entry: Entry
    made_at: int
    """When the agent first made the call. It may have been held for days since."""
    admitted: bool
    """The budget has room for it."""
    approved: bool
    """It needs no approval of its own, or has it."""
    chosen_by_model: bool = False
    key_is_the_tools: bool = False
    """Its key comes from `@app.tool(key=)`, so it names the same action in every task."""
    former_names: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()
    """The call's fingerprint under each of the tool's names, if it has former ones."""
    related_ids: tuple[str, ...] = ()
    """The unseen effects of the same tool in related trees, and the calls that its open REPEAT approval shows."""
    binding_ids: tuple[str, ...] = ()
    """Earlier calls that this one might repeat, even if an agent has seen their result since."""
    dismissed_ids: tuple[str, ...] = ()
    """Earlier calls to ignore: a person said that this is another action, or the agent has had their result."""
    checked_ids: tuple[str, ...] = ()
    """Earlier calls for which the result that came with a verdict has been found to fit the tool's type."""
    same_as_id: str | None = None
    """The earlier call that a person said this one is."""


class Obstacle(Enum):
    """Why a proposed call cannot start yet."""

    IN_DOUBT = auto()
    """The earlier calls are running or UNKNOWN."""
    REPEAT = auto()
    """The earlier calls happened, and a person has to say whether this call is one of them."""
    TELL_MODEL = auto()
    """The earlier calls happened, and the model chose this call without knowing that."""
    APPROVAL = auto()
    """The call would run, but needs its own approval first."""


class Obstructed(Exception):
    """Raised by the rules for a proposal that cannot start yet. `earlier` are the calls that it might repeat."""

    def __init__(self, obstacle: Obstacle, earlier: Iterable[Entry] = (), *, question_follows: bool = False) -> None:
        self.obstacle = obstacle
        self.earlier = [entry.copy() for entry in earlier]
        self.question_follows = question_follows
        """If the first of the earlier calls turns out to have happened, the obstacle will be REPEAT."""


class NewChild(NamedTuple):
    draft: TaskDraft
    contribution: str
    file_ids: tuple[str, ...]
