"""Who may see and steer what. What a viewer may not see looks like what does not exist."""

from dataclasses import dataclass
from typing import Protocol

from consigne.engine.errors import ErrorCode, Refusal
from consigne.models import Goal, Wait, ids
from consigne.models.values import Role, WaitKind


class Owned(Protocol):
    """A task, or a row that carries its task's owner and path."""

    id: str
    owner: str
    path: str


@dataclass(frozen=True, slots=True)
class Viewer:
    subject: str
    role: Role
    task_id: str | None = None
    """Confines the viewer to this task and its descendants."""
    task_path: str = ""

    def reaches(self, row: Owned) -> bool:
        if self.task_id and (
            ids.tree_of(row.id) != ids.tree_of(self.task_id) or not row.path.startswith(self.task_path)
        ):
            return False
        return self.role is Role.ADMIN or row.owner == self.subject or self.task_id is not None

    def sees(self, row: Owned) -> bool:
        return self.role is not Role.SIGNALLER and self.reaches(row)

    @property
    def writes(self) -> bool:
        return self.role in (Role.ADMIN, Role.MEMBER)

    def is_addressee(self, wait: Wait) -> bool:
        return wait.addressee == self.subject and self.task_id is None and self.writes

    def sees_wait(self, wait: Wait) -> bool:
        return self.sees(wait) or self.is_addressee(wait)

    def resolves(self, wait: Wait) -> bool:
        """Whether a mutation by this viewer can close the wait."""
        if wait.closed_at is not None or wait.kind in (WaitKind.COLLEAGUE, WaitKind.DEADLINE, WaitKind.RETRY):
            return False
        if wait.kind is WaitKind.PREDECESSOR or (wait.kind is WaitKind.BUDGET and self.task_path):
            return self.writes and self.task_id is None and self.sees(wait)
        return (self.writes and self.sees(wait)) or self.is_addressee(wait)

    def sees_goal(self, goal: Goal) -> bool:
        if self.task_id or self.role is Role.SIGNALLER:
            return False
        return self.role is Role.ADMIN or goal.owner == self.subject

    def must_write(self) -> None:
        if not self.writes:
            raise Refusal(ErrorCode.FORBIDDEN, f"A {self.role} token cannot do this.")

    def must_create(self) -> None:
        self.must_write()
        if self.task_id:
            raise Refusal(ErrorCode.FORBIDDEN, "A token confined to a task cannot do this.")


ADMIN = Viewer("admin", Role.ADMIN)
"""The admin token's viewer, and the default for code that calls the engine in its own process."""
