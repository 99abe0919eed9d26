"""`fork`."""

from consigne.cli import results
from consigne.cli.connecting import Session, Target
from consigne.cli.exits import CommandError, Exit
from consigne.client import Client
from consigne.client.inputs import Json

_CALLS = """query ($id: ID!, $after: String) {
  task(id: $id) {
    calls(first: 100, after: $after) { nodes { id tool effect state } pageInfo { hasNextPage endCursor } }
  }
}"""


def run(target: Target, task_id: str, from_call: str | None, *, as_json: bool) -> Exit:
    async def command(session: Session) -> Exit:
        call_id = (from_call or "").strip()
        calls = await _calls_of(session.client, task_id)
        if not any(call["id"] == call_id for call in calls):
            call_id = next((call["id"] for call in calls if call["tool"] == call_id), "")
        if not call_id:
            for call in calls:
                session.terminal.say(f"{call['id']}  {call['tool']}  {call['effect']}  {call['state']}")
            if not calls:
                raise CommandError("The task has made no call, so there is nothing to fork from.")
            problem = "" if from_call is None else f"The task has no call or tool {from_call!r}. "
            raise CommandError(f"{problem}Name one of the calls above with --from-call.")
        fork = await session.client.fork_task(task_id, call_id)
        if as_json:
            results.print_json(results.as_json(await fork.get()))
        else:
            print(fork.id)
        session.terminal.say(f"To follow it: {target.watch_command(fork.id)}", dim=True)
        return Exit.COMPLETED

    return target.execute(command)


async def _calls_of(client: Client, task_id: str) -> list[Json]:
    calls: list[Json] = []
    after = None
    while task := (await client.query(_CALLS, id=task_id, after=after))["task"]:
        calls += task["calls"]["nodes"]
        if not task["calls"]["pageInfo"]["hasNextPage"]:
            return calls
        after = task["calls"]["pageInfo"]["endCursor"]
    raise CommandError(f"There is no task {task_id}.")
