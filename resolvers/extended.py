"""Runs a client's operation through Strawberry's own pipeline, so that an operator's extensions see all of it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, aclosing
from typing import Any

from graphql import GraphQLError, OperationType
from strawberry.types import ExecutionResult
from strawberry.types.execution import PreExecutionError
from strawberry.types.graphql import OperationType as StrawberryOperationType

from consigne.resolvers.executor.documents import Document
from consigne.resolvers.executor.strawberry_schema import Schema, SchemaContext, Served
from consigne.resolvers.replies import Failed, encode, encode_errors


class ExtendedOperation:
    """An operation that Strawberry runs.

    An invalid request is given to Strawberry too, as a query, so that the extensions see it. It then raises `Failed`.
    """

    is_ending = False
    """Always false, because Strawberry does not say which result is the last."""

    def __init__(
        self,
        schema: Schema,
        context: SchemaContext,
        document: Document | Failed,
        subscribed: Callable[[], AbstractContextManager[None]],
        **request: Any,
    ) -> None:
        self._subscribed = subscribed
        self.kind = document.operation.operation if isinstance(document, Document) else OperationType.QUERY
        self.writes = isinstance(document, Document) and document.writes
        self._schema = schema
        self._context = context
        self._served = context.served = Served(request["query"], document)
        # Only this kind is allowed, so an extension that rewrites the query cannot make a GET run a mutation.
        allowed = [StrawberryOperationType(self.kind.value)]
        self._arguments = {**request, "context_value": context, "allowed_operation_types": allowed}

    async def execute(self) -> str:
        try:
            result = await self._schema.execute(**self._arguments)
        except Exception as error:  # Strawberry raises if the query is empty, or an extension has changed its kind.
            document = self._served.document
            raise document if isinstance(document, Failed) else Failed.of([error]) from None
        finally:
            self._context.reset()
        if isinstance(result, PreExecutionError):
            raise Failed.of(result.errors or ())
        return _encoded(result)

    async def stream(self, send_results: Callable[[Sequence[str]], Awaitable[None]]) -> None:
        try:
            with self._subscribed():
                errors = await self._relay(send_results)
        except Exception as error:  # An extension's `on_operation` hook raised it.
            raise Failed.of([error]) from error
        if errors:
            raise Failed.of(errors)

    async def _relay(self, send_results: Callable[[Sequence[str]], Awaitable[None]]) -> list[GraphQLError] | None:
        """Returns the errors that ended the subscription, if any did."""
        served, errors = self._served, None
        # Strawberry ends its hooks only if its stream is read to the end, and an OpenTelemetry span ends with them.
        async with aclosing(await self._schema.stream(**self._arguments)) as results:
            async for result in results:
                assert isinstance(result, ExecutionResult)
                if not served.in_message:
                    errors = result.errors
                    continue
                try:
                    await send_results([_encoded(result)])
                except asyncio.CancelledError:
                    served.stopped = True
        if served.stopped:
            raise asyncio.CancelledError
        return errors


def _encoded(result: ExecutionResult) -> str:
    errors = f',"errors":{encode_errors(result.errors)}' if result.errors else ""
    extensions = f',"extensions":{encode(result.extensions)}' if result.extensions else ""
    return f'{{"data":{encode(result.data)}{errors}{extensions}}}'
