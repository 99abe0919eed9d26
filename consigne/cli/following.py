"""Shows a task's events as they come, each once, and has the person resolve its waits."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

from consigne.cli import documents, prompts
from consigne.cli.api import Api, Json, Outage, Unreachable
from consigne.cli.exits import CommandError
from consigne.cli.terminal import Terminal

_STATES = {"PAUSED": "Paused.", "STOPPING": "Stopping."}
_DELIVERY_PATIENCE = timedelta(seconds=30)
"""The command ends without a delivery whose next try is further off."""


async def fetch_task(api: Api, task_id: str) -> Json:
    if (task := (await api.query(documents.TASK, id=task_id))["task"]) is None:
        raise CommandError(f"There is no task {task_id}. `consigne tasks` lists them.")
    return dict(task)


def _is_long_delayed(delivery: Json) -> bool:
    if delivery["nextTryAt"] is None:
        return delivery["error"] is not None  # No worker has its transport.
    return datetime.fromisoformat(delivery["nextTryAt"]) > datetime.now(UTC) + _DELIVERY_PATIENCE


class Follower:
    def __init__(self, api: Api, task_id: str, terminal: Terminal) -> None:
        self._api = api
        self._task_id = task_id
        self._terminal = terminal
        self._cursor: str | None = None
        self._plans: set[str] = set()
        self._runs: dict[str, int] = {}
        self._to_ask: asyncio.Queue[Json] = asyncio.Queue()
        self._closed: dict[str, asyncio.Future[None]] = {}
        """For each wait in `_to_ask` that is still open, a future that is done once it closes."""
        self._delays_shown: set[str] = set()
        self._delivery_news = asyncio.Event()

    async def follow(self) -> Json:
        """The task once it is finished, or once it needs a reply that nobody is left to give."""
        jobs = [asyncio.create_task(job()) for job in (self._read_events, self._ask, self._watch_deliveries)]
        try:
            done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)
            self._terminal.end_line()

    async def _read_events(self) -> Json:
        outage = Outage(self._terminal.warn)

        def receive(data: Json) -> None:
            outage.end()
            for event in data["taskEvents"]["events"]:
                self._show(event)
            self._cursor = data["taskEvents"]["cursor"]
            if data["taskEvents"]["live"] and self._delays_shown:
                self._delivery_news.set()

        while True:
            try:
                await self._api.subscribe(documents.EVENTS, receive, id=self._task_id, after=self._cursor)
                # It may have been retried since the subscription completed.
                if (task := await fetch_task(self._api, self._task_id))["finishedAt"]:
                    return task
            except Unreachable as error:
                await outage.endure(error)

    async def _watch_deliveries(self) -> Json:
        """Returns the task once nothing is left but deliveries that are delayed for long."""
        while True:
            await self._delivery_news.wait()
            self._delivery_news.clear()
            with contextlib.suppress(Unreachable):
                task = await fetch_task(self._api, self._task_id)
                files = task["outcome"]["files"] if task["outcome"] and not task["waits"] else []
                pending = [each for file in files for each in file["deliveries"] if each["state"] == "PENDING"]
                if pending and all(map(_is_long_delayed, pending)):
                    return task

    def _show(self, event: Json) -> None:
        say = self._terminal.say
        match event["__typename"]:
            case "ProgressMessage":
                own = event["task"]["id"] == self._task_id
                share = f"{event['fraction']:.0%}" if own and event["fraction"] is not None else ""
                speaker = "" if own else f"{event['task']['agent']['name']}: "
                say(f"{share:>4}  {speaker}{event['text']}", dim=not own)
            case "OutputChunk":
                if self._runs.setdefault(event["outputId"], event["run"]) != event["run"]:
                    self._runs[event["outputId"]] = event["run"]
                    say("      That text was cut short, and starts again.", dim=True)
                self._terminal.stream(event["text"])
                if event["done"]:
                    self._terminal.end_line()
            case "StateChanged" if event["task"]["id"] == self._task_id and event["state"] in _STATES:
                say(f"      {_STATES[event['state']]}", fg="yellow")
            case "TaskDelegated":
                delegation = event["delegation"]
                say(f"      Asked {delegation['delegate']['name']}: {delegation['contribution']}", dim=True)
            case "TaskAmended":
                say(f"      Amended: {event['amendment']['text']}", fg="cyan")
            case "PlanChanged" if event["plan"]["id"] not in self._plans:
                self._plans.add(event["plan"]["id"])
                steps = (f"\n{number}. {step['title']}" for number, step in enumerate(event["plan"]["steps"], 1))
                say(f"Plan:{''.join(steps)}", fg="cyan")
            case "DeliveryChanged" if (delivery := event["delivery"])["state"] == "PENDING" and delivery["error"]:
                text = f"{delivery['file']['name']} to {prompts.destination(delivery)} is delayed. {delivery['error']}"
                if text not in self._delays_shown:
                    self._delays_shown.add(text)
                    say(f"      {text}", fg="yellow")
            case "WaitOpened" if event["wait"]["state"] == "OPEN":
                self._meet(event["wait"])
            case "WaitClosed" if closed := self._closed.pop(event["wait"]["id"], None):
                closed.set_result(None)

    def _meet(self, wait: Json) -> None:
        if prompts.is_for_a_person(wait):
            if wait["id"] not in self._closed:
                self._closed[wait["id"]] = asyncio.get_running_loop().create_future()
                self._to_ask.put_nowait(wait)
        elif wait["kind"] != "COLLEAGUE":
            self._terminal.say(f"      {prompts.explanation(wait)}", fg="yellow")

    async def _ask(self) -> Json:
        while True:
            wait = await self._to_ask.get()
            try:
                if closed := self._closed.get(wait["id"]):
                    await self._prompt_until(closed, wait)
            except EOFError:
                if not self._api.url:
                    return await fetch_task(self._api, self._task_id)
                self._terminal.say(f"No input here. Waiting for a reply in the console, {self._api.url}/", fg="yellow")

    async def _prompt_until(self, closed: asyncio.Future[None], wait: Json) -> None:
        prompt = asyncio.create_task(prompts.resolve(self._api, self._terminal, wait))
        try:
            await asyncio.wait((prompt, closed), return_when=asyncio.FIRST_COMPLETED)
        finally:
            prompt.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await prompt
