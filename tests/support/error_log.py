"""Fails a test during which an error is logged, in the test's own process or in a server or worker.

A test that provokes an error says so with `@pytest.mark.logs_errors("a regular expression", ...)`.
"""

import logging
import re

import pytest

from tests.support.processes import Process

_ALWAYS_EXPECTED = [
    # An agent that raises has its task fail. That is an ordinary result, which the test can see in the task.
    r"The agent \S+ failed\.",
    # asyncpg leaves this behind if a connection is cancelled just as it opens, which a test's crash can do.
    r"Future exception was never retrieved\n.*unexpected connection_lost\(\) call",
]

# Each record of a process's log starts at the margin, and its further lines are indented.
_RECORD = re.compile(r"^\S.*(?:\n[ \t].*)*", re.MULTILINE)
_ERROR_OR_WARNING = re.compile(
    r"""\S+\ (ERROR|CRITICAL|WARNING\ py\.warnings)\b
    | \{.*"level":\ "(ERROR|CRITICAL)"
    | Traceback\ \(most\ recent\ call\ last\)
    | Exception\ ignored""",
    re.VERBOSE,
)


class ErrorLog(logging.Handler):
    """Collects errors from this process and from every process that the tests have started."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self._errors = []

    def emit(self, record):
        self._errors.append(self.format(record))

    def take(self):
        """The errors that were logged since the last call."""
        errors, self._errors = self._errors, []
        for text in Process.unread_logs():
            errors += filter(_ERROR_OR_WARNING.match, _RECORD.findall(text))
        return errors


def pytest_configure(config):
    config.addinivalue_line("markers", "logs_errors(*patterns): the errors that the test is expected to log")


@pytest.fixture(scope="session")
def error_log():
    logging.root.addHandler(handler := ErrorLog())
    yield handler
    logging.root.removeHandler(handler)


@pytest.fixture(autouse=True)
def fail_on_unexpected_errors(request, error_log):
    yield
    marks = request.node.iter_markers("logs_errors")
    expected = [*_ALWAYS_EXPECTED, *(pattern for mark in marks for pattern in mark.args)]
    unexpected = [error for error in error_log.take() if not any(re.search(each, error) for each in expected)]
    if unexpected:
        pytest.fail("Unexpected errors were logged:\n\n" + "\n\n".join(unexpected[:5]), pytrace=False)
