import base64

import pytest
import pytest_asyncio

from consigne.engine.auth.tokens import Unauthenticated
from tests.resolvers.graph_world import admin_of, admin_on
from tests.support.client import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def graph(module_db_url):
    async with admin_of(module_db_url) as admin:
        yield await admin.mint("alice")


async def refusal(graph, mutation, /, **arguments):
    (error,) = (await graph.attempt(mutation, **arguments))["userErrors"]
    return error["code"], error["field"]


async def test_any_text_and_json_survive(graph):
    text, value = "Ünï 😀\r\n\0\x01 <b>", {"z": 2**80, "a": [1.5, None, "\0"], "": {}}
    task = await graph.task(await graph.create("echo", text, input=value), "origin { request input } outcome { data }")
    assert task == {"origin": {"request": text, "input": value}, "outcome": {"data": value}}
    assert list(task["outcome"]["data"]) == list(value)


async def test_nan_reads_as_null(graph):
    task = await graph.task(await graph.create("echo", "nan"), "state outcome { data }")
    assert task == {"state": "COMPLETED", "outcome": {"data": None}}


async def test_scalars_can_be_literals(graph):
    document = """mutation($inner: JSON) { taskCreate(input: {
        agent: "echo", request: "Go", input: {a: [1, 2.5, "x", null, true, $inner]}
        limits: {tokens: 9007199254740992, cost: 123456789.123456789}
    }) { task { origin { input } budget { limits { tokens cost seconds } } } } }"""
    assert (await graph.query(document, inner={"b": 1}))["taskCreate"]["task"] == {
        "origin": {"input": {"a": [1, 2.5, "x", None, True, {"b": 1}]}},
        "budget": {"limits": {"tokens": 2**53, "cost": "123456789.123456789", "seconds": None}},
    }


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"limits": {"tokens": 2**53 + 1}}, "at most 2^53"),
        ({"limits": {"tokens": 1.5}}, "whole number"),
        ({"limits": {"cost": "NaN"}}, "decimal amount"),
        ({"limits": {"cost": True}}, "decimal amount"),
        ({"sentAt": "2030-01-31T09:00:00"}, "with an offset"),
        ({"sentAt": "2030-02-31T09:00:00Z"}, "no such date"),
        ({"sentAt": "0001-01-01T00:00:00+01:00"}, "no such date"),
    ],
)
async def test_a_bad_scalar_gets_an_error_that_names_the_cause(graph, fields, cause):
    if "sentAt" in fields:
        fields = {"conversation": {"id": "c", "messages": [{"author": "a", "text": "t", **fields}]}}
    document = "mutation($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } } }"
    assert cause in await graph.error(document, input={"agent": "echo", "request": "Go", **fields})


async def test_base64_is_taken_as_tools_write_it(graph):
    content = bytes(range(256))
    forms = base64.b64encode(content), base64.encodebytes(content), base64.urlsafe_b64encode(content).rstrip(b"=")
    id = await graph.create("echo", files=[{"name": f"{n}", "base64": form.decode()} for n, form in enumerate(forms)])
    files = (await graph.task(id, "origin { files { id } }"))["origin"]["files"]
    assert [await graph.engine.read_file(file["id"]) for file in files] == [content] * 3


async def test_a_refusal_gives_the_path_to_the_field_at_fault(graph):
    async def creating(**fields):
        return await refusal(graph, "taskCreate", input={"agent": "echo", "request": "Go", **fields})

    assert await creating(agent="nobody") == ("UNKNOWN_AGENT", ["input", "agent"])
    assert await creating(limits={"cost": -1}) == ("INVALID_INPUT", ["input", "limits", "cost"])
    for file in {}, {"text": "", "base64": ""}:
        assert await creating(files=[{"name": "a", **file}]) == ("INVALID_INPUT", ["input", "files", "0"])
    bad = [{"name": "a", "base64": "é!"}]
    assert await creating(files=bad) == ("INVALID_INPUT", ["input", "files", "0", "base64"])

    id = await graph.create("asker")
    successor = {"expectedRevision": 1, "task": {"agent": "echo", "request": "Go", "files": bad}}
    assert (await refusal(graph, "taskReplace", id=id, input=successor))[1] == ["input", "task", "files", "0", "base64"]
    assert await refusal(graph, "budgetSet", id=id, limits={"tokens": -1}) == ("INVALID_INPUT", ["limits", "tokens"])
    assert await refusal(graph, "taskPause", id="nonsense") == ("NOT_FOUND", ["id"])


async def test_each_mutation_of_a_request_shows_its_own_result(graph):
    shown = "{ task { state pause { requestedBy } root { state } waits { kind } } }"
    document = f"""mutation($id: ID!) {{
        a: taskPause(id: $id) {shown}
        b: taskCancel(id: $id, reason: "Enough") {shown}
        c: taskResume(id: $id) {shown}
    }}"""
    id = await graph.create("asker")
    paused, cancelled, refused = (payload["task"] for payload in (await graph.query(document, id=id)).values())
    assert (paused["root"], paused["pause"]) == ({"state": "PAUSED"}, {"requestedBy": "alice"})
    assert (paused["waits"], cancelled["waits"]) == ([{"kind": "QUESTION"}], [])
    assert (cancelled["root"], refused) == ({"state": "CANCELLED"}, None)
    assert await graph.task(id, "stopReason") == {"stopReason": "Enough"}


async def test_a_task_is_amended_planned_paused_answered_and_deleted(graph):
    id = await graph.create("asker")
    amendment = {"expectedRevision": 1, "text": "More", "files": [{"name": "a.txt", "text": "a"}]}
    amended = await graph.do(
        "taskAmend", "task { amendments { revision author files { name } } }", id=id, input=amendment
    )
    assert amended["task"]["amendments"] == [{"revision": 2, "author": "alice", "files": [{"name": "a.txt"}]}]
    for version, title in enumerate(["One", "Two"]):
        plan = "task { plan { version steps { title } previous { version previous { id } } } }"
        edited = await graph.do("planEdit", plan, taskId=id, expectedVersion=version, steps=[{"title": title}])
    previous = {"version": 1, "previous": None}
    assert edited["task"]["plan"] == {"version": 2, "steps": [{"title": "Two"}], "previous": previous}

    await graph.do("taskPause", id=id)
    await graph.do("questionAnswer", waitId=await graph.wait(id, "QUESTION"), answer="yes")
    actions = (await graph.task(id, "actions { kind allowed refusal { code } }"))["actions"]
    assert {"kind": "RESUME", "allowed": True, "refusal": None} in actions
    assert {"kind": "RETRY", "allowed": False, "refusal": {"code": "INVALID_STATE"}} in actions
    await graph.do("taskResume", id=id)
    assert await graph.task(id, "outcome { data }") == {"outcome": {"data": "yes"}}

    assert await graph.do("taskDelete", "deletedId", id=id) == {"deletedId": id}
    assert await graph.task(id, "id") is None


async def test_a_failed_task_is_retried(graph):
    id = await graph.create("failer")
    await graph.do("taskRetry", id=id)
    task = await graph.task(id, "attempts { nodes { number state } } lastAttempt { number }")
    assert task["attempts"]["nodes"] == [{"number": 1, "state": "FAILED"}, {"number": 2, "state": "FAILED"}]
    assert task["lastAttempt"] == {"number": 2}


async def test_a_signaller_and_an_addressee_get_no_task_and_no_error(graph):
    id = await graph.create("boss")
    signaller = await graph.mint("alice", "SIGNALLER")
    assert await signaller.do("taskSignal", "task { id }", id=id, name="go", payload={"a": 1}) == {"task": None}
    carol = await (await admin_on(graph.engine)).mint("carol")
    question = await graph.wait(id, "QUESTION")
    assert await carol.do("questionAnswer", "task { id }", waitId=question, answer=3) == {"task": None}
    assert {wait["kind"] for wait in (await graph.task(id, "waits { kind }"))["waits"]}.isdisjoint(
        {"SIGNAL", "QUESTION"}
    )


async def test_a_decision_is_recorded_on_its_wait(graph):
    id = await graph.create("writer", contract={"approvals": ["OUTCOME"]})
    wait = await graph.wait(id, "APPROVAL")
    await graph.do("approvalDecide", waitId=wait, approve=True, note="Fine")
    document = "query($id: ID!) { node(id: $id) { ... on ApprovalWait { approved note closedBy task { state } } } }"
    decided = {"approved": True, "note": "Fine", "closedBy": "alice", "task": {"state": "COMPLETED"}}
    assert (await graph.query(document, id=wait))["node"] == decided


async def test_a_follow_up_is_accepted_and_a_file_delivered(graph):
    id = await graph.create("writer", "bounce", contract={"deliverTo": [{"transport": "post"}]})
    fields = "outcome { files { id deliveries { state } } followUps { id agent { name } task { id } } }"
    outcome = (await graph.task(id, fields))["outcome"]
    (file,), (follow_up,) = outcome.values()
    assert (follow_up["agent"], follow_up["task"], file["deliveries"]) == (
        {"name": "writer"},
        None,
        [{"state": "FAILED"}],
    )

    accepted = await graph.do("followUpAccept", "task { id }", id=follow_up["id"])
    assert (await graph.task(id, fields))["outcome"]["followUps"][0]["task"] == accepted["task"]
    again = await graph.do(
        "fileDeliver", "delivery { state file { id } }", fileId=file["id"], destination={"transport": "post"}
    )
    assert again["delivery"] == {"state": "PENDING", "file": {"id": file["id"]}}


async def test_a_budget_is_set_by_its_own_id(graph):
    budget = (await graph.task(await graph.create("asker", limits={"cost": 1}), "budget { id }"))["budget"]
    changed = await graph.do("budgetSet", "budget { id limits { tokens cost } }", id=budget["id"], limits={"tokens": 5})
    assert changed["budget"] == budget | {"limits": {"tokens": 5, "cost": None}}


async def test_a_goal_keeps_what_an_update_leaves_out_and_clears_what_it_nulls(graph):
    shown = "goal { id state objective cron timezone maxCycles contract { constraints } budget { id } }"
    new = {"agent": "echo", "objective": "Watch", "cron": "0 9 1 1 *", "maxCycles": 9, "shareBudget": False}
    goal = (await graph.do("goalCreate", shown, input=new))["goal"]
    assert (goal["cron"], goal["timezone"], goal["budget"]) == ("0 9 1 1 *", "UTC", None)
    changes = {"cron": None, "contract": {"constraints": ["Be brief"]}}
    assert (await graph.do("goalUpdate", shown, id=goal["id"], input=changes))["goal"] == goal | changes

    await graph.do("goalRun", id=goal["id"])
    for mutation, state in ("goalPause", "PAUSED"), ("goalResume", "ACTIVE"), ("goalClose", "CLOSED"):
        changed = await graph.do(mutation, "goal { state cycles { nodes { cycle } } }", id=goal["id"])
        assert changed["goal"] == {"state": state, "cycles": {"nodes": [{"cycle": 1}]}}


async def test_a_token_is_minted_and_revoked(graph):
    minted = await graph.do("tokenCreate", "id token expiresAt", input={"subject": "alice", "role": "VIEWER"})
    assert (await graph.caller.tokens.authenticate(minted["token"])).viewer.role == "VIEWER"
    assert await graph.do("tokenRevoke", "deletedId", id=minted["id"]) == {"deletedId": minted["id"]}
    with pytest.raises(Unauthenticated):
        await graph.caller.tokens.authenticate(minted["token"])


async def test_a_successor_waits_until_a_person_confirms_the_stop(db_url):
    async with admin_of(db_url) as graph:
        created = await graph.attempt("taskCreate", "task { id }", input={"agent": "stuck", "request": "Go"})
        old = created["task"]["id"]
        await until(lambda: graph.task(old, "calls { totalCount }"), lambda task: task["calls"]["totalCount"])
        successor = {"expectedRevision": 1, "task": {"agent": "echo", "request": "Again"}}
        new = (await graph.attempt("taskReplace", "task { id }", id=old, input=successor))["task"]["id"]
        await graph.engine.crash()
        await graph.engine.settle()
        graph = await admin_on(graph.engine)
        fields = "waits { ... on PredecessorWait { predecessor { id } } }"
        assert await graph.task(new, fields) == {"waits": [{"predecessor": {"id": old}}]}
        confined = await graph.mint("admin", "VIEWER", new)
        assert "may not see it" in await confined.error(f'{{ task(id: "{new}") {{ {fields} }} }}')

        confirmed = await graph.do("taskConfirmStop", "task { stopProof { kind by note } }", id=old, note="Unplugged")
        assert confirmed["task"]["stopProof"] == {"kind": "CONFIRMED_BY_PERSON", "by": "admin", "note": "Unplugged"}
        (call,) = (await graph.task(old, "calls { nodes { id } }"))["calls"]["nodes"]
        await graph.do("callVerify", callId=call["id"], verdict="DID_NOT_HAPPEN")
        assert await graph.task(new, "state") == {"state": "COMPLETED"}
