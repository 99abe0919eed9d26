"""The people around a cluster: they order, watch and verify, and go to another server when one fails them."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

import httpx
import websockets

from tests.support.client import GraphQLErrors

_CREATE = """mutation($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } userErrors { message } } }"""
_EVENTS = """subscription($id: ID!, $after: String) { taskEvents(taskId: $id, after: $after) { events { cursor } } }"""
_VERIFICATIONS = """{ waits(kinds: [VERIFICATION], first: 500) {
    nodes { id ... on VerificationWait { call { id tool arguments } } } } }"""
_REPEATS = """{ waits(kinds: [APPROVAL], first: 500) {
    nodes { id ... on ApprovalWait { proposedCall { arguments } unreachedCalls { id arguments state } } } } }"""
_DECIDE = """mutation($id: ID!, $sameAs: ID) {
    approvalDecide(waitId: $id, approve: true, sameAs: $sameAs) { userErrors { message } } }"""
_VERIFY = """mutation($id: ID!, $verdict: Verdict!, $result: JSON) {
    callVerify(callId: $id, verdict: $verdict, result: $result) { userErrors { message } } }"""
_OUTAGES = (OSError, httpx.TransportError, websockets.WebSocketException)


class Users:
    def __init__(self, clients, random):
        self._clients, self._random = clients, random
        self.orders = {}
        """The acknowledged tasks' ids, by number."""
        self.streams = {}
        """By task, the cursors that its subscriber got."""
        self.counts = Counter()

    async def ask(self, document, **variables):
        """Fails on any error but an outage."""
        for _ in range(1000):
            with suppress(*_OUTAGES):
                reply = await asyncio.wait_for(self._random.choice(self._clients).reply(document, **variables), 3)
                if "errors" not in reply:
                    return reply["data"]
                _must_be_an_outage(reply["errors"])
            self.counts["repeated requests"] += 1
            await asyncio.sleep(0.1)
        raise AssertionError("No server answers.")

    async def order(self, number):
        given = {"agent": "order", "request": str(number), "idempotencyKey": f"order-{number}"}
        payload = (await self.ask(_CREATE, input=given))["taskCreate"]
        assert not payload["userErrors"], payload
        self.orders[number] = payload["task"]["id"]

    async def watch(self, task_id):
        """Follows a task to its end, resuming from the last cursor."""
        cursors = self.streams[task_id] = []
        for _ in range(1000):
            client = self._random.choice(self._clients)
            try:
                async with client.subscribe(_EVENTS, id=task_id, after=cursors[-1] if cursors else None) as results:
                    async for result in results:
                        cursors += [event["cursor"] for event in result["taskEvents"]["events"]]
                return
            except GraphQLErrors as failure:
                _must_be_an_outage(failure.errors)
            except _OUTAGES:
                pass
            self.counts["resumed streams"] += 1
            await asyncio.sleep(0.1)
        raise AssertionError("No server streams.")

    async def verify_forever(self, cluster, ledger):
        """Like a careful person, it says that a payment did not happen only once nothing can still make it."""
        first_seen = {}
        while True:
            waits = (await self.ask(_VERIFICATIONS))["waits"]["nodes"]
            now, verdicts = time.monotonic(), []
            living = cluster.pids
            ledger.read()
            for wait in waits:
                tag, since = wait["call"]["arguments"]["tag"], first_seen.setdefault(wait["id"], now)
                # A process that was frozen before this wait opened may still wake up and pay.
                frozen_may_pay = any(stopped < since for stopped in cluster.frozen.values())
                if wait["call"]["tool"] == "pay_by_card":
                    verdicts.append(self._verify(wait, "DID_NOT_HAPPEN", None))
                elif ledger.paid[tag]:
                    verdicts.append(self._verify(wait, "HAPPENED", tag))
                elif not (frozen_may_pay or ledger.paying[tag] & living) and now > since + 0.5:
                    verdicts.append(self._verify(wait, "DID_NOT_HAPPEN", None))
            repeats = (await self.ask(_REPEATS))["waits"]["nodes"]
            await asyncio.gather(*verdicts, *map(self._say_whether_same, repeats), asyncio.sleep(0.3))

    async def _say_whether_same(self, wait):
        tag = wait["proposedCall"]["arguments"]["tag"]
        same = [call["id"] for call in wait["unreachedCalls"] if call["arguments"]["tag"] == tag]
        await self.ask(_DECIDE, id=wait["id"], sameAs=next(iter(same), None))
        self.counts["possible repeats answered"] += 1

    async def _verify(self, wait, verdict, result):
        # A refusal means that the worker woke up and settled the call first.
        await self.ask(_VERIFY, id=wait["call"]["id"], verdict=verdict, result=result)


def _must_be_an_outage(errors):
    assert all(error.get("extensions", {}).get("code") == "UNAVAILABLE" for error in errors), errors
