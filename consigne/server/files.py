"""Uploads and downloads, streamed."""

import asyncio
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from consigne.engine.auth import download_links
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input import media_types, validation
from consigne.models import File
from consigne.server import parsing
from consigne.server.service import Service


async def upload(service: Service, request: Request) -> Response:
    caller = await service.authenticate(request)
    media_type = request.headers.get("content-type", "")
    if media_type.lower().startswith("multipart/form-data"):
        raise parsing.malformed("Send the file itself as the body, not a form: with curl, `--data-binary @FILE`.")
    chunks = parsing.body_of(request, "the file", "max_file_bytes", service.settings.max_file_bytes)
    upload_id = await service.engine.upload(chunks, media_type, viewer=caller.viewer)
    return JSONResponse({"uploadId": upload_id})


async def download(service: Service, request: Request) -> Response:
    signed = request.path_params["signed"]
    user = await service.sign_in.session_user(request) if download_links.needs_session(signed) else None
    file_id = await service.tokens.linked_file(signed, user)
    if file_id is None or (file := await service.engine.db.get(File, file_id)) is None:
        raise Refusal(ErrorCode.NOT_FOUND, "The link is not valid, or no longer works. Ask for the file's `url` again.")
    media_type = file.media_type.strip()
    plain_name = re.sub(r"[^\w .()+-]", "_", file.name, flags=re.ASCII)
    headers = {
        "content-type": media_type if validation.is_media_type(media_type) else media_types.UNKNOWN,
        "content-length": str(file.size),
        "content-disposition": f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{quote(file.name, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
        "x-content-type-options": "nosniff",
        "cache-control": "private, no-store",
    }
    if request.method == "HEAD":
        return Response(headers=headers)
    return StreamingResponse(_yielding_to_the_loop(service.engine.stream_file(file)), headers=headers)


async def _yielding_to_the_loop(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        yield chunk
        await asyncio.sleep(0)  # With SQLite and a quick client, nothing else in a download lets other work run.
