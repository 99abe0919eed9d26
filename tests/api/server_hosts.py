"""Applications that mount the server. uvicorn runs them, with CONSIGNE_ variables for their settings."""

from starlette.applications import Starlette
from starlette.routing import Mount

from tests.api.server_agents import app

alone = app.asgi()
with_lifespan = Starlette(routes=[Mount("/agents", alone)], lifespan=alone.lifespan)
without_lifespan = Starlette(routes=[Mount("/agents", alone)])
