"""Automatic persisted queries: a client sends a query's SHA-256 hash, and its text only if the server lacks it."""

import hashlib
import threading
from collections import OrderedDict
from typing import Any

from consigne.resolvers.replies import Failed, encode_error

_KEPT_CHARACTERS = 4_000_000
_ENTRY_OVERHEAD = 200
"""The memory that an entry takes besides its text, counted in characters."""
_LONGEST_KEPT = 100_000


class PersistedQueries:
    """The most recently used queries of this process. If one has been dropped, its client just sends the text again."""

    def __init__(self) -> None:
        self._queries: OrderedDict[str, str] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()  # A large request is read on another thread.

    def resolve(self, extension: Any, query: str | None) -> str:
        """The text of the query that a request's `persistedQuery` extension names. Raises `Failed`."""
        if not isinstance(extension, dict) or not isinstance(digest := extension.get("sha256Hash"), str):
            raise Failed(encode_error("INVALID_INPUT", "`persistedQuery` needs a `sha256Hash`, as a string."))
        # Clients recognise the next two errors by these exact messages and codes.
        if extension.get("version") != 1:
            raise Failed(encode_error("PERSISTED_QUERY_NOT_SUPPORTED", "PersistedQueryNotSupported"))
        digest = digest.lower()
        if query:
            self._keep(digest, query)
            return query
        with self._lock:
            if digest not in self._queries:
                raise Failed(encode_error("PERSISTED_QUERY_NOT_FOUND", "PersistedQueryNotFound"))
            self._queries.move_to_end(digest)
            return self._queries[digest]

    def _keep(self, digest: str, query: str) -> None:
        # Without this check, one client could choose what another's hash runs.
        if hashlib.sha256(query.encode(errors="surrogatepass")).hexdigest() != digest:
            raise Failed(encode_error("INVALID_INPUT", "`sha256Hash` is not the SHA-256 hash of `query`."))
        with self._lock:
            if digest not in self._queries and len(query) <= _LONGEST_KEPT:
                self._queries[digest] = query
                self._characters += _ENTRY_OVERHEAD + len(query)
            while self._characters > _KEPT_CHARACTERS:
                self._characters -= _ENTRY_OVERHEAD + len(self._queries.popitem(last=False)[1])
