"""Consigne through GraphQL, in two operations on a socket: `taskCreate`, then `taskChanged`."""

from benchmarks.systems import api


class CreateThenFollow(api.Api):
    async def finish(self, socket, agent, request):
        return await socket.until(await socket.create(agent, request))


def connect(db, workload):
    return api.serving(db, system=CreateThenFollow)
