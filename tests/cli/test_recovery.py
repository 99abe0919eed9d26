"""A real server, killed or stopped in the middle of an effect."""

import signal

from tests.cli.conftest import APP
from tests.support.client import until
from tests.support.processes import TOKEN

VERIFY = """mutation($id: ID!, $verdict: Verdict!, $result: JSON) {
    callVerify(callId: $id, verdict: $verdict, result: $result) { userErrors { message } } }"""
CALL = "... on VerificationWait { call { id tool state } }"


def lines(ledger):
    return ledger.read_text().splitlines() if ledger.exists() else []


async def test_a_kill_in_mid_effect_waits_for_a_verdict_and_either_one_completes_the_task(server, api, tmp_path):
    paid, unpaid = tmp_path / "paid", tmp_path / "unpaid"
    paid_id = await api.create("buyer", str(paid), context="after")
    unpaid_id = await api.create("buyer", str(unpaid), context="before")
    await until(lambda: "hanging" in lines(paid) and "hanging" in lines(unpaid))

    server.restart()

    async with server.client() as api:
        calls = [(await api.wait(id, "VERIFICATION", CALL))["call"] for id in (paid_id, unpaid_id)]
        assert [(call["tool"], call["state"]) for call in calls] == [("pay", "UNKNOWN")] * 2
        assert lines(paid) == ["look up", "reserve", "pay", "hanging"]
        assert lines(unpaid) == ["look up", "reserve", "hanging"]

        await api.mutate(VERIFY, id=calls[0]["id"], verdict="HAPPENED", result="receipt from a person")
        await api.mutate(VERIFY, id=calls[1]["id"], verdict="DID_NOT_HAPPEN")

        outcomes = [(await api.finished(id, "outcome { data }"))["outcome"]["data"] for id in (paid_id, unpaid_id)]
    assert outcomes == [
        ["12 euros", "reservation 7", "receipt from a person"],
        ["12 euros", "reservation 7", "receipt from the tool"],
    ]
    assert lines(paid) == ["look up", "reserve", "pay", "hanging"]
    assert lines(unpaid) == ["look up", "reserve", "hanging", "pay"]


async def test_rewording_an_uncertain_effect_is_held_for_verification(api, tmp_path):
    ledger = tmp_path / "ledger"
    task_id = await api.create("rewording", str(ledger))

    wait = await api.wait(task_id, "VERIFICATION", CALL)
    await api.until(task_id, "state", lambda task: task["state"] == "WAITING")
    assert lines(ledger) == ["Please pay"]

    await api.mutate(VERIFY, id=wait["call"]["id"], verdict="DID_NOT_HAPPEN")
    assert (await api.finished(task_id))["state"] == "COMPLETED"
    assert lines(ledger) == ["Please pay", "Kindly pay"]


async def test_a_stopped_worker_records_its_call_in_flight_and_the_next_does_not_repeat_it(serve, db_url, tmp_path):
    ledger = tmp_path / "ledger"
    server = serve(APP, db_url, args=["--no-worker"], wait=False)
    worker = serve.worker(APP, db_url)
    async with server.wait_until_ready().client() as api:
        task_id = await api.create("patient", str(ledger))
        await until(lambda: lines(ledger))

        worker.signal(signal.SIGTERM)
        worker.wait_for_log("Stopping")
        ledger.write_text("started\ngo on\n")
        assert worker.wait() == 0
        calls = (await api.task(task_id, "calls { nodes { state } }"))["calls"]["nodes"]
        assert calls == [{"state": "SUCCEEDED"}]

        worker.start()
        assert (await api.finished(task_id, "outcome { summary }"))["outcome"] == {"summary": "returned"}
    assert lines(ledger) == ["started", "go on"]
    server.signal(signal.SIGINT)
    assert server.wait() == 0
    assert "Traceback" not in server.log + worker.log


def test_a_token_from_the_environment_is_neither_logged_nor_stored(server):
    written = [path.read_text(errors="replace") for path in server.folder.rglob("*") if path.is_file()]
    assert f"{server.url}/graphql" in server.log
    assert not [text for text in written if TOKEN in text]
