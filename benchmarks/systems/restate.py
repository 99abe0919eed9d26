"""Restate: its server, a Python service and this client are three processes.

`RESTATE_SERVER` names the server's binary. It keeps its default settings, flushing included, except for one partition,
which was the fastest on two cores. It listens on loopback alone, with telemetry off. At its start it still looks up its
latest release, for which we found no switch; run the benchmark without a network to prevent that.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp
import restate

from tests.support.ports import free_port

service = restate.Service("work")
app = restate.app([service])


async def one():
    return 1


@service.handler()
async def steps(ctx: restate.Context, count: int) -> int:
    total = 0
    for _ in range(count):
        total += await ctx.run_typed("one", one)
    return total


@service.handler()
async def parent(ctx: restate.Context, count: int) -> int:
    calls = [ctx.service_call(steps, 1) for _ in range(count)]
    return sum([await call for call in calls])


class Restate:
    has_effects = False

    def __init__(self, http, ingress_port):
        self._http, self._url = http, f"http://127.0.0.1:{ingress_port}/work"

    async def _invoke(self, handler, count):
        async with self._http.post(f"{self._url}/{handler}", json=count) as response:
            return await response.json()

    def steps(self, count, tool):
        return self._invoke("steps", count)

    def parent(self, count, in_a_loop):
        return self._invoke("parent", count)


def _start(stack, command, env=None):
    process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL))
    stack.callback(process.kill)


@asynccontextmanager
async def connect(db, workload):
    ports = {name: free_port() for name in ("BIND_PORT", "ADMIN__BIND_PORT", "INGRESS__BIND_PORT")}
    service_port = free_port()
    async with AsyncExitStack() as stack:
        settings = ports | {"BASE_DIR": stack.enter_context(tempfile.TemporaryDirectory()), "LOG_FILTER": "error"}
        settings |= {"LISTEN_MODE": "tcp", "BIND_IP": "127.0.0.1", "ADVERTISED_HOST": "127.0.0.1"}
        settings |= {"DEFAULT_NUM_PARTITIONS": 1, "DISABLE_TELEMETRY": "true"}
        environment = os.environ | {f"RESTATE_{name}": str(value) for name, value in settings.items()}
        _start(stack, [os.environ.get("RESTATE_SERVER", "restate-server")], environment)
        options = f"--port {service_port} --http zttp --http2 --lifespan off --log-level error"
        _start(stack, [sys.executable, "-m", "uvicorn", f"{__name__}:app", *options.split()])
        http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)
        system = Restate(await stack.enter_async_context(http), ports["INGRESS__BIND_PORT"])
        deployments = f"http://127.0.0.1:{ports['ADMIN__BIND_PORT']}/deployments"
        async with asyncio.timeout(60):
            while True:
                with suppress(aiohttp.ClientError):
                    await http.post(deployments, json={"uri": f"http://127.0.0.1:{service_port}"})
                    await system.steps(1, "look")
                    break
                await asyncio.sleep(0.2)
        yield system
