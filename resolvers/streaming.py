"""The schema, and the one way to run an operation on it, whatever the transport. Results come as JSON text."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

import strawberry
from graphql import ExecutionResult, GraphQLError, get_variable_values
from graphql.execution import VariableValues

from consigne.engine.auth.tokens import Access
from consigne.engine.live.patience import patiently
from consigne.engine.live.subscriptions import Watch
from consigne.engine.service import Engine
from consigne.models.db.database import DatabaseError
from consigne.resolvers.context import RequestContext
from consigne.resolvers.executor.documents import Document, Documents
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.resolvers.executor.large_values import read_on_demand
from consigne.resolvers.executor.sharing import News, SharedResults
from consigne.resolvers.replies import Failed, cause_of, encode_errors, encode_result
from consigne.resolvers.reply_size import ReplyTooLarge
from consigne.resolvers.root import SCHEMA_OPTIONS, Mutation, Query
from consigne.resolvers.settings import QuerySettings
from consigne.resolvers.subscriptions import Subscription
from consigne.schema.context import ready

schema = strawberry.Schema(Query, Mutation, Subscription, **SCHEMA_OPTIONS)
read_on_demand(schema._schema)

_VARIABLE_ERRORS = 20


@dataclass(slots=True)
class GraphQLRequest:
    query: str
    variables: dict[str, Any]
    operation_name: str | None = None
    extensions: dict[str, Any] | None = None


class Api:
    def __init__(self, engine: Engine, settings: QuerySettings, watch: Watch) -> None:
        self.engine = engine
        self.watch = watch
        self.max_reply_bytes = settings.max_reply_bytes
        self.shared = SharedResults()
        self.subscribers = 0
        """The subscriptions that are open."""
        self._documents = Documents(schema._schema, settings)

    def prepare(self, request: GraphQLRequest, access: Access, *, cached: bool = True) -> "Operation":
        """Raises `Failed` if the document or its variables are not valid. Unless `cached`, any thread may call it."""
        document = self._documents.get(request.query, request.operation_name, request.variables, cached=cached)
        declared = document.operation.variable_definitions or ()
        variables = get_variable_values(schema._schema, declared, request.variables, max_errors=_VARIABLE_ERRORS)
        if isinstance(variables, list):
            raise Failed(encode_errors(variables))
        try:
            plan = document.plan or PlannedExecutor(schema._schema, document.operation, document.fragments, variables)
        except GraphQLError as error:
            raise Failed(encode_errors([error])) from None
        document.plan = None if document.conditional else plan
        return Operation(self, document, plan, variables, access)


class Operation:
    __slots__ = ("_api", "_context", "_document", "_plan", "_variables", "kind", "writes")

    def __init__(
        self, api: Api, document: Document, plan: PlannedExecutor, variables: VariableValues, access: Access
    ) -> None:
        self.kind = document.operation.operation
        self.writes = document.writes
        self._api = api
        self._document = document
        self._plan = plan
        self._variables = variables
        self._context = RequestContext(api.engine, access.viewer, access)

    async def execute(self) -> str:
        """Runs a query or a mutation."""
        try:
            return self._encoded(await self._executor(None).result())
        except ReplyTooLarge as error:
            return encode_result(ExecutionResult(None, [error]))
        except Exception as error:
            return Failed(encode_errors([error])).result

    async def stream(self, tell: Callable[[Sequence[str]], Awaitable[None]]) -> None:
        """Runs a subscription to its end, no faster than `tell` returns. Raises `Failed` if it cannot go on."""
        api = self._api
        api.subscribers += 1
        try:
            told = None
            async with aclosing(await self._executor(api.watch).source()) as source:
                async for news in source:
                    try:
                        results = await patiently(partial(self._results_of, news))
                    except ReplyTooLarge:
                        await self._tell_piecemeal(news, tell)
                        continue
                    if results and (results, news.standing) != told:
                        told = (results, news.standing) if news.standing else None
                        await tell(results)
        except Exception as error:
            raise Failed(encode_errors([error])) from error
        finally:
            api.subscribers -= 1
            if not api.subscribers:
                api.shared.clear()

    async def _tell_piecemeal(self, news: News, tell: Callable[[Sequence[str]], Awaitable[None]]) -> None:
        """Holds one small message at a time. If even that is too large, the subscription fails: it never skips one."""
        self._context.prime(news.rows)
        for payload in await patiently(news.payloads):
            for piece in news.split(payload):
                await tell(await patiently(partial(self._render, News(partial(ready, [piece])))))

    def _results_of(self, news: News) -> Awaitable[Sequence[str]]:
        if news.key is None:
            return self._render(news)
        version = None if self._document.timeless else news.version
        return self._api.shared.get((news.key, self._audience()), version, partial(self._render, news))

    def _audience(self) -> Hashable:
        """Equal for readers to whom the same news reads the same."""
        access, values = self._context.access, self._variables.coerced
        inner = [repr(values.get(name, ...)) for name in self._document.inner_variables]
        return self._document.serial, access.viewer, access.prefix, *inner

    async def _render(self, news: News) -> list[str]:
        context = self._context
        context.prime(news.rows)
        messages, size = [], 0
        try:
            for payload in await news.payloads():
                result = await self._executor(payload).result()
                for error in result.errors or ():
                    if isinstance(cause := cause_of(error), DatabaseError | ReplyTooLarge):
                        raise cause  # A message with errors in place of its events would be a gap.
                messages.append(self._encoded(result))
                if (size := size + len(messages[-1])) > self._api.max_reply_bytes:
                    raise ReplyTooLarge(self._api.max_reply_bytes)
        finally:
            context.reset()  # The next message must show nothing stale, and an idle reader should hold no rows.
        return messages

    def _encoded(self, result: ExecutionResult) -> str:
        text, limit = encode_result(result), self._api.max_reply_bytes
        if result.data and (len(text) if text.isascii() else len(text.encode())) > limit:
            raise ReplyTooLarge(limit)
        return text

    def _executor(self, root: Any) -> PlannedExecutor:
        return self._plan.fresh(root, self._context, self._variables)
