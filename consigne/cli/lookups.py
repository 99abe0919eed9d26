"""Finds what a person named on the command line, or says what they could have named."""

from consigne.cli.connecting import Session
from consigne.cli.exits import CommandError
from consigne.client import Client
from consigne.client.inputs import Json

_CALLS = """query ($id: ID!, $after: String) {
  task(id: $id) {
    calls(first: 100, after: $after) { nodes { id tool effect state } pageInfo { hasNextPage endCursor } }
  }
}"""


async def check_agent(client: Client, name: str) -> None:
    if name not in (names := [agent.name for agent in await client.agents()]):
        raise CommandError(f"There is no agent named {name!r}. The agents are: {', '.join(names) or 'none'}.")


async def find_call(session: Session, task_id: str, id_or_tool: str | None) -> str:
    """The id of that call, or of the first call of that tool. If there is none, the task's calls are listed."""
    calls, wanted = await _calls_of(session.client, task_id), (id_or_tool or "").strip()
    for call in calls:
        if wanted in (call["id"], call["tool"]):
            return str(call["id"])
    if not calls:
        raise CommandError("The task has made no call, so there is none to start from.")
    for call in calls:
        session.terminal.say(f"{call['id']}  {call['tool']}  {call['effect']}  {call['state']}")
    problem = "" if id_or_tool is None else f"The task has no call or tool {id_or_tool!r}. "
    raise CommandError(f"{problem}Name one of the calls above with --from-call.")


async def _calls_of(client: Client, task_id: str) -> list[Json]:
    calls: list[Json] = []
    after = None
    while task := (await client.query(_CALLS, id=task_id, after=after))["task"]:
        calls += task["calls"]["nodes"]
        if not task["calls"]["pageInfo"]["hasNextPage"]:
            return calls
        after = task["calls"]["pageInfo"]["endCursor"]
    raise CommandError(f"There is no task {task_id}.")
