"""A tool's parameters and result, to and from JSON."""

import inspect
import json
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_type_hints

from consigne.engine.encoding import Codec, dumps, loads

_MASKED = '"**********"'
"""What Pydantic writes in place of a secret."""
_Kind = inspect.Parameter


class Signature:
    """A function's parameters and result, to and from JSON. Annotations are read at first use."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)

    @cached_property
    def _codecs(self) -> dict[str, Codec]:
        hints = get_type_hints(self._function, include_extras=True) if inspect.isroutine(self._function) else {}
        codecs = {}
        for name, parameter in self._signature.parameters.items():
            hint = hints.get(name, Any)
            codecs[name] = Codec(tuple[hint, ...] if parameter.kind is _Kind.VAR_POSITIONAL else hint)  # type: ignore[valid-type]
        return codecs | {"return": Codec(hints.get("return", Any))}

    @cached_property
    def _rest(self) -> str | None:
        return next((p.name for p in self._signature.parameters.values() if p.kind is _Kind.VAR_KEYWORD), None)

    @cached_property
    def _by_keyword(self) -> bool:
        kinds = {parameter.kind for parameter in self._signature.parameters.values()}
        return kinds.isdisjoint((_Kind.POSITIONAL_ONLY, _Kind.VAR_POSITIONAL))

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The parameters, if each can be passed by position and by name."""
        parameters = self._signature.parameters
        return tuple(parameters) if all(p.kind is _Kind.POSITIONAL_OR_KEYWORD for p in parameters.values()) else None

    @property
    def result(self) -> Codec:
        return self._codecs["return"]

    def name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, however they were passed. Raises `TypeError`."""
        names = self._plain_names  # `bind` is slow, and most calls give every argument in order.
        if names is not None and len(args) <= len(names) and names[len(args) :] == tuple(kwargs):
            named = dict(zip(names, args, strict=False), **kwargs)
        else:
            named = self._signature.bind(*args, **kwargs).arguments
        if self._rest in named:
            named |= named.pop(self._rest)
        for name, value in named.items():
            if hasattr(value, "__next__"):  # Arguments are read twice, which would leave an iterator empty.
                named[name] = list(value)
        return named

    def encode(self, named: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The arguments as JSON, and validated copies that a tool can change freely. Raises `ValueError`."""
        parts, copies = [], {}
        for name, value in named.items():
            codec = self._codecs[name if name in self._signature.parameters else self._rest or name]
            try:
                encoded = codec.encode(value)
                copies[name] = codec.decode(encoded)
                if _MASKED in encoded and copies[name] != value:
                    raise ValueError("a secret cannot pass through the journal; let the tool fetch it")
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            parts.append(f"{json.dumps(name)}:{encoded}")
        return f"{{{','.join(parts)}}}", copies

    def decode(self, arguments: str) -> dict[str, Any]:
        """Stored arguments as typed values again, for a probe or a retry. Raises `ValueError`."""
        named = {}
        for name, value in loads(arguments).items():
            codec = self._codecs[name if name in self._signature.parameters else self._rest or name]
            try:
                named[name] = codec.decode(dumps(value))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return named

    def spread(self, named: dict[str, Any], *, defaults: bool = False) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments by name, in the form that a call takes."""
        if self._by_keyword and not defaults:
            return (), named
        own = {
            name: value for name, value in named.items() if name in self._signature.parameters and name != self._rest
        }
        bound = inspect.BoundArguments(self._signature, own)
        bound.apply_defaults()
        return bound.args, bound.kwargs | {name: value for name, value in named.items() if name not in own}
