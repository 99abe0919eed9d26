"""Checks that an operation is refused, and that it changed nothing."""

from contextlib import contextmanager

import pytest

from consigne import Refusal, models

_TABLES = [model for model in models.ALL_TABLES if model is not models.Process]


async def everything(engine):
    """Every stored row, apart from those of the processes, which heartbeats change."""
    await engine.running_time.save()  # Otherwise a timer could save it between two of these snapshots.
    return {model: [vars(row) for row in await engine.db.select(model, order="id")] for model in _TABLES}


async def refused(engine, operation, code):
    """Awaits the operation on a settled engine, and returns its refusal, which must have left every row as it was."""
    before = await everything(engine)
    with raises_refusal(code) as caught:
        await operation
    await engine.settle()
    assert await everything(engine) == before
    return caught.value


@contextmanager
def raises_refusal(code, match=None):
    with pytest.raises(Refusal, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message
