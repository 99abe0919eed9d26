"""Every setting. Each one is also a `CONSIGNE_` environment variable."""

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from consigne.engine.settings import EngineSettings
from consigne.resolvers.settings import QuerySettings


class Settings(BaseSettings, EngineSettings, QuerySettings):
    model_config = SettingsConfigDict(env_prefix="CONSIGNE_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    token: SecretStr | None = Field(None, description="The admin token. Default: one made at the first start.")
    model_price: str | None = Field(
        None, description="The assistant's cost per million input and output tokens, as 0.15,0.60. Default: list price."
    )
