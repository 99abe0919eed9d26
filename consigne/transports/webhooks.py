"""The webhook transport: one signed POST for each file, which is never held whole in memory."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from functools import partial
from os import PathLike
from typing import cast

from consigne.engine.background.delivery_sender import CurrentSend
from consigne.engine.sdk.current_call import current_call
from consigne.engine.sdk.definitions import TransportDefinition
from consigne.engine.sdk.files import File
from consigne.models import ids
from consigne.models.values import Effect
from consigne.transports.endpoint import Endpoint, envelope


def webhook(
    url: str,
    secret: str,
    *,
    name: str = "webhook",
    recipients: Sequence[str] = (),
    idempotent: bool = False,
    timeout: float = 30,
    ca_file: str | PathLike[str] | None = None,
) -> TransportDefinition:
    """Posts each file in base64, under a `webhook-id` that is the same for every send of one delivery.

    `idempotent` says that the receiver ignores an id that it has seen, so that a send in doubt may be tried again.
    A `to` that fits `recipients` is passed on in the message; it never changes the URL.
    """
    endpoint = Endpoint(url, secret, timeout=timeout, ca_file=ca_file)

    async def send(file: File, to: str | None) -> str:
        call = cast(CurrentSend, current_call())
        message_id = f"msg_{call.key}"
        status = await endpoint.post(message_id, partial(_body, file, to, call.file_stored_at))
        return f"{message_id}: HTTP {status}"

    return TransportDefinition(name, send, Effect.IDEMPOTENT if idempotent else Effect.EXTERNAL, recipients)


async def _body(file: File, to: str | None, at: datetime) -> AsyncIterator[bytes]:
    described = {
        "id": file.id,
        "name": file.name,
        "version": file.version,
        "mediaType": file.media_type,
        "size": file.size,
        "sha256": file.sha256,
        "base64": "",
    }
    without_content = envelope("file.delivered", at, {"taskId": ids.root_of(file.id), "to": to, "file": described})
    inside_last_string = without_content.rindex(b'"')
    yield without_content[:inside_last_string]
    rest = b""
    async for chunk in file:
        rest += chunk
        whole = len(rest) - len(rest) % 3  # Only groups of three bytes encode without padding.
        yield base64.b64encode(rest[:whole])
        rest = rest[whole:]
        await asyncio.sleep(0)  # A read from SQLite never yields to the event loop.
    yield base64.b64encode(rest) + without_content[inside_last_string:]
