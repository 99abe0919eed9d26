"""The requests that the TypeScript client sends by itself after a failure: retries, and probes of its address.

A browser never says why a socket could not open, so the client then probes the address with an HTTP request.
"""

import subprocess

import pytest

from tests.browser.conftest import fixture
from tests.browser.tools import IN_BROWSER, MODULES, run_npm_tool
from tests.support.processes import ROOT

pytestmark = IN_BROWSER

SUBSCRIBE = """async ([url, token, abortOn]) => {
    const leaving = new AbortController();
    const happens = (event) => event === abortOn && queueMicrotask(() => leaving.abort());
    let probes = 0;
    const send = window.fetch;
    window.fetch = (...request) => (probes++, happens("probe"), send(...request));
    class Socket extends WebSocket {
        constructor(...address) {
            super(...address);
            happens("socket");
        }
    }
    const client = new consigne.Client({ url, token, webSocketImpl: Socket });
    const results = client.subscribe("subscription { waitsChanged { id } }", {}, { signal: leaving.signal });
    const ending = await results.next().then(({ done }) => (done ? "quiet" : "a result"), (error) => error.message);
    return { ending, probes };
}"""

MUTATE_AND_LOSE_THE_REPLY = """async ([url, token, mutation]) => {
    // A browser rounds this clock. In Node.js, as here, every reading is later than the one before.
    let now = 0;
    performance.now = () => ++now;
    const send = window.fetch;
    window.fetch = async (...request) => {
        window.fetch = send;
        await send(...request);
        throw new TypeError("Failed to fetch");
    };
    return new consigne.Client({ url, token }).query(mutation).then(() => "a result", (error) => error.code);
}"""


@pytest.fixture(scope="module")
def bundle():
    subprocess.run([MODULES / ".bin/graphql-codegen", "--silent"], cwd=ROOT / "clients/typescript", check=True)
    source = "clients/typescript/src/index.ts"
    return run_npm_tool("esbuild", source, "--bundle", "--global-name=consigne", stdout=subprocess.PIPE).stdout


@fixture
async def page_with_client(page, site, bundle):
    await page.goto(f"{site}/dist/")  # A folder's listing, so the page has no script of its own.
    await page.add_script_tag(content=bundle)
    return page


@pytest.fixture
def subscribe(page_with_client, server):
    """`await subscribe(url, abort_on=...)` says how the subscription ended, and how many probes were sent."""
    return lambda url, abort_on: page_with_client.evaluate(SUBSCRIBE, [url, server.token, abort_on])


async def test_aborting_while_the_socket_opens_sends_no_probe(subscribe, server):
    assert await subscribe(server.url, abort_on="socket") == {"ending": "quiet", "probes": 0}


async def test_aborting_during_the_probe_of_a_wrong_address_raises_no_error(subscribe, site):
    assert await subscribe(site, abort_on="probe") == {"ending": "quiet", "probes": 1}


async def test_without_an_abort_the_probe_reports_a_wrong_address(subscribe, site):
    told = f"{site}/graphql is not Consigne's API: it answered HTTP 501."
    assert await subscribe(site, abort_on=None) == {"ending": told, "probes": 1}


async def test_a_mutation_given_to_query_is_not_sent_again_when_its_reply_is_lost(page_with_client, server, api):
    mutation = 'mutation { taskCreate(input: {agent: "quoter", request: "Go", labels: ["no key"]}) { task { id } } }'
    ending = await page_with_client.evaluate(MUTATE_AND_LOSE_THE_REPLY, [server.url, server.token, mutation])

    created = await api.query('{ tasks(filter: {labels: ["no key"]}) { totalCount } }')
    assert (ending, created["tasks"]["totalCount"]) == ("UNAVAILABLE", 1)


@pytest.mark.parametrize(
    ("document", "is_refused"),
    [
        ('mutation { taskPause(id: "x") { task { id } } }', True),
        ("subscription { waitsChanged { id } } # mutation", False),
    ],
)
async def test_subscribe_refuses_a_mutation_which_it_would_repeat(page_with_client, server, document, is_refused):
    subscribe = """([url, document]) => {
        try {
            new consigne.Client({ url, token: "unused" }).subscribe(document, {});
        } catch (error) {
            return error.message.includes("Send a mutation with query");
        }
        return false;
    }"""
    assert await page_with_client.evaluate(subscribe, [server.url, document]) is is_refused
