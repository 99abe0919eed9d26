"""The limits on one GraphQL operation."""

from pydantic import BaseModel, Field


class QuerySettings(BaseModel):
    max_page_size: int = Field(1000, gt=0, description="The largest `first` or `last` in a query.")
    max_query_depth: int = Field(20, gt=0, le=50, description="Levels of nested fields in a query.")
    max_query_objects: int = Field(100_000, gt=0, description="Objects that one query may ask for.")
    max_query_fields: int = Field(2000, gt=0, description="Fields that one query may name, with fragments written out.")
    max_reply_bytes: int = Field(64 << 20, gt=0, description="A GraphQL reply, or one message of a subscription.")
    max_input_items: int = Field(
        10_000, gt=0, description="Items in all the lists of a request's variables, JSON aside."
    )
