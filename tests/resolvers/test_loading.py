"""How many statements a query makes."""

from contextvars import ContextVar

from tests.resolvers.graph_world import admin_of

WATCHED = ContextVar("watched", default=False)
CHILD = """title agent { name online } origin { request } budget { scope } lastAttempt { state } plan { id } cursor
    waits { reason task { id } } actions { allowed } progress { text } outputs { text } calls { totalCount }
    events(last: 2) { totalCount nodes { task { id } } } delegations { totalCount }
    workingSet { totalCount nodes { name deliveries { id } } }"""


async def statements(graph, reading):
    """The statements of this reading alone: the engine's own loops share its connection."""
    db, fetch, count = graph.engine.db, graph.engine.db.fetch, 0

    async def counting(sql, parameters):
        nonlocal count
        count += WATCHED.get()
        return await fetch(sql, parameters)

    db.fetch, token = counting, WATCHED.set(True)
    try:
        return await reading, count
    finally:
        WATCHED.reset(token)
        del db.fetch


async def test_a_tree_of_a_thousand_tasks_takes_as_many_statements_as_one_of_ten(db_url):
    async with admin_of(db_url) as graph:
        counts = []
        for size in 10, 1000:
            id = await graph.create("crowd", input=size - 1)
            fields = (
                "delegations(first: 1000) { nodes { child { title waits { reason } workingSet { nodes { name } } } } }"
            )
            task, count = await statements(graph, graph.task(id, fields))
            children = [delegation["child"] for delegation in task["delegations"]["nodes"]]
            assert len(children) == size - 1
            for child in children:
                assert child["workingSet"]["nodes"] == [{"name": f"{child['title']}.txt"}]
                assert child["waits"] == [{"reason": f"The agent asks: {child['title']}"}]
            counts.append(count)
        assert counts[0] == counts[1]


async def test_no_field_of_a_task_takes_a_statement_for_each_task(db_url):
    async with admin_of(db_url) as graph:
        for _ in range(40):
            await graph.create("crowd", input=1)
        _, few = await statements(graph, graph.query(f"{{ tasks(first: 4) {{ nodes {{ {CHILD} }} }} }}"))
        _, many = await statements(graph, graph.query(f"{{ tasks(first: 80) {{ nodes {{ {CHILD} }} }} }}"))
        assert many == few


async def test_a_mutation_shows_its_task_without_reading_it(db_url):
    async with admin_of(db_url) as graph:
        new = {"agent": "echo", "request": "Go"}
        _, count = await statements(graph, graph.attempt("taskCreate", "task { id state agent { name } }", input=new))
        assert count == 0
