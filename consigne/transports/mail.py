"""The e-mail transport: one message to one recipient, with the file attached."""

import asyncio
import re
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from os import PathLike

import aiosmtplib

from consigne.engine.errors import EffectUnknown, Rejected
from consigne.engine.sdk.current_call import current_call
from consigne.engine.sdk.definitions import TransportDefinition
from consigne.engine.sdk.files import File
from consigne.transports.certificates import is_untrusted
from consigne.transports.settings import Tls

_PORTS: dict[Tls, int] = {"starttls": 587, "implicit": 465, "none": 25}
# Quotes, % and ! are left out: with them, an address at an allowed domain can ask to be relayed to another domain.
_ATOM = r"[\w#$&'*+/=^`{|}~-]+"
_ADDRESS = re.compile(rf"({_ATOM}(?:\.{_ATOM})*)@([\w-]+(?:\.[\w-]+)*)")
# Line breaks and other controls, path separators, direction overrides, and the start of an encoded word.
_UNFIT_FOR_HEADER = re.compile(r"[\x00-\x1f\x7f-\x9f/\\\u2028-\u202e\u2066-\u2069]|=(?=\?)")
_QUIT_SECONDS = 2
_RETRY_SECONDS = 60
"""A server that greylists holds a new sender off for a minute or more."""


def email(
    host: str,
    *,
    sender: str,
    recipients: Sequence[str],
    name: str = "email",
    port: int | None = None,
    tls: Tls | None = None,
    ca_file: str | PathLike[str] | None = None,
    username: str | None = None,
    password: str | None = None,
    timeout: float = 60,
) -> TransportDefinition:
    """Sends over verified TLS unless `tls="none"`, under a Message-ID that is the same for every send of one delivery.

    `recipients` are the addresses that clients may name: `ana@example.org`, `*@example.com`, or `*` for any.
    """
    tls = tls or ("implicit" if port == _PORTS["implicit"] else "starttls")
    if tls not in _PORTS:
        raise ValueError(f"An e-mail transport's tls is one of {', '.join(_PORTS)}; got {tls!r}.")
    if password is not None and username is None:
        raise ValueError("An e-mail transport has a password but no user name.")
    if (author := _address(*parseaddr(sender))) is None:
        raise ValueError(f"An e-mail transport's sender looks like reports@example.com; got {sender!r}.")
    patterns = [_pattern(each) for each in ([recipients] if isinstance(recipients, str) else recipients)]
    if not patterns:
        raise ValueError("An e-mail transport needs at least one recipient that it accepts.")
    try:
        context = None if tls == "none" else ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ValueError(f"The certificates in {ca_file} cannot be loaded: {error}.") from None

    async def send(file: File, to: str | None) -> str:
        if (recipient := _address("", to or "")) is None:
            raise Rejected(f"{to!r} is not a plain e-mail address, such as ana@example.com.")
        message_id = f"<{current_call().key}@{author.domain}>"
        client = aiosmtplib.SMTP(
            hostname=host.strip(),
            port=port or _PORTS[tls],
            use_tls=tls == "implicit",
            start_tls=tls == "starttls",
            tls_context=context,
            username=username,
            password=password,
            timeout=timeout,
        )
        with closing(client):
            await _open_envelope(client, author, recipient, file)
            message = await asyncio.to_thread(_compose, author, recipient, message_id, file, await file.read())
            return f"{message_id}: {await _send_data(client, message)}"

    return TransportDefinition(name, send, recipients=patterns, needs_recipient=True)


def _address(name: str, given: str) -> Address | None:
    match = _ADDRESS.fullmatch(given)
    return Address(name, *match.groups()) if match else None


def _pattern(given: str) -> str:
    """A bare domain stands for every address there."""
    given = given.strip()
    return given if given == "*" or given.find("@") > 0 else f"*@{given.removeprefix('@')}"


def _is_international(*addresses: Address) -> bool:
    return not all(address.addr_spec.isascii() for address in addresses)


def _compose(author: Address, recipient: Address, message_id: str, file: File, content: bytes) -> bytes:
    message = EmailMessage(policy.SMTP.clone(utf8=_is_international(author, recipient), cte_type="7bit"))
    name = _UNFIT_FOR_HEADER.sub("_", file.name)
    message["From"], message["To"], message["Subject"] = author, recipient, name
    message["Date"], message["Message-ID"], message["Auto-Submitted"] = formatdate(), message_id, "auto-generated"
    message.set_content(f"Attached: {name}\n")
    declared = message.policy.header_factory("Content-Type", file.media_type)  # type: ignore[attr-defined]
    # MIME forbids base64 for these two types, and only base64 keeps the bytes unchanged.
    opaque = declared.maintype in ("message", "multipart")
    maintype, subtype = ("application", "octet-stream") if opaque else (declared.maintype, declared.subtype)
    charset = {"charset": _UNFIT_FOR_HEADER.sub("_", given)} if (given := declared.params.get("charset")) else {}
    message.add_attachment(content, maintype, subtype, filename=name, params=charset)
    return message.as_bytes()


async def _open_envelope(client: aiosmtplib.SMTP, author: Address, recipient: Address, file: File) -> None:
    """Connects, and sends MAIL FROM and RCPT TO. Any failure here means that no message was sent."""
    international = _is_international(author, recipient)
    try:
        await client.connect()
        if client.is_ehlo_or_helo_needed:
            with suppress(aiosmtplib.SMTPHeloError):  # For a server that lacks EHLO, `mail` falls back on HELO.
                await client.ehlo()
        largest = client.esmtp_extensions.get("size", "")
        if largest.isdecimal() and 0 < int(largest) < file.size * 4 // 3:
            raise Rejected(f"In base64, the file is over the mail server's limit of {int(largest):,} bytes.")
        if international and not client.supports_extension("smtputf8"):
            raise Rejected("The mail server takes no addresses with accents: it lacks SMTPUTF8.")
        await client.mail(author.addr_spec, options=["SMTPUTF8"] if international else [], encoding="utf-8")
        await client.rcpt(recipient.addr_spec, encoding="utf-8")
    except (aiosmtplib.SMTPException, OSError, ValueError) as error:
        raise Rejected(f"The mail server took no message: {_cause(error)}", _retry_after(error)) from None


async def _send_data(client: aiosmtplib.SMTP, message: bytes) -> str:
    try:
        reply = await client.data(message)
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPDataError) and 400 <= error.code < 600:
            raise Rejected(f"The mail server refused the message: {_cause(error)}", _retry_after(error)) from None
        raise EffectUnknown(f"the mail server did not confirm the message ({_cause(error)})") from None
    with suppress(aiosmtplib.SMTPException, OSError):  # The message is accepted, however the session ends.
        await client.quit(timeout=_QUIT_SECONDS)
    return f"{reply.code} {reply.message}"


def _retry_after(error: Exception) -> float | None:
    """A 4xx reply asks for a later try, and a server that is away may come back. Anything else would happen again."""
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return _RETRY_SECONDS if 400 <= error.code < 500 else None
    return 0 if isinstance(error, OSError) and not is_untrusted(error) else None


def _cause(error: Exception) -> str:
    return f"{error.code} {error.message}" if isinstance(error, aiosmtplib.SMTPResponseException) else str(error)
