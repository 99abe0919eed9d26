"""Applications that serve the ASGI app. uvicorn runs them, with CONSIGNE_ variables for their settings."""

from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.agents import app, examples

alone = app.asgi()
without_lifespan = Starlette(routes=[Mount("/agents", alone)])
exec(examples("http.md", "python")[0])  # Defines `site`, which hands the lifespan over.
