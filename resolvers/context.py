"""What every resolver of one request shares."""

from collections.abc import Iterable
from typing import Any, cast

import strawberry
from graphql import GraphQLResolveInfo

from consigne.engine.auth.caller import Caller
from consigne.engine.auth.viewer import Viewer
from consigne.engine.live.subscriptions import Watch
from consigne.engine.service import Engine
from consigne.models import File, Row
from consigne.resolvers.executor.shape import asks_for_cursor
from consigne.resolvers.loaders import Loaders
from consigne.resolvers.settings import QuerySettings


class RequestContext:
    __slots__ = ("_loaders", "_rows", "caller", "engine", "settings", "viewer", "watch")

    def __init__(self, engine: Engine, viewer: Viewer, caller: Caller, watch: Watch) -> None:
        self.engine = engine
        self.settings = cast(QuerySettings, engine.settings)
        self.watch = watch
        self.viewer = viewer
        self.caller = caller
        self._rows: dict[str, Any] = {}
        self._loaders: Loaders | None = None

    def prime(self, rows: Iterable[Row]) -> None:
        """Caches rows that are already in memory. The viewer's access to them is still checked."""
        for row in rows:
            self._rows[row.id] = row

    @property
    def needed_only_primed_tasks(self) -> bool:
        """Whether all that was resolved since the last `reset` came from the tasks that were given to `prime`."""
        return not (self._loaders and self._loaders.went_beyond_given_tasks)

    def reset(self) -> None:
        """Forgets every row, so that what is resolved next is current."""
        if self._loaders:
            self._loaders.release()
        self._rows = {}
        self._loaders = None

    def loaders(self, info: strawberry.Info[Any, Any]) -> Loaders:
        return self._loaders or self.loaders_for(info._raw_info)

    def loaders_for(self, info: GraphQLResolveInfo[Any]) -> Loaders:
        if self._loaders is None:
            tree_first = asks_for_cursor(info)
            # A cached row may be older than the tree's cursor, so it is not used if the query asks for a cursor.
            self._loaders = Loaders(self.engine, self.viewer, {} if tree_first else self._rows, tree_first=tree_first)
        return self._loaders

    def link(self, file: File) -> str:
        return self.caller.link(file.id)


Info = strawberry.Info[RequestContext, None]
