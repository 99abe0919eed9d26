"""The agents that `consigne serve` runs when it is given no app. They need no model and no key."""

from consigne.builtin.agents import app

__all__ = ["app"]
