"""The outside world of a test: what its tools have really done, and the gates that hold them up."""

import asyncio
import threading
from collections import Counter, defaultdict

from consigne import App
from tests.support import scripts


class World:
    """`world.app` has the `scripted` agent of `scripts.py`, and its tools. A test may add others."""

    def __init__(self):
        self.app = App()
        self.tools = self.app.registry.tools
        """Tools by name, for tests that call them from an agent of their own."""
        self.done = []
        """What the tools did, in order. A crash of the engine does not undo it."""
        self.keys = defaultdict(set)
        """The idempotency keys that each idempotent call was given."""
        self.gates = defaultdict(asyncio.Event)
        """By name. A step with `hold=True` waits until the test sets its gate."""
        self.entered, self.release = threading.Event(), threading.Event()
        """A lingering tool sets the first and waits for the second. It may run in a thread."""
        self._tried = set()
        scripts.declare(self)

    @property
    def effects(self):
        """How often each thing was done."""
        return Counter(self.done)

    def first_time(self, name):
        first = name not in self._tried
        self._tried.add(name)
        return first
