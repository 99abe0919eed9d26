"""Messages in a form that no framework owns, for a chat's earlier turns and for showing prompts."""

from dataclasses import dataclass
from typing import Any, Literal

from consigne.engine import encoding

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class ToolUse:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which is usually a JSON object."""

    @property
    def arguments_as_object(self) -> dict[str, Any]:
        """For a framework or an API that takes only an object. It is empty if the model wrote anything else."""
        try:
            parsed = encoding.loads(self.arguments or "{}")
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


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
