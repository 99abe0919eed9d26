"""What model calls were asked. It is kept apart from the journal, because a replay never needs it."""

from consigne.models.columns import json_text
from consigne.models.db.row import TreeRow


class Prompt(TreeRow):
    """What one model call added to its conversation. It shares the call's key."""

    KIND = "prompt"

    messages: str = json_text(null=False)

    class Meta:
        table = "consigne_prompt"
