"""`tasks`: lists the tasks that match a filter."""

from consigne.cli import results
from consigne.cli.exits import Exit
from consigne.cli.lookups import check_agent, first_of
from consigne.cli.target import Session, Target
from consigne.client.inputs import Json


def run(target: Target, conditions: Json, limit: int, *, as_json: bool) -> None:
    async def command(session: Session) -> Exit:
        found, has_more = await first_of(session.client.tasks(**conditions), limit)
        if not found and "agent" in conditions:
            await check_agent(session.client, conditions["agent"])
        if as_json:
            results.print_json([results.as_json(each) for each in found])
        elif found:
            results.print_tasks(found)
        if has_more or not found:
            session.terminal.say("There are more: raise --limit." if found else "No tasks.", dim=True)
        return Exit.COMPLETED

    target.execute(command)
