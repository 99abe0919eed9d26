"""Ready-made transports: `folders.folder`, `webhooks.webhook` and `mail.email`.

Every start imports this, so the modules that need an HTTP or SMTP client are imported only once they are configured.
"""

import re
from pathlib import Path

from pydantic import SecretStr

from consigne.engine.sdk.definitions import TransportDefinition
from consigne.models.db.opening import sqlite_path
from consigne.transports.folders import folder
from consigne.transports.settings import TransportSettings


def configured_transports(settings: TransportSettings) -> list[TransportDefinition]:
    """The outbox, and the transports that the settings name."""
    home = sqlite_file.parent if (sqlite_file := sqlite_path(settings.db)) else Path(".consigne")
    return [folder(settings.outbox or home / "outbox", name="outbox"), *remote_transports(settings)]


def remote_transports(settings: TransportSettings) -> list[TransportDefinition]:
    """The webhook and e-mail transports, if set up. A wrong setting raises `ValueError`, with no secret in it."""
    transports = []
    if settings.webhook_url or settings.webhook_secret:
        from consigne.transports.webhooks import webhook

        url, secret = _required(settings, "webhook_url"), _required(settings, "webhook_secret")
        transports.append(webhook(url, secret, idempotent=settings.webhook_idempotent))
    if settings.smtp_host or settings.smtp_sender or settings.smtp_recipients:
        from consigne.transports.mail import email

        transport = email(
            _required(settings, "smtp_host"),
            sender=_required(settings, "smtp_sender"),
            recipients=re.findall(r"""[^\s,;"\[\]]+""", _required(settings, "smtp_recipients")),
            port=settings.smtp_port,
            tls=settings.smtp_tls,
            ca_file=settings.smtp_ca_file,
            username=settings.smtp_username,
            password=settings.smtp_password.get_secret_value() if settings.smtp_password else None,
        )
        transports.append(transport)
    return transports


def _required(settings: TransportSettings, name: str) -> str:
    value: SecretStr | str | None = getattr(settings, name)
    if not value:
        raise ValueError(f"A transport is only half set up: CONSIGNE_{name.upper()} is missing.")
    return value.get_secret_value() if isinstance(value, SecretStr) else value
