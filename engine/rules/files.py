"""The working set. Files never change: new content under a name that the tree already has is a new version."""

from collections.abc import Sequence

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import invalid, not_found
from consigne.engine.input import media_types
from consigne.engine.input.validation import FileDraft
from consigne.engine.rules import blobs
from consigne.engine.storage.transaction import Transaction
from consigne.models import Blob, File, Task, ids
from consigne.models.values import EventKind, FileRole, Role


def add_inputs(tx: Transaction, viewer: Viewer, task: Task, given: Sequence[FileDraft]) -> tuple[str, ...]:
    if not given:
        return ()
    sources = tx.all(File, [d.file_id for d in given if d.file_id and ids.kind_of(d.file_id) == File.KIND])
    uploads = [d.upload_id for d in given if d.upload_id and ids.kind_of(d.upload_id) == Blob.KIND]
    found = {row.id: row for row in tx.all(Blob, uploads + [source.blob_id for source in sources])}
    readable = {source.id: source for source in sources if viewer.sees(source)}
    tx.find(File, "latest_of", *(_name_key(task, draft.name) for draft in given))
    added = []
    for draft in given:
        if draft.content is not None:
            file = add(tx, task, draft, FileRole.INPUT)
        elif draft.file_id is not None:
            if (source := readable.get(draft.file_id)) is None:
                raise not_found("file", f"{draft.field}.fileId")
            file = add(tx, task, draft, FileRole.INPUT, found[source.blob_id], (source.id,), source.media_type)
        else:
            blob = found.get(draft.upload_id or "")
            if not blob or blob.owner is None or (blob.owner != viewer.subject and viewer.role is not Role.ADMIN):
                raise not_found("upload", f"{draft.field}.uploadId")
            declared = None if blob.media_type in media_types.SENT_BY_DEFAULT else blob.media_type
            file = add(tx, task, draft, FileRole.INPUT, blob, (), declared)
        added.append(file.id)
    return tuple(added)


def write(tx: Transaction, task: Task, draft: FileDraft, derived_from: tuple[str, ...]) -> File:
    """Adds a file that an agent wrote, unless the task's latest file of that name has the same content."""
    for latest in tx.find(File, "latest_of", _name_key(task, draft.name)):
        if (latest.task_id, latest.sha256) == (task.id, draft.sha256) and latest.role is not FileRole.INPUT:
            return latest
    blob = tx.one(Blob, draft.upload_id) if draft.upload_id else None
    return add(tx, task, draft, FileRole.PRODUCED, blob, derived_from)


def add(
    tx: Transaction,
    task: Task,
    draft: FileDraft,
    role: FileRole,
    blob: Blob | None = None,
    derived_from: tuple[str, ...] = (),
    media_type: str | None = None,
) -> File:
    if blob is None:
        assert draft.content is not None and draft.sha256
        blob = blobs.add_whole(tx, draft.content, draft.sha256)
    tree, name_key, version = tx.tree(task.id), _name_key(task, draft.name), 1
    for previous in tx.find(File, "latest_of", name_key):
        previous.latest_of, version = None, previous.version + 1
    blob.files += 1
    tree.files += 1
    file = File(
        id=ids.numbered(File.KIND, tree.id, tree.files),
        tree_id=tree.id,
        task_id=task.id,
        path=task.path,
        owner=task.owner,
        name=draft.name,
        version=version,
        role=role,
        media_type=draft.media_type or media_type or media_types.UNKNOWN,
        size=blob.size,
        sha256=blob.sha256,
        blob_id=blob.id,
        derived_from=derived_from,
        created_at=tx.now,
        latest_of=name_key,
    )
    tx.emit(task, EventKind.FILE_ADDED, subject_id=file.id)
    return tx.add(file)


def in_tree(tx: Transaction, task: Task, file_ids: Sequence[str]) -> list[File]:
    """The files, each as a member of the task's tree: one from a predecessor or an earlier cycle is linked in."""
    found = tx.all(File, file_ids)
    if len(found) != len(file_ids):
        raise invalid("files", "One of the files does not exist.")
    return [file if file.tree_id == ids.tree_of(task.id) else _link(tx, task, file) for file in found]


def _link(tx: Transaction, task: Task, file: File) -> File:
    return add(
        tx, task, FileDraft(file.name, file.media_type, ""), FileRole.INPUT, tx.one(Blob, file.blob_id), (file.id,)
    )


def _name_key(task: Task, name: str) -> str:
    return f"{ids.tree_of(task.id)}:{ids.digest(name)}"
