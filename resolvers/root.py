"""The roots of the schema, and what else it takes to build one."""

from functools import cache
from typing import Any

from strawberry.schema.config import StrawberryConfig
from strawberry.schema.name_converter import NameConverter
from strawberry.utils.str_converters import to_camel_case

from consigne.resolvers.executor.limits import Executor
from consigne.resolvers.mutations import Mutation
from consigne.resolvers.queries import Query
from consigne.schema.events import EVENT_TYPES
from consigne.schema.scalars import SCALARS
from consigne.schema.waits import WAIT_TYPES

__all__ = ["SCHEMA_OPTIONS", "Mutation", "Query"]


class _Names(NameConverter):
    """Strawberry would work out the name of every input field again for each request."""

    def apply_naming_config(self, name: str) -> str:
        return _camel_case(name)


_camel_case = cache(to_camel_case)

SCHEMA_OPTIONS: dict[str, Any] = {
    "types": [*dict.fromkeys(WAIT_TYPES.values()), *EVENT_TYPES.values()],
    "config": StrawberryConfig(name_converter=_Names(), scalar_map=SCALARS),
    "execution_context_class": Executor,
}
