"""Applications that serve the ASGI app. uvicorn runs them, with CONSIGNE_ variables for their settings."""

from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.agents import app
from tests.support.pages import blocks

alone = app.asgi()
without_lifespan = Starlette(routes=[Mount("/agents", alone)])
exec(blocks("http.md", "python")[0])  # Defines `site`, which hands the lifespan over.
