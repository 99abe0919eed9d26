"""Finds the children whose work a retry loop delegates again, without ever having asked for their outcomes."""

from collections import defaultdict, deque


class ForgottenChildren:
    """Take a parent that delegates A and B, awaits A, gets an error and starts over. It knows nothing of what B did.

    So B counts as forgotten once the parent repeats its delegation after an error. Without an error in between,
    two identical delegations are meant as two.
    """

    def __init__(self) -> None:
        self._errors = 0
        self._awaited: set[str] = set()
        self._children: defaultdict[str, deque[tuple[int, str]]] = defaultdict(deque)
        """By the delegation's fingerprint, oldest first: how many errors came before each child, and its id."""

    def note_error(self) -> None:
        """One of the agent's steps has raised an error, or was cancelled."""
        self._errors += 1

    def note_child(self, fingerprint: str, child_id: str) -> None:
        self._children[fingerprint].append((self._errors, child_id))

    def note_awaited(self, child_id: str) -> None:
        self._awaited.add(child_id)

    def take(self, fingerprint: str) -> list[str]:
        """The ids of the children that another delegation with this fingerprint shows to be forgotten."""
        children, earlier = self._children[fingerprint], []
        while children and children[0][0] < self._errors:
            earlier.append(children.popleft()[1])
        return [child_id for child_id in earlier if child_id not in self._awaited]
