"""Consigne runs long agent tasks, and never repeats an effect on a guess."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from consigne.public import *  # noqa: F403
else:

    def __getattr__(name):
        # The engine takes a while to import, and `consigne --help` does not need it.
        if name[:1].isupper() or name in ("current_call", "__all__"):
            return getattr(__import__("consigne.public").public, name)
        raise AttributeError(f"module 'consigne' has no attribute {name!r}")
