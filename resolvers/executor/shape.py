"""What an operation asks for, worked out from its text alone and remembered."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    GraphQLField,
    GraphQLResolveInfo,
    GraphQLSchema,
    InlineFragmentNode,
    IntValueNode,
    Node,
    OperationDefinitionNode,
    SelectionSetNode,
    VariableNode,
    get_named_type,
)

from consigne.schema.connections import PAGE

T = TypeVar("T")
Size = int | str
"""A page size, or the name of the variable that holds it."""

_CURSOR_FIELDS = frozenset({"cursor", "progress", "outputs"})
"""A task's cursor, and its fields that show only what came before the cursor."""
_PAGING = ("first", "last")


@dataclass(slots=True)
class Shape:
    """A selection of fields. All the spreads of a fragment share one `Shape`, so nesting them takes no more memory."""

    selections: int = 0
    """Fields and spreads, with every fragment written out."""
    depth: int = 0
    asks_for_cursor: bool = False
    branches: "list[Branch]" = field(default_factory=list)
    spreads: "list[Shape]" = field(default_factory=list)

    def include(self, part: "Shape", depth: int) -> None:
        self.selections += part.selections
        self.depth = max(self.depth, depth)
        self.asks_for_cursor |= part.asks_for_cursor


@dataclass(slots=True)
class Branch:
    """A field that returns objects."""

    name: str
    shape: Shape
    sizes: dict[str, Size]
    """Its `first` and `last`, as far as they are given."""
    default_size: int | None
    """None unless the field is paged."""
    is_connection: bool


class Survey:
    """Works out a document's shapes. The document may be invalid, because the limits are checked before validation."""

    def __init__(self, schema: GraphQLSchema, fragments: Mapping[str, FragmentDefinitionNode]) -> None:
        self.selections = 0
        """In the text surveyed so far."""
        self.size_variables: set[str] = set()
        self._schema = schema
        self._fragments = fragments
        self._known: dict[int, Shape] = {}

    def definition(self, node: OperationDefinitionNode | FragmentDefinitionNode) -> Shape:
        if id(node) not in self._known:
            self._known[id(node)] = Shape()  # Ends the recursion in a cycle of fragments, which is invalid.
            if isinstance(node, OperationDefinitionNode):
                parent: Any = self._schema.get_root_type(node.operation)
            else:
                parent = self._schema.get_type(node.type_condition.name.value)
            self._known[id(node)] = self._selection(node.selection_set, parent)
        return self._known[id(node)]

    def _selection(self, selection_set: SelectionSetNode, parent: Any) -> Shape:
        shape = Shape(selections=len(selection_set.selections), depth=1)
        self.selections += shape.selections
        for node in selection_set.selections:
            if isinstance(node, FieldNode):
                self._field(shape, node, parent)
            elif spread := self._spread(node, parent):
                shape.spreads.append(spread)
                shape.include(spread, spread.depth)
        return shape

    def _spread(self, node: Any, parent: Any) -> Shape | None:
        if isinstance(node, InlineFragmentNode):
            narrowed = self._schema.get_type(node.type_condition.name.value) if node.type_condition else parent
            return self._selection(node.selection_set, narrowed)
        fragment = self._fragments.get(node.name.value)
        return self.definition(fragment) if fragment else None

    def _field(self, shape: Shape, node: FieldNode, parent: Any) -> None:
        name = node.name.value
        definition: GraphQLField | None = getattr(parent, "fields", {}).get(name)
        shape.asks_for_cursor |= name in _CURSOR_FIELDS and definition is not None and parent.name == "Task"
        if node.selection_set is None:
            return
        returned = get_named_type(definition.type) if definition else None
        below = self._selection(node.selection_set, returned)
        # Introspection nests `ofType` as deep as a client likes, and a validation rule keeps it out of cycles.
        shape.include(below, below.depth + (name != "ofType"))
        paging = [argument for key, argument in definition.args.items() if key in _PAGING] if definition else []
        default_size = next((arg.default_value for arg in paging if type(arg.default_value) is int), PAGE)
        is_connection = returned is not None and returned.name.endswith("Connection")
        shape.branches.append(Branch(name, below, self._sizes(node), default_size if paging else None, is_connection))

    def _sizes(self, node: FieldNode) -> dict[str, Size]:
        sizes: dict[str, Size] = {}
        for argument in node.arguments or ():
            if (name := argument.name.value) not in _PAGING:
                continue
            if isinstance(argument.value, IntValueNode):
                sizes[name] = int(argument.value.value[:20])
            elif isinstance(argument.value, VariableNode):
                sizes[name] = argument.value.name.value
                self.size_variables.add(argument.value.name.value)
        return sizes


def remember(memory: dict[Any, T], key: Any, node: Node, value: T) -> T:
    """Caches the value while the node lives. The key can then use the node's `id()`, since nodes hash slowly."""
    memory[key] = value
    weakref.finalize(node, memory.pop, key, None)
    return value


_cursor_answers: dict[int, bool] = {}


def asks_for_cursor(info: GraphQLResolveInfo[Any]) -> bool:
    """Whether the running operation selects any of a task's `_CURSOR_FIELDS`."""
    operation = info.operation
    if (known := _cursor_answers.get(id(operation))) is not None:
        return known
    shape = Survey(info.schema, info.fragments).definition(operation)
    return remember(_cursor_answers, id(operation), operation, shape.asks_for_cursor)
