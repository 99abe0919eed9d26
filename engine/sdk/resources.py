"""What an app's lifespan has opened, such as pools and clients."""

from contextvars import ContextVar
from typing import Any

NO_LIFESPAN: Any = object()

opened: ContextVar[Any] = ContextVar("consigne_resources", default=NO_LIFESPAN)
"""Set while an engine starts. Its background loops, and so its agents and tools, inherit the value."""


def current() -> Any:
    if (resources := opened.get()) is NO_LIFESPAN:
        raise RuntimeError("This app has no resources. Open them in a function decorated with @app.lifespan.")
    return resources
