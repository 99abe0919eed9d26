"""The settings of the ready-made transports."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, SecretStr

from consigne.engine.settings import EngineSettings

Tls = Literal["starttls", "implicit", "none"]


class TransportSettings(EngineSettings):
    model_config = ConfigDict(hide_input_in_errors=True)

    outbox: Path | None = Field(
        None, description="The `outbox` transport's folder. Default: beside the SQLite file, or in ./.consigne/."
    )
    webhook_url: SecretStr | None = Field(None, description="Sets up the `webhook` transport, which posts here.")
    webhook_secret: SecretStr | None = Field(None, description="The key that signs its messages: whsec_ and base64.")
    webhook_idempotent: bool = Field(False, description="The receiver ignores a webhook-id that it has seen: retry.")
    smtp_host: str | None = Field(None, description="Sets up the `email` transport, which sends through this server.")
    smtp_port: int | None = Field(None, gt=0, le=65535, description="Default: 587, 465 or 25, by `smtp_tls`.")
    smtp_tls: Tls | None = Field(None, description="starttls, implicit or none. Default: starttls; implicit on 465.")
    smtp_ca_file: Path | None = Field(None, description="Certificates to trust in place of the system's.")
    smtp_username: str | None = Field(None, description="The name under which to log in to the mail server.")
    smtp_password: SecretStr | None = Field(None, description="Its password.")
    smtp_sender: str | None = Field(None, description="The From address, with or without a name.")
    smtp_recipients: str | None = Field(
        None, description="The addresses that clients may name, separated by commas: ana@example.org, *@example.com."
    )
