"""`consigne chat`: each line starts a task, unless a command says to amend or replace one."""

import asyncio
import contextlib
import dataclasses
import os
import secrets
import shlex
from collections.abc import Iterator
from pathlib import Path

from consigne.cli import chat_display, prompts
from consigne.cli.chat_display import ChatTask, ChatTurn
from consigne.cli.chat_terminal import ChatCommand, ChatTerminal
from consigne.cli.exits import CommandError, Exit
from consigne.cli.follower import Follower
from consigne.cli.lookups import check_agent
from consigne.cli.run import check_runnable
from consigne.cli.target import Session, Target
from consigne.client import Refusal, RequestFailed
from consigne.client.selections import selection
from consigne.signals import on_ctrl_c

_HELP = """Type a message to start a task. Commands also work while a task runs, and Ctrl+C brings this prompt back.
/amend TEXT    Refine an unfinished task.
/replace TEXT  Stop an unfinished task for good, and start this one.
/cancel        Stop an unfinished task.
/watch         Follow an unfinished task, and answer it.
/status        Say where each unfinished task stands.
/file PATH     Attach a file to the next message.
/quit          Leave. So does Ctrl+D."""
_SHOWN_TURNS = 10
_TURNS = f"""query ($id: String!, $last: Int!) {{
    conversation(id: $id) {{ turns(last: $last) {{ nodes {selection(ChatTurn)} }} }}
}}"""
_UNFINISHED = f"""query ($id: String!, $owner: String!) {{
    tasks(filter: {{ conversationId: $id, owner: $owner, states: [QUEUED, RUNNING, WAITING, PAUSED] }}, first: 50) {{
        nodes {selection(ChatTask)}
    }}
}}"""


def chat(target: Target, agent: str, conversation_id: str | None) -> Exit:
    async def command(session: Session) -> Exit:
        await check_agent(session.client, agent)
        await check_runnable(session, agent)
        id = (conversation_id or "").strip() or secrets.token_hex(4)
        terminal = ChatTerminal()
        try:
            await _Chat(session, terminal, agent, id).run()
        finally:
            terminal.report_unsent()
            session.terminal.say(f"To come back: {target.command('chat', agent, '--conversation', id)}", dim=True)
        return Exit.COMPLETED

    return target.execute(command, work=True, create=True)


class _Chat:
    def __init__(self, session: Session, terminal: ChatTerminal, agent: str, id: str) -> None:
        self._terminal = terminal
        self._session = dataclasses.replace(session, terminal=self._terminal)
        self._client = session.client
        self._agent, self._id = agent, id
        self._files: list[Path] = []
        self._followers: dict[str, Follower] = {}
        self._interrupted_task: str | None = None
        """The task that was being followed when a command such as /status was typed. Following it then goes on."""

    async def run(self) -> None:
        self._terminal.say(f"Chat with {self._agent}. /help lists the commands.", dim=True)
        conversation = (await self._client.query(_TURNS, id=self._id, last=_SHOWN_TURNS))["conversation"]
        for turn in conversation["turns"]["nodes"] if conversation else ():
            chat_display.show_turn(self._session, ChatTurn.model_validate(turn))
        unfinished = await self._unfinished()
        command: ChatCommand | None = ChatCommand("watch", "") if len(unfinished) == 1 else None
        with contextlib.suppress(EOFError):
            while not (command and command.name in ("quit", "exit")):
                try:
                    if command:
                        await self._run_command(command)
                    elif self._interrupted_task:
                        await self._follow(self._interrupted_task)
                    else:
                        await self._send_next_line()
                    command = None
                except ChatCommand as typed:
                    command = typed
                except (Refusal, RequestFailed, CommandError, OSError) as error:
                    self._terminal.warn(str(error))
                    command = None

    async def _send_next_line(self) -> None:
        if text := await self._terminal.next_message():
            with self._attachments() as files:
                task = await self._client.send_message(self._id, self._agent, text, files=files)
            await self._follow(task.id)

    async def _run_command(self, command: ChatCommand) -> None:
        match command.name, command.argument:
            case "amend" | "replace" | "file", "":
                raise CommandError(f"/{command.name} needs some text after it. /help lists the commands.")
            case "amend", text:
                task = await self._choose("amend")
                with self._attachments() as files:
                    await self._client.amend_task(task.id, task.revision, text, files=files)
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
        """The successor keeps the contract and the priority of the task that it replaces."""
        with self._attachments() as files:
            successor = await self._client.replace_task(
                old.id,
                old.revision,
                self._agent,
                text,
                conversation_id=self._id,
                files=files,
                contract=old.contract.model_dump(),
                priority=old.priority,
            )
        return successor.id

    @contextlib.contextmanager
    def _attachments(self) -> Iterator[list[Path]]:
        """Gives the attached files to a block that sends them, and then detaches them.

        They are detached after a failure too, because a file that cannot be sent would fail every later message.
        """
        files, self._files = self._files, []
        try:
            yield files
        except (Refusal, RequestFailed, OSError) as error:
            if not files:
                raise
            advice = "The files of that message are detached. /file attaches them again."
            raise CommandError(f"{error}\n{advice}") from error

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
        """Shows the task until it finishes, or until a command or Ctrl+C. Following it again goes on from there."""
        self._interrupted_task = None
        follower = self._followers.setdefault(task_id, Follower(self._session, task_id))
        following = asyncio.create_task(follower.follow())
        listening = asyncio.create_task(self._terminal.listen())
        try:
            with on_ctrl_c(following.cancel):
                await asyncio.wait([following, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            following.cancel()
            listening.cancel()
            await asyncio.gather(following, listening, return_exceptions=True)
        if not following.cancelled() and (task := following.result()).finished_at:
            chat_display.show_ending(self._session, task, already_shown=self._terminal.streamed)
            self._terminal.streamed = ""
        if not listening.cancelled():
            self._interrupted_task = task_id if following.cancelled() else None
            listening.result()  # Raises the command that was typed, or the end of the input.
        await self._show_unfinished()

    async def _show_unfinished(self, if_none: str | None = None) -> None:
        tasks = await self._unfinished()
        for task in tasks:
            chat_display.show_status(self._terminal, task)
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
