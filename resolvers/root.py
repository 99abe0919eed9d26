"""The roots of the schema, and what else it takes to build one."""

from typing import Any

from strawberry.schema.config import StrawberryConfig

from consigne.resolvers.limits import Executor
from consigne.resolvers.mutations import Mutation
from consigne.resolvers.queries import Query
from consigne.schema.events import EVENT_TYPES
from consigne.schema.scalars import SCALARS
from consigne.schema.waits import WAIT_TYPES

__all__ = ["SCHEMA_OPTIONS", "Mutation", "Query"]

SCHEMA_OPTIONS: dict[str, Any] = {
    "types": [*dict.fromkeys(WAIT_TYPES.values()), *EVENT_TYPES.values()],
    "config": StrawberryConfig(scalar_map=SCALARS),
    "execution_context_class": Executor,
}
