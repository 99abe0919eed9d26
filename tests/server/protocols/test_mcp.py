"""`/mcp`, through the official client."""

import asyncio
import base64
import json

import jsonschema
import pytest
from mcp import MCPError

from tests.server.agents import mint as mint_token
from tests.server.protocols.agents import SECRET
from tests.server.protocols.clients import mcp_client, task_request, task_when
from tests.server.protocols.conftest import revoke, signal
from tests.support.client import until

CHECK, ANSWER, CANCEL = "consigne_check_task", "consigne_answer_question", "consigne_cancel_task"
BOOKING = {"guest": {"name": "Ada"}, "nights": 2}


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.content[0].text


def answering(asked, answer):
    return {"task_id": asked["task_id"], "question_id": asked["questions"][0]["question_id"], "answer": answer}


async def test_a_caller_is_offered_the_agents_that_it_may_start_and_no_approval(server, mint):
    async with mcp_client(server) as admin, mcp_client(server, (await mint("ada"))["token"]) as ada:
        tools = {tool.name: tool for tool in (await admin.list_tools()).tools}
        offered = {tool.name for tool in (await ada.list_tools()).tools}
        assert offered == {"writer", "echo", "interviewer", "waiter", "payer", "consulter", "breaker"} | {
            CHECK, ANSWER, CANCEL,
        }  # fmt: skip
        assert tools["writer"].description == "Writes a report in the tone that you choose."
        booker = jsonschema.Draft202012Validator(tools["booker"].input_schema)
        assert booker.is_valid({"request": "Book", "input": BOOKING})
        assert not booker.is_valid({"request": "Book", "input": {**BOOKING, "guest": {}}})
        assert not booker.is_valid({"request": "Book"})
        [odd] = [tool.name for tool in tools.values() if tool.title == "résumé.writer"]
        assert odd.isascii() and (await call(admin, odd, request="Go"))["message"] == "Found"
        for hidden in ("booker", "absent"):
            with pytest.raises(MCPError, match=f"offered no tool named '{hidden}'"):
                await ada.call_tool(hidden, {"request": "Go"})


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_plain_client_gets_a_childs_question_and_files(server, api, mode):
    async with mcp_client(server, mode=mode) as client:
        asked = (await client.call_tool("manager", {"request": "Q3"})).structured_content
        assert asked["questions"][0]["choices"] == ["Formal", "Casual"]
        assert "one of: Formal, Casual" in await refusal(client, ANSWER, **answering(asked, "Rude"))
        result = await client.call_tool(ANSWER, answering(asked, "formal"))
        text, report, chart = result.content
        assert (text.text, report.name, chart.name) == ("A Formal report", "report.md", "chart.png")
        assert (await client.read_resource(report.uri)).contents[0].text == "# Q3 — Formal"
        assert base64.b64decode((await client.read_resource(chart.uri)).contents[0].blob) == b"\x89PNG\xff"
        assert await api.download(result.structured_content["files"][1]["download_url"]) == b"\x89PNG\xff"
        assert report.uri in [resource.uri for resource in (await client.list_resources()).resources]
        assert (await call(client, ANSWER, **answering(asked, "Formal")))["state"] == "COMPLETED"
        assert "already answered" in await refusal(client, ANSWER, **answering(asked, "Casual"))


async def test_a_plain_client_gets_progress_while_it_waits(server, api):
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with mcp_client(server) as client:
        calling = asyncio.create_task(client.call_tool("waiter", {"request": "Tell me"}, progress_callback=hear))
        await until(lambda: heard == ["Ready"])
        (task,) = (await api.query('{ tasks(filter: {text: "Tell me"}) { nodes { id } } }'))["tasks"]["nodes"]
        await signal(api, task["id"])
        assert (await calling).content[0].text == "Gone"


async def test_a_client_with_the_extension_fills_in_forms(server):
    async def fill_in(content, action="accept"):
        [(key, request)] = (await task_when(client, task_id, "input_required"))["inputRequests"].items()
        await task_request(client, "update", task_id, input_responses={key: {"action": action, "content": content}})
        return request["params"]["requestedSchema"]

    async with mcp_client(server, tasks=True) as client:
        task_id = (await call(client, "booker", request="Book", input=json.dumps(BOOKING)))["handle"]
        form = await fill_in(None, "decline")
        assert form["properties"]["room"]["enum"] == ["single", "double"] and form["required"] == ["room"]
        assert form["properties"]["floor"] == {"type": "integer", "title": "Floor", "minimum": 0}
        with pytest.raises(MCPError, match="does not fit"):
            await fill_in({"room": "suite"})
        await task_request(client, "update", task_id, input_responses={"unknown": {"action": "accept"}})
        await fill_in({"room": "double"})
        assert (await fill_in({"answer": '[{"name": "Bo"}]'}))["properties"]["answer"]["type"] == "string"
        assert (await task_when(client, task_id, "completed"))["result"]["content"][0]["text"] == "Ada: double with Bo"

        task_id = (await call(client, "waiter", request="Wait"))["handle"]
        await task_request(client, "cancel", task_id)
        await task_when(client, task_id, "cancelled")
        await task_request(client, "cancel", task_id)

    async with mcp_client(server) as plain:
        with pytest.raises(MCPError, match="needs the extension"):
            await task_request(plain, "get", task_id)


async def test_a_model_can_give_no_approval_and_answer_nobody_elses_question(server, api):
    async with mcp_client(server) as client, mcp_client(server, tasks=True) as with_tasks:
        waiting = await call(client, "payer", request="Pay")
        assert "questions" not in waiting and "It resumes when" in waiting["message"]
        consulting = (await call(with_tasks, "consulter", request="Ask"))["handle"]
        for task_id, kind in ((waiting["task_id"], "APPROVAL"), (consulting, "QUESTION")):
            wait_id = (await api.wait(task_id, kind))["id"]
            assert "no such question" in await refusal(
                client, ANSWER, task_id=task_id, question_id=wait_id, answer=True
            )
            accepted = {wait_id: {"action": "accept", "content": {"answer": "yes"}}}
            await task_request(with_tasks, "update", task_id, input_responses=accepted)
            assert (await task_request(with_tasks, "get", task_id))["status"] == "working"
            assert (await api.wait(task_id, kind))["id"] == wait_id
        assert (await call(client, CANCEL, task_id=waiting["task_id"], reason="No"))["state"] == "CANCELLED"


async def test_one_owner_reaches_nothing_of_anothers(server, mint):
    ada_token, bo_token = (await mint("ada"))["token"], (await mint("bo", "MEMBER"))["token"]
    async with mcp_client(server, ada_token) as ada, mcp_client(server, bo_token, tasks=True) as bo:
        asked = await call(ada, "writer", request="Private")
        task_id = asked["task_id"]
        for tool, arguments in ((CHECK, {}), (CANCEL, {}), (ANSWER, answering(asked, "Casual"))):
            assert await refusal(bo, tool, **{"task_id": task_id, **arguments}) == "There is no such task."
        for verb, params in (("get", {}), ("cancel", {}), ("update", {"input_responses": {}})):
            with pytest.raises(MCPError, match="no such task"):
                await task_request(bo, verb, task_id, **params)
        done = await call(ada, ANSWER, **answering(asked, "Formal"))
        with pytest.raises(MCPError, match="no such file"):
            await bo.read_resource(done["files"][0]["uri"])
        assert (await bo.list_resources()).resources == (await call(bo, CHECK))["tasks"] == []
        assert [task["task_id"] for task in (await call(ada, CHECK))["tasks"]] == [task_id]


@pytest.mark.logs_errors("The agent breaker failed")
async def test_a_requester_sees_no_more_than_through_graphql(server, api):
    cookie = {"Cookie": "user=mcp-requester"}
    async with mcp_client(server, cookie) as ada, mcp_client(server, cookie, tasks=True) as polling:
        failed, paying = [await ada.call_tool(agent, {"request": "Go"}) for agent in ("breaker", "payer")]
        consulting = (await call(polling, "consulter", request="Go"))["handle"]
        await api.wait(consulting, "QUESTION")
        polled = await task_request(polling, "get", consulting)
    assert failed.is_error and "The agent could not finish this task." in failed.content[0].text
    assert "A review is under way." in paying.content[0].text and "A review is under way." in polled["statusMessage"]
    assert SECRET not in f"{failed} {paying} {polled}"
    async with mcp_client(server) as admin:
        assert SECRET in await refusal(admin, CHECK, task_id=failed.structured_content["task_id"])


async def test_a_repeat_with_a_key_makes_no_second_task_and_bad_arguments_make_none(server, mint):
    async with mcp_client(server, (await mint("ada", "MEMBER"))["token"]) as ada:
        assert "request, input" in await refusal(ada, "booker", request="Book", nights=2)
        assert "nights" in await refusal(ada, "booker", request="Book", input={**BOOKING, "nights": 0})
        assert "empty" in await refusal(ada, "echo", request=" ", input=None)
        assert "no such task" in await refusal(ada, CHECK, task_id="task_\0")
        key = {"consigne/idempotencyKey": "once"}
        first, second = [await ada.call_tool("writer", {"request": "Q3"}, meta=key) for _ in range(2)]
        assert first.structured_content["questions"] == second.structured_content["questions"]
        assert len((await call(ada, CHECK))["tasks"]) == 1


async def test_a_repeated_cancel_succeeds_and_a_completed_task_is_not_cancelled(server):
    async with mcp_client(server) as client:
        waiting, completed = [await call(client, agent, request="Go") for agent in ("interviewer", "echo")]
        for _ in range(2):
            assert (await call(client, CANCEL, task_id=waiting["task_id"]))["state"] == "CANCELLED"
        assert "it is COMPLETED" in await refusal(client, CANCEL, task_id=completed["task_id"])


async def test_a_token_confined_to_a_task_lists_that_task_and_its_files(server, api):
    async with mcp_client(server) as admin:
        task_id = (await call(admin, ANSWER, **answering(await call(admin, "writer", request="Q3"), "Formal")))[
            "task_id"
        ]
    async with mcp_client(server, (await mint_token(api, "helper", taskId=task_id))["token"]) as helper:
        assert [task["task_id"] for task in (await call(helper, CHECK))["tasks"]] == [task_id]
        assert [file.name for file in (await helper.list_resources()).resources] == ["report.md", "chart.png"]
        with pytest.raises(MCPError, match="cursor is malformed"):
            await helper.list_resources(cursor="next")


async def test_a_revoked_token_stops_hearing_of_its_task_which_goes_on(server, api, mint):
    minted, ready = await mint("ada"), asyncio.Event()

    async def hear(*_):
        ready.set()

    async with mcp_client(server, minted["token"]) as ada:
        calling = asyncio.create_task(ada.call_tool("waiter", {"request": "Wait"}, progress_callback=hear))
        await ready.wait()
        await revoke(api, minted)
        result = await calling
    assert result.is_error and result.structured_content is None
    task_id = result.content[0].text.partition("The task ")[2].split()[0]
    await signal(api, task_id)
    assert (await api.finished(task_id))["state"] == "COMPLETED"
