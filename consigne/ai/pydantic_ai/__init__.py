"""The adapter for Pydantic AI. It needs the extra `ai`."""

try:
    import pydantic_ai
except ModuleNotFoundError as missing:
    raise ImportError(
        'Pydantic AI agents need the extra `ai`. In the folder of Consigne\'s source, run: pip install ".[ai]"'
    ) from missing

# The banner of a first run would land in the server's log, and it starts a version check online.
pydantic_ai.BANNER_ENABLED = False
