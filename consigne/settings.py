"""Every setting. Each one is also a `CONSIGNE_` environment variable, which `.env` can hold."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from consigne import env_files
from consigne.engine.settings import EngineSettings
from consigne.notifications import NotificationSettings
from consigne.resolvers.settings import QuerySettings
from consigne.sign_in_settings import SignInSettings
from consigne.transports import remote_transports
from consigne.transports.settings import TransportSettings

_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")
"""For a Service named `consigne` or `consigne-smtp`, Kubernetes sets NAME_PORT to such an address in every pod."""


class Settings(BaseSettings, TransportSettings, EngineSettings, NotificationSettings, SignInSettings, QuerySettings):
    model_config = SettingsConfigDict(env_prefix=env_files.PREFIX, env_ignore_empty=True)
    reads_env_file: ClassVar[bool] = True

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    token: SecretStr | None = Field(None, description="The admin token. Default: one made at the first start.")
    model_price: str | None = Field(
        None, description="The assistant's cost per million input and output tokens, as 0.15,0.60. Default: list price."
    )
    origins: Annotated[tuple[str, ...], NoDecode] = Field(
        (), description="Other web origins that may call the API, separated by commas."
    )
    root_path: str = Field("", description="The path prefix under which a proxy publishes the server.")
    link_seconds: int = Field(900, gt=0, description="How long a download link works, at most.")
    mcp_wait_seconds: float = Field(25, ge=0, description="How long an MCP tool call waits before it gives a task id.")
    max_body_bytes: int = Field(8 << 20, gt=0, description="A GraphQL request's body.")
    max_socket_message_bytes: int = Field(8 << 20, gt=0, description="A message that a client sends on a socket.")
    max_socket_subscriptions: int = Field(1000, gt=0, description="Subscriptions open on one socket.")
    max_json_depth: int = Field(100, gt=0, le=200, description="Nesting of the JSON in a request.")
    log_format: Literal["text", "json"] = Field("text", description="How the log is written: text or json.")

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], init_settings: Any, env_settings: Any, **unused: Any
    ) -> tuple[Any, ...]:
        """A keyword wins over the environment, and the environment over `.env`."""
        in_file = env_files.local() if cls.reads_env_file else {}
        env_settings.env_vars = {
            name.lower(): value
            for name, value in (*in_file.items(), *env_settings.env_vars.items())
            if value
            and name.upper().startswith(env_files.PREFIX)
            and not (name.endswith("_port") and _SERVICE_LINK.match(value))
        }
        # Looking up every setting takes a quarter of the time that a `TestEngine` needs to start.
        return (init_settings, env_settings) if env_settings.env_vars else (init_settings,)

    @field_validator("origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, origins: str | Iterable[str]) -> tuple[str, ...]:
        """Takes a list, or a text that lists them. `HTTPS://Example.com:443/` becomes `https://example.com`."""
        listed = re.findall(r"""[^\s,"'\[\]]+(?:\[[\w:]+\][:\d]*)?""", origins) if isinstance(origins, str) else origins
        cleaned = [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", o.lower().rstrip("/")) for o in listed]
        for origin in cleaned:
            if not re.fullmatch(r"\*|[\w+-]+://[^/*]+", origin):
                raise ValueError(f"an origin is a scheme and a host, such as https://app.example.com; got {origin}")
        return tuple(cleaned)

    @field_validator("root_path")
    @classmethod
    def _with_one_leading_slash(cls, path: str) -> str:
        return f"/{path.strip('/ ')}".rstrip("/")

    @model_validator(mode="after")
    def _with_transports_that_can_work(self) -> Self:
        remote_transports(self)  # Building them checks their settings.
        return self
