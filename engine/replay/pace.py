"""How long an agent's own code runs between its steps."""

_QUICK_SECONDS = 0.001
_FORGETTING = 0.95


class Pace:
    """Decides whether an agent may go on while an effect's result is still on its way to the disk.

    The result's commit then waits for the agent's next step, so that it can carry the next intent too. A crash in that
    step would leave the call UNKNOWN. So only an agent whose recent steps all took less than a commit goes ahead.
    """

    def __init__(self) -> None:
        self._longest_step = 2 * _QUICK_SECONDS
        """The longest recent step, in seconds. An agent counts as slow until its steps show otherwise."""

    @property
    def is_quick(self) -> bool:
        return self._longest_step < _QUICK_SECONDS

    def note_step(self, seconds: float) -> None:
        self._longest_step = max(seconds, self._longest_step * _FORGETTING)
