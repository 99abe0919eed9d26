"""Finds out who is calling: by one of our tokens, an identity provider's JWT, or the app's `@app.authenticate`."""

import asyncio
import importlib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, cookie_parser

from consigne.app import Authenticator
from consigne.engine.auth import issued_tokens
from consigne.engine.auth.caller import Caller
from consigne.engine.auth.tokens import Tokens, Unauthenticated
from consigne.engine.auth.viewer import ADMIN, Viewer
from consigne.engine.clock import from_datetime
from consigne.engine.rules.tokens import Grant
from consigne.models import Task, ids
from consigne.models.db.database import DatabaseError, Unavailable
from consigne.models.values import Role
from consigne.server import origins
from consigne.sign_in_settings import SignInSettings

log = logging.getLogger("consigne")

_JWT = re.compile(r"eyJ[\w-]*\.[\w-]*\.[\w-]*", re.ASCII)
_NEEDS_TOKEN = "A token is needed, as `Authorization: Bearer TOKEN`."


class SignIn:
    def __init__(self, tokens: Tokens, settings: SignInSettings, authenticator: Authenticator | None) -> None:
        self._tokens, self._settings, self._authenticator = tokens, settings, authenticator
        # A server that takes no JWTs starts faster without PyJWT and its cryptography.
        self._jwts = (
            importlib.import_module("consigne.server.jwts").JwtVerifier(settings) if settings.jwks_url else None
        )

    @property
    def takes_cookies(self) -> bool:
        return self._authenticator is not None

    def close(self) -> None:
        if self._jwts:
            self._jwts.close()

    async def authenticate(self, connection: HTTPConnection, authorization: str | None) -> Caller:
        """Signs the caller in. Raises `Unauthenticated`, or `Unavailable` if the sign-in cannot be checked now."""
        authorization = (authorization or connection.headers.get("authorization", "")).strip()
        scheme, _, token = authorization.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        prefix = connection.scope.get("root_path", "")
        if token and not ((self._jwts or self._authenticator) and _JWT.fullmatch(token)):
            try:
                return Caller(self._tokens, await self._tokens.authenticate(token), prefix)
            except Unauthenticated:
                if self._authenticator is None or token.startswith(issued_tokens.PREFIX):
                    raise
        check = partial(self._external_grant, token, _headers_to_trust(connection, authorization, token))
        return Caller(self._tokens, await check(), prefix, check, by_cookie=not token)

    async def session_user(self, connection: HTTPConnection) -> Viewer:
        """Who is signed in by cookie, whichever site's page made the request. Raises `Unauthenticated`.

        Use this only together with another proof, such as a download link that was signed for that user.
        """
        return (await self._external_grant("", connection.headers)).viewer

    @contextmanager
    def watching(self, caller: Caller, end: Callable[[str], None]) -> Iterator[None]:
        """Calls `end` with the reason once the caller is no longer signed in as the same viewer."""
        rechecking = asyncio.create_task(self._recheck(caller, end)) if caller.check_again else None
        try:
            with self._tokens.watching(caller.grant, end):
                yield
        finally:
            if rechecking:
                rechecking.cancel()

    async def _recheck(self, caller: Caller, end: Callable[[str], None]) -> None:
        assert caller.check_again
        viewer = caller.viewer
        try:
            while viewer == caller.viewer:
                await asyncio.sleep(self._settings.recheck_seconds)
                with suppress(DatabaseError):  # An outage signs nobody out.
                    viewer = (await caller.check_again()).viewer
            end("The user's role or groups have changed.")
        except Unauthenticated as error:
            end(str(error))

    async def _external_grant(self, token: str, headers: Headers | None) -> Grant:
        """Signs in a caller who has none of our tokens: by a JWT, or else by `@app.authenticate`."""
        viewer, store = await self._external_viewer(token, headers), self._tokens.store
        if viewer.subject == ADMIN.subject and viewer.role is not Role.ADMIN:
            raise Unauthenticated(
                f"The subject {ADMIN.subject!r} owns the admin token's tasks, so it must be an ADMIN."
            )
        expires_at = None if viewer.expires_at is None else from_datetime(viewer.expires_at)
        if expires_at is not None and expires_at <= store.clock.now():
            raise Unauthenticated("The sign-in has expired.")
        if viewer.task_id:
            task = await store.db.get(Task, viewer.task_id) if ids.kind_of(viewer.task_id) == Task.KIND else None
            if task is None:
                raise Unauthenticated("The sign-in is confined to a task that does not exist.")
            viewer = replace(viewer, task_path=task.path)
        return Grant(viewer, (), expires_at)

    async def _external_viewer(self, token: str, headers: Headers | None) -> Viewer:
        refusal = Unauthenticated("The token is not valid." if token else _NEEDS_TOKEN)
        if self._jwts and _JWT.fullmatch(token):
            try:
                return await self._jwts.viewer_of(token)  # type: ignore[no-any-return]
            except Unauthenticated as error:
                refusal = error
        if self._authenticator and headers is not None:
            if viewer := await _call_authenticator(self._authenticator, headers):
                return viewer
            refusal = refusal if token else Unauthenticated(f"Nobody is signed in. {_NEEDS_TOKEN}")
        raise refusal


def _headers_to_trust(connection: HTTPConnection, authorization: str, token: str) -> Headers | None:
    """The headers that `@app.authenticate` is given, or None if the request has none that can be trusted.

    A browser adds cookies to the requests of any site's page, and a proxy may turn those into other headers. So a
    request from another origin keeps only its bearer token, which the page that sent it must have known.
    """
    trusted = [] if origins.is_foreign(connection.scope) else connection.headers.raw
    own = [pair for pair in trusted if pair[0] != b"authorization"]
    if not own and not token:
        return None
    given = [(b"authorization", authorization.encode("latin-1", "replace"))] if authorization else []
    return Headers(raw=own + given)


async def _call_authenticator(authenticator: Authenticator, headers: Headers) -> Viewer | None:
    try:
        viewer = await authenticator(headers, cookie_parser("; ".join(headers.getlist("cookie"))))
        if viewer is not None and not isinstance(viewer, Viewer):
            raise TypeError(f"An @app.authenticate function returns a Viewer or None; got a {type(viewer).__name__}.")
    except Exception as error:
        if isinstance(error, HTTPException) and error.status_code in (401, 403):
            return None
        log.exception("The @app.authenticate function failed.")
        raise Unavailable("The sign-in cannot be checked now. The server's log has the details.") from None
    return viewer
