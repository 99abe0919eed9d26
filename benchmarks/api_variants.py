"""The benchmarks' app, on a server with the one change that the variable VARIANT names."""

import os
from functools import partial

from strawberry.extensions import SchemaExtension

from benchmarks.agents import app
from consigne.resolvers.executor.documents import Document
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.server import running

__all__ = ["app"]

match os.environ["VARIANT"]:
    case "no-plans":
        del PlannedExecutor.execute_fields
        Document.plan = property(lambda document: None, lambda document, plan: None)
    case "no-joined-writes":
        del running._SocketProtocol.send
    case "extension":
        running.create_app = partial(running.create_app, extensions=[SchemaExtension])
