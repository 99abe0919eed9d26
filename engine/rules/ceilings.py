"""The limits that the owner of a task or a Goal cannot lift: those that its agent, an admin or a reviewer set."""

from decimal import Decimal

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.models import Account
from consigne.models.values import Amounts, Ceilings

NO_LIMITS = Ceilings()
"""As a ceiling, this says that someone lifted every limit, while None says that nobody ever set one."""
_DIMENSIONS = (("tokens", 1), ("cost", 10**9), ("seconds", 10**6))


def start(account: Account, viewer: Viewer, asked: Ceilings | None, ceiling: Ceilings | None) -> None:
    """Gives a new tree or Goal its limits. A dimension that `asked` leaves out gets the ceiling's limit."""
    if asked is None:
        account.limits, account.ceiling = _unless_empty(ceiling), ceiling
        return
    limits = Ceilings(*(most if own is None else own for own, most in zip(asked, ceiling or NO_LIMITS, strict=True)))
    account.ceiling = ceiling
    change(account, limits, may_lift=viewer.may(Permission.LIFT_LIMITS))


def inherit(account: Account, earlier: Account, agent_limits: Ceilings | None, *, same_agent: bool) -> None:
    """Gives a successor, a follow-up or a cycle the limits of what it comes from, and of its own agent.

    If it has the same agent, a limit that an admin or a reviewer lifted stays lifted.
    """
    account.limits, account.ceiling = earlier.limits, earlier.ceiling
    if not same_agent or earlier.ceiling is None:
        impose(account, agent_limits)


def change(account: Account, limits: Ceilings | None, *, may_lift: bool) -> None:
    """Replaces the limits. Those that an admin or a reviewer sets become the ceiling."""
    if may_lift:
        account.ceiling = limits or NO_LIMITS
    for (name, unit), own, most in zip(_DIMENSIONS, limits or NO_LIMITS, account.ceiling or NO_LIMITS, strict=True):
        if most is not None and (own is None or own > most):
            message = f"Only an admin or a reviewer can lift the limit on {name} above {Decimal(most) / unit:f}."
            raise Refusal(ErrorCode.FORBIDDEN, message, field=f"limits.{name}")
    account.limits = limits


def tighter(first: Ceilings | None, second: Ceilings | None) -> Ceilings | None:
    """The lower of the two limits in each dimension."""
    if first is None or second is None:
        return first or second
    pairs = zip(first, second, strict=True)
    return Ceilings(*(min((limit for limit in pair if limit is not None), default=None) for pair in pairs))


def impose(account: Account, ceiling: Ceilings | None) -> None:
    """Adds a ceiling, and lowers the limits to it."""
    account.ceiling = tighter(account.ceiling, ceiling)
    account.limits = within(account, account.limits)


def within(account: Account, limits: Ceilings | None) -> Ceilings | None:
    """The limits, lowered to the account's ceiling."""
    return _unless_empty(tighter(limits, account.ceiling))


def binds(account: Account) -> bool:
    """Whether the account has a ceiling in any dimension."""
    return account.ceiling not in (None, NO_LIMITS)


def leaves_room(account: Account, needed: Amounts | None) -> bool:
    """Whether the owner could make room for a phase by raising their own limits up to the ceiling."""
    parts = zip(account.ceiling or NO_LIMITS, account.recorded, account.reserved, needed or Amounts(), strict=True)
    return all(most is None or most - used - held >= max(need, 1) for most, used, held, need in parts)


def _unless_empty(limits: Ceilings | None) -> Ceilings | None:
    return None if limits == NO_LIMITS else limits
