"""What a model call was asked."""

from types import SimpleNamespace

import strawberry

from consigne import models
from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission
from consigne.models import ids
from consigne.schema.context import Info, loaders, ready
from consigne.schema.fields import plain


@strawberry.type(description="A message that a model call added to its conversation.")
class PromptMessage:
    role: str = plain("One of system, user, assistant and tool.")
    text: str = plain("What it said. A very long text is cut short.")
    tool: str | None = plain("The tool whose call or result it is.")


async def prompt_of(info: Info, call: models.Entry) -> list[SimpleNamespace] | None:
    if not loaders(info).viewer.may(Permission.READ_INTERNALS):
        return None
    prompt = await ready(loaders(info).one(models.Prompt, ids.twin(models.Prompt.KIND, call.id)))
    return None if prompt is None else [SimpleNamespace(**message) for message in encoding.loads(prompt.messages)]
