"""Compares a mutation's refusal with what `Task.actions` said beforehand."""

from consigne.engine.auth.viewer import ADMIN
from tests.support.refusals import refused


async def action(engine, task, kind, viewer=ADMIN):
    """The refusal that `Task.actions` foretells, or None."""
    (actions,) = await engine.actions([task], viewer=viewer)
    return next(each.refusal for each in actions if each.kind == kind)


async def foretold(engine, task, kind, operation, code, viewer=ADMIN):
    """The operation's refusal, which must change nothing and be the one that `Task.actions` gave beforehand."""
    told = await action(engine, task, kind, viewer)
    refusal = await refused(engine, operation, code)
    assert vars(told) == vars(refusal)
    return refusal
