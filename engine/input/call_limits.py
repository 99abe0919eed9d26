"""Limits on how often, and how many at once, the calls of a tool or a model may run."""

import re
from dataclasses import dataclass
from typing import Self

from consigne.engine.clock import micros_of
from consigne.models import ids

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86_400, "day": 86_400}
_RATE = re.compile(r"(\d[\d,_]{0,14})\s*(?:/|per\b)\s*(\d{1,6}(?:\.\d+)?)?\s*([a-z]+?)s?")


@dataclass(frozen=True)
class CallLimit:
    """All the calls whose limit has the same name share it, on every worker."""

    name: str
    concurrency: int | None = None
    calls: int | None = None
    """At most this many calls start within any `period`."""
    period: int = 0
    """In microseconds."""

    @classmethod
    def of(cls, name: str, rate: str | None, concurrency: int | None) -> Self | None:
        """None if neither limit is given. A rate is written like "5/s", "100/min" or "3/10s"."""
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise ValueError(f"The concurrency of {name} is a whole number of at least 1; got {concurrency!r}.")
        if rate is None:
            return None if concurrency is None else cls(name, concurrency)
        match = _RATE.fullmatch(rate.strip().lower()) if isinstance(rate, str) else None
        if match and match[3] in _SECONDS and not rate.strip().lower().endswith("ms"):
            calls, period = int(re.sub("[,_]", "", match[1])), micros_of(float(match[2] or 1) * _SECONDS[match[3]])
            if calls and period:
                return cls(name, concurrency, calls, period)
        examples = '"5/s", "100/min", "1000/day" or "3/10s"'
        raise ValueError(f"The rate of {name} is a number of calls in a period, such as {examples}; got {rate!r}.")

    @property
    def id(self) -> str:
        return f"throttle_{ids.digest(self.name)}"

    def __str__(self) -> str:
        limits = [f"{self.calls} every {self.period / 1e6:g} s"] if self.calls else []
        return " and ".join(limits + ([f"{self.concurrency} at once"] if self.concurrency else []))
