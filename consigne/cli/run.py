"""`run` and `watch`, which follow one task to its end."""

import asyncio
from pathlib import Path

from consigne.cli import results
from consigne.cli.exits import CommandError, Exit
from consigne.cli.filters import enum_names
from consigne.cli.follower import Follower, fetch_task
from consigne.cli.saved_files import save_file
from consigne.cli.target import Session, Target
from consigne.client.inputs import Json

_APPROVALS = ("PLAN", "EFFECTS", "DELIVERY", "OUTCOME")


def contract(approvals: list[str], destinations: list[str]) -> Json:
    pairs = (destination.partition(":") for destination in destinations)
    return {
        "approvals": enum_names("--approve", approvals, _APPROVALS),
        "deliver_to": [{"transport": transport, "to": to or None} for transport, _, to in pairs],
    }


def run(target: Target, fields: Json, files: list[Path], *, detach: bool, save: Path | None, as_json: bool) -> Exit:
    async def command(session: Session) -> Exit:
        if not detach:
            await check_runnable(session, fields["agent"])
        try:
            task = await session.client.submit(**fields, files=files)
        except ValueError as error:
            raise CommandError(f"The task cannot be sent as JSON: {error}.") from error
        if not detach:
            return await _follow(session, target, task.id, save, as_json)
        if as_json:
            results.print_json(results.as_json(await task.get()))
        else:
            print(task.id)
        if not session.url:
            session.terminal.say(f"No server runs here. The task is stored; to run it: {target.watch_command(task.id)}")
        return Exit.COMPLETED

    return target.execute(command, work=not detach, create=True)


def watch(target: Target, task_id: str, *, save: Path | None, as_json: bool) -> Exit:
    return target.execute(lambda session: _follow(session, target, task_id, save, as_json), work=True)


async def check_runnable(session: Session, agent_name: str) -> None:
    """Refuses an agent that the engine in this process knows from its database but cannot run."""
    if not session.url:
        for agent in await session.client.agents():
            if agent.name == agent_name and not agent.online:
                raise CommandError(
                    f"Nothing here runs the agent {agent.name}. Name its app with --app, or start a server."
                )


async def _follow(session: Session, target: Target, task_id: str, save: Path | None, as_json: bool) -> Exit:
    client, terminal = session.client, session.terminal
    task = await fetch_task(client, task_id)
    terminal.say(f"{task.agent.name}: {task.title}", bold=True)
    terminal.say(f"Task {task_id}", dim=True)
    if not task.finished_at and not task.worker_online:
        await check_runnable(session, task.agent.name)
        missing = "this task's version of the agent" if task.agent.online else "this agent"
        if task.agent.online and not session.url:
            raise CommandError(f"Nothing here runs {missing}. Name an app that has it with --app, or upgrade the task.")
        terminal.say(f"No worker runs {missing} now. The task waits for one.", fg="yellow")
    try:
        task = await Follower(session, task_id).follow()
    except asyncio.CancelledError:
        kept = "is kept, once its calls in flight are recorded. To resume it"
        terminal.say(f"The task {'goes on. To follow it' if session.url else kept}: {target.watch_command(task_id)}")
        raise
    files = task.outcome.files if task.outcome else []
    paths = {file.id: await save_file(client, file, save) for file in files} if save else {}
    links = {file.id: client.link(file) for file in files} if session.url else {}
    if as_json:
        results.print_json(results.task_as_json(task, paths, links))
    else:
        results.print_task(task, paths, links)
    if task.waits and not session.url:
        terminal.say(f"To reply: {target.watch_command(task_id)}", dim=True)
    elif files and not save:
        terminal.say(f"To save the files: {target.watch_command(task_id)} --save .", dim=True)
    return results.exit_code(task)
