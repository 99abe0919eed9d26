"""Reads of rows that are numbered within their tree, for many trees or parts of trees at once."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from consigne.models import ids
from consigne.models.db.database import AFTER_ANY_KEY, R, Reader, Record, decoder, starts_with
from consigne.models.db.row import Row, table_of
from consigne.models.db.trimming import Trim
from consigne.models.journal import Event
from consigne.models.tasks import Tree

T = TypeVar("T")

_MANY_SPANS = 16
"""With this many spans by path in one tree, the tree is read whole."""
_SMALL_TREE = 100_000
"""A span that ends above this number does not count towards that, since its tree is too large to read whole."""


class Span(NamedTuple):
    """The rows of a tree numbered from `first` to `last`, whose column has this value or starts with it."""

    tree_id: str
    first: int
    last: int
    value: str


class Selection(NamedTuple):
    """What the spans of one read share."""

    column: str
    prefix: bool = False
    equal: tuple[tuple[str, str], ...] = ()
    """More key columns, and their values."""


async def select_spans(
    db: Reader,
    model: type[R],
    spans: Sequence[Span],
    selection: Selection,
    *,
    limit: int,
    from_end: bool,
    trim: Trim | None = None,
) -> list[list[R]]:
    """For each span, its first or last `limit` rows in id order. Two statements at most."""
    # Paths have no index, so each span scans its tree. If many spans would scan one tree, it is read once instead.
    scans = Counter(span.tree_id for span in spans if selection.column == "path" and span.last <= _SMALL_TREE)
    read_whole = {tree_id for tree_id, count in scans.items() if count >= _MANY_SPANS}
    rows = await select_trees(db, model, read_whole, selection.equal, trim) if read_whole else []
    if apart := [span for span in spans if span.tree_id not in read_whole]:
        rows += await _select_each_span(db, model, apart, selection, limit, from_end, trim)
    matching = _matcher((row.id, getattr(row, selection.column), row) for row in {r.id: r for r in rows}.values())
    pages = []
    for span in spans:
        low, high = _bounds(model, span)
        found = sorted((row for row in matching(span, selection) if low <= row.id <= high), key=attrgetter("id"))
        pages.append(found[max(len(found) - limit, 0) :] if from_end else found[:limit])
    return pages


async def count_spans(db: Reader, model: type[Row], spans: Sequence[Span], selection: Selection) -> list[int]:
    """For each span, how many rows of its tree it selects, whatever their numbers."""
    groups = f't.id, r."{selection.column}"'
    trees = {span.tree_id for span in spans}
    counts = await _in_trees(db, model, trees, selection.equal, f"{groups}, COUNT(*)", f" GROUP BY {groups}")
    matching = _matcher((tree_id, value, count) for tree_id, value, count in counts)
    return [sum(matching(span, selection)) for span in spans]


async def select_trees(
    db: Reader,
    model: type[R],
    tree_ids: Collection[str],
    equal: Sequence[tuple[str, str]] = (),
    trim: Trim | None = None,
) -> list[R]:
    """All of a model's rows in those trees."""
    table = table_of(model)
    return list(map(decoder(table, trim), await _in_trees(db, model, tree_ids, equal, db._columns(table, trim, "r."))))


async def _in_trees(
    db: Reader, model: type[Row], tree_ids: Collection[str], equal: Sequence[tuple[str, str]], head: str, tail: str = ""
) -> Sequence[Record]:
    prefix = f"'{model.KIND}' || substr(t.id, {len(Tree.KIND) + 1})"
    terms = [f"t.id {db._among(db._parameter(1))}", f"r.id >= {prefix}", f"r.id < {prefix} || '{AFTER_ANY_KEY}'"]
    terms += [f'r."{column}" = {db._parameter(number)}' for number, (column, _) in enumerate(equal, 2)]
    source = f"{table_of(Tree).name} t CROSS JOIN {table_of(model).name} r"
    sql = f"SELECT {head} FROM {source} WHERE {' AND '.join(terms)}{tail}"
    return await db._count_and_fetch(sql, [db._list(tree_ids), *(value for _, value in equal)])


async def _select_each_span(
    db: Reader,
    model: type[R],
    spans: Sequence[Span],
    selection: Selection,
    limit: int,
    from_end: bool,
    trim: Trim | None,
) -> list[R]:
    # Each span is passed to SQL as one text: its two bounds, which have a fixed width, then its value.
    width = len(_bounds(model, spans[0])[0])
    value = f"substr(k.value, {2 * width + 1})"
    terms = [
        f"id BETWEEN substr(k.value, 1, {width}) AND substr(k.value, {width + 1}, {width})",
        starts_with(selection.column, value) if selection.prefix else f'"{selection.column}" = {value}',
        *(f'"{column}" = {db._parameter(number)}' for number, (column, _) in enumerate(selection.equal, 3)),
    ]
    table = table_of(model)
    order = "id DESC" if from_end else "id"
    sql = db._for_each(
        table, f"FROM {table.name} WHERE {' AND '.join(terms)} ORDER BY {order} LIMIT {db._parameter(2)}", trim
    )
    keys = db._list("".join((*_bounds(model, span), span.value)) for span in spans)
    records = await db._count_and_fetch(sql, [keys, limit, *(value for _, value in selection.equal)])
    return list(map(decoder(table, trim), records))


def _bounds(model: type[Row], span: Span) -> tuple[str, str]:
    if model is Event:
        return ids.event(span.tree_id, span.first), ids.event(span.tree_id, span.last)
    return ids.numbered(model.KIND, span.tree_id, span.first), ids.numbered(model.KIND, span.tree_id, span.last)


def _matcher(entries: Iterable[tuple[str, str, T]]) -> Callable[[Span, Selection], list[T]]:
    """Indexes items, each given with an id in its tree and its column's value, for look-up by span."""
    groups: defaultdict[tuple[str, str], list[T]] = defaultdict(list)
    for id, value, item in entries:
        groups[ids.tree_of(id), value].append(item)
    keys = sorted(groups)

    def matching(span: Span, selection: Selection) -> list[T]:
        if not selection.prefix:
            return groups.get((span.tree_id, span.value), [])
        start, end = (bisect_left(keys, (span.tree_id, span.value + suffix)) for suffix in ("", AFTER_ANY_KEY))
        return [item for key in keys[start:end] for item in groups[key]]

    return matching
