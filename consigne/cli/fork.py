"""`fork`: starts a new task from another's journal."""

from consigne.cli import results
from consigne.cli.exits import Exit
from consigne.cli.lookups import find_call
from consigne.cli.target import Session, Target


def run(target: Target, task_id: str, from_call: str | None, *, as_json: bool) -> Exit:
    async def command(session: Session) -> Exit:
        call_id = await find_call(session, task_id, from_call)
        fork = await session.client.fork_task(task_id, call_id)
        if as_json:
            results.print_json(results.as_json(await fork.get()))
        else:
            print(fork.id)
        session.terminal.say(f"To follow it: {target.watch_command(fork.id)}", dim=True)
        return Exit.COMPLETED

    return target.execute(command)
