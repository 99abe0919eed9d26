"""Posts messages that are signed to the Standard Webhooks specification, and judges the replies."""

import base64
import hmac
import json
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from os import PathLike
from typing import Any

import httpx

from consigne.engine.errors import Rejected
from consigne.engine.receiver_errors import Gone, Unconfirmed
from consigne.transports.certificates import is_untrusted

Body = Callable[[], AsyncIterator[bytes]]
"""Produces a message's body piece by piece. Every call must give the same bytes."""

_SHORTEST_KEY = 16
# Not 302 or 303, which many servers send after acting on a POST. Not 409, which can mean that they already had it.
_NOT_ACTED_ON = {301, 307, 308, *range(400, 499)} - {409}
_WORTH_ANOTHER_TRY = {408, 425, 429}
_LONGEST_RETRY_AFTER = 86_400

_posting: ContextVar[bool] = ContextVar("consigne_posting", default=False)
# httpx logs each request's URL, and a webhook's URL is often a credential.
logging.getLogger("httpx").addFilter(lambda record: not _posting.get())


def envelope(kind: str, at: datetime, data: dict[str, Any]) -> bytes:
    """`at` is when the event happened, so every try of one message has the same body."""
    return json.dumps({"type": kind, "timestamp": at.isoformat(), "data": data}).encode()


class Endpoint:
    """A receiver of signed messages. Neither its URL nor its secret appears in an error or a log."""

    def __init__(self, url: str, secret: str, *, timeout: float = 30, ca_file: str | PathLike[str] | None = None):
        self._url, self._key, self._timeout = _checked_url(url), _key(secret), timeout
        self._tls = ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()

    async def notify(self, message_id: str, at: datetime, kind: str, data: dict[str, Any]) -> int:
        async def body() -> AsyncIterator[bytes]:
            yield envelope(kind, at, data)

        return await self.post(message_id, body)

    async def post(self, message_id: str, body: Body) -> int:
        """Posts once, following no redirect, and returns the 2xx status.

        Raises `Rejected` if the receiver surely did not act on it, with `retry_after` if another try may succeed,
        and `Unconfirmed`, which is an `EffectUnknown`, if it may have.
        """
        headers = await self._headers(message_id, body)
        token = _posting.set(True)
        try:
            # Each POST opens a new connection. If it reused one that the server had closed while idle, we could not
            # tell whether the message arrived.
            async with (
                httpx.AsyncClient(verify=self._tls, timeout=self._timeout, follow_redirects=False) as client,
                client.stream("POST", self._url, content=body(), headers=headers) as response,
            ):
                status, pause = response.status_code, _retry_after(response.headers)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            retry_after = None if is_untrusted(error) else 0
            raise Rejected(f"The receiver cannot be reached: {_cause(error)}.", retry_after) from None
        except httpx.HTTPError as error:
            raise Unconfirmed(f"the receiver did not answer ({_cause(error)})") from None
        finally:
            _posting.reset(token)
        if not httpx.codes.is_success(status):
            raise _failure(status, pause)
        return status

    async def _headers(self, message_id: str, body: Body) -> dict[str, str]:
        """The signature goes ahead of the body, so the body is produced twice and never held whole."""
        now, size = str(int(time.time())), 0
        signature = hmac.new(self._key, f"{message_id}.{now}.".encode(), "sha256")
        async for piece in body():
            signature.update(piece)
            size += len(piece)
        return {
            "content-type": "application/json",
            "content-length": str(size),
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature.digest()).decode()}",
        }


def _failure(status: int, pause: float | None) -> Exception:
    answer = f"The receiver answered HTTP {status}."
    if status == httpx.codes.GONE:
        return Gone(answer)
    # A proxy also answers 503 when it loses a request half-way. Only Retry-After asks for the message again.
    if status in _WORTH_ANOTHER_TRY or (status == httpx.codes.SERVICE_UNAVAILABLE and pause is not None):
        return Rejected(answer, pause or 0)
    if status in _NOT_ACTED_ON:
        return Rejected(f"{answer} Redirects are not followed." if httpx.codes.is_redirect(status) else answer)
    unknown = Unconfirmed(f"the receiver answered HTTP {status}")
    unknown.retry_after = pause or 0
    return unknown


def _retry_after(headers: httpx.Headers) -> float | None:
    """In seconds. A date is read against the receiver's own clock, if the reply tells it."""
    given = headers.get("retry-after", "").strip()
    if given.replace(".", "", 1).isdecimal():
        seconds = float(given)
    elif (until := _moment(given)) is not None:
        seconds = until - (_moment(headers.get("date", "")) or time.time())
    else:
        return None
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


def _moment(http_date: str) -> float | None:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(http_date)) else None
    except (ValueError, OverflowError):
        return None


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
