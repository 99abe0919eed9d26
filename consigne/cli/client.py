"""`run`, `watch` and `tasks`."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path

from consigne.cli import documents, results
from consigne.cli.api import Api, Json
from consigne.cli.connecting import Target
from consigne.cli.exits import CommandError, Exit
from consigne.cli.following import Follower, fetch_task
from consigne.cli.saving import save_file
from consigne.cli.signals import on_first_signal
from consigne.cli.terminal import Terminal

_APPROVALS = ("PLAN", "EFFECTS", "DELIVERY", "OUTCOME")
_STATES = ("QUEUED", "RUNNING", "WAITING", "PAUSED", "STOPPING", "COMPLETED", "FAILED", "CANCELLED", "REPLACED")
_PAGE = 100


def contract(approvals: list[str], destinations: list[str]) -> Json:
    pairs = (destination.partition(":") for destination in destinations)
    return {
        "approvals": _members("--approve", approvals, _APPROVALS),
        "deliverTo": [{"transport": transport, "to": to or None} for transport, _, to in pairs],
    }


def states(words: list[str]) -> list[str] | None:
    return _members("--state", words, _STATES) or None


def _members(option: str, words: list[str], allowed: tuple[str, ...]) -> list[str]:
    for word in words:
        if word.upper() not in allowed:
            raise CommandError(f"{option} takes one of {', '.join(allowed).lower()}; got {word!r}.")
    return [word.upper() for word in words]


def run(target: Target, fields: Json, files: list[Path], *, detach: bool, save: Path | None, as_json: bool) -> Exit:
    async def command(api: Api) -> Exit:
        terminal = Terminal()
        # Asked first, so that a server that was never there is an error, not an outage to sit out.
        for agent in (await api.query(documents.AGENTS))["agents"]:
            if agent["name"] == fields["agent"] and not detach:
                _check_runnable(api, agent)
        task_id = await _create(api, terminal, fields, files)
        if not detach:
            return await _follow(api, terminal, target, task_id, save, as_json)
        if as_json:
            results.print_json(await fetch_task(api, task_id))
        else:
            print(task_id)
        if not api.url:
            terminal.say(f"No server runs here. The task is stored; to run it: {target.watch_command(task_id)}")
        return Exit.COMPLETED

    return _execute(target, command, work=not detach, create=True)


def watch(target: Target, task_id: str, *, save: Path | None, as_json: bool) -> Exit:
    return _execute(target, lambda api: _follow(api, Terminal(), target, task_id, save, as_json), work=True)


def tasks(target: Target, conditions: Json, limit: int, *, as_json: bool) -> None:
    async def command(api: Api) -> Exit:
        found: list[Json] = []
        page: Json = {"hasNextPage": True, "endCursor": None}
        while page["hasNextPage"] and len(found) < limit:
            first = min(limit - len(found), _PAGE)
            data = await api.query(documents.TASKS, filter=conditions, first=first, after=page["endCursor"])
            found += data["tasks"]["nodes"]
            page = data["tasks"]["pageInfo"]
        if as_json:
            results.print_json(found)
        elif found:
            results.print_tasks(found)
        if not found or page["hasNextPage"]:
            Terminal().say("There are more: raise --limit." if found else "No tasks.", dim=True)
        return Exit.COMPLETED

    _execute(target, command, work=False)


def _execute(target: Target, command: Callable[[Api], Awaitable[Exit]], *, work: bool, create: bool = False) -> Exit:
    async def connected() -> Exit:
        if task := asyncio.current_task():
            on_first_signal(task.cancel)
        async with target.connect(work=work, create=create) as api:
            return await command(api)

    try:
        return asyncio.run(connected())
    except asyncio.CancelledError:
        return Exit.INTERRUPTED


async def _create(api: Api, terminal: Terminal, fields: Json, files: Iterable[Path]) -> str:
    uploads = [await _upload(api, path) for path in files]
    new = {**fields, "files": uploads, "idempotencyKey": f"terminal-{uuid.uuid4()}"}
    return str((await api.mutate(documents.CREATE, terminal.warn, input=new))["task"]["id"])


def _check_runnable(api: Api, agent: Json) -> None:
    if not agent["online"] and not api.url:
        raise CommandError(f"Nothing here runs the agent {agent['name']}. Name its app with --app, or start a server.")


async def _upload(api: Api, path: Path) -> Json:
    async def chunks() -> AsyncIterator[bytes]:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk

    try:
        return {"name": path.name, "uploadId": await api.upload(chunks())}
    except CommandError as error:
        raise CommandError(f"Cannot upload {path}: {error}") from error


async def _follow(api: Api, terminal: Terminal, target: Target, task_id: str, save: Path | None, as_json: bool) -> Exit:
    task = await fetch_task(api, task_id)
    terminal.say(f"{task['agent']['name']}: {task['title']}", bold=True)
    terminal.say(f"Task {task_id}", dim=True)
    if not task["finishedAt"] and not task["agent"]["online"]:
        _check_runnable(api, task["agent"])
        terminal.say("No worker runs this agent now. The task waits for one.", fg="yellow")
    try:
        task = await Follower(api, task_id, terminal).follow()
    except asyncio.CancelledError:
        fate = "goes on. To follow it" if api.url else "is kept, once its calls in flight are recorded. To resume it"
        terminal.say(f"The task {fate}: {target.watch_command(task_id)}")
        raise
    files = task["outcome"]["files"] if task["outcome"] else []
    for file in files:
        if save:
            file["path"] = str(await save_file(api, file, save))
        file["url"] = api.link(file)
    (results.print_json if as_json else results.print_task)(task)
    if task["waits"] and not api.url:
        terminal.say(f"To reply: {target.watch_command(task_id)}", dim=True)
    elif files and not save:
        terminal.say(f"To save the files: {target.watch_command(task_id)} --save .", dim=True)
    return results.exit_code(task)
