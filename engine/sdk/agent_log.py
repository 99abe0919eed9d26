"""`ctx.log`: a logger that says each thing once, however often the agent is replayed."""

import logging
from collections.abc import MutableMapping
from typing import Any

from consigne.engine.replay.journal import Journal


class AgentLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, journal: Journal) -> None:
        super().__init__(logging.getLogger("consigne.agent"))
        self._journal = journal

    def isEnabledFor(self, level: int) -> bool:
        return not self._journal.replaying and self.logger.isEnabledFor(level)

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        return msg, {**kwargs, "extra": {"task_id": self._journal.task_id, **(kwargs.get("extra") or {})}}
