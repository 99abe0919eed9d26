from consigne.resolvers.api import schema
from consigne.resolvers.executor.documents import Documents
from consigne.resolvers.settings import QuerySettings


def test_documents_that_come_once_are_soon_forgotten_and_push_out_none_that_is_reused():
    documents = Documents(schema._schema, QuerySettings())

    def serial(name):
        return documents.get(f'{{ task(id: "{name}") {{ state }} }} # {"padding " * 250}', None, {}).serial

    reused, once = serial("reused"), serial("once")
    assert serial("reused") == reused
    for number in range(120):
        serial(number)
    assert serial("reused") == reused
    assert serial("once") != once
