"""The schema, and the one way to run an operation on it, whatever the transport. Results come as JSON text."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from graphql import ExecutionResult, GraphQLError, get_variable_values
from graphql.execution import VariableValues

from consigne.engine.auth.caller import Caller
from consigne.engine.live.subscriptions import Watch
from consigne.engine.service import Engine
from consigne.resolvers.context import RequestContext
from consigne.resolvers.executor.documents import Document, Documents
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.resolvers.executor.messages import Execution
from consigne.resolvers.executor.pending_messages import PendingMessages
from consigne.resolvers.executor.sharing import SharedResults
from consigne.resolvers.executor.strawberry_schema import Schema, SchemaContext
from consigne.resolvers.extended import ExtendedOperation
from consigne.resolvers.replies import Failed, encode_errors, encode_result
from consigne.resolvers.reply_size import ReplyTooLarge
from consigne.resolvers.root import create_schema
from consigne.resolvers.settings import QuerySettings

schema = create_schema()

_VARIABLE_ERRORS = 20


@dataclass(slots=True)
class GraphQLRequest:
    query: str
    variables: dict[str, Any]
    operation_name: str | None = None
    extensions: dict[str, Any] | None = None


class Api:
    """Turns requests into operations.

    `extended` is a schema with an operator's extensions. If it is given, every operation goes through Strawberry.
    """

    def __init__(self, engine: Engine, settings: QuerySettings, watch: Watch, extended: Schema | None = None) -> None:
        self.engine = engine
        self.watch = watch
        self.shared = SharedResults()
        self.subscribers = 0
        """The number of open subscriptions."""
        self._extended = extended
        self._documents = Documents(schema._schema, settings)

    def context(self, caller: Caller) -> SchemaContext:
        """The `context_value` for one call of the schema's own `execute` or `subscribe`."""
        context = SchemaContext(self.engine, caller.viewer, caller, self.watch)
        context.documents, context.served = self._documents, None
        return context

    def prepare(self, request: GraphQLRequest, caller: Caller) -> "AnyOperation":
        """Parses and validates the request, and runs nothing yet. Any thread may call it.

        If the document or its variables are not valid, either this or the operation's `execute` raises `Failed`.
        """
        try:
            document = self._documents.get(request.query, request.operation_name, request.variables)
            plan, variables = _plan_and_variables(document, request)
        except Failed as failed:
            if self._extended is None:
                raise
            return self._extended_operation(self._extended, request, caller, failed)
        if self._extended:
            return self._extended_operation(self._extended, request, caller, document)
        return Operation(self, document, plan, variables, caller)

    def _extended_operation(
        self, extended: Schema, request: GraphQLRequest, caller: Caller, document: Document | Failed
    ) -> ExtendedOperation:
        return ExtendedOperation(
            extended,
            self.context(caller),
            document,
            self.subscribed,
            query=request.query,
            variable_values=request.variables,
            operation_name=request.operation_name,
            operation_extensions=request.extensions,
        )

    @contextmanager
    def subscribed(self) -> Iterator[None]:
        self.subscribers += 1
        try:
            yield
        finally:
            self.subscribers -= 1
            if not self.subscribers:
                self.shared.clear()


def _plan_and_variables(document: Document, request: GraphQLRequest) -> tuple[PlannedExecutor, VariableValues]:
    """The plan and the coerced variables. The plan stays on the document, unless a directive makes it vary."""
    if document.plan:
        declared = document.operation.variable_definitions or ()
        variables = get_variable_values(schema._schema, declared, request.variables, max_errors=_VARIABLE_ERRORS)
        if isinstance(variables, list):
            raise Failed.of(variables)
        return document.plan, variables
    try:
        plan: Any = PlannedExecutor.build(
            schema._schema,
            document.node,
            raw_variable_values=request.variables,
            operation_name=request.operation_name,
            max_coercion_errors=_VARIABLE_ERRORS,
        )
    except GraphQLError as error:
        raise Failed.of([error]) from None
    if isinstance(plan, list):
        raise Failed.of(plan)
    coerced, plan.variable_values = plan.variable_values, None  # A kept plan must not hold a request's values.
    document.plan = None if document.has_directives else plan
    return plan, coerced


class Operation(Execution):
    """An operation that no extension watches, so its plan and its messages can be shared with other requests."""

    __slots__ = ("_api", "_document", "kind", "writes")

    def __init__(
        self, api: Api, document: Document, plan: PlannedExecutor, variables: VariableValues, caller: Caller
    ) -> None:
        super().__init__(plan, RequestContext(api.engine, caller.viewer, caller, api.watch), variables)
        self.kind = document.operation.operation
        self.writes = document.writes
        self._api = api
        self._document = document

    async def execute(self) -> str:
        """Runs a query or a mutation."""
        try:
            return self._encoded(await self._executor(None).result())
        except ReplyTooLarge as error:
            return encode_result(ExecutionResult(None, [error]))
        except Exception as error:
            return Failed.of([error]).result
        finally:
            self._context.reset()

    async def stream(self, send_results: Callable[[Sequence[str]], Awaitable[None]]) -> None:
        """Runs a subscription to its end, no faster than `send_results` returns. Raises `Failed` if it cannot go on."""
        try:
            with self._api.subscribed():
                async with aclosing(self.messages()) as messages:
                    async for results in messages:
                        await send_results(results)
        except Exception as error:
            raise Failed(encode_errors([error])) from error

    def _results_of(self, pending: PendingMessages) -> Awaitable[Sequence[str]]:
        if pending.key is None:
            return self._render(pending)
        version = None if self._document.selects_only_events else pending.version
        return self._api.shared.get((pending.key, self._audience()), version, partial(self._render, pending))

    def _audience(self) -> Hashable:
        """All that decides a message's JSON besides its payload: the document, the caller's access, the variables."""
        caller, values = self._context.caller, self._variables.coerced
        inner = [repr(values.get(name, ...)) for name in self._document.inner_variables]
        return self._document.serial, caller.audience, *inner


AnyOperation = Operation | ExtendedOperation
