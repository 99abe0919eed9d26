"""The interface of everything that can be fetched by its id."""

from typing import Any

import strawberry

from consigne.schema.fields import plain


class RowBacked:
    """A base for interfaces. Resolvers return rows, which Strawberry's own `is_type_of` check would reject."""

    @staticmethod
    def is_type_of(row: Any, info: Any) -> bool:
        return True


@strawberry.interface(description="An object that `node` can fetch by its id.")
class Node(RowBacked):
    id: strawberry.ID = plain("Opaque, and unique across all types.")
