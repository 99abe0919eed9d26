"""Options and ids as people really type them."""

from datetime import UTC, datetime, timedelta

import pytest

from consigne.cli.exits import CommandError
from consigne.cli.filters import enum_names, moment
from consigne.cli.task_actions import Action
from tests.support.processes import run_consigne


def test_a_list_of_states_may_have_any_case_separator_or_spelling():
    allowed = ("FAILED", "CANCELLED", "LABEL")
    assert enum_names("--state", ["Failed,", "canceled  labels"], allowed) == list(allowed)
    for wrong in ("", ",", "fail"):
        with pytest.raises(CommandError, match="takes one of"):
            enum_names("--state", [wrong], allowed)


@pytest.mark.parametrize("text", ["2d", "2 days", "48 Hours ago", "2880min"])
def test_an_age_may_be_spelled_out(text):
    assert round((datetime.now(UTC) - moment("--since", text)) / timedelta(hours=1)) == 48


def test_months_are_not_taken_for_minutes():
    with pytest.raises(CommandError, match="2 months"):
        moment("--since", "2 months")


def test_an_empty_search_does_not_widen_a_bulk_action():
    action = Action("cancel", [], {"text": " ", "states": ["WAITING"]}, dry_run=False, confirmed=True, as_json=False)
    with pytest.raises(CommandError, match="--search is empty"):
        action.run(None)


def test_a_task_is_named_by_its_page_a_call_by_its_tool_and_a_misspelt_agent_is_refused(serve):
    server = serve("tests.client.agents:app", token=None)
    started = run_consigne(server.folder, "run", "failing", "Try")
    page = f"{server.url}/#/tasks/{started.stderr.split('Task ')[1].split()[0]}"

    retried = run_consigne(server.folder, "retry", f"{page},", "--from-call", "count_and_fail")
    misspelt = run_consigne(server.folder, "cancel", "--agent", "faling", "--yes")

    assert retried.stdout == "Retried 1 of 1 task.\n", retried.stderr
    assert misspelt.returncode == 2 and "There is no agent named 'faling'" in misspelt.stderr
