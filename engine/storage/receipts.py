"""Makes any request safe to repeat, by committing a receipt together with each write that the request makes.

Operations that create something have idempotency keys of their own, in `rules/idempotency.py`. Those are kept for
good, whereas retention erases a receipt once it is as old as the trees that it erases.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from consigne.engine.encoding import fingerprint
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.storage.transaction import Transaction
from consigne.models import IdempotencyKey, Row
from consigne.models.db.database import Database

_NO_RESULT = ""
_REFUSED = "refused"
"""Stored in place of a result's id when the rule wrote something and returned a refusal, as for a late reply."""


class AlreadyDone(Refusal):
    """An earlier request with the same key made this write, so the repeat changed nothing. Report it as a success."""

    def __init__(self, result_id: str) -> None:
        super().__init__(ErrorCode.INVALID_STATE, "An earlier request with this idempotency key already did this.")
        self.result_id = result_id or None


@dataclass
class KeyedRequest:
    subject: str
    operation: str
    key: str
    input_digest: str
    is_under_way: bool = True
    """False once the request has ended. An asyncio task that it started inherits its context, and may still write."""


_current: ContextVar[KeyedRequest | None] = ContextVar("keyed_request", default=None)


@contextmanager
def at_most_once(request: KeyedRequest) -> Iterator[None]:
    """Within it, a `Store.write` raises `AlreadyDone` if the same request has made that write before."""
    token = _current.set(request)
    try:
        yield
    finally:
        request.is_under_way = False
        _current.reset(token)


def is_keyed() -> bool:
    """Whether this code runs for a request that came with an idempotency key."""
    return (request := _current.get()) is not None and request.is_under_way


def with_receipt(rule: Callable[..., Any], target: str | None) -> Callable[..., Any]:
    """Wraps the rule so that it commits a receipt. A request has one receipt for each rule and target.

    Outside a keyed request, it returns the rule unchanged.
    """
    if (request := _current.get()) is None or not request.is_under_way:
        return rule
    id = _id_prefix(request, rule) + (target or "")

    def once(tx: Transaction, *arguments: Any) -> Any:
        receipt, start = tx.get(IdempotencyKey, id), len(tx.log)
        if receipt is None:
            result = rule(tx, *arguments)
            digest = request.input_digest
            tx.add(IdempotencyKey(id=id, input_digest=digest, result_id=_id_of(result), received_at=tx.now))
            return result
        if receipt.input_digest != request.input_digest:
            raise _conflict()
        if receipt.result_id != _REFUSED:
            raise AlreadyDone(receipt.result_id)
        # The rule runs again only to produce the refusal. What it writes is undone, so the reply is not stored twice.
        refusal = rule(tx, *arguments)
        tx.undo(start)
        return refusal

    return once


async def earlier_targets(db: Database, rule: Callable[..., Any]) -> set[str]:
    """The targets to which earlier tries of the current request applied this rule. A write with no target gives ''."""
    if (request := _current.get()) is None or not request.is_under_way:
        return set()
    prefix = _id_prefix(request, rule)
    receipts = await db.select(IdempotencyKey, id__gte=prefix, id__lt=f"{prefix}~")
    if any(receipt.input_digest != request.input_digest for receipt in receipts):
        raise _conflict()
    return {receipt.id.removeprefix(prefix) for receipt in receipts}


def _id_prefix(request: KeyedRequest, rule: Callable[..., Any]) -> str:
    return f"key_{fingerprint(request.subject, request.operation, request.key, rule.__name__)}"


def _conflict() -> Refusal:
    message = "This idempotency key was already used with other input."
    return Refusal(ErrorCode.IDEMPOTENCY_CONFLICT, message, field="idempotencyKey")


def _id_of(result: object) -> str:
    if isinstance(result, Refusal):
        return _REFUSED
    return result.id if isinstance(result, Row) else result if isinstance(result, str) else _NO_RESULT
