"""Walks the whole schema with each kind of token. A new field or mutation is walked without being named here."""

import json
import re

import graphql
import pytest
import pytest_asyncio

from consigne.models import File, Tree, ids
from tests.resolvers.graph_world import admin_of, populate
from tests.resolvers.walking import ID, LIMITS, SCHEMA, field_text, selection

pytestmark = pytest.mark.asyncio(loop_scope="module")

ALICES = {
    *("boss", "child", "grandchild", "sibling", "sent", "bounced", "held", "proposed", "planned", "failed", "doubted"),
    *("verified", "answered", "replaced", "paused", "cycle", "goal"),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(module_db_url):
    async with admin_of(module_db_url, **LIMITS) as admin:
        world = await populate(admin)
        world.ids = sorted({match[0] for match in ID.finditer(await walk(admin, []))})
        for _ in range(2):  # Each round finds what the nodes of the round before lead to.
            world.ids = sorted({match[0] for match in ID.finditer(await walk(admin, world.ids))})
        yield world


def documents():
    """For each query, a document, and whether it takes an id."""
    for name, field in SCHEMA.query_type.fields.items():
        needed = [key for key, argument in field.args.items() if graphql.is_required_argument(argument)]
        assert needed in ([], ["id"]), f"Teach this walk the arguments of {name}."
        if needed:
            yield f"query($id: ID!) {{ {name}(id: $id) {selection(graphql.get_named_type(field.type))} }}", name
        else:
            yield f"{{ {field_text(SCHEMA.query_type, name, field, ())} }}", None


DOCUMENTS = list(documents())


async def walk(graph, known_ids):
    """All that the token can get, as text."""
    results = []
    for document, takes in DOCUMENTS:
        for id in [id for id in known_ids if takes in ("node", ids.kind_of(id))] if takes else [None]:
            reply = await graph.reply(document, id=id)
            # A report on usage is the one read that is refused, and not just empty.
            for error in reply.get("errors", ()):
                assert (error["path"], error["extensions"]["code"]) == (["Query_usage"], "FORBIDDEN")
            results.append(reply["data"])
    return json.dumps(results)


async def shown(world, text):
    """The names of the tasks and Goals whose ids or marks the text holds."""
    names = {id: name for name, id in vars(world).items() if isinstance(id, str)}
    found = set(re.findall(r"of-([a-z]+)", text))
    for id in {match[0] for match in ID.finditer(text)}:
        if ids.kind_of(id) in ("file", "delivery"):
            id = (await world.admin.engine.db.get(File, ids.twin("file", id)[: len("file_") + ids.TASK_KEY])).task_id
        elif ids.kind_of(id) == "budget":
            id = world.goal if ids.twin("goal", id) == world.goal else ids.root_of(id)
        found.add(names.get(id) or names[ids.task_of(id)])
    return found


async def test_the_walk_gets_a_value_from_every_field(world):
    filled = set(re.findall(r'"(\w+_\w+)": (?!null|\[\])', await walk(world.admin, world.ids)))
    walked = set(re.findall(r"(\w+_\w+): ", " ".join(text for text, _ in DOCUMENTS)))
    # A kind of wait or event shares these with the others, and a call, a person or a worker supplies the rest.
    # An admin has no conversation here, and gets no ReviewWait: the walk in tests/engine/auth/ covers those.
    shared = re.compile(r"Wait_(until|closedAt|closedBy|addressee)$|^(PredecessorWait|ReviewWait|Conversation|Turn)")
    empty_here = {
        *("Viewer_groups", "Call_proposedArguments", "ApprovalWait_changedArguments"),
        *("UsageReport_groups", "UsageGroup_day", "UsageGroup_agent", "UsageGroup_model", "UsageGroup_owner"),
        *("UsageGroup_label", "Task_labels", "Goal_labels", "Call_prompt", "PromptMessage_role", "PromptMessage_text"),
        *("PromptMessage_tool", "Task_version", "Agent_version", "AgentVersion_version", "Task_forkedFrom"),
        "Task_unusedAnswers",
        *("Viewer_taskId", "Destination_to", "Goal_cron", "FollowUp_task", "Task_stopReason", "StopProof_by"),
        *("StopProof_note", "Attempt_leaseExpiresAt", "VerificationWait_finding", "ApprovalWait_unreachedCalls"),
        *("ApprovalWait_approved", "ApprovalWait_note", "UserError_field"),
        *("SignalWait_payloadSchema", "SignalWait_payload", "QuestionWait_complaint", "StateChanged_note"),
        *("Goal_stateReason", "PlanChanged_note", "Delivery_nextTryAt", "VerificationWait_heldCall"),
        *("ApprovalWait_sameAs", "Query_restoreHold", "RestoreHold_detectedAt", "RestoreHold_evidence"),
        *("RestoreHold_heldTasks", "RestoreHold_pausedGoals"),
    }
    assert {field for field in walked - filled if not shared.search(field)} - empty_here == set()


@pytest.mark.parametrize(
    ("subject", "role", "confined_to", "expected"),
    [
        ("admin", "ADMIN", None, ALICES | {"bobs"}),
        ("alice", "MEMBER", None, ALICES),
        ("alice", "VIEWER", None, ALICES),
        ("alice", "SIGNALLER", None, set()),
        ("bob", "MEMBER", None, {"bobs"}),
        ("bob", "VIEWER", None, {"bobs"}),
        ("carol", "VIEWER", None, set()),
        ("alice", "MEMBER", "boss", {"boss", "child", "grandchild", "sibling"}),
        ("alice", "MEMBER", "child", {"child", "grandchild"}),
        ("carol", "ADMIN", "grandchild", {"grandchild"}),
        ("alice", "VIEWER", "cycle", {"cycle"}),
        ("alice", "VIEWER", "paused", {"paused"}),
        ("alice", "VIEWER", "replaced", {"replaced"}),
        ("alice", "SIGNALLER", "boss", set()),
    ],
)
async def test_a_token_reaches_exactly_its_own_by_any_path(world, subject, role, confined_to, expected):
    graph = await world.admin.mint(subject, role, confined_to and getattr(world, confined_to))
    text = await walk(graph, world.ids)
    assert await shown(world, re.sub(r'"Viewer_taskId": "\w+"', "", text)) == expected


async def test_an_addressee_gets_its_question_and_nothing_else_of_the_task(world):
    carol = await world.admin.mint("carol")
    text = await walk(carol, world.ids)
    assert {match[0] for match in ID.finditer(text)} == {await world.alice.wait(world.boss, "QUESTION")}
    assert "of-" not in text
    inbox = await carol.query("{ waits { totalCount nodes { task { id } taskTitle viewerCanResolve } } }")
    question = {"task": None, "taskTitle": "For Carol's eyes", "viewerCanResolve": True}
    assert inbox["waits"] == {"totalCount": 1, "nodes": [question]}


async def test_filters_and_totals_tell_nothing_of_another_members_tasks(world):
    filters = [{"rootId": world.boss}, {"goalId": world.goal}, {"text": "of-boss"}, {"conversationId": "of-boss"}]
    document = "query($filter: TaskFilter) { tasks(filter: $filter, first: 0) { totalCount pageInfo { hasNextPage } } }"
    for filter in filters:
        assert (await world.alice.query(document, filter=filter))["tasks"]["totalCount"] > 0
        found = await world.bob.query(document, filter=filter)
        assert found["tasks"] == {"totalCount": 0, "pageInfo": {"hasNextPage": False}}


async def test_a_confined_token_counts_only_its_subtree(world):
    confined = await world.admin.mint("alice", "VIEWER", world.child)
    totals = await confined.query("{ tasks { totalCount } waits { totalCount } goals { totalCount } }")
    assert totals == {"tasks": {"totalCount": 2}, "waits": {"totalCount": 1}, "goals": {"totalCount": 0}}


async def intrusions(world):
    """For each mutation, arguments that aim it at something of Alice's outside the child's subtree."""
    alice, task, goal = world.alice, {"id": world.boss}, {"id": world.goal}
    outcome = (await alice.task(world.bounced, "outcome { files { id } followUps { id } }"))["outcome"]
    call = (await alice.task(world.doubted, "calls { nodes { id } }"))["calls"]["nodes"][0]
    new = {"agent": "asker", "request": "Mine now"}
    copied = [{"name": "copy", "fileId": outcome["files"][0]["id"]}]
    return {
        **dict.fromkeys(("taskPause", "taskCancel"), task),
        **dict.fromkeys(("goalRun", "goalPause", "goalResume", "goalClose"), goal),
        "taskCreate": {"input": new | {"files": copied}},
        "messageSend": {"input": {"agent": "asker", "text": "Mine", "conversationId": "c", "files": copied}},
        "tasksApply": None,  # It matches only what `tasks` lists. tests/engine/auth/test_table.py covers it.
        "taskAmend": task | {"input": {"expectedRevision": 2, "text": "More"}},
        "taskReplace": {"id": world.paused, "input": {"expectedRevision": 1, "task": new}},
        "taskConfirmStop": {"id": world.replaced, "note": "Seen"},
        "taskResume": {"id": world.paused},
        "taskRetry": {"id": world.failed},
        "taskUpgrade": {"id": world.failed},
        "taskFork": {"id": world.doubted, "fromCall": call["id"]},
        "taskSignal": task | {"name": "go"},
        "taskDelete": {"id": world.failed},
        "planEdit": {"taskId": world.boss, "expectedVersion": 2, "steps": []},
        "questionAnswer": {"waitId": await alice.wait(world.paused, "QUESTION"), "answer": "yes"},
        "approvalDecide": {"waitId": await alice.wait(world.boss, "APPROVAL"), "approve": True},
        "callVerify": {"callId": call["id"], "verdict": "DID_NOT_HAPPEN"},
        "followUpAccept": outcome["followUps"][0],
        "fileDeliver": {"fileId": outcome["files"][0]["id"]},
        "budgetSet": task | {"limits": {}},
        "goalCreate": None,  # It names nothing that exists.
        "goalUpdate": goal | {"input": {"objective": "Mine now"}},
        "tokenCreate": {"input": {"subject": "alice", "role": "MEMBER", "taskId": world.boss}},
        "tokenRevoke": {"id": alice.caller.grant.lineage[-1]},
    }


@pytest.mark.parametrize(
    ("subject", "role", "confined_to"),
    [
        ("bob", "MEMBER", None),
        ("carol", "MEMBER", None),
        ("alice", "VIEWER", None),
        ("alice", "SIGNALLER", None),
        ("alice", "MEMBER", "child"),
        ("alice", "ADMIN", "child"),
    ],
)
async def test_every_mutation_refuses_a_token_without_the_right(world, subject, role, confined_to):
    graph = await world.admin.mint(subject, role, confined_to and getattr(world, confined_to))
    attempts = await intrusions(world)
    assert attempts.keys() == SCHEMA.mutation_type.fields.keys()
    if confined_to or role != "MEMBER":
        attempts["goalCreate"] = {"input": {"agent": "asker", "objective": "Mine now"}}
    if role == "SIGNALLER":
        attempts["taskSignal"] = {"id": world.bobs, "name": "go"}

    async def versions():
        return {tree.id: tree.version for tree in await graph.engine.db.select(Tree)}

    before = await versions()
    for mutation, arguments in attempts.items():
        if arguments:
            codes = [error["code"] for error in (await graph.attempt(mutation, **arguments))["userErrors"]]
            assert codes in (["NOT_FOUND"], ["FORBIDDEN"]), mutation
    assert await versions() == before
