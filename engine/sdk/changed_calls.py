"""How an agent learns that a person approved one of its calls with other arguments."""

from dataclasses import dataclass
from typing import Any, Self

from consigne.engine import encoding
from consigne.models import Entry


@dataclass(frozen=True)
class ChangedCall:
    """`proposed` and `arguments` both map each parameter's name to its JSON value."""

    id: str
    tool: str
    proposed: dict[str, Any]
    """The arguments that the agent asked for."""
    arguments: dict[str, Any]
    """The arguments with which the tool ran."""

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(entry.id, entry.name, encoding.loads(entry.proposed_arguments), encoding.loads(entry.arguments))
