"""What the model is told of its task."""

import json
from collections.abc import Sequence

from pydantic_core import to_jsonable_python

from consigne import Context, File
from consigne.engine.sdk.task_input import context_and_contract


def briefing(ctx: Context, prompt: object) -> str:
    """The task's origin and contract, word for word, without what `prompt` already says. Amendments never change it."""
    contract = ctx.contract
    added = {file for amendment in ctx.amendments for file in amendment.files}
    previous = ctx.previous_outcome
    return _sections(
        {
            "The request that this work serves": None if prompt == ctx.request else ctx.request,
            "The messages that led to the request": "\n\n".join(f"{m.author}: {m.text}" for m in ctx.messages),
            "Input": _json(ctx.input),
            "Input files": _names([file for file in ctx.inputs if file not in added]),
            "The context and the contract": "\n\n".join(context_and_contract(ctx.context, contract)),
            "A person will be asked to approve": ", ".join(kind.lower() for kind in contract.approvals),
            "The outcome's files will be sent by": ", ".join(
                f"{each.transport} to {each.to}" if each.to else each.transport for each in contract.deliver_to
            ),
            "The outcome of the previous cycle": previous.summary if previous else None,
            "The data of the previous cycle": _json(previous.data) if previous else None,
        }
    )


def amendment_notice(text: str, files: Sequence[File]) -> str:
    return _sections({"The request is amended": text, "Added files": _names(files)})


def _sections(texts: dict[str, str | None]) -> str:
    return "\n\n".join(f"## {title}\n{text}" for title, text in texts.items() if text)


def _names(files: Sequence[File]) -> str:
    return "\n".join(f"- {file.name}" for file in files)


def _json(value: object) -> str | None:
    return None if value is None else json.dumps(to_jsonable_python(value), ensure_ascii=False)
