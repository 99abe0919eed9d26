"""Times each query, mutation, subscription, `ctx` operation, command and client method, on small and large inputs."""

import asyncio
import statistics
import subprocess
import time
from functools import partial

import uvloop

from benchmarks.databases import databases
from benchmarks.growth import PAGES, median_ms
from benchmarks.stock import stocked
from benchmarks.survey_agents import OPERATIONS, text_of
from benchmarks.systems.api import EVENTS, FINISHED, PROGRESS, WATCH, serving
from benchmarks.tables import figure, show
from consigne import Client
from tests.support.processes import CONSIGNE, environment

SMALL, LARGE = 30, 1 << 20
"""Characters of text."""
_LISTS = {
    "tasks, counted": "{ tasks { totalCount } }",
    "tasks by state": "{ tasks(filter: {states: [WAITING, FAILED]}) { nodes { id } } }",
    "tasks by a rare agent": '{ tasks(filter: {agent: "linger"}) { nodes { id } } }',
    "tasks by a rare wait": "{ tasks(filter: {waitKinds: [BUDGET]}) { nodes { id } } }",
    "tasks by a rare word": '{ tasks(filter: {text: "nowhere"}) { nodes { id } } }',
    "tasks by conversation": '{ tasks(filter: {conversationId: "c"}) { nodes { id } } }',
    "tasks by a rare label": '{ tasks(filter: {labels: ["rare"]}) { nodes { id } } }',
    "conversations": "{ conversations { nodes { id title } } }",
    "usage by day and agent": "{ usage(groupBy: [DAY, AGENT]) { total { tokens } } }",
    "tasks, a page of 1,000": "{ tasks(first: 1000) { nodes { id title state waits { reason } } } }",
    "waits of a rare kind": "{ waits(kinds: [BUDGET]) { nodes { id } } }",
    "node": "query($id: ID!) { node(id: $id) { id } }",
    "agents, transports, viewer, goals": "{ agents { name online } transports viewer { role } goals { nodes { id } } }",
    "tasksChanged, first message": "subscription { tasksChanged { taskId } }",
    "waitsChanged, first message": "subscription { waitsChanged { id } }",
}
_DETAIL = """query($id: ID!) { task(id: $id) { id waits { id }
    calls { nodes { id } } outcome { files { id } followUps { id } } } }"""
# Name, then the task to prepare, then the mutation's arguments. `$text` is small or large.
_MUTATIONS = [
    ("taskCreate", None, 'input: {agent: "asker", request: $text}'),
    ("messageSend", None, 'input: {conversationId: "c", agent: "asker", text: $text}'),
    ("taskAmend", "asker", "id: TASK, input: {expectedRevision: 1, text: $text}"),
    ("taskReplace", "asker", 'id: TASK, input: {expectedRevision: 1, task: {agent: "asker", request: $text}}'),
    ("taskPause", "asker", "id: TASK"),
    ("taskResume", "paused", "id: TASK"),
    ("taskCancel", "asker", "id: TASK, reason: $text"),
    ("taskRetry", "failure", "id: TASK"),
    ("taskFork", "failure", "id: TASK, fromCall: CALL"),
    ("tasksApply", "failure", "filter: {states: [FAILED]}, action: DELETE"),
    ("taskSignal", "asker", 'id: TASK, name: "go", payload: {text: $text}'),
    ("taskDelete", "file", "id: TASK"),
    ("planEdit", "asker", 'taskId: TASK, expectedVersion: 0, steps: [{title: "One"}], reason: $text'),
    ("questionAnswer", "asker", 'waitId: WAIT, answer: "yes"'),
    ("approvalDecide", "approval", "waitId: WAIT, approve: true, note: $text"),
    ("callVerify", "verification", "callId: CALL, verdict: HAPPENED, note: $text"),
    ("followUpAccept", "file", "id: FOLLOW_UP"),
    ("fileDeliver", "file", "fileId: FILE"),
    ("budgetSet", "asker", "id: TASK, limits: {tokens: 5}"),
    ("goalCreate", None, 'input: {agent: "asker", objective: $text}'),
    ("goalUpdate", "goal", "id: GOAL, input: {objective: $text}"),
    *((name, "goal", "id: GOAL") for name in ("goalRun", "goalPause", "goalResume", "goalClose")),
    ("tokenCreate", None, 'input: {subject: "someone", role: MEMBER}'),
    ("tokenRevoke", "token", "id: TOKEN"),
]


async def _prepare(socket, what):
    """The ids that a mutation needs, by placeholder."""
    if what is None:
        return {}
    if what == "goal":
        made = await socket.ask('mutation { goalCreate(input: {agent: "asker", objective: "Ask"}) { goal { id } } }')
        return {"GOAL": made["goal"]["id"]}
    if what == "token":
        return {
            "TOKEN": (await socket.ask('mutation { tokenCreate(input: {subject: "s", role: VIEWER}) { id } }'))["id"]
        }
    contract = {"deliverTo": [{"transport": "outbox"}]} if what == "delivery" else None
    agent = "asker" if what in ("asker", "paused") else "stuck"
    id = await socket.create(agent, "file" if contract else what, contract=contract)
    await socket.until(id, ("WAITING", *FINISHED))
    if what == "paused":
        await socket.ask("mutation($id: ID!) { taskPause(id: $id) { task { id } } }", id=id)
    task = await socket.ask(_DETAIL, id=id)
    found = {"TASK": id}
    for placeholder, rows in (("WAIT", task["waits"]), ("CALL", task["calls"]["nodes"])):
        if rows:
            found[placeholder] = rows[0]["id"]
    if outcome := task["outcome"]:
        found |= {"FILE": outcome["files"][0]["id"], "FOLLOW_UP": outcome["followUps"][0]["id"]}
    return found


async def _mutation_ms(socket, name, what, arguments, size):
    seconds = []
    for _ in range(7):
        given, text = await _prepare(socket, "delivery" if name == "fileDeliver" else what), arguments
        declared = [f"${key}: ID!" for key in given if key in arguments] + ["$text: String!"] * ("$text" in arguments)
        for key in given:
            text = text.replace(key, f"${key}")
        variables = f"({', '.join(declared)})" if declared else ""
        document = f"mutation{variables} {{ {name}({text}) {{ userErrors {{ message }} }} }}"
        start = time.monotonic()
        payload = await socket.ask(document, **given, **({"text": text_of(size)} if "$text" in arguments else {}))
        seconds.append(time.monotonic() - start)
        assert payload == {"userErrors": []}, (name, payload)
    return statistics.median(seconds) * 1000


async def _reads(kind, tasks):
    db, id = await stocked(kind, tasks)
    async with serving(db) as api:
        socket = await api.socket()

        async def ask(document):
            await socket.ask(document, id=id)
            await socket.stop()

        return {name: await median_ms(lambda d=document: ask(d), 5) for name, document in (PAGES | _LISTS).items()}


async def _writes(db, size):
    async with serving(db, app="benchmarks.survey_agents:app") as api:
        socket = await api.socket()
        times = {name: await _mutation_ms(socket, name, what, arguments, size) for name, what, arguments in _MUTATIONS}
        for name in OPERATIONS:
            task = await socket.until(await socket.create("surveyor", name, input=size))
            times[f"ctx.{name}"] = task["outcome"]["data"]
        id = await socket.create("talker", "10" if size == SMALL else "10000")
        await socket.until(id)

        async def read_through(document):
            await socket.start(document, id=id)
            while await socket.next():
                pass

        times["taskEvents, catching up"] = await median_ms(lambda: read_through(EVENTS), 3)
        times["taskProgress, catching up"] = await median_ms(lambda: read_through(PROGRESS), 3)
        times["taskChanged, first message"] = await median_ms(lambda: socket.ask(WATCH, id=id), 7)
        env = environment(token=api.server.token, url=api.server.url)
        count, stuck = "10" if size == SMALL else "10000", await _prepare(socket, "failure")
        for command in (
            ["tasks"],
            ["inbox"],
            ["usage"],
            ["watch", id],
            ["run", "talker", count],
            ["chat", "talker"],
            ["debug", stuck["TASK"]],
            ["fork", stuck["TASK"], "--from-call", stuck["CALL"]],
            ["delete", "--yes", stuck["TASK"]],
            ["schema"],
        ):
            run = partial(subprocess.run, [*CONSIGNE, *command], env=env, check=True, capture_output=True, text=True)
            times[f"consigne {command[0]}"] = await median_ms(partial(asyncio.to_thread, run, input=f"{count}\n"), 1)
        async with Client(api.server.url, api.server.token) as client:
            for name, action in _client_actions(client, text_of(size), id).items():
                times[f"client.{name}"] = await median_ms(action, 7)
        return times


def _client_actions(client, text, talker_id):
    async def read_events():
        async for _ in client.events(talker_id):
            pass

    return {
        "run": lambda: client.run("talker", "0", input=text),
        "submit": lambda: client.submit("asker", text),
        "send_message": lambda: client.send_message("client", "asker", text),
        "task": lambda: client.task(talker_id),
        "upload": lambda: client.upload(text.encode(), "file"),
        "events, catching up": read_events,
    }


async def _column(kind, options):
    with databases(kind) as fresh:
        small = await _reads(kind, 1000) | await _writes(fresh(), SMALL)
        large = await _reads(kind, options.tasks) | await _writes(fresh(), LARGE)
    return {name: f"{figure(small[name])} / {figure(large[name])}" for name in small}


def main(options):
    columns = [uvloop.run(_column(kind, options)) for kind in options.kinds]
    heading = ["Operation", *(f"{kind}: small / large, ms" for kind in options.kinds)]
    show(heading, ([name, *(column[name] for column in columns)] for name in columns[0]))
