"""Logs for a terminal or for a collector. Whatever text a record holds, it cannot pass for another record."""

import json
import logging
from datetime import UTC, datetime

from consigne.engine.error_text import without_url_secrets
from consigne.engine.sdk.current_call import running_call
from consigne.settings import Settings


def configure(settings: Settings, *, quiet: bool = False) -> None:
    """Sends the process's log to standard error, unless the application has already sent it somewhere."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    # Other libraries stay at WARNING: below it they log URLs, which can hold secrets.
    logging.basicConfig(handlers=[handler])
    logging.getLogger("consigne").setLevel(logging.WARNING if quiet else logging.INFO)
    logging.captureWarnings(True)


class JsonFormatter(logging.Formatter):
    """One object a line: `time`, `level`, `logger`, `message` and, where they apply, `task_id` and `traceback`."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        call = running_call.get()  # So a tool's own records name their task too.
        if task_id := getattr(record, "task_id", call and call.task_id):
            fields["task_id"] = str(task_id)
        if text := (self.formatException(record.exc_info) if record.exc_info else record.exc_text):
            fields["traceback"] = without_url_secrets(text)
        return fields


class TextFormatter(JsonFormatter):
    """A record starts at the margin. Its further lines are indented, and control characters are spelled out."""

    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        task = f" [{fields['task_id']}]" if "task_id" in fields else ""
        text = "{time} {level} {logger}{task}: {message}".format(task=task, **fields)
        lines = text.split("\n") + (fields["traceback"].split("\n") if "traceback" in fields else [])
        return "\n  | ".join(map(_printable, lines))


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
