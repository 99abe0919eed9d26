import asyncio

import pytest

from tests.support.client import until

ERRORS = "userErrors { code message field blockers }"
AMEND = (
    f"mutation($id: ID!, $input: TaskAmendInput!) {{ taskAmend(id: $id, input: $input) {{ task {{ id }} {ERRORS} }} }}"
)
REPLACE = f"""mutation($id: ID!, $agent: String! = "quick") {{
    taskReplace(id: $id, input: {{expectedRevision: 1, task: {{agent: $agent, request: "Instead"}}}}) {{
        task {{ id }} {ERRORS} }} }}"""
CONFIRM = f'mutation($id: ID!) {{ taskConfirmStop(id: $id, note: "It was killed") {{ {ERRORS} }} }}'
VERIFY = f"mutation($id: ID!) {{ callVerify(callId: $id, verdict: DID_NOT_HAPPEN) {{ {ERRORS} }} }}"


@pytest.fixture(scope="module")
def server(module_serve, module_db_url):
    server = module_serve("tests.engine.rules.steering.agents:app", module_db_url, lease_seconds=2)
    yield server
    server.kill()


async def test_of_two_amendments_at_one_revision_one_wins(api):
    task = await api.create("asker", "As first asked")
    replies = await asyncio.gather(
        *(api.query(AMEND, id=task, input={"expectedRevision": 1, "text": text}) for text in ("left", "right"))
    )
    (error,) = [error for reply in replies for error in reply["taskAmend"]["userErrors"]]
    assert error["code"] == "DEFINITION_CONFLICT"
    assert await api.task(task, "revision origin { request } amendments { revision text }") == {
        "revision": 2,
        "origin": {"request": "As first asked"},
        "amendments": [{"revision": 2, "text": "left" if replies[0]["taskAmend"]["task"] else "right"}],
    }


async def test_actions_gives_the_refusal_that_the_mutation_then_gives(api):
    task = await api.create("asker", context="bob")
    question = await api.wait(task, "QUESTION")
    actions = (await api.task(task, "actions { kind allowed refusal { code message field blockers } }"))["actions"]
    reply = (await api.query(REPLACE, id=task))["taskReplace"]
    assert {"kind": "REPLACE", "allowed": False, "refusal": reply["userErrors"][0]} in actions
    assert {"kind": "AMEND", "allowed": True, "refusal": None} in actions
    assert (reply["task"], reply["userErrors"][0]["blockers"]) == (None, [question["id"]])


async def test_after_a_kill_the_last_successor_waits_for_a_persons_word_and_the_verification(server):
    async with server.client() as api:
        old = await api.create("slow")
        await until((server.folder / "hanging").exists)
        (server.folder / "hanging").unlink()
        middle = (await api.mutate(REPLACE, id=old))["task"]["id"]
        last = (await api.mutate(REPLACE, id=middle))["task"]["id"]
        assert (await api.query(CONFIRM, id=old))["taskConfirmStop"]["userErrors"][0]["code"] == "INVALID_STATE"
    server.restart()
    async with server.client() as api:

        async def is_held():
            await api.finished(await api.create("quick"))  # The worker has had its chance to take the successor.
            held = {"state": "WAITING", "lastAttempt": None, "waits": [{"predecessor": {"id": old}}]}
            return held == await api.task(
                last, "state lastAttempt { id } waits { ... on PredecessorWait { predecessor { id } } }"
            )

        ended = await api.finished(old, "stopProof { kind } lastAttempt { state }")
        assert (ended["state"], ended["stopProof"], ended["lastAttempt"]["state"]) == ("REPLACED", None, "ABANDONED")
        assert await is_held()
        await api.mutate(CONFIRM, id=old)
        assert await is_held()
        wait = await api.wait(old, "VERIFICATION", "... on VerificationWait { call { id } }")
        await api.mutate(VERIFY, id=wait["call"]["id"])
        done = await api.finished(last, "replaces { id lastAttempt { id } replaces { stopProof { kind } } }")
        assert done["state"] == "COMPLETED"
        proof = {"stopProof": {"kind": "CONFIRMED_BY_PERSON"}}
        assert done["replaces"] == {"id": middle, "lastAttempt": None, "replaces": proof}
        assert not (server.folder / "hanging").exists()
