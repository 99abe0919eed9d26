"""The Python client of a Consigne server. Importing it loads neither the server nor the engine."""

from consigne.client.blocking import BlockingClient, BlockingTaskHandle
from consigne.client.client import Client
from consigne.client.errors import ClientError, RequestFailed, TaskNotCompleted, Unauthenticated, Unreachable
from consigne.client.handles import TaskHandle
from consigne.engine.errors import ErrorCode, Refusal

__all__ = [
    "BlockingClient",
    "BlockingTaskHandle",
    "Client",
    "ClientError",
    "ErrorCode",
    "Refusal",
    "RequestFailed",
    "TaskHandle",
    "TaskNotCompleted",
    "Unauthenticated",
    "Unreachable",
]
