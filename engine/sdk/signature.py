"""A tool's parameters and result, to and from stored text."""

import inspect
import json
import sys
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError

from consigne.engine import encoding
from consigne.engine.encoding import Codec
from consigne.engine.values.errors import FieldError

_Kind = inspect.Parameter
_RESULT = "return"
_quoted = lru_cache(maxsize=1024)(json.dumps)
_shared_codec = lru_cache(maxsize=1024)(Codec)


def _layers(function: Any) -> list[Any]:
    """The callable, then whatever it wraps in turn, down to the function whose annotations apply."""
    if isinstance(function, partial):
        return [function, *_layers(function.func)]
    if hasattr(function, "__wrapped__"):
        return [function, *_layers(inspect.unwrap(function))]
    if inspect.isroutine(function) or inspect.isclass(function):
        return [function]
    return [function, *_layers(function.__call__)]


def _named_layer(function: Any) -> Any:
    layer = next(layer for layer in _layers(function) if hasattr(layer, "__name__") or not isinstance(layer, partial))
    return layer if hasattr(layer, "__name__") else type(layer)


def name_of(function: Callable[..., Any]) -> str:
    """A partial has its function's name, and a callable object has its class's."""
    return str(_named_layer(function).__name__)


def doc_of(function: Callable[..., Any]) -> str | None:
    return inspect.getdoc(_named_layer(function))


class Signature:
    """The parameters and result of any callable. Raises `TypeError` for one that cannot be a tool."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"A tool is a function or another callable; got {function!r}.")
        self._tool_name = name_of(function)
        self._innermost = _layers(function)[-1]
        if inspect.isasyncgenfunction(self._innermost) and not hasattr(function, "__wrapped__"):
            raise TypeError(f"{self._tool_name} cannot be a tool: it yields, and a tool returns one result.")
        if isinstance(function, partial):  # After `update_wrapper`, its signature would list the bound parameters too.
            function = partial(function.func, *function.args, **function.keywords)
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            raise TypeError(f"{self._tool_name} cannot be a tool: it has no signature. Wrap it in a `def`.") from None
        self._codecs: dict[str, Codec] = {}
        # A parameter with a default may hold a client or the like, as long as no agent passes it.
        required = [name for name, each in self._signature.parameters.items() if each.default is each.empty]
        for name in (*required, _RESULT):
            with suppress(NameError):  # The module may define that name further down.
                self._add_codec(name)

    def _annotation(self, name: str) -> Any:
        if name == _RESULT and inspect.isclass(self._innermost):
            return self._innermost
        written = self._signature.return_annotation if name == _RESULT else self._signature.parameters[name].annotation
        if written is _Kind.empty:
            return Any
        module = sys.modules.get(getattr(self._innermost, "__module__", ""))
        names = getattr(self._innermost, "__globals__", None) or getattr(module, "__dict__", {})
        hint = get_type_hints(SimpleNamespace(__annotations__={name: written}), names, include_extras=True)[name]
        if name == _RESULT and get_origin(hint) in (Awaitable, Coroutine):
            return get_args(hint)[-1] if get_args(hint) else Any
        return hint

    def _add_codec(self, name: str) -> Codec:
        """Raises `NameError` while the annotation uses an undefined name, and `TypeError` if it cannot be stored."""
        hint = self._annotation(name)
        if name != _RESULT and self._signature.parameters[name].kind is _Kind.VAR_POSITIONAL:
            hint = tuple[hint, ...]  # type: ignore[valid-type]
        try:
            codec = (_shared_codec if isinstance(hint, type) else Codec)(hint, is_argument=name != _RESULT)
        except PydanticUserError as error:
            reason = error.message.partition(". ")[0].removesuffix(".")
            if error.code == "class-not-fully-defined":
                raise NameError(reason) from None
            part = "its result" if name == _RESULT else f"its parameter {name!r}"
            raise TypeError(f"{self._tool_name} cannot be a tool: {part} cannot be stored. {reason}.") from None
        self._codecs[name] = codec
        return codec

    def _argument_codec(self, name: str) -> Codec:
        parameter = name if name in self._signature.parameters else self._kwargs_name
        if parameter is None:
            raise ValueError("the tool has no such parameter")
        try:
            return self._codecs.get(parameter) or self._add_codec(parameter)
        except NameError as error:
            raise ValueError(f"its annotation cannot be read: {error}") from None
        except TypeError as error:
            raise ValueError(str(error).removesuffix(".")) from None

    @cached_property
    def _kwargs_name(self) -> str | None:
        return next((p.name for p in self._signature.parameters.values() if p.kind is _Kind.VAR_KEYWORD), None)

    @cached_property
    def _positional_names(self) -> set[str]:
        """The parameters that cannot be passed by name: `*args`, and those before a `/`."""
        kinds = _Kind.POSITIONAL_ONLY, _Kind.VAR_POSITIONAL
        return {name for name, parameter in self._signature.parameters.items() if parameter.kind in kinds}

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The parameters, if each can be passed by position and by name."""
        parameters = self._signature.parameters
        return tuple(parameters) if all(p.kind is _Kind.POSITIONAL_OR_KEYWORD for p in parameters.values()) else None

    @cached_property
    def result(self) -> Codec:
        try:
            return self._codecs.get(_RESULT) or self._add_codec(_RESULT)
        except NameError as error:
            raise TypeError(f"The annotation of what {self._tool_name} returns cannot be read: {error}.") from None

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, however they were passed. Raises `TypeError`."""
        names = self._plain_names  # `bind` is slow, and most calls give every argument in order.
        if names is not None and len(args) <= len(names) and names[len(args) :] == tuple(kwargs):
            named = dict(zip(names, args, strict=False), **kwargs)
        else:
            named = self._signature.bind(*args, **kwargs).arguments
        if self._kwargs_name in named:
            extra = named.pop(self._kwargs_name)
            # With `def run(*args, **options)`, `run("a", args="b")` has two values that would be stored as "args".
            if clashing := extra.keys() & self._positional_names:
                raise TypeError(f"the keyword {min(clashing)!r} is also the name of a positional parameter")
            named |= extra
        for name, value in named.items():
            if encoding.is_iterator(value):  # Arguments are read twice, which would leave an iterator empty.
                named[name] = list(value)
        return named

    def encode(self, named: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The arguments as stored text, and equal copies that a tool can change freely. Raises `ValueError`."""
        parts, details, copies = [], {}, {}
        for name, value in named.items():
            try:
                json_text, own_details, copies[name] = self._argument_codec(name).prepare(value)
            except ValueError as error:
                raise _error_in(name, error) from None
            parts.append(f"{_quoted(name)}:{json_text}")
            if own_details:
                details[name] = own_details
        arguments = f"{{{','.join(parts)}}}"
        return encoding.join(arguments, details) if details else arguments, copies

    def decode(self, arguments: str) -> dict[str, Any]:
        """Stored arguments as typed values again, for a probe or a retry. Raises `ValueError`."""
        json_text, details = encoding.split(arguments)
        named = {}
        for name, value in encoding.loads(json_text).items():
            try:
                named[name] = self._argument_codec(name).read(encoding.dumps(value), (details or {}).get(name))
            except ValueError as error:
                raise _error_in(name, error) from None
        return named

    def schema(self, passed: Collection[str]) -> str:
        """The JSON Schema of the tool's arguments, in which every argument that was `passed` is required."""
        properties: dict[str, Any] = {}
        definitions: dict[str, Any] = {}
        for name in dict.fromkeys((*passed, *self._signature.parameters)):
            with suppress(ValueError):  # An optional parameter of a type that cannot be stored, such as a client.
                schema = encoding.loads(self._argument_codec(name).schema)
                if name in passed or (schema and name != self._kwargs_name):
                    properties[name] = schema or {}
                    definitions |= properties[name].pop("$defs", {})
        whole = {"type": "object", "properties": properties, "required": list(passed), "additionalProperties": False}
        return encoding.dumps(whole | {"$defs": definitions} if definitions else whole)

    def spread(self, named: dict[str, Any], *, defaults: bool = False) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Turns arguments by name into the `args` and `kwargs` of a call. With `defaults`, it fills in missing ones."""
        if not self._positional_names and not defaults:
            return (), named
        own = {
            name: value
            for name, value in named.items()
            if name in self._signature.parameters and name != self._kwargs_name
        }
        bound = inspect.BoundArguments(self._signature, own)
        bound.apply_defaults()
        return bound.args, bound.kwargs | {name: value for name, value in named.items() if name not in own}


def _error_in(name: str, error: ValueError) -> FieldError:
    return (error if isinstance(error, FieldError) else FieldError(str(error))).inside(name)
