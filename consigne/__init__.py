"""Consigne runs long agent tasks, and never repeats an effect on a guess."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from consigne.public import *  # noqa: F403
else:
    _CLIENT_NAMES = ("BlockingClient", "Client", "ErrorCode", "Refusal")

    def __getattr__(name):
        # The engine takes a while to import, and neither `consigne --help` nor the client needs it.
        if name in _CLIENT_NAMES:
            return getattr(__import__("consigne.client").client, name)
        if name[:1].isupper() or name in ("current_call", "__all__"):
            return getattr(__import__("consigne.public").public, name)
        raise AttributeError(f"module 'consigne' has no attribute {name!r}")
