"""Stores a tool's `Rejected` or `EffectUnknown` so that the agent gets the same subclass, live and replayed.

Nothing is pickled or imported: the class is looked up among the subclasses that the process has already loaded.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints

from consigne.engine import encoding
from consigne.engine.errors import AlreadyHappened, Declined, EffectUnknown, Rejected, Traceable
from consigne.models import Entry
from consigne.models.values import ErrorType

E = TypeVar("E", bound=Traceable)

_REJECTIONS = {kind.__name__: kind for kind in (Rejected, Declined, AlreadyHappened)}
_ATTRIBUTE_BYTES = 100_000


def type_of(error: Traceable) -> ErrorType | None:
    """The error's class and attributes, for storing. None for `Rejected` and `EffectUnknown` themselves.

    An attribute that would not be equal after decoding is left out.
    """
    kind = type(error)
    if kind in (Rejected, EffectUnknown):
        return None
    attributes = {}
    for name, value in (vars(error) | {"args": list(error.args)}).items():
        with suppress(ValueError):
            codec = _codec(kind, name)
            encoded = codec.encode(value)
            if len(encoded) <= _ATTRIBUTE_BYTES and codec.decode(encoded) == value:
                attributes[name] = encoded
    return ErrorType(kind.__module__, kind.__qualname__, attributes)


def rebuild(entry: Entry, raised: str) -> Traceable:
    """The error that the entry records. `raised` names its base class, which is used if the subclass is gone."""
    error: Traceable
    if raised == EffectUnknown.__name__:
        error = EffectUnknown(f"{entry.name} may or may not have taken effect: {entry.error}")
    else:
        error = _REJECTIONS[raised](entry.error or "", entry.retry_after)
    if entry.error_type and (kind := _find(type(error), entry.error_type)):
        error = _as_subclass(error, kind, entry.error_type)
    error.step_id = entry.id
    return error


def _as_subclass(plain: Traceable, kind: type[Traceable], stored: ErrorType) -> Traceable:
    error = kind.__new__(kind)  # Its own `__init__` may take any arguments.
    error.args = plain.args
    vars(error).update(vars(plain))
    for name, encoded in stored.attributes.items():
        with suppress(ValueError):  # The attribute's type has changed since.
            object.__setattr__(error, name, _codec(kind, name).decode(encoded))
    return error


def _find(base: type[E], stored: ErrorType) -> type[E] | None:
    """The latest class of that name in the stored module, or else the only class of that name in any module.

    The module can differ between processes: a script is `__main__` when it is run, but not when it is imported.
    """
    named = [kind for kind in (base, *_subclasses(base)) if kind.__qualname__ == stored.name]
    in_module = [kind for kind in named if kind.__module__ == stored.module]
    return in_module[-1] if in_module else named[0] if len(named) == 1 else None


def _subclasses(base: type[E]) -> Iterator[type[E]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)


def _codec(kind: type[Traceable], attribute: str) -> encoding.Codec:
    with suppress(NameError, TypeError):  # An annotation that cannot be resolved, or that Pydantic cannot handle.
        hints = get_type_hints(kind.__init__) | get_type_hints(kind)
        return encoding.codec(Any if attribute == "args" else hints.get(attribute, Any))
    return encoding.codec(Any)
