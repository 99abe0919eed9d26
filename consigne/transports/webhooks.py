"""Webhooks, signed to the Standard Webhooks specification."""

import asyncio
import base64
import json
import logging
import ssl
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from os import PathLike
from typing import Any

import httpx
from standardwebhooks.webhooks import Webhook

from consigne.engine.errors import EffectUnknown, Rejected
from consigne.engine.sdk.current_call import current_call
from consigne.engine.sdk.definitions import TransportDefinition
from consigne.engine.sdk.files import File
from consigne.models import ids
from consigne.models.values import Effect

_SHORTEST_KEY = 16
# 302 and 303 are how many servers answer a POST that they have acted on, and 409 one that they had already.
_NOT_ACTED_ON = {301, 307, 308, *range(400, 499)} - {409}
_WORTH_ANOTHER_TRY = {408, 425, 429}

_posting: ContextVar[bool] = ContextVar("consigne_posting", default=False)
# httpx logs each request's URL, and a webhook's URL is often a credential.
logging.getLogger("httpx").addFilter(lambda record: not _posting.get())


class Endpoint:
    """A receiver of signed messages. Neither its URL nor its secret appears in an error or a log."""

    def __init__(self, url: str, secret: str, *, timeout: float = 30, ca_file: str | PathLike[str] | None = None):
        self._url, self._signer, self._timeout = _checked_url(url), Webhook(_key(secret)), timeout
        self._tls = ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()

    async def post(self, message_id: str, kind: str, data: dict[str, Any]) -> int:
        """Posts `{type, timestamp, data}` once, following no redirect, and returns the 2xx status.

        Raises `Rejected` if the receiver surely did not act on it, with `retry_after` if another try may succeed,
        and `EffectUnknown` if it may have.
        """
        body, headers = await asyncio.to_thread(self._signed, message_id, kind, data)
        token = _posting.set(True)
        try:
            # A connection of its own: one that the server closed while idle would turn a sure failure into a doubt.
            async with (
                httpx.AsyncClient(verify=self._tls, timeout=self._timeout, follow_redirects=False) as client,
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                status, pause = response.status_code, response.headers.get("retry-after", "")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Rejected(f"The receiver cannot be reached: {_cause(error)}.", retry_after=1) from None
        except httpx.HTTPError as error:
            raise EffectUnknown(f"the receiver did not answer ({_cause(error)})") from None
        finally:
            _posting.reset(token)
        if httpx.codes.is_success(status):
            return status
        if status not in _NOT_ACTED_ON:
            raise EffectUnknown(f"the receiver answered HTTP {status}")
        retry_after = (float(pause) if pause.isdecimal() else 1) if status in _WORTH_ANOTHER_TRY else None
        note = " Redirects are not followed." if httpx.codes.is_redirect(status) else ""
        raise Rejected(f"The receiver answered HTTP {status}.{note}", retry_after)

    def _signed(self, message_id: str, kind: str, data: dict[str, Any]) -> tuple[bytes, dict[str, str]]:
        now = datetime.now(UTC)
        body = json.dumps({"type": kind, "timestamp": now.isoformat(), "data": data}).encode()
        return body, {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }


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
        message_id = f"msg_{current_call().key}"
        described = {
            "id": file.id,
            "name": file.name,
            "version": file.version,
            "mediaType": file.media_type,
            "size": file.size,
            "sha256": file.sha256,
            "base64": base64.b64encode(await file.read()).decode(),
        }
        data = {"taskId": ids.root_of(file.id), "to": to, "file": described}
        return f"{message_id}: HTTP {await endpoint.post(message_id, 'file.delivered', data)}"

    return TransportDefinition(name, send, Effect.IDEMPOTENT if idempotent else Effect.EXTERNAL, recipients)


def _checked_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise ValueError("A webhook's URL looks like https://example.com/hook.")
    return parsed


def _key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise ValueError(
            f"A webhook's secret is whsec_ and at least {_SHORTEST_KEY} bytes in base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


def _cause(error: httpx.HTTPError) -> str:
    return str(error).rstrip(".") or type(error).__name__
