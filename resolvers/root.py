"""Builds the schema."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from strawberry.schema.config import StrawberryConfig
from strawberry.schema.name_converter import NameConverter
from strawberry.utils.str_converters import to_camel_case

from consigne.resolvers.executor.strawberry_schema import Schema
from consigne.resolvers.mutations import Mutation
from consigne.resolvers.queries import Query
from consigne.resolvers.subscriptions import Subscription
from consigne.schema.events import EVENT_TYPES
from consigne.schema.scalars import SCALARS
from consigne.schema.waits import WAIT_TYPES, ReviewWait


class _Names(NameConverter):
    """Strawberry would work out the name of every input field again for each request."""

    def apply_naming_config(self, name: str) -> str:
        return _camel_case(name)


_camel_case = cache(to_camel_case)


def create_schema(extensions: Sequence[Any] = ()) -> Schema:
    """`extensions` are Strawberry's schema extensions: classes, or functions that make an instance."""
    return Schema(
        query=Query,
        mutation=Mutation,
        subscription=Subscription,
        extensions=extensions,
        types=[*dict.fromkeys(WAIT_TYPES.values()), ReviewWait, *EVENT_TYPES.values()],
        config=StrawberryConfig(name_converter=_Names(), scalar_map=SCALARS),
    )
