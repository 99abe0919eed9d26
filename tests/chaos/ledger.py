"""The outside world: a file in the processes' folder, to which they only append."""

from collections import Counter, defaultdict
from pathlib import Path

NAME = "ledger"


def write(*words):
    with open(NAME, "a") as file:
        file.write(" ".join(map(str, words)) + "\n")


class Ledger:
    def __init__(self, folder):
        self._path = Path(folder, NAME)
        self._path.touch()
        self._offset = 0
        self.paid = Counter()
        self.paying = defaultdict(set)
        """By payment, the processes that began it and have not made it."""
        self.keys = defaultdict(set)
        """By booking, the idempotency keys that it was made with."""

    def read(self):
        """Takes in the lines added since the last time."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for verb, tag, detail in (line.decode().split() for line in lines):
            if verb == "began":
                self.paying[tag].add(int(detail))
            elif verb == "paid":
                self.paid[tag] += 1
                self.paying[tag].discard(int(detail))
            else:
                self.keys[tag].add(detail)
        return self
