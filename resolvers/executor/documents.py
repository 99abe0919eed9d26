"""Parses and validates each document once."""

import re
import threading
from array import array
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    GraphQLError,
    GraphQLSchema,
    GraphQLSyntaxError,
    Lexer,
    OperationDefinitionNode,
    OperationType,
    OverlappingFieldsCanBeMergedRule,
    Source,
    SourceLocation,
    TokenKind,
    ValidationContext,
    VariableNode,
    Visitor,
    get_operation_ast,
    parse,
    specified_rules,
    visit,
)
from graphql.validation.validate import ValidationAbortedError
from strawberry.schema.schema import validate_document

from consigne.engine.errors import ErrorCode, Refusal, too_large
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.resolvers.executor.limits import check_query
from consigne.resolvers.executor.variables import ListHolder, check_lists, list_holders
from consigne.resolvers.replies import Failed
from consigne.resolvers.settings import QuerySettings

_REUSED_CHARACTERS = 200_000
"""The cache's size, in characters of query text. A parsed document takes about a hundred times the size of its text."""
_NEW_CHARACTERS = 40_000
"""Documents seen only once get a small cache of their own, since one with an id in its text may never come again."""
_LONGEST_KEPT = 50_000
_TOKENS_PER_FIELD = 25
_COMPARISONS_PER_FIELD = 25
_EVENT_FIELDS = frozenset({"taskProgress", "taskEvents", "events", "usage"})
"""The fields that return events, or a part of one."""
_WRITING_SUBSCRIPTIONS = frozenset({"taskRun"})
_VALIDATION_ERRORS = 100
"""graphql-core reports this many, and then one more to say that it stopped."""
_DEEP_NESTING = 100
"""Brackets within brackets. The parser runs out of stack somewhere beyond this, and no accepted query comes near."""
_NESTING = {TokenKind.BRACE_L: 1, TokenKind.BRACKET_L: 1, TokenKind.BRACE_R: -1, TokenKind.BRACKET_R: -1}

_serials = count()
_Key = tuple[str, str | None]
"""A document's text, and the name of the operation."""


@dataclass(slots=True, eq=False)
class Document:
    """A valid operation, with the fragments that come with it."""

    node: DocumentNode
    operation: OperationDefinitionNode
    serial: int
    list_holders: tuple[ListHolder, ...]
    plan: PlannedExecutor | None = None
    writes: bool = False
    """It is a mutation, or a subscription that changes something, so it must not run by GET."""
    has_directives: bool = False
    """With `@skip` or `@include`, variables can decide which fields are selected, so no plan is kept."""
    inner_variables: tuple[str, ...] = ()
    """For a subscription: the variables that are used below its root field, and so affect a message's JSON."""
    selects_only_events: bool = False
    """For a subscription: events never change, so a result that readers share is never out of date."""


class _Cache:
    """The most recently used documents, up to a total length of text. The latest is kept whatever its length."""

    def __init__(self, characters: int) -> None:
        self._documents: OrderedDict[_Key, Document] = OrderedDict()
        self._room = characters

    def get(self, key: _Key) -> Document | None:
        if document := self._documents.get(key):
            self._documents.move_to_end(key)
        return document

    def take(self, key: _Key) -> Document | None:
        if document := self._documents.pop(key, None):
            self._room += len(key[0])
        return document

    def keep(self, key: _Key, document: Document) -> None:
        self.take(key)  # Two threads may have read the same document.
        self._documents[key] = document
        self._room -= len(key[0])
        while self._room < 0 and len(self._documents) > 1:
            self.take(next(iter(self._documents)))


class Documents:
    def __init__(self, schema: GraphQLSchema, settings: QuerySettings) -> None:
        self._schema = schema
        self._settings = settings
        self._new, self._reused = _Cache(_NEW_CHARACTERS), _Cache(_REUSED_CHARACTERS)
        self._cache_lock = threading.Lock()
        self._rules = _validation_rules(_COMPARISONS_PER_FIELD * settings.max_query_fields)

    def get(self, query: str, name: str | None, variables: Mapping[str, Any]) -> Document:
        """Raises `Failed` if the query is invalid, or exceeds a limit with these variables. Any thread may call it."""
        try:
            if document := self._cached((query, name)):
                check_query(self._schema, document.node, name, variables, self._settings)
            else:
                document = self._read(query, name, variables)
                if len(query) < _LONGEST_KEPT:
                    with self._cache_lock:
                        self._new.keep((query, name), document)
            check_lists(document.list_holders, variables, self._settings.max_input_items)
            return document
        except RecursionError:
            raise Failed.of([Refusal(ErrorCode.TOO_LARGE, "A value in the query is nested too deeply.")]) from None
        except (GraphQLError, Refusal) as error:
            raise Failed.of([error]) from None

    def _cached(self, key: _Key) -> Document | None:
        with self._cache_lock:
            if (document := self._reused.get(key)) is None and (document := self._new.take(key)):
                self._reused.keep(key, document)
        return document

    def _read(self, query: str, name: str | None, variables: Mapping[str, Any]) -> Document:
        node = self._parse(query)
        check_query(self._schema, node, name, variables, self._settings)
        if errors := validate_document(self._schema, node, self._rules):
            if isinstance(errors[-1], ValidationAbortedError) and len(errors) <= _VALIDATION_ERRORS:
                what = "Name each field once, or give it aliases: the query repeats fields or fragments too often for"
                raise too_large(what, "max_query_fields", self._settings.max_query_fields)
            raise Failed.of(errors)
        if (operation := get_operation_ast(node, name)) is None:
            problem = f"no operation named {name[:100]!r}" if name else "several operations: give an `operationName`"
            raise Refusal(ErrorCode.INVALID_INPUT, f"The document has {problem}.")
        fragments = [definition for definition in node.definitions if isinstance(definition, FragmentDefinitionNode)]
        document = Document(node, operation, next(_serials), list_holders(self._schema, operation, fragments))
        contents = _Contents(self._schema)
        for part in (operation.selection_set, *fragments):
            visit(part, contents)
        document.writes = operation.operation is OperationType.MUTATION or (
            operation.operation is OperationType.SUBSCRIPTION and bool(contents.objects & _WRITING_SUBSCRIPTIONS)
        )
        document.has_directives = contents.has_directives
        document.inner_variables = tuple(contents.variables)
        document.selects_only_events = contents.objects <= _EVENT_FIELDS
        return document

    def _parse(self, query: str) -> DocumentNode:
        fields, depth = self._settings.max_query_fields, self._settings.max_query_depth
        try:
            return _without_cycles(parse(_IndexedSource(query), max_tokens=_TOKENS_PER_FIELD * fields))
        except GraphQLSyntaxError as error:
            tokens, nesting = _tokens_and_nesting(query[: min(error.positions or [0])])
            if nesting > _DEEP_NESTING:
                raise too_large("The query is nested deeper than", "max_query_depth", depth) from None
            if tokens >= _TOKENS_PER_FIELD * fields:
                what = "Pass long inputs as variables: the query's text is too long for"
                raise too_large(what, "max_query_fields", fields) from None
            raise


def _without_cycles(node: DocumentNode) -> DocumentNode:
    """Drops each token's link to the one before, so that a document is freed as soon as it leaves the cache."""
    token = node.loc and node.loc.start_token
    while token:
        token.prev, token = None, token.next
    return node


def _tokens_and_nesting(text: str) -> tuple[int, int]:
    """Counts the tokens and the open brackets before a syntax error. They show whether a limit caused the error."""
    lexer, nesting, tokens = Lexer(Source(text)), 0, 0
    token = lexer.token
    with suppress(GraphQLSyntaxError):
        while (kind := lexer.advance().kind) is not TokenKind.EOF:
            nesting += _NESTING.get(kind, 0)
    while token.next and token.next.kind is not TokenKind.EOF:  # Unlike `advance`, this counts comments too.
        token, tokens = token.next, tokens + 1
    return tokens, nesting


def _validation_rules(budget: int) -> tuple[Any, ...]:
    """The standard rules, with a lower cap on comparing fields of the same name. The library's cap allows seconds."""

    class Bounded(OverlappingFieldsCanBeMergedRule):
        def __init__(self, context: ValidationContext) -> None:
            super().__init__(context)
            self.rule_context.remaining_complexity_budget = budget

    return tuple(Bounded if rule is OverlappingFieldsCanBeMergedRule else rule for rule in specified_rules)


class _IndexedSource(Source):
    """The base class counts lines anew for each error, which for a long text with many errors takes minutes."""

    @cached_property
    def _line_starts(self) -> "array[int]":
        return array("I", (match.end() for match in re.finditer(r"^|\r\n?|\n", self.body)))

    def get_location(self, position: int) -> SourceLocation:
        line = bisect_right(self._line_starts, position)
        return SourceLocation(line, position - self._line_starts[line - 1] + 1)


class _Contents(Visitor):
    """Collects the fields that return objects, and the variables used outside a subscription's own arguments."""

    def __init__(self, schema: GraphQLSchema) -> None:
        super().__init__()
        assert schema.subscription_type
        self._roots = schema.subscription_type.fields
        self.objects: set[str] = set()
        self.variables: set[str] = set()
        self.has_directives = False

    def enter_directive(self, *_: Any) -> None:
        self.has_directives = True

    def enter_field(self, node: FieldNode, *_: Any) -> None:
        if node.selection_set:
            self.objects.add(node.name.value)

    def enter_argument(self, node: Any, key: Any, parent: Any, path: Any, ancestors: list[Any]) -> Any:
        owner = ancestors[-1]
        return self.SKIP if isinstance(owner, FieldNode) and owner.name.value in self._roots else None

    def enter_variable(self, node: VariableNode, *_: Any) -> None:
        self.variables.add(node.name.value)
