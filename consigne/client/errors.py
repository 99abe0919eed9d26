"""What the client raises, apart from the `Refusal` of a mutation."""

from typing import Any


class ClientError(Exception):
    """The base of the client's own errors."""


class Unreachable(ClientError):
    """The server or its database stayed away for as long as the client retries."""

    idempotency_key: str | None = None
    """Set if a mutation may have been saved. Repeating the call with this key cannot act twice."""


class Unauthenticated(ClientError):
    """The server refused the token."""


class RequestFailed(ClientError):
    """The server could not carry out the request. `code` is that of the GraphQL error, such as NOT_FOUND."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class TaskNotCompleted(ClientError):
    """A result was asked of a task that has none: it failed, was stopped, or is unfinished."""


def data_of(reply: dict[str, Any]) -> dict[str, Any]:
    """The data of a GraphQL reply. If it has errors, the first one is raised."""
    if not (errors := reply.get("errors")):
        return dict(reply["data"])
    message, code = errors[0]["message"], errors[0].get("extensions", {}).get("code")
    raise Unreachable(message) if code == "UNAVAILABLE" else RequestFailed(message, code)
