"""A task stays on the version of its agent that started it, until someone upgrades it."""

from dataclasses import dataclass

import pytest

from consigne import App, NewAmendment, Role, Viewer
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.reads import agent_versions
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, deploy, respond, state, summary


def deployment(*versions, sent=None, **options):
    app = App()

    @app.tool()
    async def send(text: str) -> None:
        if sent is not None:
            sent.append(text)

    def declare(version):
        @app.agent("clerk", version=version, **options)
        async def clerk(ctx):
            await ctx.call(send, "hello")
            return f"{version} {await ctx.ask('Go on?')}"

    for version in versions:
        declare(version)
    return app


async def statuses(engine, viewer=ADMIN):
    agent = (await engine.agents())[0][0]
    (found,) = await agent_versions.of_agents(engine.db, viewer, [agent], engine.clock.now())
    return [(each.version, each.current, each.online, each.unfinished_tasks) for each in found]


async def test_old_tasks_finish_on_their_version_and_new_ones_get_the_last(start):
    engine = await start(deployment(None))
    unversioned = await engine.submit("clerk")
    await deploy(engine, deployment(None, "1"))
    first = await engine.submit("clerk")
    await deploy(engine, deployment(None, "1", "2"))
    second = await engine.submit("clerk")

    assert await statuses(engine) == [(None, False, True, 1), ("1", False, True, 1), ("2", True, True, 1)]
    assert [count for *_, count in await statuses(engine, Viewer("ada", Role.MEMBER))] == [0, 0, 0]
    for task, version in ((unversioned, None), (first, "1"), (second, "2")):
        await respond(engine, task, "QUESTION", "yes")
        assert (task.version, await summary(engine, task)) == (version, f"{version} yes")


async def test_a_task_whose_version_is_gone_waits_until_it_is_upgraded(start):
    sent = []
    engine = await start(deployment("1", sent=sent))
    task = await engine.submit("clerk")
    await deploy(engine, deployment("2", sent=sent))
    await respond(engine, task, "QUESTION", "yes")

    assert await state(engine, task) == "QUEUED"
    assert await statuses(engine) == [("1", False, False, 1), ("2", True, True, 0)]
    assert (await engine.upgrade_task(task.id)).version == "2"
    await engine.settle()
    assert (await summary(engine, task), sent) == ("2 yes", ["hello"])
    assert await statuses(engine) == [("2", True, True, 0)]
    with raises_refusal("TASK_FINISHED"):
        await engine.upgrade_task(task.id)


async def test_an_upgrade_replaces_a_run_that_is_in_memory_or_in_a_call(start):
    latch, sent = Latch(), []

    def build(*versions):
        app = App()

        @app.tool()
        async def send(text: str) -> None:
            sent.append(text)
            if text == "slow":
                await latch

        for version in versions:

            @app.agent("clerk", version=version)
            async def clerk(ctx, version=version):
                await ctx.call(send, ctx.request)
                await ctx.ask("Go on?")
                return version

        return app

    old = await start(build("1"))
    parked = await old.submit("clerk", "quick")
    running = await begin(old, "clerk", "slow")
    await latch.reached()
    new = await start(build("1", "2"))
    for task in (parked, running):
        await old.upgrade_task(task.id)
    with raises_refusal("INVALID_STATE", "already runs clerk with version 2"):
        await old.upgrade_task(parked.id)
    latch.open()
    await old.settle()
    for task in (parked, running):
        await new.settle()
        await respond(new, task, "QUESTION", "yes")
        assert await summary(new, task) == "2"
    assert sent == ["quick", "slow"]


async def test_new_tasks_follow_the_newest_version_that_has_a_worker(start):
    old = await start(deployment("1"))
    new = await start(deployment("2"))
    await old.restart()  # It registers last, but was deployed first.
    await new.advance(1)
    assert (await new.submit("clerk")).version == "2"

    await new.running.stop()  # The deployment is rolled back.
    await old.advance(1)
    assert (await old.submit("clerk")).version == "1"


async def test_an_upgrade_is_refused_if_the_input_no_longer_fits(start):
    @dataclass
    class Order:
        number: int

    engine = await start(deployment("1", amendable=True))
    task = await engine.submit("clerk")
    await deploy(engine, deployment("2", input_type=Order))

    with raises_refusal("INVALID_STATE", "input does not fit clerk with version 2"):
        await engine.upgrade_task(task.id)
    assert (await engine.amend_task(task.id, NewAmendment(1, "Its own version takes amendments."))).revision == 2


def test_a_version_is_declared_once_and_as_a_string():
    with pytest.raises(ValueError, match="already has an agent named 'clerk' at version '1'"):
        deployment("1", "2", "1")
    with pytest.raises(TypeError, match="is a string"):
        deployment(2)
