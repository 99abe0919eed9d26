"""Who is behind a request to the server, and the links and tokens that are made in their name."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass

from consigne.engine.auth import issued_tokens
from consigne.engine.auth.issued_tokens import Minted
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.tokens import Tokens
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.rules.tokens import Grant
from consigne.models.values import Role


@dataclass(frozen=True, slots=True)
class Caller:
    """The signed-in caller of one request. `prefix` is the path under which its client reaches the server."""

    tokens: Tokens
    grant: Grant
    prefix: str = ""
    check_again: Callable[[], Awaitable[Grant]] | None = None
    """Repeats the sign-in. It is set for a JWT or `@app.authenticate`, because neither announces a sign-out."""
    by_cookie: bool = False
    """Whether `@app.authenticate` recognised the caller without a bearer token, usually by a cookie."""

    @property
    def viewer(self) -> Viewer:
        return self.grant.viewer

    @property
    def audience(self) -> Hashable:
        """Two requests with equal audiences get the same reply to the same query, download links included."""
        return self.grant, self.prefix, self.by_cookie

    def link(self, file_id: str) -> str:
        """A short-lived path that downloads this file alone. Check first that the viewer may see the file."""
        return f"{self.prefix}/files/{self.tokens.links.sign(file_id, self.grant, by_cookie=self.by_cookie)}"

    async def mint(
        self, subject: str, role: Role, task_id: str | None = None, seconds: float = 3600, groups: Sequence[str] = ()
    ) -> Minted:
        """Creates a token that expires no later than the caller's, and is revoked when the caller's is."""
        self.viewer.must(Permission.MINT)
        if not self.grant.lineage:
            message = "A user of your own sign-in cannot mint a token, because it would outlive their session."
            raise Refusal(ErrorCode.FORBIDDEN, message)
        return await issued_tokens.mint(self.tokens.store, self.grant, subject, role, groups, task_id, seconds)

    async def revoke(self, id: str) -> str:
        """Revokes the token with that id, and every token that descends from it."""
        return await issued_tokens.revoke(self.tokens.store, self.grant, id)
