"""The ASGI app: GraphQL by POST, socket and SSE, files, GraphiQL and the console."""

from consigne.server.application import Server, create_app
from consigne.server.running import serve

__all__ = ["Server", "create_app", "serve"]
