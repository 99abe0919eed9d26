"""Makes conversations of the first release's tasks that carry a conversation id."""

from tortoise import migrations
from tortoise.migrations import operations as ops

_ID = "'conversation_' || length(owner) || ':' || owner || length(conversation_id) || ':' || conversation_id"
_TURNS = "conversation_id IS NOT NULL"
_ENDING = (
    """'[{"version":0,"state":"' || state || '","revision":' || revision || ',"attempts":' || attempts"""
    """ || ',"failure":' || COALESCE(failure, 'null') || '}]'"""
)
_ITS_ROOT = "'task_' || substr(consigne_tree.id, 6) || '000000'"


class Migration(migrations.Migration):
    dependencies = [("consigne", "0004_search_and_usage")]

    operations = [
        ops.RunSQL(
            "INSERT INTO consigne_conversation"
            " (id, owner, name, turns, created_at, place, last_message_at, version, deleted_version, readers)"
            f" SELECT {_ID}, owner, conversation_id, COUNT(*), MIN(created_at), MAX(place), MAX(created_at),"
            f" MAX(created_at), 0, '[]' FROM consigne_task WHERE {_TURNS} GROUP BY owner, conversation_id"
        ),
        ops.RunSQL(f"UPDATE consigne_task SET turn_version = {2**62} WHERE {_TURNS} AND finished_at IS NULL"),
        ops.RunSQL(
            f"UPDATE consigne_task SET turn_version = created_at, turn_endings = {_ENDING}"
            f" WHERE {_TURNS} AND finished_at IS NOT NULL"
        ),
        ops.RunSQL(
            f"UPDATE consigne_tree SET finished_turn_of = (SELECT {_ID} FROM consigne_task WHERE id = {_ITS_ROOT})"
            " WHERE id IN (SELECT 'tree_' || substr(id, 6, 28) FROM consigne_task WHERE turn_endings IS NOT NULL)"
        ),
    ]
