"""The example's back end: an agent, Consigne under /agents, the page, and tokens for its visitor."""

import asyncio
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from consigne import App, Context, Effect, Role, current_call

HERE = Path(__file__).parent
app = App()


@app.tool(effect=Effect.READ)
async def write_slowly(text: str) -> str:
    """Stands in for a model."""
    for word in text.split():
        await current_call().stream(f"{word} ")
        await asyncio.sleep(0.3)
    return text


@app.agent(callers=[Role.REQUESTER])
async def assistant(ctx: Context) -> str:
    times = await ctx.ask("How many times shall I say that?", choices=["1", "20"])
    return await ctx.call(write_slowly, " ".join([ctx.request] * int(times)))


async def token(request: Request) -> PlainTextResponse:
    """In your own back end, find out who is signed in, and use their id as the subject."""
    minted = await agents.service.engine.create_token("visitor", Role.REQUESTER, expires_in=900)
    return PlainTextResponse(minted.token)


agents = app.asgi()
site = Starlette(
    routes=[
        Mount("/agents", agents),
        Mount("/dist", StaticFiles(directory=HERE / "dist")),
        Route("/token", token, methods=["POST"]),
        Route("/", lambda request: FileResponse(HERE / "index.html")),
    ],
    lifespan=agents.lifespan,
)
