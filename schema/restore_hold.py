"""The hold on a database that was restored from a backup."""

import strawberry

from consigne.schema.fields import plain
from consigne.schema.scalars import Moment


@strawberry.type(
    description="The database may have lost commits, so earlier tasks ask for a verification before each effect."
)
class RestoreHold:
    detected_at: Moment = plain("When a process last found that commits may be missing.")
    evidence: str = plain("What it found, as one sentence.")
    held_tasks: int = plain("The viewer's unfinished root tasks that ask before each effect.")
    paused_goals: int = plain("The viewer's Goals that the hold paused, and that nobody has resumed.")
