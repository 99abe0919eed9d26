"""Checks tokens, and ends a token's streams when it expires or is revoked. Only the tokens' hashes are stored."""

import asyncio
import hmac
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from consigne.engine.auth import issued_tokens
from consigne.engine.auth.download_links import Links
from consigne.engine.auth.viewer import ADMIN, Viewer
from consigne.engine.clock import micros_of
from consigne.engine.rules import tokens
from consigne.engine.rules.tokens import Grant
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import TOKENS, Store
from consigne.models import Token
from consigne.models.db.database import DatabaseError

_CACHED_GRANTS = 10_000
_RECHECK_SECONDS = 2.0
"""The longest time for which a revoked token still works, if the notice from another server is lost."""
_KEPT_EXPIRED = timedelta(days=1)
_ERASE_EVERY_SECONDS = 3600
_EXPIRED = "The token has expired."
_REVOKED = "The token was revoked."


class Unauthenticated(Exception):
    """There is no valid token. The message says why, and never holds the token."""


class Tokens:
    """Authenticates for one process. A token minted or revoked on any server counts on all of them."""

    def __init__(self, store: Store, links: Links, admin_hash: str) -> None:
        self.store = store
        self.links = links
        self._admin_hash = admin_hash
        self._admin = Grant(ADMIN, (tokens.id_of(admin_hash),), None)
        self._cache: dict[str, Grant] = {}
        """The grants that were found valid since the last recheck, by their token's hash."""
        self._open_streams: dict[Callable[[str], None], Grant] = {}
        """The grant of each open stream, by the function that ends the stream."""
        self._recheck_now = asyncio.Event()
        store.on_commit(self._on_commit, Token)
        store.notice_listeners.append(self._on_notices)

    @classmethod
    async def open(
        cls, store: Store, admin_token: str, *, revoke_earlier: bool = True, link_seconds: int = 900
    ) -> "Tokens":
        """Makes every server accept the admin token. `revoke_earlier` revokes all the admin tokens before it."""
        admin_hash = issued_tokens.hash_of(admin_token)
        earlier = await store.db.select(Token, expires_at=None, revoked_at=None) if revoke_earlier else []
        await store.write(None, tokens.enrol_admin, admin_hash, [token.id for token in earlier])
        return cls(store, await Links.open(store, link_seconds), admin_hash)

    async def authenticate(self, token: str) -> Grant:
        secret_hash = issued_tokens.hash_of(token)
        if hmac.compare_digest(secret_hash, self._admin_hash):
            return self._admin
        cache = self._cache  # A revocation during the read replaces the cache, which drops the stale grant.
        if (grant := cache.get(secret_hash)) is None:
            row = await self.store.db.get(Token, tokens.id_of(secret_hash))
            if row is None or not hmac.compare_digest(row.secret_hash, secret_hash):
                raise Unauthenticated("The token is not valid.")
            grant = tokens.grant_of(row)
            if await self._revoked([grant]):
                raise Unauthenticated(_REVOKED)
            if len(cache) < _CACHED_GRANTS:
                cache[secret_hash] = grant
        if grant.expires_at is not None and grant.expires_at <= self.store.clock.now():
            raise Unauthenticated(_EXPIRED)
        return grant

    async def linked_file(self, signed: str, user: Viewer | None = None) -> str | None:
        """The id of a download link's file. None if it is forged or expired, or its token has been revoked."""
        if (link := self.links.read(signed, user)) is None:
            return None
        if link.token_id is None or link.token_id in self._admin.lineage:
            return link.file_id
        token = await self.store.db.get(Token, link.token_id)
        return None if token is None or await self._revoked([tokens.grant_of(token)]) else link.file_id

    @contextmanager
    def watching(self, grant: Grant, end: Callable[[str], None]) -> Iterator[None]:
        """Calls `end` with the reason, perhaps more than once, when the token expires or is revoked."""
        if grant is self._admin:
            yield
            return
        timer = None
        if grant.expires_at is not None:
            seconds = (grant.expires_at - self.store.clock.now()) / 1e6
            timer = asyncio.get_running_loop().call_later(seconds, end, _EXPIRED)
        self._open_streams[end] = grant
        try:
            yield
        finally:
            del self._open_streams[end]
            if timer:
                timer.cancel()

    async def run(self) -> None:
        """Until cancelled, ends the streams whose tokens another server has revoked, and empties the cache."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await self._recheck_now.wait()
            self._recheck_now.clear()
            self._cache = {}
            started = time.monotonic()
            with suppress(DatabaseError):
                revoked = await self._revoked({grant for grant in self._open_streams.values() if grant.lineage})
                self._end_streams(revoked.__contains__)
            # With many open streams the check is slow, so the loop pauses in proportion to the time it took.
            await asyncio.sleep(min(0.05 + 20 * (time.monotonic() - started), _RECHECK_SECONDS))

    async def erase_expired(self) -> None:
        """Until cancelled, erases the tokens that expired over a day ago. No token outlives its issuer."""
        while True:
            with suppress(DatabaseError):
                before = self.store.clock.now() - micros_of(_KEPT_EXPIRED)
                while expired := await self.store.db.select(Token, expires_at__lt=before, limit=200):
                    await self.store.write(None, tokens.erase, [token.id for token in expired])
            await asyncio.sleep(_ERASE_EVERY_SECONDS)

    async def _revoked(self, grants: Collection[Grant]) -> set[Grant]:
        if not grants:
            return set()
        rows = await self.store.db.select(Token, id__in={id for grant in grants for id in grant.lineage})
        by_id = {row.id: row for row in rows}
        return {grant for grant in grants if not tokens.stands([by_id.get(id) for id in grant.lineage])}

    def _end_streams(self, revoked: Callable[[Grant], bool]) -> None:
        for end, grant in list(self._open_streams.items()):
            if revoked(grant):
                end(_REVOKED)

    def _on_commit(self, commit: Commit) -> None:
        if revoked := {token.id for token in commit.of(Token) if token.revoked_at is not None}:
            self._cache = {}
            self._end_streams(lambda grant: not revoked.isdisjoint(grant.lineage))

    def _on_notices(self, notices: list[str] | None) -> None:
        if notices is None or TOKENS in notices:
            self._cache = {}
            self._recheck_now.set()
