"""The index of tasks by label."""

from consigne.models.columns import key, prose
from consigne.models.db.row import TreeRow


class Label(TreeRow):
    """One label of one task, numbered within that task. `Task.labels` holds the same labels, for reading."""

    KIND = "label"

    label: str = prose()
    place: str = key()
    """The task's place, by which the index of `0004_search_and_usage` lists the tasks of a label in order."""

    class Meta:
        table = "consigne_label"
