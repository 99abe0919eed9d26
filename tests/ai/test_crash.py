import gc

from pydantic_ai import Agent

from consigne import NewTask
from consigne.testing import TestEngine
from tests.ai.scripted import TOKENS, Script, app_of
from tests.support.client import until

VERIFY = """mutation($id: ID!) {
    callVerify(callId: $id, verdict: HAPPENED, result: "Receipt 9") { userErrors { message } } }"""


async def test_sigkill_in_a_tool_repeats_neither_a_request_nor_the_tool(serve):
    (ledger := serve.folder / "ledger").touch()
    server = serve("tests.ai.agents:app", env={"LEDGER": str(ledger)}, lease_seconds=2)
    async with server.client() as api:
        task_id = await api.create("llm")
        await until(lambda: "paid" in ledger.read_text())
        server.restart()
        wait = await api.wait(task_id, "VERIFICATION", "... on VerificationWait { call { id tool arguments } }")
        assert (wait["call"]["tool"], wait["call"]["arguments"]) == ("pay", {"amount": 5})
        await api.mutate(VERIFY, id=wait["call"]["id"])
        task = await api.finished(task_id, "outcome { summary } budget { recorded { tokens } }")
    assert ledger.read_text().splitlines() == ["request 1", "paid 5", "request 2"]
    assert (task["outcome"]["summary"], task["budget"]["recorded"]["tokens"]) == ("Receipt 9", 2 * TOKENS)


async def test_a_crash_leaves_no_coroutine_of_the_framework_unawaited(recwarn):
    async def pay() -> str:
        return "Receipt"

    async with TestEngine(app_of(Agent(Script(("pay", {}), "Done"), tools=[pay]))) as engine:
        for commit in range(1, 100):
            await engine.create_task(NewTask("llm", "Pay"))
            engine.crash_at(commit, "after")
            await engine.settle()
            if not engine.crashed:  # The task took fewer commits, so the crash would hit the creation of the next one.
                break
    assert commit > 2
    gc.collect()
    assert [str(warning.message) for warning in recwarn if warning.category is RuntimeWarning] == []
