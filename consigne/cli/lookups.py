"""Finds what a person named on the command line, or says what they could have named."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TypeVar

from consigne.cli.exits import CommandError
from consigne.cli.target import Session
from consigne.client import Client
from consigne.client.inputs import Json

T = TypeVar("T")


async def first_of(items: AsyncGenerator[T], limit: int) -> tuple[list[T], bool]:
    """The first `limit` items, and whether there are more."""
    found: list[T] = []
    async with aclosing(items):
        async for item in items:
            if len(found) == limit:
                return found, True
            found.append(item)
    return found, False


async def check_agent(client: Client, name: str) -> None:
    if name not in (names := [agent.name for agent in await client.agents()]):
        raise CommandError(f"There is no agent named {name!r}. The agents are: {', '.join(names) or 'none'}.")


async def find_call(session: Session, task_id: str, id_or_tool: str | None) -> str:
    """The id of that call, or of the first call of that tool. If there is none, the task's calls are listed."""
    calls = [call async for call in calls_of(session.client, task_id, "id tool effect state")]
    wanted = (id_or_tool or "").strip()
    for call in calls:
        if wanted in (call["id"], call["tool"]):
            return str(call["id"])
    if not calls:
        raise CommandError("The task has made no call, so there is none to start from.")
    for call in calls:
        session.terminal.say(f"{call['id']}  {call['tool']}  {call['effect']}  {call['state']}")
    problem = "" if id_or_tool is None else f"The task has no call or tool {id_or_tool!r}. "
    raise CommandError(f"{problem}Name one of the calls above with --from-call.")


async def calls_of(client: Client, task_id: str, fields: str, page_size: int = 100) -> AsyncIterator[Json]:
    """Those fields of each of the task's calls, oldest first."""
    document = f"""query ($id: ID!, $after: String) {{ task(id: $id) {{
        calls(first: {page_size}, after: $after) {{ nodes {{ {fields} }} pageInfo {{ hasNextPage endCursor }} }}
    }} }}"""
    after = None
    while task := (await client.query(document, id=task_id, after=after))["task"]:
        for call in task["calls"]["nodes"]:
            yield call
        if not task["calls"]["pageInfo"]["hasNextPage"]:
            return
        after = task["calls"]["pageInfo"]["endCursor"]
    raise CommandError(f"There is no task {task_id}.")
