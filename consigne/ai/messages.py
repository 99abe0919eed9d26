"""Messages in a form that no framework owns, for a chat's earlier turns and for showing prompts."""

from dataclasses import dataclass
from typing import Literal

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class ToolUse:
    id: str
    name: str
    arguments: str
    """As JSON."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    """The tools that an assistant's message calls."""
    call_id: str | None = None
    """The call that a tool's message answers."""
    tool: str | None = None

    @property
    def tokens(self) -> int:
        return 4 + tokens_in(self.text) + sum(tokens_in(call.name + call.arguments) for call in self.calls)


def tokens_in(text: str) -> int:
    """An estimate. It counts bytes, because text in other scripts takes more tokens for each character."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // CHARACTERS_PER_TOKEN)
