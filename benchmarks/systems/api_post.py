"""Consigne through GraphQL, the longest way: `taskCreate` by POST, `taskProgress` to its end, then a query."""

from contextlib import asynccontextmanager

import aiohttp

from benchmarks.systems import api

OUTCOME = "query($id: ID!) { task(id: $id) { outcome { data } } }"


class PostThenProgress(api.Api):
    http: aiohttp.ClientSession

    async def finish(self, socket, agent, request):
        body = {"query": api.CREATE, "variables": {"input": {"agent": agent, "request": request}}}
        async with self.http.post("/graphql", json=body) as response:
            id = (await response.json())["data"]["taskCreate"]["task"]["id"]
        await socket.start(api.PROGRESS, id=id)
        while await socket.next():
            pass
        return await socket.ask(OUTCOME, id=id)


@asynccontextmanager
async def connect(db, workload):
    async with api.serving(db, system=PostThenProgress) as system:
        headers = {"authorization": f"Bearer {system.server.token}"}
        async with aiohttp.ClientSession(system.server.url, headers=headers) as system.http:
            yield system
