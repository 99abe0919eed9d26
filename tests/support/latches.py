"""Ways to hold a tool, an agent or one of the engine's writes, so that a test can act at exactly that point."""

import asyncio

from tests.support.client import until


class Latch:
    """Holds the tools or agents that `await latch` until `open()`."""

    def __init__(self):
        self.entered = 0
        self._open = asyncio.Event()

    def __await__(self):
        self.entered += 1
        return self._open.wait().__await__()

    async def reached(self, count=1):
        await until(lambda: self.entered >= count)

    def open(self):
        self._open.set()


class Held:
    """Holds back the engine's next write that uses `rule`, and its attempt's later writes, until `release()`."""

    def __init__(self, engine, rule):
        self._committer = engine.store.committer
        self._submit, self._rule, self._kept = self._committer.submit, rule, []
        self._committer.submit = self._intercept

    def _intercept(self, operation):
        must_wait = operation.lane is self._kept[0].lane if self._kept else operation.rule is self._rule
        if must_wait:
            self._kept.append(operation)
        else:
            self._submit(operation)

    async def reached(self):
        await until(lambda: self._kept)

    def release(self):
        self._committer.submit = self._submit
        for operation in self._kept:
            self._submit(operation)
