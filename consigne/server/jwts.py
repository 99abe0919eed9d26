"""Accepts the JWTs of an identity provider, whose public keys it reads from a JWKS address."""

import asyncio
import logging
import math
import time
from datetime import UTC, datetime
from typing import Any

import httpx
import jwt

from consigne.engine.auth.tokens import Unauthenticated
from consigne.engine.auth.viewer import Viewer
from consigne.models.db.database import Unavailable
from consigne.models.values import Role
from consigne.sign_in_settings import SignInSettings

log = logging.getLogger("consigne")

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""Only public-key algorithms. The key set is public, so anyone could sign with a symmetric key that is in it."""
_CLOCK_SKEW_SECONDS = 60
_SECONDS_BETWEEN_FETCHES = 0.5
_FETCH_SECONDS = 5
_REMEMBERED_TOKENS = 10_000


class JwtVerifier:
    """Verifies JWTs against the provider's keys, which it caches for `jwks_seconds`.

    If the cache has run out and the provider cannot be reached, a token that was accepted before stays valid until it
    expires, and no other token is accepted.
    """

    def __init__(self, settings: SignInSettings) -> None:
        self._settings = settings
        self._key_set: list[Any] = []
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[bool] | None = None
        self._accepted: dict[str, Viewer] = {}
        """The tokens that the cached keys have verified, oldest first."""

    async def viewer_of(self, token: str) -> Viewer:
        """Raises `Unauthenticated`, or `Unavailable` if the provider's keys are needed and cannot be read.

        A remembered token is not verified again, so the caller must check the viewer's `expires_at`.
        """
        are_fresh = time.monotonic() < self._fetched_at + self._settings.jwks_seconds
        if viewer := self._accepted.get(token):
            if not are_fresh:
                self._fetch()  # If its key has been withdrawn, a later request finds out.
            return viewer
        if not are_fresh or (claims := self._verified(token)) is None:
            _header_of(token)  # Refuses a malformed token before the provider is asked.
            if not await asyncio.shield(self._fetch()):  # The provider may have a new key.
                raise Unavailable("The identity provider's keys cannot be read. Try again shortly.")
            if (claims := self._verified(token)) is None:
                raise Unauthenticated("The JWT is not signed with one of the identity provider's keys.")
        if len(self._accepted) >= _REMEMBERED_TOKENS:
            del self._accepted[next(iter(self._accepted))]
        viewer = self._accepted[token] = self._viewer(claims)
        return viewer

    def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()

    def _verified(self, token: str) -> dict[str, Any] | None:
        """The claims, or None if no cached key made the signature."""
        key_id, settings = _header_of(token).get("kid"), self._settings
        for key in [key for key in self._keys if key_id in (None, key.key_id)]:
            try:
                return jwt.decode(
                    token,
                    key,
                    _ALGORITHMS,
                    {"require": ["exp", "sub"]},
                    audience=settings.jwt_audience,
                    issuer=settings.jwt_issuer,
                    leeway=_CLOCK_SKEW_SECONDS,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                continue
            except jwt.PyJWTError as error:
                raise Unauthenticated(f"The JWT is not valid: {error}.") from None
        return None

    def _viewer(self, claims: dict[str, Any]) -> Viewer:
        listed = claims.get(self._settings.jwt_groups_claim) or []
        groups = [listed] if isinstance(listed, str) else listed
        try:
            roles = {self._settings.jwt_roles.get(group) for group in groups}
            strongest = next((role for role in Role if role in roles), Role.REQUESTER)  # ADMIN comes first.
            expiry = datetime.fromtimestamp(float(claims["exp"]), UTC)
            return Viewer(claims["sub"], strongest, groups=groups, expires_at=expiry)
        except (TypeError, ValueError, OverflowError, OSError):
            raise Unauthenticated("The JWT is not valid: its subject, groups or expiry cannot be read.") from None

    def _fetch(self) -> asyncio.Task[bool]:
        """Starts to read the keys, or joins the read under way, so that forged tokens cannot flood the provider."""
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._read_keys())
        return self._fetching

    async def _read_keys(self) -> bool:
        await asyncio.sleep(max(self._tried_at + _SECONDS_BETWEEN_FETCHES - time.monotonic(), 0))
        try:
            async with asyncio.timeout(_FETCH_SECONDS), httpx.AsyncClient() as client:
                published = (await client.get(self._settings.jwks_url or "")).raise_for_status().json()["keys"]
            keys = jwt.PyJWKSet(published).keys
        except (httpx.HTTPError, TimeoutError, jwt.PyJWTError, ValueError, KeyError, TypeError) as error:
            log.warning("The keys at CONSIGNE_JWKS_URL cannot be read: %s", type(error).__name__)
            return False
        finally:
            self._tried_at = time.monotonic()
        if any(key not in published for key in self._key_set):  # A key was withdrawn, so its tokens must fail.
            self._accepted.clear()
        self._key_set, self._fetched_at = published, self._tried_at
        self._keys = [key for key in keys if key.algorithm_name in _ALGORITHMS and key.public_key_use in (None, "sig")]
        return True


def _header_of(token: str) -> dict[str, Any]:
    try:
        header = jwt.get_unverified_header(token)
    except jwt.PyJWTError:
        raise Unauthenticated("The JWT is malformed.") from None
    if header.get("alg") not in _ALGORITHMS:
        raise Unauthenticated("The JWT is not signed with a public-key algorithm, such as RS256.")
    return header
