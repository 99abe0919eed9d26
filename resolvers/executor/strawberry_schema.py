"""Makes Strawberry's own `execute` and `subscribe` work, with the server's limits, error codes and guarantees."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NoReturn

import strawberry
from graphql import (
    DocumentNode,
    ExecutionResult,
    GraphQLError,
    GraphQLResolveInfo,
    NameNode,
    OperationDefinitionNode,
    OperationType,
    SelectionSetNode,
    located_error,
    specified_rules,
)
from strawberry.extensions import SchemaExtension
from strawberry.types import ExecutionContext

from consigne.resolvers.context import RequestContext
from consigne.resolvers.executor.direct_resolvers import call_resolvers_directly
from consigne.resolvers.executor.documents import Document, Documents
from consigne.resolvers.executor.execution import MESSAGE_SOURCE, PlannedExecutor
from consigne.resolvers.executor.inputs import build_inputs_from_tables
from consigne.resolvers.executor.large_values import read_on_demand
from consigne.resolvers.executor.messages import Execution, encode_within
from consigne.resolvers.replies import Failed, reword
from consigne.resolvers.settings import QuerySettings
from consigne.schema.context import then
from consigne.schema.errors import request_error


@dataclass(slots=True)
class Served:
    """What the server and Strawberry's pipeline tell each other about one operation."""

    query: str | None = None
    document: Document | Failed | None = None
    """The outcome of parsing `query`. The server has done that already, on another thread if the request is large."""
    in_message: bool = False
    """The latest result is a subscription's message, and not the error that ends it."""
    stopped: bool = False
    """The client has left."""


class SchemaContext(RequestContext):
    """The `context_value` of one operation that Strawberry runs."""

    __slots__ = ("documents", "served")
    documents: Documents
    served: Served | None


class _NoContext:
    """Stands in for a missing `context_value`. Only introspection works without one."""

    settings = QuerySettings.model_construct()

    def __getattr__(self, name: str) -> NoReturn:
        raise request_error("This operation needs `context_value=await server.context(token)`.")


class Schema(strawberry.Schema):
    def __init__(self, *, extensions: Sequence[Any] = (), **options: Any) -> None:
        super().__init__(extensions=[*extensions, _Limits], execution_context_class=_Executor, **options)
        call_resolvers_directly(self)
        read_on_demand(self._schema)
        build_inputs_from_tables(self._schema)
        assert self._schema.subscription_type
        for field in self._schema.subscription_type.fields.values():
            field.extensions[MESSAGE_SOURCE], field.subscribe = field.subscribe, _results

    def process_errors(self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None) -> None:
        reword(errors)


class _Limits(SchemaExtension):
    """Reads the query through the server's cache and limits. It is the last extension, so no other undoes its work."""

    _errors: list[GraphQLError] | None = None
    _validated = False

    def on_parse(self) -> Iterator[None]:
        request = self.execution_context
        if request.context is None:
            request.context = _NoContext()
        elif request.query:
            document = self._read(request.query, request.context)
            if isinstance(document, Failed):
                # Raising here would cut the other extensions' hooks short, so the errors wait for validation.
                self._errors = [located_error(cause) for cause in document.causes]
                request.graphql_document = self._empty_document()
            elif request.graphql_document is None:
                self._validated = True
                if not request.parse_options:
                    request.graphql_document = document.node
        yield

    def on_validate(self) -> Iterator[None]:
        request = self.execution_context
        if self._errors:
            request.pre_execution_errors = self._errors
        elif self._validated:
            request.validation_rules = tuple(rule for rule in request.validation_rules if rule not in specified_rules)
        yield

    def _read(self, query: str, context: SchemaContext) -> Document | Failed:
        context.reset()  # A context that is used again must show nothing stale.
        if context.served and context.served.document and context.served.query == query:
            return context.served.document
        request = self.execution_context
        try:
            return context.documents.get(query, request.operation_name, request.variables or {})
        except Failed as failed:
            return failed

    def _empty_document(self) -> DocumentNode:
        name, kind = self.execution_context.operation_name, next(iter(self.execution_context.allowed_operations))
        operation = OperationDefinitionNode(
            operation=OperationType(kind.value),
            name=NameNode(value=name) if name else None,
            selection_set=SelectionSetNode(selections=()),
        )
        return DocumentNode(definitions=(operation,))


class _Executor(PlannedExecutor):
    """Gives stored JSON as Python values, which is what extensions and callers expect of a result."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.operation.operation is OperationType.SUBSCRIPTION:
            self.root_value = self  # This is how `_results` gets the executor.

    def execute_operation(self, serially: bool | None = None) -> Any:
        if self.operation.operation is OperationType.SUBSCRIPTION:
            return self.root_value  # It is a message that `_results` has already executed.
        return then(super().execute_operation(serially), self._with_plain_values)

    def _with_plain_values(self, result: Any) -> ExecutionResult:
        try:
            text = encode_within(ExecutionResult(result.data), self.context_value.settings.max_reply_bytes)
        except GraphQLError as error:
            return ExecutionResult(None, [error])
        return ExecutionResult(json.loads(text)["data"], result.errors)


class _Message(str):
    """A result's data as JSON text, with its errors as objects."""

    errors: list[GraphQLError] | None


class _MessagesWithErrors(Execution):
    def _encoded(self, result: ExecutionResult) -> str:
        message = _Message(super()._encoded(ExecutionResult(result.data)))
        message.errors = result.errors
        return message


async def _results(executor: _Executor, info: GraphQLResolveInfo[Any], /, **_: Any) -> AsyncGenerator[ExecutionResult]:
    """The source of every subscription. It executes each message itself, to be able to retry or split one."""
    context = executor.context_value
    served = context.served or Served()
    try:
        async with aclosing(_MessagesWithErrors(executor, context, executor.variable_values).messages()) as messages:
            async for results in messages:
                for message in results:
                    assert isinstance(message, _Message)
                    served.in_message = True
                    yield ExecutionResult(json.loads(message)["data"], message.errors)
                    served.in_message = False
                    if served.stopped:
                        return
    except asyncio.CancelledError:
        if context.served is None:
            raise
        served.stopped = True  # The server raises it again once the extensions' hooks have run to their end.
    except Exception as error:
        raise located_error(error, info.field_nodes, info.path.as_list()) from error
    finally:
        served.in_message = False
