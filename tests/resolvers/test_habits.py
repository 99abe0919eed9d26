"""What people and browsers really send gives the same result as clean input."""

import pytest
import pytest_asyncio

from tests.resolvers.graph_world import admin_of

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def api():
    async with admin_of(None) as admin:
        yield admin


async def test_an_id_may_be_pasted_with_spaces_around_it(api):
    id = await api.create("asker")
    pasted = f" {id}\r\n"
    document = (
        "query($id: ID!) { task(id: $id) { id } node(id: $id) { id } tasks(filter: {rootId: $id}) { totalCount } }"
    )
    assert await api.query(document, id=pasted) == {"task": {"id": id}, "node": {"id": id}, "tasks": {"totalCount": 1}}
    confined = await api.mint("admin", task_id=pasted)
    await confined.do("questionAnswer", waitId=await api.wait(id, "QUESTION") + "\n", answer="yes")
    assert await api.do("taskDelete", "deletedId", id=pasted) == {"deletedId": id}


async def test_a_refusal_for_something_missing_names_its_argument(api):
    (error,) = (await api.attempt("questionAnswer", waitId="nothing", answer="yes"))["userErrors"]
    assert (error["code"], error["field"]) == ("NOT_FOUND", ["waitId"])


async def test_an_empty_media_type_follows_from_the_name(api):
    id = await api.create("echo", files=[{"name": "a.csv", "text": "1", "mediaType": ""}])
    assert (await api.task(id, "origin { files { mediaType } }"))["origin"]["files"] == [{"mediaType": "text/csv"}]


async def test_a_json_literal_may_hold_variables_that_are_left_out(api):
    document = """mutation($given: Int, $absent: String) {
      taskCreate(input: {agent: "echo", request: "Go", input: {a: $given, b: $absent, c: [$absent, {d: $given}]}}) {
        task { origin { input } }
      }
    }"""
    task = (await api.query(document, given=1))["taskCreate"]["task"]
    assert task["origin"]["input"] == {"a": 1, "c": [None, {"d": 1}]}


async def test_a_paused_goal_announces_no_cycle(api):
    goal = {"agent": "echo", "objective": "Go", "cron": "0 9 1 1 *"}
    created = (await api.do("goalCreate", "goal { id nextCycleAt }", input=goal))["goal"]
    assert created["nextCycleAt"]
    assert (await api.do("goalPause", "goal { nextCycleAt }", id=created["id"]))["goal"] == {"nextCycleAt": None}
    assert (await api.do("goalResume", "goal { id nextCycleAt }", id=created["id"]))["goal"] == created
