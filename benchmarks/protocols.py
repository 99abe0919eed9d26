"""Times one task, from the request to its result, through GraphQL, MCP and A2A.

python -m benchmarks.protocols [--db SQLite PostgreSQL] [--tasks 500]

It gives the median time, and the server's mean processor time.
Every request is plain HTTP from the same client, so the figures compare the endpoints and not their SDKs' clients.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from benchmarks.databases import KINDS, databases
from consigne import App, Context, Outcome
from tests.support.processes import Processes

app = App()
SIZES = {
    "small": {"order": 1},
    "1 MB of text": {"text": "word " * 200_000},
    "10,000 records": {"rows": [{"id": number, "name": f"Item {number}", "price": 9.5} for number in range(10_000)]},
}
RUN = "subscription($input: TaskCreateInput!) { taskRun(input: $input) { task { state outcome { summary data } } } }"


@app.agent()
async def echo(ctx: Context) -> Outcome:
    return Outcome.synthesis("Done", data=ctx.input)


async def last_message(http, path, body, headers):
    response = await http.post(path, json=body, headers={"accept": "application/json, text/event-stream", **headers})
    events = [line[5:] for line in response.text.split("\n") if line.startswith("data: {")]
    return json.loads(events[-1] if events else response.text)


async def graphql(http, data):
    body = {
        "query": RUN,
        "variables": {"input": {"agent": "echo", "request": "Go", "input": data, "idempotencyKey": str(uuid.uuid4())}},
    }
    return (await last_message(http, "/graphql", body, {}))["data"]["taskRun"]["task"]["outcome"]["data"]


async def mcp_request(http, method, name, params, capabilities, version="2026-07-28"):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}
    headers = {"mcp-protocol-version": version, "mcp-method": method, "mcp-name": name}
    return (await last_message(http, "/mcp", body, headers))["result"]


async def mcp_call(http, data, capabilities, **options):
    params = {"name": "echo", "arguments": {"request": "Go", "input": data}}
    return await mcp_request(http, "tools/call", "echo", params, capabilities, **options)


async def mcp(http, data):
    return (await mcp_call(http, data, {}))["structuredContent"]["data"]


async def mcp_2025(http, data):
    return (await mcp_call(http, data, {}, version="2025-11-25"))["structuredContent"]["data"]


async def mcp_tasks(http, data):
    capabilities = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    task = await mcp_call(http, data, capabilities)
    while "result" not in task:
        await asyncio.sleep(task["pollIntervalMs"] / 1000)
        task = await mcp_request(http, "tasks/get", task["taskId"], {"taskId": task["taskId"]}, capabilities)
    return task["result"]["structuredContent"]["data"]


async def a2a(http, data):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": "Go"}, {"data": data}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    task = (await last_message(http, "/a2a/echo", body, {"a2a-version": "1.0"}))["result"]["task"]
    return task["artifacts"][0]["parts"][1]["data"]


async def measure(server, tasks):
    process = psutil.Process(server.pid)
    async with server.client() as api:
        for size, data in SIZES.items():
            for way in (graphql, mcp, mcp_2025, mcp_tasks, a2a):
                assert await way(api.http, data) == data
                count, seconds = tasks if size == "small" else max(tasks // 25, 1), []
                before = sum(process.cpu_times()[:2])
                for _ in range(count):
                    started = time.perf_counter()
                    await way(api.http, data)
                    seconds.append(time.perf_counter() - started)
                processor = (sum(process.cpu_times()[:2]) - before) / count
                median = statistics.median(seconds)
                print(f"{size:15} {way.__name__:10} {median * 1000:7.2f} ms; processor {processor * 1000:7.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--tasks", type=int, default=500)
    options = parser.parse_args()
    for kind in options.db:
        print(kind)
        with databases(kind) as fresh, tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
            asyncio.run(measure(processes("benchmarks.protocols:app", fresh()), options.tasks))


if __name__ == "__main__":
    main()
