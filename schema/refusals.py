"""A mutation's refusal as data, and `Action`, which says beforehand whether a mutation would be refused."""

from typing import Self

import strawberry

from consigne.engine.errors import Refusal
from consigne.schema.enums import ActionKind, ErrorCode
from consigne.schema.fields import derived, plain


@strawberry.type(description="Why a mutation was refused. A refused mutation changes nothing.")
class UserError:
    code: ErrorCode = plain("The cause, for a program.")
    message: str = plain("The cause, for a person.")
    field: list[str] | None = plain("The path to the argument at fault.")
    blockers: list[strawberry.ID] = plain("The ids of the tasks, waits or calls that cause the refusal.")

    @classmethod
    def of(cls, refusal: Refusal, *, in_input: bool = False) -> Self:
        """`in_input` says that the mutation's fields are inside an argument named `input`."""
        path = refusal.field.split(".") if refusal.field else None
        if path and in_input and path != ["id"]:
            path.insert(0, "input")
        blockers = [strawberry.ID(id) for id in refusal.blockers]
        return cls(code=refusal.code, message=refusal.message, field=path, blockers=blockers)


@strawberry.type(description="Whether the viewer may do something to a task now, by the mutation's own rules.")
class Action:
    kind: ActionKind = plain("The mutation.")
    allowed: bool = derived("Whether it would be accepted.", lambda action: action.refusal is None)
    refusal: UserError | None = derived("Why not.", lambda action: action.refusal and UserError.of(action.refusal))
