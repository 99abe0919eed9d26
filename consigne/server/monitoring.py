"""The endpoints `/metrics` and `/healthz`."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from consigne.engine import restore_hold
from consigne.models.db.database import DatabaseError, Unavailable
from consigne.server.service import Service

_HEALTH_SECONDS = 3


async def metrics(service: Service, request: Request) -> Response:
    return Response(await service.scrapers.scrape(request), media_type="text/plain; version=0.0.4")


async def health(service: Service, request: Request) -> Response:
    try:
        async with asyncio.timeout(_HEALTH_SECONDS):
            await service.engine.heartbeat.require_commit()
            held = {"restoreHold": True} if await restore_hold.current(service.engine.db) else {}
    except (DatabaseError, TimeoutError):
        raise Unavailable("The database is unavailable.") from None  # Anyone may ask, so no detail is given.
    if failing := service.engine.supervisor.failing:
        return JSONResponse({"status": "failing", "loops": sorted(failing), **held}, status_code=503)
    return JSONResponse({"status": "ok", **held})
