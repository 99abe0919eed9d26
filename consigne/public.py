"""The names that users import from `consigne`."""

from typing import TYPE_CHECKING

from consigne.app import App
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import Declined, DelegationFailed, EffectUnknown, ErrorCode, Refusal, Rejected, WaitExpired
from consigne.engine.input.types import Limits, Message, NewAmendment, NewFile, NewGoal, NewMessage, NewStep, NewTask
from consigne.engine.sdk.children import Child
from consigne.engine.sdk.context import Context
from consigne.engine.sdk.current_call import current_call
from consigne.engine.sdk.definitions import Tool, Verification
from consigne.engine.sdk.files import File
from consigne.engine.sdk.history import Turn
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.sdk.plans import Plan
from consigne.engine.sdk.task_input import Amendment
from consigne.engine.service import Engine
from consigne.models.db.database import Unavailable
from consigne.models.values import (
    ApprovalKind,
    CallState,
    Contract,
    Destination,
    Effect,
    FollowUp,
    OutcomeKind,
    PlanStepState,
    Role,
    TaskState,
    Verdict,
    WaitKind,
)
from consigne.settings import Settings

if TYPE_CHECKING:  # `consigne/__init__.py` imports these when they are first used, so a server starts without them.
    from consigne.client import BlockingClient, Client

__all__ = [
    "Amendment",
    "App",
    "ApprovalKind",
    "BlockingClient",
    "CallState",
    "Child",
    "Client",
    "Context",
    "Contract",
    "Declined",
    "DelegationFailed",
    "Destination",
    "Effect",
    "EffectUnknown",
    "Engine",
    "ErrorCode",
    "File",
    "FollowUp",
    "Limits",
    "Message",
    "NewAmendment",
    "NewFile",
    "NewGoal",
    "NewMessage",
    "NewStep",
    "NewTask",
    "Outcome",
    "OutcomeKind",
    "Plan",
    "PlanStepState",
    "Refusal",
    "Rejected",
    "Role",
    "Settings",
    "TaskState",
    "Tool",
    "Turn",
    "Unavailable",
    "Verdict",
    "Verification",
    "Viewer",
    "WaitExpired",
    "WaitKind",
    "current_call",
]
