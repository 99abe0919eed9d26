"""The names that users import from `consigne`."""

from consigne.app import App
from consigne.engine.access import Viewer
from consigne.engine.engine import Engine
from consigne.engine.errors import Declined, DelegationFailed, EffectUnknown, ErrorCode, Refusal, Rejected, WaitExpired
from consigne.engine.inputs import Limits, Message, NewAmendment, NewFile, NewGoal, NewStep, NewTask
from consigne.engine.runtime.briefing import Amendment
from consigne.engine.runtime.children import Child
from consigne.engine.runtime.context import Context
from consigne.engine.runtime.definitions import Tool, Verification
from consigne.engine.runtime.outcomes import Outcome
from consigne.engine.runtime.planning import Plan
from consigne.engine.runtime.shelf import File
from consigne.engine.runtime.tries import current_call
from consigne.models.database import Unavailable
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

__all__ = [
    "Amendment",
    "App",
    "ApprovalKind",
    "CallState",
    "Child",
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
    "Unavailable",
    "Verdict",
    "Verification",
    "Viewer",
    "WaitExpired",
    "WaitKind",
    "current_call",
]
