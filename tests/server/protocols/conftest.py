import pytest

from tests.support.processes import Processes

APP = "tests.server.protocols.agents:app"
MINT = """mutation($subject: String!, $role: Role!) {
    tokenCreate(input: {subject: $subject, role: $role}) { id token userErrors { message } } }"""


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """On SQLite. The adapters have no statement of their own, and `test_restarts` runs them on both databases."""
    with Processes(tmp_path_factory.mktemp("serve")) as processes:
        yield processes(APP, origins="https://app.example", max_body_bytes=1 << 20)


@pytest.fixture
def mint(api, request):
    """Gives a token for a subject that no other test uses."""

    async def mint(name, role="REQUESTER"):
        return await api.mutate(MINT, subject=f"{name}-{request.node.nodeid}", role=role)

    return mint


async def signal(api, task_id):
    await api.mutate('mutation($id: ID!) { taskSignal(id: $id, name: "go") { userErrors { message } } }', id=task_id)


async def revoke(api, minted):
    await api.mutate("mutation($id: ID!) { tokenRevoke(id: $id) { userErrors { message } } }", id=minted["id"])
