"""Tortoise's querysets read our models from the database that this process has open, and never write."""

from typing import Any, NoReturn

from tortoise.backends.base.client import BaseDBAsyncClient
from tortoise.exceptions import ConfigurationError, OperationalError
from tortoise.manager import Manager
from tortoise.models import MetaInfo
from tortoise.queryset import QuerySet

open_clients: dict[object, BaseDBAsyncClient] = {}
"""The reading connection of each open database."""
_filters: dict[tuple[type, type], dict[str, Any]] = {}
"""Each model's filters, for each kind of database."""


class ReadingMeta(MetaInfo):
    """Tortoise looks for a connection in its global state, which belongs to a host application that uses it too."""

    __slots__ = ()

    @property
    def db(self) -> BaseDBAsyncClient:
        try:
            return super().db  # `Database.query` runs a queryset in its own database's context.
        except (RuntimeError, ConfigurationError):
            if len(open_clients) == 1:
                return next(iter(open_clients.values()))
            raise ConfigurationError(
                f"This process has {len(open_clients)} Consigne databases open. A queryset needs a running engine, as"
                " in `async with app.start():`. With several, use `await engine.db.query(lambda: QUERYSET)`."
            ) from None

    def _generate_filters(self) -> None:
        # Tortoise works out thousands of filters each time a database is opened, which a test suite does very often.
        key = self._model, self.db.executor_class
        if key not in _filters:
            super()._generate_filters()
            _filters[key] = dict(self.filters)
        self.filters.update(_filters[key])


def refuse_write(model: type) -> NoReturn:
    raise OperationalError(
        f"{model.__name__} rows are read-only through Tortoise. Every change goes through the committer, which locks"
        " the task's tree, checks the rules and records an event. Use an operation of the engine, such as"
        " `engine.cancel_task(id)`, or add a rule and run it with `engine.store.write`."
    )


class _ReadOnlyQuerySet(QuerySet[Any]):
    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse_write(self.model)

    update = delete = bulk_create = bulk_update = select_for_update = _refuse


class ReadOnlyManager(Manager):
    def get_queryset(self) -> QuerySet[Any]:
        return _ReadOnlyQuerySet(self._model)
