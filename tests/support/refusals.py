"""Shows that a refused operation changed nothing."""

import pytest

from consigne import Refusal, models

_TABLES = [
    model
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, models.Row) and not model._meta.abstract
    if model is not models.Process
]


async def everything(engine):
    await engine.running_time.save()  # Otherwise a timer could save it between two of these snapshots.
    return {model: [vars(row) for row in await engine.db.select(model, order="id")] for model in _TABLES}


async def refused(engine, operation, code):
    """Awaits the operation on a settled engine, and returns its refusal, which must have left every row as it was."""
    before = await everything(engine)
    with pytest.raises(Refusal) as caught:
        await operation
    await engine.settle()
    assert caught.value.code == code, caught.value.message
    assert await everything(engine) == before
    return caught.value
