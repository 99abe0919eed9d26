"""Who may start which agent."""

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import Catalog
from consigne.engine.errors import ErrorCode, Refusal


def check(catalog: Catalog, viewer: Viewer, name: str, field: str = "agent", *, priority: int = 0) -> None:
    """A REQUESTER is not told whether an agent that it may not start exists."""
    viewer.must_create()
    is_staff = viewer.may(Permission.MANAGE)
    agent = catalog.agent(name, field) if is_staff else catalog.agents.get(name)
    if agent is None or not viewer.may_start(agent):
        allowed = ", ".join(sorted(each.name for each in catalog.agents.values() if viewer.may_start(each)))
        message = f"This token may not start an agent named {name[:200]!r}. It may start: {allowed or 'none'}."
        raise Refusal(ErrorCode.FORBIDDEN, message, field=field)
    if priority > 0 and not is_staff:
        raise Refusal(ErrorCode.FORBIDDEN, f"A {viewer.role} token may not raise a priority.", field="priority")
