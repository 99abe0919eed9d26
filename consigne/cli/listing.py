"""`tasks`: lists the tasks that match a filter."""

from contextlib import aclosing

from consigne.cli import results
from consigne.cli.connecting import Session, Target
from consigne.cli.exits import Exit
from consigne.cli.lookups import check_agent
from consigne.client.inputs import Json
from consigne.client.results import TaskSummary


def run(target: Target, conditions: Json, limit: int, *, as_json: bool) -> None:
    async def command(session: Session) -> Exit:
        found: list[TaskSummary] = []
        async with aclosing(session.client.tasks(**conditions)) as matches:
            while (task := await anext(matches, None)) and len(found) < limit:
                found.append(task)
        if not found and "agent" in conditions:
            await check_agent(session.client, conditions["agent"])
        if as_json:
            results.print_json([results.as_json(each) for each in found])
        elif found:
            results.print_tasks(found)
        if task or not found:
            session.terminal.say("There are more: raise --limit." if found else "No tasks.", dim=True)
        return Exit.COMPLETED

    target.execute(command)
