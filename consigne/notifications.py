"""Where notifications go: the operator's signed webhook, if the settings name one."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from consigne.engine.background.notifier import Notify


class NotificationSettings(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    notify_url: SecretStr | None = Field(None, description="Gets a POST when a wait needs a person or a task ends.")
    notify_secret: SecretStr | None = Field(None, description="Signs those POSTs, as Standard Webhooks specifies.")

    @model_validator(mode="after")
    def _can_notify(self) -> Self:
        sender(self)  # Building it checks its settings.
        return self


def sender(settings: NotificationSettings) -> Notify | None:
    """What posts a notification, if set up. A wrong setting raises `ValueError`, with no secret in it."""
    if not (settings.notify_url or settings.notify_secret):
        return None
    if not (settings.notify_url and settings.notify_secret):
        raise ValueError("Notifications need both CONSIGNE_NOTIFY_URL and CONSIGNE_NOTIFY_SECRET.")
    from consigne.transports.endpoint import Endpoint  # Imported late, since an HTTP client slows the start.

    try:
        return Endpoint(settings.notify_url.get_secret_value(), settings.notify_secret.get_secret_value()).notify
    except ValueError as error:
        raise ValueError(f"Check CONSIGNE_NOTIFY_URL and CONSIGNE_NOTIFY_SECRET. {error}") from None
