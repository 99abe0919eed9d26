"""A task's files, which the API calls its working set, and their deliveries."""

import strawberry
from strawberry import Parent

from consigne import models
from consigne.models.db.spans import Selection, Span
from consigne.schema.connections import Page, connection
from consigne.schema.context import Eventually, Info, loaders
from consigne.schema.cursors import file_number
from consigne.schema.enums import DeliveryState, FileRole
from consigne.schema.fields import plain, related, related_list, required, resolved
from consigne.schema.forward import ForwardTask
from consigne.schema.journal import Call
from consigne.schema.node import Node
from consigne.schema.scalars import BigInt, Moment


@strawberry.type(description="A place that files can be sent to.")
class Destination:
    transport: str = plain("One of `transports`.")
    to: str | None = plain("The recipient, if the transport takes one.")


@strawberry.type(description="The sending of one file to one destination. There is one for each pair.")
class Delivery(Node):
    file: "WorkingSetFile" = required("What is sent.", models.File, lambda delivery: delivery.file_id)
    destination: Destination = plain("Where it goes.")
    state: DeliveryState = plain("Whether the file has been sent.")
    receipt: str | None = plain("What the transport returned, such as a message id.")
    retry_at: Moment | None = plain("When it will be tried again, after a temporary failure.", name="nextTryAt")
    call: Call | None = related(
        "The call that sends it. Pass its id to `callVerify`.", models.Entry, lambda delivery: delivery.call_id
    )

    @resolved(str | None, "Why it is FAILED or UNKNOWN. While it is PENDING: why it is delayed, if it is.")
    @staticmethod
    async def error(delivery: Parent[models.Delivery], info: Info) -> str | None:
        transport = delivery.destination.transport
        if (delivery.due or delivery.retry_at) and not await loaders(info).transport_online(transport):
            return f"No running worker has the transport {transport!r}. The file is sent once one has it."
        return delivery.error


@strawberry.type(description="An immutable file. New content under the same name is a new version.")
class WorkingSetFile(Node):
    name: str = plain("Its name within the tree.")
    version: int = plain("Counts from 1 for each name.")
    role: FileRole = plain("Whether it is an input, was written by an agent, or is a deliverable.")
    media_type: str = plain("Such as `text/csv`.")
    size: BigInt = plain("In bytes.")
    sha256: str = plain("The content's checksum, in hexadecimal.")
    task: ForwardTask = required("The task that was given it or made it.", models.Task, lambda file: file.task_id)
    derived_from: "list[WorkingSetFile]" = related_list(
        "The files that it was made from.", models.File, lambda file: file.derived_from
    )
    created_at: Moment = plain("When it was stored.")

    @resolved(str, "A short-lived path on this server that downloads the file. It works as a plain link.")
    @staticmethod
    def url(file: Parent[models.File], info: Info) -> str:
        return info.context.link(file)

    @resolved(list[Delivery], "Its deliveries, one for each destination.")
    @staticmethod
    def deliveries(file: Parent[models.File], info: Info) -> Eventually[list[models.Delivery]]:
        return loaders(info).under(models.Delivery, "file_id", file.id)


FileConnection = connection("File", WorkingSetFile, "files")


async def working_set(info: Info, task: models.Task, role: FileRole | None, first: int, after: str | None) -> Page:
    load = loaders(info)
    start = 0 if after is None else file_number(after, task.id) + 1
    tree = await load.tree(task.id)
    span = Span(tree.id, min(start, tree.files + 1), tree.files, task.path)
    selection = Selection("path", prefix=True, equal=(("role", role.value),) if role else ())
    files = await load.span(models.File, span, selection, limit=first + 1)
    return Page.of(files, first, after, lambda: load.count_span(models.File, span, selection))
