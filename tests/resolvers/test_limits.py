"""The limits on a query, at their defaults."""

import graphql
import pytest
import pytest_asyncio

from tests.resolvers.graph_world import admin_of

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def api():
    async with admin_of(None) as admin:
        yield admin


async def refusal(api, document, **variables):
    reply = await api.reply(document, **variables)
    assert not reply.get("data")
    return reply["errors"][0]["message"]


def nested(depth):
    return "{ tasks { nodes { " + "parent { " * (depth - 3) + "id" + " }" * depth


@pytest.mark.parametrize(
    "document",
    [
        "query($n: Int!) { tasks(first: $n) { totalCount } }",
        "query($n: Int!) { ...F } fragment F on Query { ... { goals(first: $n) { totalCount } } }",
        "query($n: Int!) { tasks(first: 1) { nodes { progress(last: $n) { text } } } }",
        "query($n: Int) { tasks(first: 1) { nodes { events(first: 1, last: $n) { totalCount } } } }",
    ],
)
async def test_a_page_size_is_limited_wherever_it_stands(api, document):
    assert await api.query(document, n=1000)
    for size in 1001, 1001.0, 2**31 - 1:
        assert "limit of 1,000 (CONSIGNE_MAX_PAGE_SIZE)" in await refusal(api, document, n=size)
    assert "cannot be negative" in await refusal(api, document, n=-1)


async def test_a_page_size_is_limited_as_a_literal_and_as_a_default(api):
    for document in (
        "{ waits(first: 1001) { totalCount } }",
        "query($n: Int! = 1001) { waits(first: $n) { totalCount } }",
    ):
        assert "CONSIGNE_MAX_PAGE_SIZE" in await refusal(api, document)


async def test_depth_is_limited(api):
    assert await api.query(nested(20))
    for depth in 21, 100:
        assert "limit of 20 (CONSIGNE_MAX_QUERY_DEPTH)" in await refusal(api, nested(depth))
    assert "CONSIGNE_MAX_QUERY_" in await refusal(api, nested(1500))


async def test_fragments_hide_no_depth(api):
    chain = " ".join(f"fragment F{n} on Task {{ parent {{ ...F{n + 1} }} }}" for n in range(18))
    document = f"{{ tasks {{ nodes {{ ...F0 }} }} }} {chain} fragment F18 on Task {{ id }}"
    assert "CONSIGNE_MAX_QUERY_DEPTH" in await refusal(api, document)


async def test_a_cycle_of_fragments_is_refused(api):
    assert "within itself" in await refusal(api, "{ tasks { nodes { ...F } } } fragment F on Task { parent { ...F } }")


@pytest.mark.parametrize("order", [list, reversed])
async def test_a_long_chain_of_fragments_is_refused(api, order):
    chain = " ".join(f"fragment F{n} on Query {{ ...F{n + 1} }}" for n in order(range(1200)))
    assert "CONSIGNE_MAX_QUERY_DEPTH" in await refusal(
        api, f"fragment F1200 on Query {{ transports }} {chain} {{ ...F0 }}"
    )


async def test_nested_page_sizes_and_aliases_multiply(api):
    calls = "calls(first: $calls) { nodes { id } }"
    document = f"query($calls: Int!) {{ tasks(first: 1000) {{ nodes {{ {calls} }} }} }}"
    assert await api.query(document, calls=97)
    for size in 98, 1000:
        assert "limit of 100,000 (CONSIGNE_MAX_QUERY_OBJECTS)" in await refusal(api, document, calls=size)
    aliases = " ".join(f"a{n}: tasks(first: 1000) {{ nodes {{ id }} }}" for n in range(100))
    assert "CONSIGNE_MAX_QUERY_OBJECTS" in await refusal(api, f"{{ {aliases} }}")


async def test_floods_of_aliases_and_fragments_are_refused(api):
    def aliases(count):
        return "{ " + " ".join(f"a{n}: __typename" for n in range(count)) + " }"

    assert len(await api.query(aliases(2000))) == 2000
    assert "limit of 2,000 (CONSIGNE_MAX_QUERY_FIELDS)" in await refusal(api, aliases(2001))
    assert "CONSIGNE_MAX_QUERY_" in await refusal(api, aliases(100_000))
    doubling = " ".join(f"fragment F{n} on Query {{ ...F{n + 1} ...F{n + 1} }}" for n in range(40))
    assert "CONSIGNE_MAX_QUERY_FIELDS" in await refusal(
        api, f"{{ ...F0 }} {doubling} fragment F40 on Query {{ transports }}"
    )


async def test_introspection_and_ordinary_nesting_pass(api):
    assert graphql.build_client_schema(await api.query(graphql.get_introspection_query())).get_type("Task")
    level = "title waits { reason task { id } } workingSet { nodes { name deliveries { state } } }"
    children = f"{level} delegations {{ nodes {{ child {{ {level} }} }} }}"
    assert await api.query(f"{{ tasks {{ nodes {{ {children} calls {{ nodes {{ tool }} }} }} }} }}")


async def test_a_cycle_through_lists_without_pages_stops_at_the_limit():
    async with admin_of(None, max_query_objects=500) as api:
        id = await api.create("boss")

        def cycle(turns):
            return f'{{ task(id: "{id}") {{ {"waits { task { " * turns} id {"} } " * turns} }} }}'

        assert await api.query(cycle(3))
        reply = await api.reply(cycle(9))
        (error,) = reply["errors"]
        assert reply["data"] is None
        assert "limit of 500 (CONSIGNE_MAX_QUERY_OBJECTS)" in error["message"]


async def test_a_cycle_is_refused_before_its_objects_are_built(api):
    id = await api.create("boss")
    error = await refusal(api, f'{{ task(id: "{id}") {{ {"waits { task { " * 9} id {"} } " * 9} }} }}')
    assert "comes back to `waits` inside itself" in error
    assert "limit of 100,000 (CONSIGNE_MAX_QUERY_OBJECTS)" in error


async def test_lists_without_pages_count_for_what_they_hold():
    async with admin_of(None, max_query_objects=8) as api:
        id = await api.create("boss")
        assert "holds more objects" in await refusal(api, f'{{ task(id: "{id}") {{ actions {{ kind }} }} }}')


async def test_repeating_a_field_is_limited(api):
    assert await api.query("{ " + "viewer { role } " * 50 + "}")
    error = await refusal(api, "{ " + "viewer { role } " * 999 + "}")
    assert "repeats fields" in error
    assert "CONSIGNE_MAX_QUERY_FIELDS" in error


async def test_a_page_made_of_many_overlapping_fragments_passes(api):
    parts = " ".join(f"fragment F{n} on Task {{ __typename id title state agent {{ id name }} }}" for n in range(50))
    assert await api.query(f"{{ tasks {{ nodes {{ {' '.join(f'...F{n}' for n in range(50))} }} }} }} {parts}")


async def test_the_lists_in_variables_are_limited_together_before_they_are_read(api):
    document = "mutation($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } } }"
    task = {"agent": "echo", "request": "Go", "contract": {"constraints": ["Be brief"] * 10_000}}
    assert (await api.query(document, input=task | {"input": [0] * 20_000}))["taskCreate"]["task"]
    error = await refusal(api, document, input=task | {"files": [{"not": "a file"}]})
    assert "limit of 10,000 (CONSIGNE_MAX_INPUT_ITEMS)" in error


async def test_a_list_counts_each_time_that_it_is_used(api):
    document = "query($k: [WaitKind!]) { a: waits(kinds: $k) { totalCount } b: waits(kinds: $k) { totalCount } }"
    assert await api.query(document, k="QUESTION")
    assert "CONSIGNE_MAX_INPUT_ITEMS" in await refusal(api, document, k=["QUESTION"] * 5001)
