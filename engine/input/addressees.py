"""Checks the people that an application names: addressees, and an agent's callers."""

from collections.abc import Iterable

from consigne.engine.auth.permissions import WHO_MAY, Permission
from consigne.engine.auth.viewer import GROUP
from consigne.engine.input import validation
from consigne.engine.input.lists import as_tuple
from consigne.models.values import Callers, Role


def checked_addressee(given: object, what: str) -> str:
    """Returns the addressee without spaces around its name, since a token's subject and groups never have any."""
    if not isinstance(given, str):
        raise TypeError(f'An addressee is a subject or "group:NAME", but {what} is {given!r}.')
    is_group = given.strip().startswith(GROUP)
    if not (name := given.strip().removeprefix(GROUP).strip()):
        raise ValueError(f'An addressee is a subject or "group:NAME", but {what} names nobody.')
    return validation.short_text(GROUP + name if is_group else name, "addressee")


def checked_callers(given: Iterable[Role | str] | str) -> Callers:
    """Splits `callers=` into roles and addressees. For example, "MEMBER" is a role, and "member" is a subject."""
    listed = as_tuple(given)
    roles = tuple(Role(each) for each in listed if each in Role.__members__)
    if unable := [role for role in roles if role not in WHO_MAY[Permission.START]]:
        raise ValueError(f"A {unable[0]} starts no task, so callers= cannot list that role.")
    names = tuple(checked_addressee(each, "one of the callers") for each in listed if each not in Role.__members__)
    return Callers(roles, names)
