"""`/a2a/AGENT`, through the official client."""

import asyncio

import pytest
from a2a import types
from a2a.client import A2ACardResolver
from a2a.compat.v0_3.jsonrpc_transport import CompatJsonRpcTransport
from a2a.helpers import new_data_part
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from tests.server.protocols.agents import SECRET
from tests.server.protocols.clients import a2a_client, message, send, state
from tests.server.protocols.conftest import revoke, signal


def words(task_or_update):
    return task_or_update.status.message.parts[0].text


async def test_a_stream_gives_progress_and_a_question_and_its_answer_gives_artifacts(server, api):
    async with a2a_client(server, "writer") as client:
        first, *updates = [reply async for reply in client.send_message(message("stream-1", "Q3"))]
        told = [
            (state(u.status_update), words(u.status_update)) for u in updates if u.status_update.status.message.parts
        ]
        assert told == [("WORKING", "Drafting"), ("INPUT_REQUIRED", "Which tone?")]
        assert MessageToDict(updates[-1].status_update.status.message.parts[1].data) == {
            "choices": ["Formal", "Casual"]
        }
        replies = [reply async for reply in client.send_message(message("stream-2", "Casual", task_id=first.task.id))]
        streamed = [
            *replies[0].task.artifacts,
            *(r.artifact_update.artifact for r in replies if r.HasField("artifact_update")),
        ]
        task = await client.get_task(types.GetTaskRequest(id=first.task.id))
    assert state(task) == "COMPLETED" and sorted(a.name for a in streamed) == sorted(a.name for a in task.artifacts)
    outcome, report, chart = task.artifacts
    assert (outcome.parts[0].text, MessageToDict(outcome.parts[1].data)) == ("A Casual report", {"tone": "Casual"})
    assert await api.download(report.parts[0].url) == "# Q3 — Casual".encode()
    assert chart.parts[0].media_type == "image/png"


async def test_a_context_is_a_conversation_and_a_repeated_message_makes_no_second_task(server, api):
    attachment = types.Part(raw=b"42", filename="a.txt")
    async with a2a_client(server, "echo", streaming=False) as client:
        first, *repeats = await asyncio.gather(*(send(client, "chat-1", "One") for _ in range(4)))
        assert {(task.id, state(task)) for task in repeats} == {(first.id, "COMPLETED")}
        second = await send(client, "chat-2", "Two", attachment, context_id=first.context_id)
        with pytest.raises(
            errors.InvalidParamsError, match=f"already used for another message, in the task {first.id}"
        ):
            await send(client, "chat-1", "Other words")
    assert second.artifacts[0].parts[0].text == "One, Two, a.txt=42"
    turns = await api.query(
        "query($id: String!) { conversation(id: $id) { turns(last: 9) { nodes { text } } } }", id=first.context_id
    )
    assert turns["conversation"]["turns"]["nodes"] == [{"text": "One"}, {"text": "Two"}]


async def test_a_file_without_a_name_is_named_after_its_media_type(server):
    attachment = types.Part(raw=b"42", media_type="text/csv; charset=utf-8")
    async with a2a_client(server, "echo", streaming=False) as client:
        task = await send(client, "unnamed", "Read", attachment)
    assert task.artifacts[0].parts[0].text == "Read, file-1.csv=42"


async def test_a_repeated_answer_does_not_answer_the_next_question(server):
    async with a2a_client(server, "interviewer", streaming=False) as client:
        task = await send(client, "names", "Ask me")
        first_question = {"questionId": task.status.message.metadata["questionId"]}
        for _ in range(2):
            assert words(await send(client, "first", "Ada", task_id=task.id)) == "Last name?"
        with pytest.raises(errors.UnsupportedOperationError, match="already answered"):
            await send(client, "late", "Augusta", task_id=task.id, metadata=first_question)
        for _ in range(2):
            assert (await send(client, "last", "King", task_id=task.id)).artifacts[0].parts[0].text == "Ada King"
        with pytest.raises(errors.UnsupportedOperationError, match="no open question"):
            await send(client, "more", "Hello", task_id=task.id)


async def test_an_answer_that_may_be_meant_for_a_closed_question_has_to_name_the_open_one(server, api, mint):
    async with a2a_client(server, "interviewer", (await mint("ada"))["token"], streaming=False) as client:
        task = await send(client, "slow", "Ask me")
        await api.answer(task.status.message.metadata["questionId"], "Ada")
        last_name = await api.wait(task.id, "QUESTION")
        with pytest.raises(errors.InvalidParamsError, match="closed without your answer"):
            await send(client, "slow-first", "Augusta", task_id=task.id)
        task = await send(client, "slow-last", "King", task_id=task.id, metadata={"questionId": last_name["id"]})
    assert task.artifacts[0].parts[0].text == "Ada King"


async def test_typed_values_come_as_data_or_as_text_and_bad_ones_are_refused(server):
    booking = {"guest": {"name": "Ada"}, "nights": 2}
    async with a2a_client(server, "booker", streaming=False) as client:
        with pytest.raises(errors.InvalidParamsError, match="nights"):
            await send(client, "book", new_data_part({**booking, "nights": 0}))
        with pytest.raises(errors.ContentTypeNotSupportedError, match="fetches no URL"):
            await send(client, "book", types.Part(url=f"{server.url}/healthz"))
        task = await send(client, "book", new_data_part(booking))
        with pytest.raises(errors.InvalidParamsError, match="does not fit"):
            await send(client, "room", "A suite", task_id=task.id)
        with pytest.raises(errors.InvalidParamsError, match="another context"):
            await send(client, "room", new_data_part({"room": "single"}), task_id=task.id, context_id="other")
        await send(client, "room", new_data_part({"room": "single"}), task_id=task.id)
        task = await send(client, "who", '[{"name": "Bo"}]', task_id=task.id)
    assert task.artifacts[0].parts[0].text == "Ada: single with Bo"


@pytest.mark.parametrize("data", [{"id": 2**53 + 1, "text": '\\1 "NaN" é\n'}, [1, 2.5, None], 0])
async def test_data_passes_through_unchanged(api, data):
    sent = {"messageId": str(data), "role": "ROLE_USER", "parts": [{"data": data}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": sent}}
    reply = (await api.http.post("/a2a/echo", json=body, headers={"A2A-Version": "1.0"})).json()
    assert repr(reply["result"]["task"]["artifacts"][0]["parts"][1]["data"]) == repr(data)


async def test_a_client_of_version_0_3_is_served(api):
    card = await A2ACardResolver(api.http, f"{api.url}/a2a/echo").get_agent_card()
    old = CompatJsonRpcTransport(api.http, card, card.supported_interfaces[1].url)
    reply = await old.send_message(message("old-1", "Hello", new_data_part({"a": "b"})))
    assert MessageToDict(reply.task.artifacts[0].parts[1].data) == {"a": "b"}
    *_, last = [reply async for reply in old.send_message_streaming(message("old-2", "Hello"))]
    assert state(last.status_update) == "COMPLETED"


async def test_a_task_can_be_followed_again_or_cancelled(server, api):
    async with (
        a2a_client(server, "waiter", streaming=False, polling=True) as quick,
        a2a_client(server, "waiter") as client,
    ):
        followed, cancelled = await send(quick, "follow", "Wait"), await send(quick, "cancel", "Wait")
        await api.wait(followed.id, "SIGNAL")
        stream = client.subscribe(types.SubscribeToTaskRequest(id=followed.id))
        now = (await anext(stream)).task
        assert state(now) == "WORKING" and "It resumes when" in words(now) and "Latest progress: Ready" in words(now)
        await signal(api, followed.id)
        updates = [reply.status_update async for reply in stream if reply.HasField("status_update")]
        assert "Going" in [words(update) for update in updates if update.status.message.parts]
        assert state(updates[-1]) == "COMPLETED"
        for _ in range(2):
            assert state(await client.cancel_task(types.CancelTaskRequest(id=cancelled.id))) == "CANCELED"
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=followed.id))
        with pytest.raises(errors.UnsupportedOperationError, match="has finished"):
            await anext(client.subscribe(types.SubscribeToTaskRequest(id=followed.id)))


async def test_one_owner_reaches_nothing_of_anothers(server, mint):
    ada_token, bo_token = (await mint("ada"))["token"], (await mint("bo", "MEMBER"))["token"]
    async with (
        a2a_client(server, "writer", ada_token, streaming=False) as ada,
        a2a_client(server, "echo", ada_token) as other_agent,
        a2a_client(server, "writer", bo_token) as bo,
        a2a_client(server, "echo", bo_token, streaming=False) as bo_echo,
    ):
        task = await send(ada, "mine", "Private")
        for attempt in (
            bo.get_task(types.GetTaskRequest(id=task.id)),
            bo.cancel_task(types.CancelTaskRequest(id=task.id)),
            anext(bo.subscribe(types.SubscribeToTaskRequest(id=task.id))),
            anext(bo.send_message(message("theirs", "Casual", task_id=task.id))),
            other_agent.get_task(types.GetTaskRequest(id=task.id)),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert (await anext(bo.send_message(message("mine", "Private")))).task.id != task.id
        own = await send(ada, "secret", "Hidden", context_id="shared-name")
        await send(ada, "tone", "Formal", task_id=own.id)
        assert (await send(bo_echo, "same", "Hi", context_id="shared-name")).artifacts[0].parts[0].text == "Hi"


@pytest.mark.logs_errors("The agent breaker failed")
async def test_a_requester_sees_no_more_than_through_graphql_and_approves_nothing(server, api):
    cookie, seen = {"Cookie": "user=a2a-requester"}, []
    async with a2a_client(server, "breaker", cookie) as client:
        seen += [reply async for reply in client.send_message(message("break", "Go"))]
    assert "The agent could not finish this task." in words(seen[-1].status_update)
    for agent, kind in (("payer", "APPROVAL"), ("consulter", "QUESTION")):
        async with a2a_client(server, agent, cookie, streaming=False, polling=True) as client:
            task = await send(client, agent, "Go")
            wait = await api.wait(task.id, kind)
            seen.append(task := await client.get_task(types.GetTaskRequest(id=task.id)))
            assert state(task) == "WORKING" and "A review is under way." in words(task)
            with pytest.raises(errors.UnsupportedOperationError, match="no open question"):
                await send(client, "yes", "Yes", task_id=task.id)
            with pytest.raises(errors.InvalidParamsError, match="no such question"):
                await send(client, "yes", "Yes", task_id=task.id, metadata={"questionId": wait["id"]})
    assert SECRET not in str(seen)


async def test_a_revoked_token_ends_its_stream(server, api, mint):
    minted = await mint("ada")
    async with a2a_client(server, "waiter", minted["token"]) as client:
        stream = client.send_message(message("revoked", "Wait"))
        await api.wait((await anext(stream)).task.id, "SIGNAL")
        await revoke(api, minted)
        with pytest.raises(errors.A2AError, match="goes on"):
            async for _ in stream:
                pass


async def test_a_message_id_cannot_both_start_a_task_and_answer_one(server):
    async with a2a_client(server, "interviewer", streaming=False) as client:
        task = await send(client, "start", "Ask me")
        with pytest.raises(errors.InvalidParamsError, match="already used"):
            await send(client, "start", "Ask me", task_id=task.id)
        assert words(await send(client, "reply", "Ada", task_id=task.id)) == "Last name?"
        with pytest.raises(errors.InvalidParamsError, match="already used"):
            await send(client, "reply", "Ada")


async def post(api, method, params):
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    reply = await api.http.post("/a2a/echo", json=body, headers={"A2A-Version": "0.3" if "/" in method else "1.0"})
    return reply.json()


@pytest.mark.parametrize("method", ["GetTask", "tasks/get"])
async def test_malformed_params_are_refused_and_are_no_error_in_the_log(api, method):
    assert (await post(api, method, {"id": 5}))["error"]["code"] == -32602
    assert (await post(api, method, 5))["error"]["code"] == -32600


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_file_arrives_intact_or_is_refused(api, version):
    async def send_file(text):
        if version == "1.0":
            method, role, part = "SendMessage", "ROLE_USER", {"raw": text}
        else:
            method, role, part = "message/send", "user", {"kind": "file", "file": {"bytes": text}}
        return await post(api, method, {"message": {"messageId": version + text, "role": role, "parts": [part]}})

    for text in ("Pz8/Pj4+YQ==", "Pz8_Pj4-YQ", "Pz8/\nPj4+\nYQ==\n"):
        assert "file-1=???>>>a" in str((await send_file(text))["result"])
    for text in ("data:text/csv;base64,NDI0", "YQ==YQ==", "!!", "a", "é"):
        reply = await send_file(text)
        assert (reply["id"], reply["error"]["code"]) == (7, -32602) and "base64" in reply["error"]["message"]


@pytest.mark.parametrize("data", [["a", "b"], "text", {"value": "a"}])
async def test_the_official_client_of_version_0_3_sends_and_gets_any_kind_of_data(api, data):
    card = await A2ACardResolver(api.http, f"{api.url}/a2a/echo").get_agent_card()
    old = CompatJsonRpcTransport(api.http, card, card.supported_interfaces[1].url)
    reply = await old.send_message(message(f"old-{data}", "Hello", new_data_part(data)))
    assert MessageToDict(reply.task.artifacts[0].parts[1].data) == data
