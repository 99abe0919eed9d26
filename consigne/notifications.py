"""Where notifications go: the operator's signed webhook, if the settings name one."""

from consigne.engine.runtime.notifier import Notify
from consigne.settings import Settings


def sender(settings: Settings) -> Notify | None:
    """Raises `ValueError`, with no secret in it, if the webhook is wrongly set up."""
    if not (settings.notify_url or settings.notify_secret):
        return None
    if not (settings.notify_url and settings.notify_secret):
        raise ValueError("Notifications need both CONSIGNE_NOTIFY_URL and CONSIGNE_NOTIFY_SECRET.")
    from consigne.transports.webhooks import Endpoint  # Other starts are spared an HTTP client.

    return Endpoint(settings.notify_url.get_secret_value(), settings.notify_secret.get_secret_value()).post
