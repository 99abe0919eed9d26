"""What the terminal needs of Consigne: its public GraphQL API, on a server or in this process."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urljoin

from consigne.cli.exits import CommandError

Json = dict[str, Any]


class Unreachable(CommandError):
    """The server did not answer; it may later."""


class Refused(CommandError):
    """A mutation changed nothing."""

    def __init__(self, errors: list[Json]) -> None:
        super().__init__(" ".join(error["message"] for error in errors))
        self.code: str = errors[0]["code"]


class Outage:
    """Paces the tries to reach a server that has gone away, and gives up after five minutes."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._since: float | None = None

    async def endure(self, error: Unreachable) -> None:
        if self._since is None:
            self._since = time.monotonic()
            self._tell(f"{error} Trying again.")
        elapsed = time.monotonic() - self._since
        if elapsed > 300:
            raise error
        await asyncio.sleep(min(0.1 + elapsed / 4, 5))

    def end(self) -> None:
        self._since = None


class Api(ABC):
    url: str | None = None
    """The server's. None if the engine is in this process, and so lives only as long as the command."""

    @abstractmethod
    async def query(self, document: str, **variables: Any) -> Json: ...

    @abstractmethod
    async def subscribe(self, document: str, receive: Callable[[Json], None], **variables: Any) -> None:
        """Hands over each result, and returns once the subscription completes."""

    @abstractmethod
    async def upload(self, chunks: AsyncIterator[bytes]) -> str: ...

    @abstractmethod
    def download(self, file: Json) -> AsyncIterator[bytes]: ...

    def link(self, file: Json) -> str | None:
        """Where a browser can download the file, for a few minutes."""
        return self.url and urljoin(self.url, file["url"])

    async def mutate(self, document: str, tell: Callable[[str], None], **variables: Any) -> Json:
        """The payload of a mutation that is safe to repeat: it is sent again after an outage. Raises `Refused`."""
        outage = Outage(tell)
        while True:
            try:
                (payload,) = (await self.query(document, **variables)).values()
            except Unreachable as error:
                await outage.endure(error)
                continue
            if payload["userErrors"]:
                raise Refused(payload["userErrors"])
            return dict(payload)


def data_of(reply: Json) -> Json:
    if not (errors := reply.get("errors")):
        return dict(reply["data"])
    passing = errors[0].get("extensions", {}).get("code") == "UNAVAILABLE"
    raise (Unreachable if passing else CommandError)(errors[0]["message"])
