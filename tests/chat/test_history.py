"""What `ctx.history()` gives, whatever becomes of the earlier turns."""

import asyncio
import json

import pytest

from consigne import NewAmendment, NewFile, NewMessage, NewTask, Refusal, Role, TaskState, Viewer
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.clock import Clock
from consigne.models import Conversation
from consigne.testing import TestEngine
from tests.chat import agents
from tests.operations.sample import storage

ADA, BOB = Viewer("ada", Role.MEMBER), Viewer("bob", Role.MEMBER)


@pytest.fixture
async def engine(db_url):
    agents.broken.clear()
    async with TestEngine(agents.app, db_url) as engine:
        yield engine


async def say(engine, text, agent="echo", *, viewer=ADMIN, conversation="c", **fields):
    task = await engine.send_message(NewMessage(conversation, agent, text, **fields), viewer=viewer)
    await engine.settle()
    return task.id


async def data(engine, task_id):
    return (await engine.outcome(task_id)).data


async def answer(engine, task_id):
    await engine.reply((await engine.waits(task_id))[0], "yes")
    return await data(engine, task_id)


def completed(text):
    return [text, "COMPLETED", f"re: {text}"]


async def test_each_owner_has_a_history_of_their_own_verbatim(engine):
    odd = " Tab\tNUL\x00 😀\n"
    await say(engine, odd, viewer=ADA, conversation="c\x00~ 😀")
    await say(engine, "elsewhere", viewer=ADA, conversation="c\x00~")
    assert await data(engine, await say(engine, "mine", viewer=BOB, conversation="c\x00~ 😀")) == []
    assert await data(engine, await say(engine, "more", viewer=ADA, conversation="c\x00~ 😀")) == [completed(odd)]
    assert await data(engine, (await engine.submit("echo")).id) == []


async def test_the_history_stays_as_first_read_through_overlap_and_replay(engine):
    await say(engine, "one")
    slow = await say(engine, "two", "late_reader")
    reader = await say(engine, "three", "asker")
    await say(engine, "four")
    assert [(await engine.get(id)).state for id in (slow, reader)] == [TaskState.WAITING] * 2

    assert await answer(engine, slow) == [completed("one")]
    await engine.crash()
    assert await answer(engine, reader) == {key: [completed("one")] for key in ("before", "after", "last")}
    assert [turn[0] for turn in await data(engine, await say(engine, "five"))] == ["one", "two", "three", "four"]


async def test_amended_replaced_and_cancelled_turns_say_what_became_of_them(engine):
    old = await say(engine, "Paris", "asker")
    await engine.amend_task(old, NewAmendment(1, "in May"))
    new = await engine.replace_task(old, 2, NewTask("asker", "Rome"))
    await engine.settle()
    assert (new.conversation_id, new.in_chat) == ("c", True)
    await engine.cancel_task(new.id, "Too dear")
    assert await data(engine, await say(engine, "Well?")) == [
        ["Paris", "in May", "REPLACED", None],
        ["Rome", "CANCELLED", "Too dear"],
    ]


async def test_a_retried_turn_stays_failed_for_those_that_read_it_so(engine):
    agents.broken.add("one")
    failed = await say(engine, "one", "fragile")
    reader, librarian = await say(engine, "two", "asker"), await say(engine, "three", "librarian")
    agents.broken.clear()
    await engine.retry_task(failed)
    await engine.settle()
    await engine.crash()

    seen = await answer(engine, reader)
    assert seen["after"] == seen["before"] == [["one", "FAILED", "ValueError: It broke"]]
    assert (await answer(engine, librarian))["transcripts"] == [{"broken": True}]
    assert (await data(engine, await say(engine, "four")))[0] == ["one", "COMPLETED", "Mended"]
    assert (await answer(engine, await say(engine, "five", "librarian")))["transcripts"][0] == {"broken": False}


async def test_earlier_files_can_be_read(engine):
    await answer(engine, await say(engine, "one", "librarian", files=[NewFile("a.txt", "attached")]))
    assert (await answer(engine, await say(engine, "two", "librarian")))["files"] == ["attached", "on one"]


async def test_a_delegated_task_hears_nothing_of_the_conversation(engine):
    await say(engine, "one")
    boss = await say(engine, "two", "boss")
    assert await answer(engine, (await engine.children(boss))[0].id) == []


async def test_a_turn_cannot_be_deleted_from_under_a_task_that_has_read_it(engine):
    first = await say(engine, "one")
    reader = await say(engine, "two", "asker")
    await engine.delete_task(await say(engine, "three"))
    with pytest.raises(Refusal, match="later task of the conversation") as refused:
        await engine.delete_task(first)
    assert refused.value.blockers == (reader,)

    await answer(engine, reader)
    await engine.delete_task(first)
    last = await say(engine, "four")
    assert [turn[0] for turn in await data(engine, last)] == ["two"]
    await asyncio.gather(
        engine.delete_task(reader), engine.delete_task(last), fresh := asyncio.create_task(say(engine, "anew"))
    )
    assert await data(engine, fresh.result()) == []
    assert (await engine.conversations.get(ADMIN, "c")).turns == 1


async def test_retention_erases_a_conversation_with_its_last_turn(db_url):
    async with TestEngine(agents.app, db_url, retention_days=1) as engine:
        await say(engine, "one")
        await say(engine, "two", conversation="c2")
        await engine.advance(43_200)
        await say(engine, "three", conversation="c2")
        await engine.advance(50_000)
        await engine.running.retention.erase_expired()
        assert [(row.name, row.turns) for row in await engine.db.select(Conversation)] == [("c2", 1)]


async def test_messages_sent_through_two_processes_at_once_get_one_order(engine, db_url):
    async with TestEngine(agents.app, db_url, clock=engine.clock) as other:
        senders = [engine, other] * 10
        tasks = await asyncio.gather(*(s.send_message(NewMessage("c", "echo", str(n))) for n, s in enumerate(senders)))
        await asyncio.gather(*(engine.finished(task.id) for task in tasks))
    conversation = await engine.conversations.get(ADMIN, "c")
    turns = await engine.conversations.turns(conversation, last=50)
    assert (conversation.turns, conversation.readers, len(turns)) == (20, (), 20)
    assert [turn[0] for turn in await data(engine, await say(engine, "end"))] == [turn.title for turn in turns]


async def test_a_fork_is_a_new_turn_with_the_history_of_its_original(engine):
    first = await say(engine, "one")
    original = await say(engine, "two", "forkable")
    await answer(engine, original)
    await say(engine, "three")
    fork = await engine.fork_task(original, (await engine.calls(original))[0].id)
    await engine.settle()
    with pytest.raises(Refusal, match="later task of the conversation"):
        await engine.delete_task(first)
    assert (fork.in_chat, await answer(engine, fork.id)) == (True, [completed("one")])


async def test_the_tasks_that_the_first_release_gave_a_conversation_id_are_its_turns(empty_db_url):
    lines, name, titles = [], "Zoé's 😀", ("plain", "fail", "cancelled", "question")
    for line in map(json.loads, (storage.FOLDER / "0.1.0.jsonl").read_text().splitlines()):
        if isinstance(line, dict):
            columns = line["columns"] if line.get("table") == "consigne_task" else None
        elif columns and line[columns.index("title")] in titles:
            line[columns.index("conversation_id")] = name
        lines.append(json.dumps(line))
    clock = Clock()
    clock.offset = await storage.load("\n".join(lines), empty_db_url) - clock.now()

    async with TestEngine(agents.app, empty_db_url, clock=clock) as engine:
        turns = await engine.conversations.turns(await engine.conversations.get(ADMIN, name), last=10)
        assert sorted(turn.title for turn in turns) == sorted(titles)
        finished = [[turn.state, turn.failure and turn.failure.message] for turn in turns if turn.finished]
        by_title = {turn.title: turn.id for turn in turns}
        reader = await say(engine, "Where were we?", "asker", conversation=name)
        await engine.retry_task(by_title["fail"])
        await engine.cancel_task(by_title["question"])
        heard = (await answer(engine, reader))["after"]
        assert [turn[1] for turn in heard] == [state for state, _ in finished]
        assert [turn[2] for turn in heard if turn[1] == "FAILED"] == [error for _, error in finished if error]
        await engine.delete_task(by_title["plain"])
        assert (await engine.conversations.get(ADMIN, name)).turns == 4
