"""The API of an engine in this process. It opens no port, and leaves the database's tokens as they are."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from consigne.app import App
from consigne.cli.api import Api, Json, data_of
from consigne.cli.exits import CommandError
from consigne.engine.auth.download_links import Links
from consigne.engine.auth.tokens import Access, Tokens
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.errors import Refusal
from consigne.engine.live.subscriptions import Watch
from consigne.engine.rules.tokens import Grant
from consigne.engine.service import Engine
from consigne.models import File
from consigne.models.db.database import DatabaseError
from consigne.resolvers import streaming
from consigne.resolvers.replies import Failed
from consigne.settings import Settings


class Embedded(Api):
    def __init__(self, engine: Engine, api: streaming.Api, access: Access) -> None:
        self._engine = engine
        self._api = api
        self._access = access

    @classmethod
    @asynccontextmanager
    async def start(cls, app: App, settings: Settings, *, work: bool) -> AsyncIterator["Embedded"]:
        try:
            async with app.running(settings, work=work) as engine:
                # Whoever can open the database is its admin already, so no token is enrolled.
                tokens = Tokens(
                    engine.store, await Links.open(engine.store, settings.link_seconds), admin_hash="0" * 64
                )
                watch = Watch(engine.store)
                for name, loop in watch.loops().items():
                    engine.supervisor.start(name, loop)
                yield cls(engine, streaming.Api(engine, settings, watch), Access(tokens, Grant(ADMIN, (), None)))
        except DatabaseError as error:
            raise CommandError(str(error)) from error

    async def query(self, document: str, **variables: Any) -> Json:
        try:
            result = await self._prepare(document, variables).execute()
        except Failed as failed:
            result = failed.result
        return data_of(json.loads(result))

    async def subscribe(self, document: str, receive: Callable[[Json], None], **variables: Any) -> None:
        async def tell(results: Sequence[str]) -> None:
            for result in results:
                receive(data_of(json.loads(result)))

        try:
            await self._prepare(document, variables).stream(tell)
        except Failed as failed:
            await tell([failed.result])

    async def upload(self, chunks: AsyncIterator[bytes]) -> str:
        try:
            return await self._engine.upload(chunks)
        except Refusal as refusal:
            raise CommandError(refusal.message) from refusal

    async def download(self, file: Json) -> AsyncIterator[bytes]:
        if row := await self._engine.db.get(File, file["id"]):
            async for chunk in self._engine.stream_file(row):
                yield chunk

    def _prepare(self, document: str, variables: Json) -> streaming.Operation:
        return self._api.prepare(streaming.GraphQLRequest(document, variables, None), self._access)
