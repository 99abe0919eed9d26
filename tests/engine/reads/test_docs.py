"""The examples in the pages on finding tasks and on usage."""

from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks


async def test_the_examples_in_the_docs_run(engine):
    admin = await admin_on(engine)
    for document in blocks("finding.md", "graphql") + blocks("usage.md", "graphql"):
        (result,) = (await admin.query(document.replace('"reconciler"', '"thinker"'))).values()
        assert not result.get("userErrors")
        assert result.get("totalCount", 1) == 1
        await engine.settle()
