"""The working set, its content and its deliveries."""

from tortoise.indexes import Index

from consigne.models import columns
from consigne.models import values as v
from consigne.models.columns import Sparse, binary, choice, document, integer, key, link, prose
from consigne.models.db.row import LockRow, Row, TreeRow


class Blob(LockRow):
    """Content, which any number of files may share. A complete blob that has an owner is an upload."""

    KIND = "blob"

    owner: str | None = prose(null=True)
    size: int = integer()
    sha256: str | None = key(null=True)
    """Null until all chunks are stored."""
    media_type: str | None = prose(null=True)
    files: int = integer()
    """How many files use it."""
    expires_at: int | None = integer(null=True)
    """When it is erased, unless a file uses it."""

    class Meta:
        table = "consigne_blob"
        indexes = (Sparse(fields=("expires_at",)),)


class Chunk(Row):
    """A piece of a blob's content. Chunks are numbered within their blob, from 0."""

    KIND = "chunk"

    content: bytes = binary()

    class Meta:
        table = "consigne_chunk"


class File(TreeRow):
    """One version of a file. Files are numbered within their tree."""

    KIND = "file"

    tree_id: str = link()
    task_id: str = key()
    path: str = key(default="")
    owner: str = prose()
    shown_to: tuple[str, ...] | None = columns.small_document(tuple[str, ...])
    """The reviewers of the child tasks that it was given to."""
    name: str = prose()
    version: int = integer()
    role: v.FileRole = choice(v.FileRole)
    media_type: str = prose()
    size: int = integer()
    sha256: str = key()
    blob_id: str = key()
    derived_from: tuple[str, ...] = document(tuple[str, ...], default=())
    created_at: int = integer()
    latest_of: str | None = link()
    """The tree and the name, while this is that name's latest version."""

    class Meta:
        table = "consigne_file"
        indexes = (Index(fields=("tree_id", "id")), Index(fields=("task_id", "id")), Sparse(fields=("latest_of",)))


class Delivery(TreeRow):
    """The sending of one file to one destination. Its id is made from both, so there is one for each pair."""

    KIND = "delivery"

    task_id: str = key()
    file_id: str = key()
    destination: v.Destination = document(v.Destination)
    state: v.DeliveryState = choice(v.DeliveryState)
    receipt: str | None = prose(null=True)
    error: str | None = prose(null=True)
    redacted: dict[str, str] | None = columns.small_document(dict[str, str])
    """For each column that quotes a tool's unexpected exception: the column's text without the exception's message."""
    call_id: str | None = key(null=True)
    """The id of the journal entry of its latest send."""
    requests: int = integer()
    due: str | None = prose(null=True)
    """The transport's name, while the delivery waits for a worker."""
    retry_at: int | None = integer(null=True)
    """When it is due again, after a send that may succeed later."""
    retries: int | None = integer(null=True)
    """How many such retries it has had since it was last requested."""
    lease_expires_at: int | None = integer(null=True)
    unsettled_in: str | None = link()
    """The tree's id, while the delivery is PENDING or UNKNOWN."""

    class Meta:
        table = "consigne_delivery"
        indexes = (
            Index(fields=("file_id", "id")),
            Sparse(fields=("due", "id")),
            Sparse(fields=("lease_expires_at",)),
            Sparse(fields=("retry_at",)),
            Sparse(fields=("unsettled_in",)),
        )
