"""The base of the client's result types, each of which also says what to select from the API."""

from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, model_validator
from pydantic.alias_generators import to_camel


class Result(BaseModel):
    """An object of the API. Its fields have the API's names in snake case."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)


class Interface(Result):
    """A GraphQL interface, with a subclass named after each of its types.

    An object of a type that this release does not know becomes an instance of the interface itself.
    """

    implementations: ClassVar[dict[str, type["Interface"]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Interface in cls.__bases__:
            cls.implementations = {}
        elif cls.__module__.startswith(__package__):
            cls.implementations[cls.__name__] = cls

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_own_type(cls, data: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        own_type = cls.implementations.get(data.get("__typename", ""), cls) if isinstance(data, dict) else cls
        return validate(data) if own_type is cls else own_type.model_validate(data)


@cache
def selection(result: type[Result]) -> str:
    """The GraphQL selection set that gives every field of `result`, such as `{ id agent { name } }`."""
    parts = list(_fields(result))
    if Interface in result.__bases__:
        assert issubclass(result, Interface)
        parts.append("__typename")
        for name, implementation in result.implementations.items():
            if own_fields := " ".join(field for field in _fields(implementation) if field not in parts):
                parts.append(f"... on {name} {{ {own_fields} }}")
    return f"{{ {' '.join(parts)} }}"


def _fields(result: type[Result]) -> Iterator[str]:
    for name, field in result.model_fields.items():
        nested = _result_in(field.annotation)
        yield f"{to_camel(name)} {selection(nested)}" if nested else to_camel(name)


def _result_in(annotation: Any) -> type[Result] | None:
    if isinstance(annotation, type) and issubclass(annotation, Result):
        return annotation
    return next(filter(None, map(_result_in, get_args(annotation))), None)
