"""`consigne chat`: each line starts a task, unless a command says to amend or replace one."""

import asyncio
import contextlib
import dataclasses
import os
import re
import secrets
import shlex
from pathlib import Path

from consigne.cli import chat_display, prompts
from consigne.cli.chat_display import ChatTask, ChatTurn
from consigne.cli.client import check_runnable
from consigne.cli.connecting import Session, Target
from consigne.cli.exits import CommandError, Exit
from consigne.cli.following import Follower
from consigne.cli.terminal import Terminal
from consigne.client import Refusal
from consigne.client.selections import selection
from consigne.signals import on_ctrl_c

_HELP = """Type a message to start a task. Ctrl+C brings this prompt back while a task goes on.
/amend TEXT    Refine an unfinished task.
/replace TEXT  Stop an unfinished task for good, and start this one.
/cancel        Stop an unfinished task.
/watch         Follow an unfinished task, and answer it.
/status        Say where each unfinished task stands.
/file PATH     Attach a file to the next message.
/quit          Leave. So does Ctrl+D."""
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
_SHOWN_TURNS = 10
_TURNS = f"""query ($id: String!, $last: Int!) {{
    conversation(id: $id) {{ turns(last: $last) {{ nodes {selection(ChatTurn)} }} }}
}}"""
_UNFINISHED = f"""query ($id: String!, $owner: String!) {{
    tasks(filter: {{ conversationId: $id, owner: $owner, states: [QUEUED, RUNNING, WAITING, PAUSED] }}, first: 50) {{
        nodes {selection(ChatTask)}
    }}
}}"""


class _Command(Exception):
    """A line such as `/amend in May`. It is raised from any prompt, so that it is never taken for an answer."""

    def __init__(self, name: str, argument: str) -> None:
        self.name, self.argument = name, argument


class _ChatTerminal(Terminal):
    streamed = ""
    """The text streamed since the last task ended."""

    def stream(self, text: str) -> None:
        self.streamed += text
        super().stream(text)

    async def read(self, prompt: str) -> str:
        line = await super().read(prompt)
        if command := _COMMAND.fullmatch(line):
            raise _Command(command[1], command[2] or "")
        return line[1:] if line.startswith("//") else line


def chat(target: Target, agent: str, conversation_id: str | None) -> Exit:
    async def command(session: Session) -> Exit:
        if agent not in (names := [each.name for each in await session.client.agents()]):
            raise CommandError(f"There is no agent named {agent!r}. The agents are: {', '.join(names) or 'none'}.")
        await check_runnable(session, agent)
        id = conversation_id or secrets.token_hex(4)
        try:
            await _Chat(session, agent, id).run()
        finally:
            session.terminal.say(f"To come back: {target.command('chat', agent, '--conversation', id)}", dim=True)
        return Exit.COMPLETED

    return target.execute(command, work=True, create=True)


class _Chat:
    def __init__(self, session: Session, agent: str, id: str) -> None:
        self._terminal = _ChatTerminal()
        self._session = dataclasses.replace(session, terminal=self._terminal)
        self._client = session.client
        self._agent, self._id = agent, id
        self._files: list[Path] = []
        self._followers: dict[str, Follower] = {}

    async def run(self) -> None:
        self._terminal.say(f"Chat with {self._agent}. /help lists the commands.", dim=True)
        conversation = (await self._client.query(_TURNS, id=self._id, last=_SHOWN_TURNS))["conversation"]
        for turn in conversation["turns"]["nodes"] if conversation else ():
            chat_display.show_turn(self._session, ChatTurn.model_validate(turn))
        unfinished = await self._unfinished()
        command: _Command | None = _Command("watch", "") if len(unfinished) == 1 else None
        with contextlib.suppress(EOFError):
            while not (command and command.name == "quit"):
                try:
                    await (self._obey(command) if command else self._send_next_line())
                    command = None
                except _Command as typed:
                    command = typed
                except (Refusal, CommandError, OSError) as error:
                    self._terminal.warn(str(error))
                    command = None

    async def _send_next_line(self) -> None:
        if text := await self._terminal.read("You:"):
            task = await self._client.send_message(self._id, self._agent, text, files=self._files)
            self._files = []
            await self._follow(task.id)

    async def _obey(self, command: _Command) -> None:
        match command.name, command.argument:
            case "amend" | "replace" | "file", "":
                raise CommandError(f"/{command.name} needs some text after it. /help lists the commands.")
            case "amend", text:
                task = await self._choose("amend")
                await self._client.amend_task(task.id, task.revision, text, files=self._files)
                self._files = []
                await self._follow(task.id)
            case "replace", text:
                await self._follow(await self._replace(await self._choose("replace"), text))
            case "cancel", reason:
                task = await self._choose("cancel")
                await self._client.cancel_task(task.id, reason or None)
                await self._follow(task.id)
            case "watch", _:
                await self._follow((await self._choose("follow")).id)
            case "status", _:
                await self._show_unfinished(if_none="No task is unfinished.")
            case "file", path:
                self._files.append(_existing_file(path))
                self._terminal.say(f"{self._files[-1].name} goes with your next message.", dim=True)
            case "help", _:
                self._terminal.say(_HELP)
            case name, _:
                raise CommandError(f"There is no command /{name}, and nothing was sent. To send that, type //{name}.")

    async def _replace(self, old: ChatTask, text: str) -> str:
        """The successor is bound as tightly as the task that it replaces."""
        successor = await self._client.replace_task(
            old.id,
            old.revision,
            self._agent,
            text,
            conversation_id=self._id,
            files=self._files,
            contract=old.contract.model_dump(),
            priority=old.priority,
        )
        self._files = []
        return successor.id

    async def _unfinished(self) -> list[ChatTask]:
        """Oldest first."""
        found = await self._client.query(_UNFINISHED, id=self._id, owner=(await self._client.viewer()).subject)
        return [ChatTask.model_validate(task) for task in reversed(found["tasks"]["nodes"])]

    async def _choose(self, verb: str) -> ChatTask:
        if not (tasks := await self._unfinished()):
            raise CommandError(f"No task is unfinished, so there is none to {verb}.")
        if len(tasks) == 1:
            return tasks[0]
        self._terminal.say(f"? Which task do you want to {verb}?", fg="yellow", bold=True)
        by_label = {f"{task.title} ({task.id})": task for task in tasks}
        return by_label[await prompts.choose(self._terminal, list(by_label))]

    async def _follow(self, task_id: str) -> None:
        """Shows the task until it finishes, or until Ctrl+C. Following it again goes on from there."""
        follower = self._followers.setdefault(task_id, Follower(self._session, task_id))
        following = asyncio.create_task(follower.follow())
        try:
            with on_ctrl_c(following.cancel):
                await asyncio.wait([following])
        finally:
            following.cancel()
        if not following.cancelled() and (task := following.result()).finished_at:
            chat_display.show_ending(self._session, task, already_shown=self._terminal.streamed)
            self._terminal.streamed = ""
        await self._show_unfinished()

    async def _show_unfinished(self, if_none: str | None = None) -> None:
        tasks = await self._unfinished()
        for task in tasks:
            chat_display.show_standing(self._terminal, task)
        if if_none and not tasks:
            self._terminal.say(if_none, dim=True)


def _existing_file(typed: str) -> Path:
    """Takes a path as it is typed, or as a terminal quotes one that is dragged into it."""
    spellings = [typed]
    with contextlib.suppress(ValueError):
        spellings.append(" ".join(shlex.split(typed)))
    for spelling in spellings:
        if (path := Path(os.path.expanduser(spelling))).is_file():
            return path
    raise CommandError(f"There is no file at {typed}.")
