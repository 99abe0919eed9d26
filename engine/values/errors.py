"""The error for a value that cannot travel unchanged."""

from typing import Self


class FieldError(ValueError):
    """A problem at one place in a value. Its text starts with that place, as in `lines.2.price: ...`."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str] = []

    def inside(self, step: object) -> Self:
        """Records, as the error travels outwards, the field, key or index that it came from."""
        self.path.insert(0, str(step)[:60])
        return self

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.problem}" if self.path else self.problem
