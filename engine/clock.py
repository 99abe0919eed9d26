"""The clock that the whole engine reads. Times are microseconds since the epoch."""

import time
from datetime import UTC, datetime, timedelta

Duration = float | timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
LATEST = (datetime(9000, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND


class Clock:
    """The database's time, plus an offset that only tests move."""

    def __init__(self) -> None:
        self.offset = 0
        self._skew = 0

    def observe(self, database_time: int) -> int:
        """Notes how far this machine's clock is from the database's, and returns the time."""
        self._skew = database_time - time.time_ns() // 1000
        return database_time + self.offset

    def now(self) -> int:
        return time.time_ns() // 1000 + self._skew + self.offset


def seconds_of(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def micros_of(duration: Duration) -> int:
    return round(min(seconds_of(duration) * 1_000_000, LATEST))


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(microseconds=at)


def from_datetime(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"The time {moment} needs a time zone.")
    return (moment - _EPOCH) // _MICROSECOND


def spoken(at: int) -> str:
    """The time as messages show it."""
    return f"{to_datetime(at):%Y-%m-%d %H:%M:%S} UTC"
