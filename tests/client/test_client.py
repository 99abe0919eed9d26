"""The Python client against a real server. It uses only the API, so one kind of database does."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from consigne import BlockingClient, Client, Contract, ErrorCode, Limits, NewFile, Refusal, TaskState
from consigne.client import RequestFailed, TaskNotCompleted, Unauthenticated, Unreachable, connection, socket
from consigne.client.events import ProgressMessage
from consigne.client.results import ApprovalWait, QuestionWait
from tests.client.agents import Order, Quote, Scan
from tests.client.conftest import serving
from tests.support.ports import free_port
from tests.support.processes import TOKEN


async def test_typed_input_and_options_arrive_and_the_result_is_typed(client):
    order = Order(unitPrice=Decimal("0.10"), quantity=3)
    options = {"contract": Contract(approvals=("OUTCOME",)), "limits": Limits(cost=Decimal("1.5")), "plan": ["Add up"]}

    task = await client.submit("quoter", "Quote", input=order, conversation_id="shop", **options)
    approval = await task.next_wait()
    assert isinstance(approval, ApprovalWait) and approval.outcome.summary == "It costs 0.30."
    await client.decide_approval(approval.id, True)
    finished = await task.result()

    assert finished.state == TaskState.COMPLETED and finished.data_as(Quote) == Quote(total=Decimal("0.30"))
    assert [each.id async for each in client.tasks(conversation_id="shop")] == [task.id]


async def test_input_arrives_unaltered_or_is_refused_before_it_is_sent(client):
    class Login(BaseModel):
        user_name: str
        password: SecretStr

    class Payment(BaseModel):
        cents: int
        _from_euros = field_validator("cents")(lambda euros: euros * 100)

    task = await client.submit("echo", "Go", input={"snake_case": Login(user_name="ada", password="hunter2")})
    for altered in (Payment(cents=12), float("nan")):
        with pytest.raises(ValueError, match=r"would not arrive|JSON"):
            await client.submit("echo", "Go", input=altered)

    stored = await client.query("query ($id: ID!) { task(id: $id) { origin { input } } }", id=task.id)
    assert stored["task"]["origin"]["input"] == {"snake_case": {"user_name": "ada", "password": "hunter2"}}


async def test_bytes_arrive_in_the_receivers_model_and_are_refused_outside_one(client):
    assert (await client.run("scanner", "Go", input=Scan(content=b"abc"))).outcome.summary == "b'abc'"
    for altered in ({"content": b"abc"}, {"content": {b"abc"}}, Scan(content=b"\xff")):
        with pytest.raises(ValueError, match="JSON"):
            await client.submit("scanner", "Go", input=altered)


async def test_a_childs_question_is_the_next_wait_and_is_in_the_inbox(client):
    task = await client.submit("manager", "Go")

    question = await task.next_wait()
    assert isinstance(question, QuestionWait) and [wait async for wait in client.waits(["QUESTION"])] == [question]
    with pytest.raises(TimeoutError):
        await task.result(timeout=0.01)
    with pytest.raises(Refusal) as refused:
        await client.answer_question(question.id, "Blue")
    await client.answer_question(question.id, "Green")

    assert (refused.value.code, refused.value.field) == (ErrorCode.INVALID_INPUT, "answer")
    assert await task.next_wait() is None
    assert (await task.result()).outcome.summary == "It is Green."


async def test_files_of_every_kind_go_up_and_come_down(client, tmp_path):
    (tmp_path / "résumé.txt").write_text("from a path")
    (tmp_path / "empty").touch()
    files = [tmp_path / "résumé.txt", str(tmp_path / "empty"), NewFile("new.txt", "from text")]

    first = (await client.run("copier", "Copy", files=files)).outcome.files
    (again,) = (await client.run("copier", "Copy", files=first[:1])).outcome.files

    assert [await client.read_file(file) for file in first] == [b"from a path", b"", b"from text"]
    assert (await client.download(again, tmp_path / again.name)).read_text() == "from a path"
    with pytest.raises(FileExistsError):
        await client.download(first[2], tmp_path / again.name)


@pytest.mark.parametrize("later", ["1", "123456"])
async def test_a_file_that_changes_size_during_its_upload_is_refused(url, tmp_path, later):
    (log := tmp_path / "log").write_text("123")

    def token():  # The client asks for it after it has measured the file, and before it reads it.
        log.write_text(later)
        return TOKEN

    async with Client(url, token) as client:
        with pytest.raises(RequestFailed, match=r"Cannot upload .*log: The file changed size"):
            await client.submit("copier", "Copy", files=[log])
        assert [task async for task in client.tasks()] == []


async def test_a_pipe_is_uploaded_whole_or_not_at_all(url):
    async def copy_a_pipe(client):
        reader, writer = os.pipe()
        with open(reader, "rb"):
            with open(writer, "wb") as pipe:
                pipe.write(b"from a pipe")
            return await client.run("copier", "Copy", files=[f"/dev/fd/{reader}"])

    async with Client(url, iter(["lapsed", TOKEN]).__next__) as client:
        with pytest.raises(RequestFailed, match="a pipe cannot be read again"):
            await copy_a_pipe(client)  # The request with the lapsed token has emptied the pipe.
        (file,) = (await copy_a_pipe(client)).outcome.files
        assert await client.read_file(file) == b"from a pipe"


async def test_errors_name_their_cause(tmp_path):
    (large := tmp_path / "large").write_bytes(bytes(20_000_000))
    async with serving(str(tmp_path / "db"), max_file_bytes=10, max_body_bytes=100_000) as url:
        async with Client(url, TOKEN, retry_for=5) as client:
            with pytest.raises(Refusal, match="nobody"):
                await client.run("nobody", "Go")
            with pytest.raises(TaskNotCompleted, match=r"FAILED.*locked"):
                (await client.run("failing", "Go")).data_as(Quote)
            with pytest.raises(RequestFailed, match="titel"):
                await client.run("echo", "Go", titel="A slip")
            with pytest.raises(RequestFailed, match="MAX_BODY_BYTES"):
                await client.run("echo", "x" * 200_000)
            with pytest.raises(RequestFailed, match="MAX_FILE_BYTES"):
                await client.submit("copier", "Copy", files=[large])
        async with Client(url, "wrong") as client:
            for call in (client.viewer, lambda: client.run("echo", "Go")):
                with pytest.raises(Unauthenticated):
                    await call()
    async with Client(f"127.0.0.1:{free_port()}", TOKEN, retry_for=0.1) as client:
        with pytest.raises(Unreachable):
            await client.run("echo", "Go")


async def test_a_slip_in_using_the_client_is_named(url, client, caplog):
    with pytest.raises(ValueError, match="needs a token"):
        Client(url, None)
    with pytest.raises(TypeError, match="takes paths, not a bytes"):
        await client.submit("copier", "Copy", files=[b"content"])
    with pytest.raises(TypeError, match="list of steps"):
        await client.submit("echo", "Go", plan="Research")
    with pytest.raises(ValueError, match="a user name or a password") as refused:
        Client(url.replace("//", "//ada:hunter2@"), TOKEN)
    assert "hunter2" not in str(refused.value)

    async with Client(url, TOKEN) as closing:
        changes = closing.changes((await closing.submit("listener", "Listen")).id)
        await anext(changes)
        with pytest.raises(RuntimeError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, closing.viewer())
    with pytest.raises(RuntimeError, match="is closed"):
        [task async for task in changes]
    assert "Trying again" not in caplog.text


async def test_a_token_is_renewed_for_requests_and_for_a_stream_under_way(url, client):
    minted, failures = [], [LookupError("The back end is restarting")]

    async def mint():
        if minted and failures:
            raise failures.pop()
        minted.append(await client.create_token("ada", "MEMBER"))
        return minted[-1].token

    async with Client(url, mint) as ada:
        task = await ada.submit("asker", "Ask")
        question = await task.next_wait()
        events = task.events()
        seen = [await anext(events)]
        await client.revoke_token(minted[0].id)
        await ada.answer_question(question.id, "Red")
        seen += [event async for event in events]

    progress = [event.text for event in seen if isinstance(event, ProgressMessage)]
    assert progress == ["Before the question", "After the question"] and len(minted) == 2


async def test_a_slow_reader_holds_nothing_up_and_misses_nothing(client, monkeypatch):
    monkeypatch.setattr(socket, "_MAX_UNREAD_CHARACTERS", 1)
    task = await client.submit("chatterbox", "Talk")
    events = task.events()
    seen = [await anext(events)]

    await task.signal("go")
    await task.result()
    seen += [event async for event in events]

    assert [int(event.text.split()[0]) for event in seen if isinstance(event, ProgressMessage)] == list(range(60))


async def test_many_runs_at_once_spread_over_sockets_and_lists_are_paged(client, monkeypatch):
    monkeypatch.setattr(connection, "_SUBSCRIPTIONS_PER_SOCKET", 50)
    requests = [str(number) for number in range(120)]

    finished = await asyncio.gather(*(client.run("echo", request) for request in requests))

    assert [task.outcome.summary for task in finished] == requests
    assert len({task.id async for task in client.tasks()}) == 120


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
async def test_the_blocking_client_is_shared_by_threads_and_survives_a_fork(url):
    def converse(client, colour):
        task = client.submit("asker", "Ask")
        client.answer_question(task.next_wait().id, colour)
        assert sum(isinstance(event, ProgressMessage) for event in task.events()) == 2
        return task.result().outcome.summary

    def program():
        with BlockingClient(url, TOKEN) as client, ThreadPoolExecutor() as threads:
            assert list(threads.map(converse, [client] * 2, ["Red", "Green"])) == ["It is Red.", "It is Green."]
            if (child := os.fork()) == 0:
                try:
                    os._exit(client.run("echo", "Child").outcome.summary != "Child")
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
            assert next(client.tasks()).title == "Child" and converse(client, "Red")

    await asyncio.to_thread(program)


async def test_a_closed_blocking_client_refuses_calls_and_starts_no_thread(url):
    def program():
        with BlockingClient(url, TOKEN) as client:
            client.viewer()
        before = set(threading.enumerate())
        client.close()
        with pytest.raises(RuntimeError, match="is closed"):
            client.viewer()
        assert set(threading.enumerate()) <= before

    await asyncio.to_thread(program)
