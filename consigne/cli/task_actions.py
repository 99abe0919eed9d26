"""`retry`, `cancel`, `pause`, `resume`, `upgrade` and `delete`, on some tasks or on all that match a filter."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import typer

from consigne.cli import results
from consigne.cli.exits import CommandError, Exit
from consigne.cli.filters import Conditions, task_id
from consigne.cli.lookups import check_agent, find_call
from consigne.cli.target import Session, Target
from consigne.cli.text import one_line, task_count
from consigne.client import Refusal
from consigne.client.inputs import api_input
from consigne.client.reports import BulkRefusal, BulkResult

_DONE = {
    "retry": "retried",
    "cancel": "cancelled",
    "pause": "paused",
    "resume": "resumed",
    "upgrade": "upgraded",
    "delete": "deleted",
}
_MATCHES = "query($filter: TaskFilter) { tasks(filter: $filter, first: 1) { totalCount nodes { createdAt } } }"


@dataclass(frozen=True)
class Action:
    verb: str
    task_ids: list[str]
    conditions: Conditions
    dry_run: bool
    confirmed: bool
    as_json: bool
    options: dict[str, Any] = field(default_factory=dict)
    """Further arguments of the client's method, such as a cancellation's reason."""

    def run(self, target: Target) -> Exit:
        """The exit code is 1 if the action was refused for any task."""
        has_filter = bool(self.conditions.keys() - {"roots_only"})
        if has_filter == bool(self._ids):
            raise CommandError(f"Give the ids of the tasks to {self.verb}, or a filter such as --label, but not both.")
        if self._ids and self.dry_run:
            raise CommandError("--dry-run goes with a filter, and not with ids.")
        if not self.conditions.get("text", "given").strip():
            # In a script, `--search "$UNSET"` would otherwise act on every task that the other options select.
            raise CommandError("--search is empty. Give it some words, or leave it out.")
        if "from_call" in self._given_options and len(self._ids) != 1:
            raise CommandError("--from-call names a call of one task. Give that task's id.")

        async def command(session: Session) -> Exit:
            result = await (self._on_matches(session) if has_filter else self._on_each(session))
            self._print(result)
            if result.applied and not (session.url or self.dry_run) and self.verb in ("retry", "resume", "upgrade"):
                session.terminal.say("No server runs here. The tasks go on once a server or a worker does.", dim=True)
            return Exit.FAILED if result.refusals else Exit.COMPLETED

        return target.execute(command)

    @property
    def _ids(self) -> list[str]:
        """Each id once. One argument can hold several, separated by commas, spaces or line breaks."""
        return list(dict.fromkeys(map(task_id, " ".join(self.task_ids).replace(",", " ").split())))

    @property
    def _given_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if value is not None}

    async def _on_each(self, session: Session) -> BulkResult:
        act: Callable[..., Awaitable[object]] = getattr(session.client, f"{self.verb}_task")
        result, options = BulkResult(), self._given_options
        if "from_call" in options:
            options["from_call"] = await find_call(session, self._ids[0], options["from_call"])
        for id in self._ids:
            refusals = []
            try:
                await act(id, **options)
            except Refusal as refusal:
                reason = {"code": refusal.code, "message": refusal.message, "count": 1, "taskIds": [id]}
                refusals.append(BulkRefusal.model_validate(reason))
            result = result.followed_by(BulkResult(matched=1, applied=not refusals, refusals=refusals))
        return result

    async def _on_matches(self, session: Session) -> BulkResult:
        matches = (await session.client.query(_MATCHES, filter=api_input(self.conditions)))["tasks"]
        if not matches["nodes"]:
            if "agent" in self.conditions:
                await check_agent(session.client, self.conditions["agent"])
            return BulkResult()
        if not (self.dry_run or self.confirmed):
            await self._confirm(session, matches["totalCount"])
        # A task that is created while the person reads the question is not among those that they agreed to.
        end = datetime.fromisoformat(matches["nodes"][0]["createdAt"]) + timedelta(microseconds=1)
        so_far = BulkResult()
        hidden = not sys.stderr.isatty()
        with typer.progressbar(length=matches["totalCount"], show_pos=True, file=sys.stderr, hidden=hidden) as bar:

            def advance(result: BulkResult) -> None:
                nonlocal so_far
                bar.update(result.matched - so_far.matched)
                if hidden and result.next_cursor:
                    session.terminal.say(f"{result.matched:,} of {matches['totalCount']:,}", dim=True)
                so_far = result

            conditions: Any = self.conditions | {"created_before": end}
            try:
                return await session.client.apply_to_tasks(
                    self.verb, dry_run=self.dry_run, on_progress=advance, **self._given_options, **conditions
                )
            except asyncio.CancelledError:
                session.terminal.say(f"Stopped after at least {task_count(so_far.matched)}. Run it again for the rest.")
                raise

    async def _confirm(self, session: Session, count: int) -> None:
        try:
            answer = await session.terminal.read(f"{self.verb.capitalize()} {task_count(count)}? [y/N]")
        except EOFError:
            answer = ""
        if answer.lower() not in ("y", "yes"):
            raise CommandError("Nothing was changed. To go ahead without being asked, add --yes.")

    def _print(self, result: BulkResult) -> None:
        if self.as_json:
            results.print_json(results.as_json(result))
            return
        done = f"Would {self.verb}" if self.dry_run else _DONE[self.verb].capitalize()
        typer.echo(
            f"{done} {result.applied:,} of {task_count(result.matched)}." if result.matched else "No task matches."
        )
        for reason in result.refusals:
            typer.secho(f"{reason.count:,} refused ({reason.code}): {one_line(reason.message)}", fg="yellow")
            examples = one_line(", ".join(reason.task_ids[:3]))
            typer.secho(f"  {'such as ' * (reason.count > 3)}{examples}", dim=True)
