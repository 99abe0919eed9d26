"""The examples of docs/chat.md run as they are written."""

from tests.support.pages import blocks
from tests.support.processes import run_consigne


async def test_the_guide_works_in_a_terminal_with_no_server_and_then_through_the_api(serve):
    (serve.folder / "notes.py").write_text(blocks("chat.md", "python")[0])
    db = serve.folder / "notes.db"
    arguments = "chat", "scribe", "--app", "notes:app", "--db", db, "--conversation", "list"
    assert run_consigne(serve.folder, *arguments, input="eggs\nmilk\n").stdout == "So far: eggs\nSo far: eggs, milk\n"

    send, reads = blocks("chat.md", "graphql")
    query, subscription, fragments = reads.split("\n\n", 2)
    async with serve("notes:app", f"sqlite://{db}").client() as api:
        chat = (await api.query(query + fragments, conversationId="list"))["conversation"]
        assert [turn["text"] for turn in chat["turns"]["nodes"]] == ["eggs", "milk"]
        await api.mutate(send, conversationId="list", text="tea", key="1")
        async with api.subscribe(subscription + fragments, conversationId="list", after=chat["cursor"]) as updates:
            async for update in updates:
                if outcome := update["conversationChanged"]["turn"]["task"]["outcome"]:
                    break
    assert outcome["summary"] == "So far: eggs, milk, tea"
