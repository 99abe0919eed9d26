"""Ready-made transports."""

from consigne.engine.runtime.definitions import TransportDefinition
from consigne.settings import Settings


def configured(settings: Settings) -> list[TransportDefinition]:
    """The transports that the settings name."""
    return []
