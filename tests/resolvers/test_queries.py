import re

import pytest
import pytest_asyncio

from consigne.engine.input.filters import TaskFilter
from consigne.models import Task
from consigne.resolvers.listing import matching
from consigne.schema.enums import TaskState
from tests.resolvers.graph_world import admin_of, populate
from tests.support.pages import blocks

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGE_INFO = "totalCount pageInfo { hasNextPage hasPreviousPage startCursor endCursor }"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(module_db_url):
    async with admin_of(module_db_url) as admin:
        yield await populate(admin)


def names(world, nodes):
    by_id = {id: name for name, id in vars(world).items() if isinstance(id, str)}
    return [by_id[node["id"]] for node in nodes]


async def test_the_origin_comes_back_verbatim(world):
    fields = "request context input channel conversationId messages { externalId author text sentAt } files { name }"
    assert (await world.alice.task(world.boss, f"origin {{ {fields} }}"))["origin"] == {
        "request": "of-boss",
        "context": "of-boss",
        "input": {"about": "of-boss"},
        "channel": "chat",
        "conversationId": "of-boss",
        "messages": [
            {"externalId": "m1", "author": "alice", "text": "of-boss", "sentAt": "2030-01-31T09:00:00.000000Z"}
        ],
        "files": [{"name": "of-boss.txt"}],
    }


async def test_each_kind_of_wait_has_its_type_and_the_earliest_sets_the_next_resume(world):
    task = await world.alice.task(world.boss, "state nextResumeAt waits { __typename kind until viewerCanResolve }")
    waits = {wait["kind"]: wait for wait in task["waits"]}
    assert {kind: (wait["__typename"], wait["viewerCanResolve"]) for kind, wait in waits.items()} == {
        "COLLEAGUE": ("ColleagueWait", False),
        "QUESTION": ("QuestionWait", False),  # It is put to Carol.
        "DEADLINE": ("TimerWait", False),
        "SIGNAL": ("SignalWait", True),
        "APPROVAL": ("ApprovalWait", True),
        "BUDGET": ("BudgetWait", True),
    }
    assert (task["state"], task["nextResumeAt"]) == ("WAITING", waits["DEADLINE"]["until"])


async def test_a_finished_task_shows_a_wait_about_its_delivery(world):
    fields = "state waits { ... on ApprovalWait { approval proposedCall { tool } delivery { state file { name } } } }"
    delivery = {"state": "PENDING", "file": {"name": "of-held.txt"}}
    assert await world.alice.task(world.held, fields) == {
        "state": "COMPLETED",
        "waits": [{"approval": "DELIVERY", "proposedCall": None, "delivery": delivery}],
    }


async def test_a_budget_is_exact_and_covers_the_tree_or_the_goal(world):
    fields = "budget { scope limits { tokens cost } recorded { tokens cost } remaining { tokens cost } }"
    assert (await world.alice.task(world.grandchild, fields))["budget"] == {
        "scope": "TREE",
        "limits": {"tokens": 2**53, "cost": "12.5"},
        "recorded": {"tokens": 6_000_000_000, "cost": "0.000000002"},
        "remaining": {"tokens": 2**53 - 6_000_000_000, "cost": "12.499999998"},
    }
    shared = await world.alice.task(world.cycle, "budget { id scope remaining { tokens cost } } goal { budget { id } }")
    remaining = {"tokens": None, "cost": "0.999999999"}
    assert shared["budget"] == {"id": shared["goal"]["budget"]["id"], "scope": "GOAL", "remaining": remaining}


@pytest.mark.parametrize(
    ("task", "descendants", "messages", "streams"),
    [
        ("boss", "false", {"of-boss"}, set()),
        ("boss", "true", {"of-boss", "of-sibling", "of-grandchild"}, {"of-sibling", "of-grandchild"}),
        ("child", "true", {"of-grandchild"}, {"of-grandchild"}),
        ("sibling", "false", {"of-sibling"}, {"of-sibling"}),
    ],
)
async def test_progress_and_outputs_cover_the_task_or_its_subtree(world, task, descendants, messages, streams):
    fields = f"progress(descendants: {descendants}) {{ text }} outputs(descendants: {descendants}) {{ text done run }}"
    found = await world.alice.task(getattr(world, task), fields)
    assert sorted(message["text"] for message in found["progress"]) == sorted(messages)
    expected = [{"text": f"Thinking of {about}", "done": True, "run": 1} for about in sorted(streams)]
    assert sorted(found["outputs"], key=lambda output: output["text"]) == expected


async def test_last_keeps_the_latest_in_their_order(world):
    lists = [f"p{n}: progress(last: {n}, descendants: true) {{ cursor }}" for n in (0, 2, 9)]
    lists += [f"o{n}: outputs(last: {n}, descendants: true) {{ id }}" for n in (0, 1, 9)]
    found = await world.alice.task(world.boss, " ".join(lists))
    assert (found["p0"], found["p2"], found["o0"], found["o1"]) == ([], found["p9"][1:], [], found["o9"][1:])


async def test_the_working_set_covers_the_subtree_and_filters_by_role(world):
    fields = "all: workingSet { totalCount } workingSet(role: DELIVERABLE) { totalCount nodes { name } }"
    assert (await world.alice.task(world.boss, fields))["all"] == {"totalCount": 4}
    assert await world.alice.task(world.child, fields) == {
        "all": {"totalCount": 1},
        "workingSet": {"totalCount": 1, "nodes": [{"name": "of-grandchild.txt"}]},
    }


@pytest.mark.parametrize(
    "template",
    [
        "{ page: tasks(ARGS) BODY }",
        "{ page: waits(ARGS) BODY }",
        "{ page: goals(ARGS) BODY }",
        '{ goal(id: "GOAL") { page: cycles(ARGS) BODY } }',
        '{ task(id: "BOSS") { page: attempts(ARGS) BODY } }',
        '{ task(id: "SENT") { page: calls(ARGS) BODY } }',
        '{ task(id: "BOSS") { page: delegations(ARGS) BODY } }',
        '{ task(id: "BOSS") { page: workingSet(ARGS) BODY } }',
        '{ task(id: "SENT") { page: events(ARGS) BODY } }',
        '{ task(id: "CHILD") { page: events(ARGS, descendants: false) BODY } }',
    ],
)
async def test_paging_gives_each_item_once_and_in_order(world, template):
    text = re.sub("GOAL|BOSS|SENT|CHILD", lambda name: getattr(world, name[0].lower()), template)
    text = text.replace("ARGS", "first: $first, after: $after").replace("BODY", f"{{ edges {{ cursor }} {PAGE_INFO} }}")

    async def page(first, after=None):
        found = await world.alice.query(f"query($first: Int!, $after: String) {text}", first=first, after=after)
        return found.get("page") or next(iter(found.values()))["page"]

    whole, last, edges = await page(1000), {"pageInfo": {"hasNextPage": True, "endCursor": None}}, []
    while last["pageInfo"]["hasNextPage"]:
        last = await page(3 if whole["totalCount"] > 5 else 1, last["pageInfo"]["endCursor"])
        assert (last["totalCount"], last["pageInfo"]["hasPreviousPage"]) == (whole["totalCount"], bool(edges))
        edges += last["edges"]
    assert edges == whole["edges"]
    assert len(edges) == whole["totalCount"] > 0
    assert (await page(1, last["pageInfo"]["endCursor"]))["edges"] == []
    assert "cursor 'nonsense' is malformed" in await world.alice.error(
        f"query($first: Int!, $after: String) {text}", first=1, after="nonsense"
    )


async def test_events_page_backwards_and_end_at_the_cursor(world):
    task = await world.alice.task(world.boss, "cursor events(first: 1000) { nodes { cursor } }")
    whole, before, nodes = task["events"]["nodes"], "", []
    assert whole[-1]["cursor"] == task["cursor"]
    while True:
        page = (await world.alice.task(world.boss, f"events(last: 9 {before}) {{ nodes {{ cursor }} {PAGE_INFO} }}"))[
            "events"
        ]
        nodes, before = page["nodes"] + nodes, f'before: "{page["pageInfo"]["startCursor"]}"'
        if not page["pageInfo"]["hasPreviousPage"]:
            break
    assert nodes == whole
    between = f'events(after: "{whole[1]["cursor"]}", before: "{whole[5]["cursor"]}") {{ nodes {{ cursor }} }}'
    assert (await world.alice.task(world.boss, between))["events"]["nodes"] == whole[2:5]


async def test_tasks_are_listed_newest_first_and_the_inbox_oldest_first(world):
    found = await world.admin.query("{ tasks { nodes { createdAt } } waits { nodes { since } } }")
    created = [task["createdAt"] for task in found["tasks"]["nodes"]]
    since = [wait["since"] for wait in found["waits"]["nodes"]]
    assert (created, since) == (sorted(created, reverse=True), sorted(since))
    inbox = await world.admin.query("{ waits(kinds: [VERIFICATION, SIGNAL]) { nodes { kind } } }")
    assert inbox["waits"]["nodes"] == [{"kind": "SIGNAL"}, {"kind": "VERIFICATION"}]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"states": ["FAILED", "PAUSED"]}, {"failed", "paused"}),
        ({"states": []}, set()),
        ({"states": [], "rootId": "boss"}, set()),
        ({"states": list(TaskState), "goalId": "goal"}, {"cycle"}),
        ({"states": ["COMPLETED"], "agent": "asker"}, {"answered"}),
        ({"waitKinds": ["VERIFICATION", "SIGNAL"]}, {"doubted", "boss"}),
        ({"agent": "doubter"}, {"doubted", "verified"}),
        ({"conversationId": "of-boss"}, {"boss"}),
        ({"rootId": "boss"}, {"boss", "child", "grandchild", "sibling"}),
        ({"rootId": "boss", "rootsOnly": True}, {"boss"}),
        ({"rootId": "boss", "rootsOnly": False, "states": ["COMPLETED"]}, {"grandchild", "sibling"}),
        ({"goalId": "goal"}, {"cycle"}),
        ({"text": " CHILD "}, {"child"}),
        ({"text": "carol's"}, {"boss"}),
        ({"text": "child_of"}, {"child"}),
        ({"text": "%"}, set()),
        ({"text": "\\"}, set()),
        ({"text": "\0", "agent": "\0", "conversationId": "\ud800"}, set()),
    ],
)
async def test_a_filter_selects_the_same_tasks_for_a_list_and_for_a_subscription(world, filter, expected):
    filter = {key: getattr(world, value) if key in ("rootId", "goalId") else value for key, value in filter.items()}
    found = await world.alice.query("query($f: TaskFilter) { tasks(filter: $f) { totalCount nodes { id } } }", f=filter)
    assert (set(names(world, found["tasks"]["nodes"])), found["tasks"]["totalCount"]) == (expected, len(expected))

    given = {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in filter.items()}
    decoded = TaskFilter(**given).checked()
    matched = await matching(world.alice.context(), decoded, await world.alice.engine.db.select(Task))
    assert matched == {getattr(world, name) for name in expected}


async def test_node_tells_a_child_from_the_delegation_that_made_it(world):
    delegation = (await world.alice.task(world.child, "delegatedBy { id }"))["delegatedBy"]["id"]
    document = "query($a: ID!, $b: ID!) { a: node(id: $a) { __typename id } b: node(id: $b) { __typename id } }"
    assert await world.alice.query(document, a=delegation, b=world.child) == {
        "a": {"__typename": "Delegation", "id": delegation},
        "b": {"__typename": "Task", "id": world.child},
    }
    unknown = await world.alice.query(document, a=world.boss.replace("task", "delegation"), b="token_" + "0" * 32)
    assert unknown == {"a": None, "b": None}


async def test_bad_ids_and_cursors_get_errors_that_name_the_cause(world):
    alice = world.alice
    assert "id '12' is malformed" in await alice.error("{ task(id: 12) { id } }")
    assert "id '' is malformed" in await alice.error('{ node(id: "") { id } }')
    assert "the id of a goal" in await alice.error("query($id: ID!) { task(id: $id) { id } }", id=world.goal)
    assert "is malformed" in await alice.error('{ tasks(filter: {rootId: "x"}) { totalCount } }')
    foreign = (await alice.task(world.sent, "cursor"))["cursor"]
    document = "query($id: ID!, $after: String) { task(id: $id) { events(after: $after) { totalCount } } }"
    assert "another tree" in await alice.error(document, id=world.boss, after=foreign)
    assert "is malformed" in await alice.error(document, id=world.sent, after=foreign + "0")


async def test_the_examples_in_the_docs_run(world):
    examples = blocks("api.md", "graphql")
    dana = await world.admin.mint("dana")
    created = (await dana.query(examples[0], agent="asker"))["taskCreate"]
    assert created["userErrors"] == []
    await dana.engine.settle()
    assert (await dana.query(examples[1], id=created["task"]["id"]))["task"]["waits"][0]["choices"] == ["yes", "no"]
    assert (await dana.query(examples[2]))["waits"]["totalCount"] == 1
    assert len(examples) == 3
