"""Executes a subscription's messages. It skips none, even if the database is unavailable or a message is too large."""

from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import aclosing
from functools import partial

from graphql import ExecutionResult
from graphql.execution import VariableValues

from consigne.engine.live.outages import despite_outages
from consigne.models.db.database import DatabaseError
from consigne.resolvers.context import RequestContext
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.resolvers.executor.pending_messages import PendingMessages
from consigne.resolvers.replies import cause_of, encode_result
from consigne.resolvers.reply_size import ReplyTooLarge
from consigne.schema.context import ready


class Execution:
    """A plan, with the variables and the context of one request."""

    __slots__ = ("_context", "_plan", "_variables", "is_ending")

    def __init__(self, plan: PlannedExecutor, context: RequestContext, variables: VariableValues) -> None:
        self._plan = plan
        self._context = context
        self._variables = variables
        self.is_ending = False
        """Whether the results that `messages` has just yielded are known to be its last."""

    async def messages(self) -> AsyncGenerator[Sequence[str]]:
        """Runs a subscription, and yields its results as JSON text, some at a time."""
        last_sent = None
        async with aclosing(await self._executor(self._context.watch).source()) as source:
            async for pending in source:
                try:
                    results = await despite_outages(partial(self._results_of, pending))
                except ReplyTooLarge:
                    # Send the smallest pieces, one at a time. If even one is too large, fail rather than skip it.
                    self._context.prime(pending.rows)
                    for payload in await despite_outages(pending.payloads):
                        for piece in pending.split(payload):
                            yield await despite_outages(partial(self._render, PendingMessages(partial(ready, [piece]))))
                    continue
                if results and (results, pending.state_summary) != last_sent:
                    last_sent = (results, pending.state_summary) if pending.state_summary else None
                    self.is_ending = pending.is_last
                    yield results

    def _results_of(self, pending: PendingMessages) -> Awaitable[Sequence[str]]:
        return self._render(pending)

    async def _render(self, pending: PendingMessages) -> list[str]:
        context = self._context
        context.prime(pending.rows)
        messages, size, limit = [], 0, context.settings.max_reply_bytes
        try:
            for payload in await pending.payloads():
                result = await self._executor(payload).result()
                for error in result.errors or ():
                    if isinstance(cause := cause_of(error), DatabaseError | ReplyTooLarge):
                        raise cause  # A message with errors in place of its events would be a gap.
                messages.append(self._encoded(result))
                if (size := size + len(messages[-1])) > limit:
                    raise ReplyTooLarge(limit)
            pending.needed_only_tasks = context.needed_only_primed_tasks
        finally:
            context.reset()  # The next message must show nothing stale, and an idle reader should hold no rows.
        return messages

    def _encoded(self, result: ExecutionResult) -> str:
        return encode_within(result, self._context.settings.max_reply_bytes)

    def _executor(self, root: object) -> PlannedExecutor:
        return self._plan.fresh(root, self._context, self._variables)


def encode_within(result: ExecutionResult, limit: int) -> str:
    text = encode_result(result)
    if result.data and (len(text) if text.isascii() else len(text.encode())) > limit:
        raise ReplyTooLarge(limit)
    return text
