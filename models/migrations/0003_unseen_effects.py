"""Lets new calls find the effects that the first release left unseen, or made in children that were given up on."""

from tortoise import migrations
from tortoise.migrations import operations as ops

_ITS_ROOT = "FROM consigne_task root WHERE root.id = 'task_' || substr(consigne_entry.id, 6, 28) || '000000'"
_CAN_GO_ON = "(finished_at IS NULL OR state = 'FAILED')"
_AWAITED_CHILDREN = "SELECT subject_id FROM consigne_wait WHERE kind = 'COLLEAGUE' AND state IN"


class Migration(migrations.Migration):
    dependencies = [("consigne", "0002_release_0_2")]

    operations = [
        ops.RunSQL(
            "UPDATE consigne_entry SET lineage = (SELECT COALESCE(root.goal_id, 'tree_' ||"
            f" substr(COALESCE(root.replaces_id, root.id), 6, 28)) {_ITS_ROOT}),"
            f" conversation = (SELECT root.owner || '\n' || root.conversation_id {_ITS_ROOT})"
            " WHERE doubted_in IS NOT NULL AND kind = 'CALL'"
        ),
        ops.RunSQL(
            "UPDATE consigne_entry SET action = 'tree_' || substr(id, 6, 28) || ':' ||"
            " substr(slot, 1, CASE WHEN substr(slot, 1, 4) = 'key:' THEN 36 ELSE 32 END)"
            " WHERE kind = 'CALL' AND effect <> 'READ' AND task_id IN (SELECT id FROM consigne_task WHERE parent_id"
            f" IS NOT NULL AND root_id IN (SELECT id FROM consigne_task WHERE parent_id IS NULL AND {_CAN_GO_ON}))"
        ),
        ops.RunSQL(
            "UPDATE consigne_task SET given_up_at = changed_at WHERE parent_id IS NOT NULL"
            " AND (stop IS NOT NULL AND NOT collateral"
            f" OR id IN ({_AWAITED_CHILDREN} ('EXPIRED', 'WITHDRAWN') EXCEPT {_AWAITED_CHILDREN} ('OPEN', 'RESOLVED')))"
        ),
        ops.RunSQL(
            "UPDATE consigne_tree SET gave_up_at = 0 WHERE id IN"
            " (SELECT 'tree_' || substr(id, 6, 28) FROM consigne_task WHERE given_up_at IS NOT NULL)"
        ),
    ]
