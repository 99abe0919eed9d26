"""The checks that every other test relies on."""

import logging

from tests.support.pages import names_of

NOISY = """
import logging, warnings
from consigne.builtin import app
logging.getLogger("shop").warning("This is only a remark.")
logging.getLogger("shop").error("The till is broken.\\nIt will not open.")
warnings.warn("The till is old.")
"""


def test_errors_are_collected_once_from_this_process_and_from_a_server(error_log, serve):
    logging.getLogger("shop").error("The door is stuck.")
    (serve.folder / "noisy.py").write_text(NOISY)
    serve("noisy.py").kill()

    door, till, warning = error_log.take()

    assert door == "The door is stuck."
    assert "The till is broken." in till and "It will not open." in till
    assert "The till is old." in warning
    assert error_log.take() == []


async def test_the_example_in_the_docs_passes(app, start):
    await names_of("contributing.md")["test_a_task_waits_for_its_answer"](app, start)
