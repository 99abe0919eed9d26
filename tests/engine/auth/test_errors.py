"""Who reads a tool's exception, and what nobody does."""

import pytest

from consigne.engine.error_text import without_url_secrets
from tests.engine.auth.agents import CUSTOMER, EXCEPTION_TEXT, LEAD, MEMBER, URL_SECRET
from tests.support.refusals import everything


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("404 for url 'http://h/weather?q=Paris&appid=KEY'\nMore", "404 for url 'http://h/weather'\nMore"),
        ("postgresql://ada:p@ss@db:5432/shop failed", "postgresql://db:5432/shop failed"),
        ("Max retries exceeded with url: /v1/x?key=KEY (Caused by", "Max retries exceeded with url: /v1/x (Caused by"),
        ("url=URL('https://h/cb#access_token=KEY')", "url=URL('https://h/cb')"),
        ('{"url": "https://h/?KEY", "next": "wss://u:KEY@h?a=b"}', '{"url": "https://h/", "next": "wss://h"}'),
        ("Is https://h/a down? Ask ada@example.com, or see #12.", None),
    ],
)
def test_urls_lose_their_credentials_and_query_strings(text, cleaned):
    assert without_url_secrets(text) == (cleaned or text)


async def test_a_secret_in_a_url_is_not_stored_logged_or_given_to_the_agent(engine, start, caplog):
    await start(MEMBER, "fetcher")
    told = (await engine.outcome(await start(MEMBER, "fetcher", "tell"))).summary
    assert f"https://api.invalid/{EXCEPTION_TEXT}'" in told and EXCEPTION_TEXT in caplog.text
    assert URL_SECRET not in f"{await everything(engine)} {caplog.text}"


async def test_an_exceptions_text_is_for_reviewers_however_the_agent_passes_it_on(engine, start):
    for request, for_members in [
        ("plain", "Rejected: HTTPStatusError"),
        ("wrap", 'RuntimeError: Could not fetch: Rejected("HTTPStatusError'),
        ("delegate", "DelegationFailed: fetcher ended FAILED: Rejected: HTTPStatusError"),
        ("rejected", "Rejected: See https://shop.invalid/help?topic=refunds"),
    ]:
        task_id = await start(MEMBER, "fetcher", request)
        lead, member, customer = [(await engine.reads(each).task(task_id)).failure for each in (LEAD, MEMBER, CUSTOMER)]
        assert (EXCEPTION_TEXT in lead.message) == (request != "rejected")
        assert (member.message, customer.message) == (for_members, "The agent could not finish this task.")
        assert lead.traceback is member.traceback is None
