"""Walks every field and mutation for each role and relation, and compares what happens with the table."""

import asyncio
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import graphql
import pytest
import pytest_asyncio

from consigne import Role
from consigne.engine.auth.permissions import WHO_MAY, Permission, Relation
from consigne.engine.live.subscriptions import Watch
from consigne.models import Entry, ids
from consigne.resolvers.api import GraphQLRequest
from consigne.testing import TestEngine
from tests.engine.auth import agents
from tests.engine.auth.agents import CALL_VALUE, EXCEPTION_TEXT, URL_SECRET, graph_as
from tests.engine.auth.fields import FIELDS, MUTATIONS
from tests.resolvers.graph_world import admin_on
from tests.resolvers.walking import ID, LIMITS, SCHEMA, selection

pytestmark = pytest.mark.asyncio(loop_scope="module")

PEOPLE = {
    "admin": ("root", "ADMIN", [], {Role.ADMIN}),
    "member": ("ada", "MEMBER", [], {Role.MEMBER}),
    "owner among the reviewers": ("ada", "MEMBER", ["leads"], {Role.MEMBER}),
    "requester": ("ada", "REQUESTER", ["leads"], {Role.REQUESTER}),
    "viewer": ("ada", "VIEWER", [], {Role.VIEWER}),
    "signaller": ("ada", "SIGNALLER", [], {Role.SIGNALLER}),
    "reviewer": ("lena", "MEMBER", ["leads"], {Relation.REVIEWER, Relation.APPROVER, Relation.ADDRESSEE}),
    "approver": ("dora", "MEMBER", ["directors"], {Relation.APPROVER}),
    "requester among the approvers": ("rita", "REQUESTER", ["directors"], set()),
    "viewer among the reviewers": ("vera", "VIEWER", ["leads"], set()),
    "stranger": ("bob", "MEMBER", ["others"], set()),
}
"""Each person's subject, role and groups, and then the entries of `WHO_MAY` that they match on Ada's tasks."""
NODE_QUERY = f"query($id: ID!) {{ node(id: $id) {selection(SCHEMA.get_type('Node'))} }}"


def may(person, permission):
    return not WHO_MAY[permission].isdisjoint(PEOPLE[person][3])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(module_db_url):
    async with TestEngine(agents.app, db=module_db_url, **LIMITS) as engine:
        admin = await admin_on(engine)
        admin.api.watch = Watch(engine.store)
        world = SimpleNamespace(engine=engine)
        world.people = {name: await graph_as(admin, *who[:2], groups=who[2]) for name, who in PEOPLE.items()}
        world.tasks = [await desk(world, request) for request in ("wait", "fail", "finish")]
        world.ids, world.seen = set(world.tasks), {}
        while len(world.seen) < len(world.ids):  # Each round finds what the nodes of the round before lead to.
            world.seen |= await read(world.people["admin"], world.ids - world.seen.keys())
            world.ids |= {match[0] for match in ID.finditer(json.dumps(world.seen))}
        yield world


async def desk(world, request):
    """Creates a task of Ada's. A director approves its first call with other arguments, then declines it too late."""
    contract, conversation = {"deliverTo": [{"transport": "post"}]}, {"id": ids.new("chat"), "messages": []}
    id = await world.people["requester"].create("desk", request, contract=contract, conversation=conversation)
    (wait,), director = await world.engine.waits(id), world.people["approver"]
    await director.do("approvalDecide", waitId=wait.id, approve=True, arguments={"about": f"other {CALL_VALUE}"})
    await director.attempt("approvalDecide", waitId=wait.id, approve=False, note=CALL_VALUE)
    return id


async def read(graph, node_ids):
    return {id: (await graph.query(NODE_QUERY, id=id))["node"] for id in sorted(node_ids)}


def declared_by(type_name, field):
    interfaces = [each.name for each in SCHEMA.get_type(type_name).interfaces if field in each.fields]
    return "Node" if "Node" in interfaces else next(iter(interfaces), type_name), field


def filled(value, found=None):
    """The values that are not empty, by the field that gave them. An object counts as True."""
    found = defaultdict(list) if found is None else found
    for item in value if isinstance(value, list) else [value]:
        for alias, inner in (item or {}).items():
            type_name, _, field = alias.partition("_")
            if field and inner not in (None, [], {}):
                is_leaf = graphql.is_leaf_type(graphql.get_named_type(SCHEMA.get_type(type_name).fields[field].type))
                found[declared_by(type_name, field)].append(inner if is_leaf else True)
                filled(None if is_leaf else inner, found)
    return found


def assert_no_leak(person, text):
    assert (CALL_VALUE in text) == may(person, Permission.READ_CALLS)
    assert (EXCEPTION_TEXT in text) == may(person, Permission.READ_EXCEPTIONS), text.partition(EXCEPTION_TEXT)[0][-300:]
    assert URL_SECRET not in text


async def test_every_field_and_mutation_is_in_the_table():
    in_schema = {
        declared_by(name, field)
        for name, kind in SCHEMA.type_map.items()
        if graphql.is_object_type(kind) and not re.search(r"^__|^Mutation$|Edge$|Connection$", name)
        for field in kind.fields
    }
    assert in_schema == FIELDS.keys(), "Enter the field in tests/engine/auth/fields.py."
    assert SCHEMA.mutation_type.fields.keys() == MUTATIONS.keys()


@pytest.mark.parametrize("person", PEOPLE)
async def test_a_viewer_reads_exactly_the_fields_that_the_table_gives_it(world, person):
    graph = world.people[person]
    nodes = list((await read(graph, world.ids)).values())
    of_admin = filled(list(world.seen.values())).keys() & FIELDS.keys()
    expected = {field for field in of_admin if may(person, FIELDS[field])}
    if person == "requester":  # Nothing here is an approval of its own, or is put to it.
        expected -= {field for field in expected if field[0] in ("ApprovalWait", "ProposedCall")}
        expected -= {("Wait", "addressee")} - filled(nodes).keys()
    depends_on_the_viewer = {field for field in FIELDS if field[0] == "UserError"}
    assert (filled(nodes).keys() & FIELDS.keys()) - depends_on_the_viewer == expected - depends_on_the_viewer
    assert_no_leak(person, json.dumps(nodes))

    conversations = f"conversations {selection(SCHEMA.get_type('ConversationConnection'))}"
    waits = "waits { nodes { reason ... on ApprovalWait { proposedCall { arguments } } } }"
    text = json.dumps(await graph.query(f"{{ {conversations} {waits} }}"))
    assert may(person, Permission.READ_CALLS) or CALL_VALUE not in text
    assert may(person, Permission.READ_EXCEPTIONS) or EXCEPTION_TEXT not in text
    usage = await graph.reply("{ usage { total { tokens } } }")
    if may(person, Permission.READ_USAGE):
        assert usage["data"]["usage"]["total"]["tokens"]
    elif usage["data"]:  # A reviewer is a MEMBER, and gets the usage of its own tasks, of which it has none.
        assert not usage["data"]["usage"]["total"]["tokens"]
    else:
        assert usage["errors"][0]["extensions"]["code"] == "FORBIDDEN"


@pytest.mark.parametrize("person", PEOPLE)
async def test_the_reads_below_graphql_hide_the_same(world, person):
    reads, rows = world.engine.reads(world.people[person].caller.viewer), []
    for id in world.tasks:
        assert (await reads.task(id) is not None) == may(person, Permission.READ)
        if task := await reads.task(id):
            rows += [task, *await reads.waits(id, descendants=True), *await reads.calls(id), *await reads.files(id)]
    assert_no_leak(person, str([vars(row) for row in (*rows, *await reads.inbox(), *await reads.tasks())]))


async def test_subscribers_to_one_task_each_get_their_own_view(world):
    """The readers share executions, so they all stay subscribed until the last has caught up."""
    wait = "wait { reason ... on ApprovalWait { proposedCall { arguments } } }"
    document = f"""subscription($id: ID!) {{ taskEvents(taskId: $id) {{ live events {{
        ... on CallRecorded {{ call {{ arguments result error }} }} ... on WaitOpened {{ {wait} }} }} }} }}"""
    readers = [person for person in PEOPLE if may(person, Permission.READ)]
    told, caught_up = defaultdict(list), asyncio.Barrier(len(readers) + 1)

    async def follow(person):
        async def tell(results):
            told[person] += results
            if '"live":true' in results[-1]:
                await caught_up.wait()

        graph = world.people[person]
        await graph.api.prepare(GraphQLRequest(document, {"id": world.tasks[0]}), graph.caller).stream(tell)

    async with asyncio.TaskGroup() as group:
        following = [group.create_task(follow(person)) for person in readers]
        await caught_up.wait()
        for task in following:
            task.cancel()
    for person in readers:
        assert_no_leak(person, "".join(told[person]))


async def arguments_for(world, mutation):
    """Arguments that point the mutation at one of Ada's rows, so that only its access check tells people apart."""
    new, owner = {"agent": "asker", "request": "Go"}, world.people["member"]
    if mutation.startswith("goal"):
        goal = {"agent": "asker", "objective": "Go"}
        made = {"id": (await owner.do("goalCreate", "goal { id }", input=goal))["goal"]["id"]}
        return {"goalCreate": {"input": goal}, "goalUpdate": made | {"input": {}}}.get(mutation, made)
    waiting, failed, finished = world.tasks
    if mutation in ("questionAnswer", "approvalDecide", "callVerify", "taskCancel"):
        waiting = await desk(world, "wait")
    waits = {(wait.kind.value, wait.addressee): wait for wait in await world.engine.waits(waiting)}
    call = (await world.engine.db.select(Entry, task_id=finished, name="look"))[0]
    file_id = (await world.engine.get(finished)).outcome.file_ids[0]
    return {
        "taskCreate": {"input": new},
        "messageSend": {"input": {"agent": "asker", "text": "Go", "conversationId": "new"}},
        "followUpAccept": {"id": ids.numbered("followup", finished, 0)},
        "taskAmend": {"id": waiting, "input": {"expectedRevision": 9, "text": "More"}},
        "taskCancel": {"id": waiting},
        "tasksApply": {"filter": {"rootId": waiting}, "action": "PAUSE", "dryRun": True},
        "taskReplace": {"id": waiting, "input": {"expectedRevision": 1, "task": new}},
        "taskConfirmStop": {"id": waiting, "note": "Seen"},
        "taskRetry": {"id": waiting},
        "taskFork": {"id": finished, "fromCall": call.id},
        "taskDelete": {"id": waiting},
        "planEdit": {"taskId": waiting, "expectedVersion": 9, "steps": []},
        "fileDeliver": {"fileId": file_id},
        "taskSignal": {"id": waiting, "name": "other"},
        "questionAnswer": {"waitId": waits["QUESTION", None].id, "answer": "Yes"},
        "approvalDecide": {"waitId": waits["APPROVAL", agents.LEADS].id, "approve": True},
        "callVerify": {"callId": waits["VERIFICATION", agents.LEADS].subject_id, "verdict": "HAPPENED", "result": "x"},
        "budgetSet": {"id": failed, "limits": {"tokens": 50}},
        "tokenCreate": {"input": {"subject": "ada", "role": "VIEWER", "taskId": waiting}},
        "tokenRevoke": {"id": (await owner.do("tokenCreate", "id", input={"subject": "ada", "role": "VIEWER"}))["id"]},
    }.get(mutation, {"id": finished})


async def test_what_a_viewer_is_told_that_it_can_close_is_what_the_table_says(world):
    permissions = {
        ("QUESTION", None): Permission.ANSWER,
        ("QUESTION", agents.LEADS): Permission.CLOSE_ADDRESSED,
        ("APPROVAL", agents.LEADS): Permission.CLOSE_ADDRESSED,
        ("VERIFICATION", agents.LEADS): Permission.REVIEW_RESERVED,
        ("BUDGET", agents.LEADS): Permission.LIFT_LIMITS,
        ("SIGNAL", None): Permission.SIGNAL,
        ("RETRY", None): None,
    }
    waits = {wait.id: permissions[wait.kind.value, wait.addressee] for wait in await world.engine.waits(world.tasks[0])}
    assert len(waits) == len(permissions)
    for person in (person for person in PEOPLE if may(person, Permission.READ)):
        graph = world.people[person]
        task = await graph.task(world.tasks[0], "waits { id viewerCanResolve } actions { kind refusal { code } }")
        told = {wait["id"]: wait["viewerCanResolve"] for wait in task["waits"]}
        assert told == {id: bool(needed and may(person, needed)) for id, needed in waits.items()}, person
        inbox = {wait["id"] for wait in (await graph.query("{ waits { nodes { id } } }"))["waits"]["nodes"]}
        assert {id for id, can in told.items() if can} <= inbox
        for action in task["actions"]:
            name = {"EDIT_PLAN": "planEdit", "SET_BUDGET": "budgetSet"}.get(action["kind"])
            needed = MUTATIONS[name or "task" + action["kind"].title().replace("_", "")]
            assert (action["refusal"] != {"code": "FORBIDDEN"}) == may(person, needed), (person, action)


@pytest.mark.parametrize("mutation", MUTATIONS)
async def test_a_mutation_is_refused_to_exactly_those_whom_the_table_leaves_out(world, mutation):
    arguments, permission, let_through = await arguments_for(world, mutation), MUTATIONS[mutation], set()
    for person, graph in reversed(world.people.items()):
        payload = await graph.attempt(mutation, "matched" if mutation == "tasksApply" else "", **arguments)
        codes = {error["code"] for error in payload["userErrors"]}
        if codes.isdisjoint({"FORBIDDEN", "NOT_FOUND"}) and payload.get("matched") != 0:
            let_through.add(person)
    if mutation in ("taskCreate", "messageSend", "goalCreate"):  # These make something of the caller's own.
        assert let_through == {person for person in PEOPLE if PEOPLE[person][1] in WHO_MAY[permission]}
    else:
        assert let_through == {person for person in PEOPLE if may(person, permission)}
