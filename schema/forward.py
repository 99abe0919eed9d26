"""Types that are named before they are defined, because the graph has cycles."""

from typing import TYPE_CHECKING, Annotated

from strawberry import lazy

if TYPE_CHECKING:
    from consigne.schema.tasks import Task

ForwardTask = Annotated["Task", lazy("consigne.schema.tasks")]
