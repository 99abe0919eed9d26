"""The options that select tasks, which `tasks` and the commands that act on many tasks share."""

import inspect
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Annotated, Any

from typer import Option

from consigne.cli.exits import CommandError

Conditions = dict[str, Any]

_STATES = ("QUEUED", "RUNNING", "WAITING", "PAUSED", "STOPPING", "COMPLETED", "FAILED", "CANCELLED", "REPLACED")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]|(?:sec|second|min|minute|hour|day|week)s?)(?: ago)?")
_TIME = "A date, a date and time, or an age such as 30m, 2h or 7d."


def task_id(text: str) -> str:
    """Takes an id as it is, or as the address of the task's page in the console."""
    return text.strip().rpartition("#/tasks/")[2]


def enum_names(option: str, values: list[str], allowed: tuple[str, ...]) -> list[str]:
    """The words in the values, in upper case. One value can hold several, separated by commas or spaces."""
    spellings = {name + ending: name for name in allowed for ending in ("", "S")} | {"CANCELED": "CANCELLED"}
    words = [word for value in values for word in value.replace(",", " ").split() or [value]]
    for word in words:
        if spellings.get(word.upper()) not in allowed:
            raise CommandError(f"{option} takes one of {', '.join(allowed).lower()}; got {word!r}.")
    return [spellings[word.upper()] for word in words]


def moment(option: str, text: str) -> datetime:
    """The time that an age such as `2h`, or an ISO date or time, stands for. A time with no zone is local."""
    try:
        if age := _AGE.fullmatch(text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2][0]]: float(age[1])})
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError):
        examples = "2030-01-31, 2030-01-31T09:00 or 2h"
        raise CommandError(f"{option} takes a time or an age, such as {examples}; got {text!r}.") from None


def _conditions(
    *,
    states: Annotated[
        list[str] | None, Option("--state", metavar="STATE", help="Such as waiting or failed. Repeatable.")
    ] = None,
    labels: Annotated[
        list[str] | None, Option("--label", metavar="LABEL", help="With this label. Repeatable: all must match.")
    ] = None,
    search: Annotated[str | None, Option(metavar="WORDS", help="All these words, in the title or request.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")] = None,
    version: Annotated[str | None, Option("--version", metavar="VERSION", help="On this agent version.")] = None,
    owner: Annotated[str | None, Option(metavar="SUBJECT", help="Only this owner's.")] = None,
    failure_code: Annotated[str | None, Option(metavar="CODE", help="Failed with it, such as AGENT_ERROR.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help=f"Created then or later. {_TIME}")] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Created before then.")] = None,
    children: Annotated[bool, Option("--children", help="Include delegated tasks.")] = False,
) -> Conditions:
    given = {
        "states": enum_names("--state", states or [], _STATES) or None,
        "labels": labels or None,
        "text": search,
        "agent": agent,
        "version": version,
        "owner": owner,
        "failure_code": failure_code,
        "created_after": None if since is None else moment("--since", since),
        "created_before": None if before is None else moment("--before", before),
        "roots_only": not children,
    }
    return {name: value for name, value in given.items() if value is not None}


def with_filter(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the filter options. It receives their values together, in its `conditions` parameter."""
    options, own = inspect.signature(_conditions).parameters, inspect.signature(command)

    @wraps(command)
    def filtered(**arguments: Any) -> None:
        command(conditions=_conditions(**{name: arguments.pop(name) for name in options}), **arguments)

    parameters = [
        each
        for name, parameter in own.parameters.items()
        for each in (options.values() if name == "conditions" else [parameter])
    ]
    vars(filtered)["__signature__"] = own.replace(parameters=parameters)
    filtered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return filtered
