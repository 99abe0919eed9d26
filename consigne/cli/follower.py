"""Shows a task's events as they come, each once, and has the person resolve its waits."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

from consigne.cli import prompts
from consigne.cli.exits import CommandError
from consigne.cli.target import Session
from consigne.client import Client, events
from consigne.client.results import DeliveryStatus, Task, Wait

_STATE_MESSAGES = {"PAUSED": "Paused.", "STOPPING": "Stopping."}
_LONGEST_DELIVERY_WAIT = timedelta(seconds=30)
"""The command does not wait for a delivery whose next try is further off than this."""


async def fetch_task(client: Client, task_id: str) -> Task:
    if (task := await client.task(task_id)) is None:
        raise CommandError(f"There is no task {task_id}. `consigne tasks` lists them.")
    return task


def _is_long_delayed(delivery: DeliveryStatus) -> bool:
    if delivery.next_try_at is None:
        return delivery.error is not None  # No worker has its transport.
    return delivery.next_try_at > datetime.now(UTC) + _LONGEST_DELIVERY_WAIT


class Follower:
    def __init__(self, session: Session, task_id: str) -> None:
        self._client = session.client
        self._url = session.url
        self._task_id = task_id
        self._terminal = session.terminal
        self._cursor: str | None = None
        self._plans_shown: set[str] = set()
        self._run_of_output: dict[str, int] = {}
        self._to_ask: asyncio.Queue[Wait] = asyncio.Queue()
        self._closed: dict[str, asyncio.Future[None]] = {}
        """For each wait in `_to_ask` that is still open, a future that is done once it closes."""
        self._delays_shown: set[str] = set()
        self._check_deliveries = asyncio.Event()

    async def follow(self) -> Task:
        """The task once it is finished, or once it needs a reply that nobody is left to give.

        If this call is cancelled, the next one goes on from the same event, and asks the open questions again.
        """
        jobs = [asyncio.create_task(job()) for job in (self._read_events, self._ask, self._watch_deliveries)]
        try:
            done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)
            self._terminal.end_line()

    async def _read_events(self) -> Task:
        while True:
            async for event in self._client.events(self._task_id, self._cursor):
                self._show(event)
                self._cursor = event.cursor
                if self._delays_shown:
                    self._check_deliveries.set()
            # It may have been retried since its events ended.
            if (task := await fetch_task(self._client, self._task_id)).finished_at:
                return task

    async def _watch_deliveries(self) -> Task:
        """Returns the task once nothing is left but deliveries that are delayed for long."""
        while True:
            await self._check_deliveries.wait()
            self._check_deliveries.clear()
            task = await fetch_task(self._client, self._task_id)
            files = task.outcome.files if task.outcome and not task.waits else []
            pending = [each for file in files for each in file.deliveries if each.state == "PENDING"]
            if pending and all(map(_is_long_delayed, pending)):
                return task

    def _show(self, event: events.TaskEvent) -> None:
        say = self._terminal.say
        match event:
            case events.ProgressMessage():
                own = event.task.id == self._task_id
                share = f"{event.fraction:.0%}" if own and event.fraction is not None else ""
                speaker = "" if own else f"{event.task.agent.name}: "
                say(f"{share:>4}  {speaker}{event.text}", dim=not own)
            case events.OutputChunk():
                if self._run_of_output.setdefault(event.output_id, event.run) != event.run:
                    self._run_of_output[event.output_id] = event.run
                    say("      That text was cut short, and starts again.", dim=True)
                self._terminal.stream(event)
            case events.StateChanged() if event.task.id == self._task_id and event.state in _STATE_MESSAGES:
                say(f"      {_STATE_MESSAGES[event.state]}", fg="yellow")
            case events.TaskDelegated():
                delegation = event.delegation
                say(f"      Asked {delegation.delegate.name}: {delegation.contribution}", dim=True)
            case events.TaskAmended():
                say(f"      Amended: {event.amendment.text}", fg="cyan")
            case events.PlanChanged() if event.plan.id not in self._plans_shown:
                self._plans_shown.add(event.plan.id)
                steps = (f"\n{number}. {step.title}" for number, step in enumerate(event.plan.steps, 1))
                say(f"Plan:{''.join(steps)}", fg="cyan")
            case events.DeliveryChanged() if (delivery := event.delivery).state == "PENDING" and delivery.error:
                text = f"{delivery.file.name} to {prompts.destination(delivery)} is delayed. {delivery.error}"
                if text not in self._delays_shown:
                    self._delays_shown.add(text)
                    say(f"      {text}", fg="yellow")
            case events.WaitOpened() if event.wait.state == "OPEN":
                self._ask_or_explain(event.wait)
            case events.WaitClosed() if closed := self._closed.pop(event.wait.id, None):
                closed.set_result(None)

    def _ask_or_explain(self, wait: Wait) -> None:
        if prompts.is_for_a_person(wait):
            if wait.id not in self._closed:
                self._closed[wait.id] = asyncio.get_running_loop().create_future()
                self._to_ask.put_nowait(wait)
        elif wait.kind != "COLLEAGUE":
            self._terminal.say(f"      {prompts.explanation(wait)}", fg="yellow")

    async def _ask(self) -> Task:
        """Prompts for each wait in turn. Returns only if the input has ended and no server could take a reply."""
        while True:
            wait = await self._to_ask.get()
            try:
                if closed := self._closed.get(wait.id):
                    await self._prompt_until(closed, wait)
            except EOFError:
                if not self._url:
                    return await fetch_task(self._client, self._task_id)
                self._terminal.say(f"No input here. Waiting for a reply in the console, {self._url}/", fg="yellow")
            except BaseException:
                self._to_ask.put_nowait(wait)
                raise

    async def _prompt_until(self, closed: asyncio.Future[None], wait: Wait) -> None:
        prompt = asyncio.create_task(prompts.resolve(self._client, self._terminal, wait))
        try:
            await asyncio.wait((prompt, closed), return_when=asyncio.FIRST_COMPLETED)
        finally:
            prompt.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await prompt
