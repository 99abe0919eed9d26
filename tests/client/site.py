"""Serves the built React example from the current folder, with the tests' agents in place of its own."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from tests.client.agents import app

agents = app.asgi()
site = Starlette(
    routes=[Mount("/agents", agents), Mount("/", StaticFiles(directory=".", html=True))], lifespan=agents.lifespan
)
