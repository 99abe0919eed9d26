"""Who is calling, and what they may do to a given row. A row that a viewer may not see is reported as missing."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Protocol

from consigne.engine.auth.permissions import WHO_MAY, Permission, Relation
from consigne.engine.errors import ErrorCode, Refusal, not_found
from consigne.models import Agent, File, Goal, Task, Wait, ids
from consigne.models.values import Role, WaitKind

GROUP = "group:"
"""An addressee is a subject, or this prefix and a group's name."""


class Owned(Protocol):
    """A task, or a row that carries its task's owner and path."""

    id: str
    owner: str
    path: str


@dataclass(frozen=True, slots=True)
class Viewer:
    subject: str
    role: Role = Role.REQUESTER
    task_id: str | None = None
    """Confines the viewer to this task and its descendants."""
    task_path: str = ""
    """The `path` of that task, with which the paths of all its descendants start."""
    _: KW_ONLY
    groups: Collection[str] = ()
    expires_at: datetime | None = field(default=None, compare=False)
    """For `@app.authenticate`: when the sign-in ends, and with it the viewer's subscriptions and download links."""

    def __post_init__(self) -> None:
        if not isinstance(self.subject, str) or not self.subject.strip():
            raise ValueError(f"A viewer's subject is a name or an id, as a string; got {self.subject!r}.")
        if isinstance(self.groups, str) or not all(isinstance(group, str) for group in self.groups):
            raise ValueError(f"A viewer's groups are a list of names; got {self.groups!r}.")
        if self.expires_at is not None and self.expires_at.tzinfo is None:
            raise ValueError("A viewer's expires_at needs a time zone, such as datetime.now(UTC) has.")
        object.__setattr__(self, "role", Role(self.role))
        object.__setattr__(self, "groups", tuple(sorted({group.removeprefix(GROUP) for group in self.groups})))

    def may(self, permission: Permission, row: Owned | None = None) -> bool:
        """Whether the viewer has the permission on the row. Without a row, whether it has it on its own tasks."""
        allowed = WHO_MAY[permission]
        if self.role in allowed and (row is None or self.owns(row)):
            return True
        return row is not None and not allowed.isdisjoint(self._relations_to(row))

    def must(self, permission: Permission, row: Owned | None = None, *, what: str = "task") -> None:
        """Raises FORBIDDEN, or NOT_FOUND for a row that the viewer has nothing to do with."""
        if self.may(permission, row):
            return
        if row is not None and not self.owns(row) and not self._relations_to(row):
            raise not_found(what)
        raise self.forbidden(permission)

    def forbidden(self, permission: Permission) -> Refusal:
        return Refusal(ErrorCode.FORBIDDEN, f"This {self.role} token may not {permission.value}.")

    def sees(self, row: Owned) -> bool:
        return self.may(Permission.READ, row)

    def lists(self, row: Owned) -> bool:
        """Whether the task is among the viewer's `tasks`. One that it only reviews is not."""
        return self.owns(row) and self.may(Permission.READ)

    def sees_goal(self, goal: Goal) -> bool:
        if self.task_id or not self.may(Permission.READ_CALLS):
            return False
        return self.role is Role.ADMIN or goal.owner == self.subject

    def owns(self, row: Owned) -> bool:
        """Whether the viewer's role applies to the row.

        For a viewer confined to a task, it applies to that task and its descendants, whoever owns them. Otherwise it
        applies to the rows of the viewer's subject or, for an admin, to all rows.
        """
        return self._confinement_covers(row) if self.task_id else self.role is Role.ADMIN or row.owner == self.subject

    @property
    def addresses(self) -> list[str]:
        """The addressees that name this viewer, such as `["ada", "group:finance"]`."""
        own = [] if self.subject.startswith(GROUP) else [self.subject]
        return own + [GROUP + group for group in self.groups]

    def may_start(self, agent: Agent) -> bool:
        if self.task_id or not self.may(Permission.START):
            return False
        if self.role is Role.ADMIN:
            return True
        if agent.callers is None:
            return self.role is Role.MEMBER
        return self.role in agent.callers.roles or any(address in agent.callers.names for address in self.addresses)

    def must_create(self, permission: Permission = Permission.START) -> None:
        """As `must`, for making a new root task or Goal, which no token confined to a task may do."""
        self.must(permission)
        if self.task_id:
            raise Refusal(ErrorCode.FORBIDDEN, "A token confined to a task cannot do this.")

    def _confinement_covers(self, row: Owned) -> bool:
        return self.task_id is None or (
            ids.tree_of(row.id) == ids.tree_of(self.task_id) and row.path.startswith(self.task_path)
        )

    def _relations_to(self, row: Owned) -> list[Relation]:
        """How the agent's code has named this viewer on the row.

        A MEMBER can have any relation. A REQUESTER can only be the addressee of a question. Other roles have none.
        """
        named: list[tuple[Relation, str | None]] = []
        if isinstance(row, Wait):
            if self.role is Role.MEMBER or (self.role is Role.REQUESTER and row.kind is WaitKind.QUESTION):
                named.append((Relation.ADDRESSEE, row.addressee))
        elif self.role is Role.MEMBER and isinstance(row, Task | File):
            named += [(Relation.APPROVER, addressee) for addressee in row.shown_to or ()]
            if isinstance(row, Task):
                named.append((Relation.REVIEWER, row.reviewers))
        return [relation for relation, addressee in named if addressee and self._is_named_by(addressee, row)]

    def _is_named_by(self, addressee: str, row: Owned) -> bool:
        """Whether the addressee names this viewer. A group never names the row's owner, even if they are in it."""
        if not self._confinement_covers(row):
            return False
        if addressee.startswith(GROUP):
            return row.owner != self.subject and addressee.removeprefix(GROUP) in self.groups
        return addressee == self.subject


ADMIN = Viewer("admin", Role.ADMIN)
"""The admin token's viewer, and the default for code that calls the engine in its own process."""
