"""Finds the children that a parent stopped awaiting after an error, so their effects are not silently repeated."""


class ForgottenChildren:
    """Take a parent that delegates A and B, awaits A, gets an error and starts over. It knows nothing of what B did.

    So B counts as forgotten once the parent makes any delegation or effect after an error, whatever its arguments.
    Without an error in between, two identical delegations are meant as two.
    """

    def __init__(self) -> None:
        self._since_last_error: dict[str, None] = {}
        self._before_an_error: dict[str, None] = {}
        """Both hold the ids of children that the agent has not awaited, oldest first."""

    def note_error(self) -> None:
        """One of the agent's steps has raised an error, or was cancelled."""
        self._before_an_error |= self._since_last_error
        self._since_last_error.clear()

    def note_child(self, child_id: str) -> None:
        self._since_last_error[child_id] = None

    def note_awaited(self, child_id: str) -> None:
        self._since_last_error.pop(child_id, None)
        self._before_an_error.pop(child_id, None)

    def take(self) -> list[str]:
        """The ids of the children that a new delegation or effect shows to be forgotten. Each is given once."""
        forgotten = list(self._before_an_error)
        self._before_an_error.clear()
        return forgotten
