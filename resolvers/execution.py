"""An executor that does once for a document what graphql-core does for every field of every object."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from graphql import GraphQLField, GraphQLObjectType, get_nullable_type, is_leaf_type, is_non_null_type
from graphql.execution.collect_fields import GroupedFieldSet
from graphql.pyutils import Path
from strawberry.types.field import StrawberryField

from consigne.resolvers.limits import Executor
from consigne.schema.context import is_pending


class _Leaf(NamedTuple):
    """A scalar or enum field that is a plain function of its object."""

    read: Callable[[Any], Any]
    coerce: Callable[[Any], Any]
    nullable: bool


@dataclass(slots=True)
class Plan:
    """What executions of one operation have worked out. It holds for any variables that no directive reads."""

    root: GroupedFieldSet | None = None
    subfields: dict[Any, Any] = field(default_factory=dict)
    leaves: dict[int, tuple[GroupedFieldSet, list[tuple[str, _Leaf]], GroupedFieldSet]] = field(default_factory=dict)
    """By the identity of a selection: the selection, its plain leaves, and its other fields."""


class PlannedExecutor(Executor):
    """Gives the results of its base class, to which it leaves all but plain leaves, and every error."""

    plan: Plan

    def follow(self, plan: Plan) -> "PlannedExecutor":
        self.plan = plan
        self._relevant_sub_fields = plan.subfields
        return self

    def execute_collected_root_fields(
        self, root_type: GraphQLObjectType, root_value: Any, grouped_field_set: GroupedFieldSet, *rest: Any
    ) -> Any:  # type: ignore[override]
        # What is known of the fields below is kept by the identity of those above.
        self.plan.root = self.plan.root or grouped_field_set
        return super().execute_collected_root_fields(root_type, root_value, self.plan.root, *rest)

    def execute_fields(
        self,
        parent_type: GraphQLObjectType,
        source_value: Any,
        path: Path | None,
        grouped_field_set: GroupedFieldSet,
        position_context: Any,
    ) -> Any:
        _, leaves, others = self.plan.leaves.get(id(grouped_field_set)) or self._split(parent_type, grouped_field_set)
        results = dict.fromkeys(grouped_field_set)
        try:
            for name, (read, coerce, nullable) in leaves:
                if (value := read(source_value)) is not None:
                    results[name] = coerce(value)
                elif not nullable:
                    raise TypeError
        except Exception:
            others = grouped_field_set
        if not others:
            return results
        rest: Any = super().execute_fields(parent_type, source_value, path, others, position_context)
        return _merged(results, rest) if is_pending(rest) else results | rest

    def _split(self, parent_type: GraphQLObjectType, selection: GroupedFieldSet) -> Any:
        leaves, others = [], {}
        for name, details in selection.items():
            if leaf := _leaf(parent_type, details[0].node.name.value):
                leaves.append((name, leaf))
            else:
                others[name] = details
        split = self.plan.leaves[id(selection)] = selection, leaves, others
        return split


async def _merged(results: dict[str, Any], rest: Any) -> dict[str, Any]:
    results.update(await rest)
    return results


@cache
def _leaf(parent_type: GraphQLObjectType, name: str) -> _Leaf | None:
    if name == "__typename":
        return _Leaf(lambda _: parent_type.name, str, False)
    definition: GraphQLField | None = parent_type.fields.get(name)
    declared = definition.extensions.get("strawberry-definition") if definition else None
    if definition is None or declared is None or not declared.is_basic_field:
        return None
    returned: Any = get_nullable_type(definition.type)
    if not is_leaf_type(returned):
        return None
    if type(declared) is StrawberryField:
        read: Any = attrgetter(declared.python_name)
    else:
        read = partial(declared.get_result, info=None, args=[], kwargs={})
    return _Leaf(read, returned.coerce_output_value, not is_non_null_type(definition.type))
