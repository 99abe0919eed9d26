from tortoise import fields, migrations
from tortoise.indexes import Index
from tortoise.migrations import operations as ops

from consigne.models.columns import Key, Sparse


class Migration(migrations.Migration):
    dependencies = [("consigne", "0001_initial")]

    initial = False

    operations = [
        ops.CreateModel(
            name="Conversation",
            fields=[
                ("id", Key(primary_key=True)),
                ("owner", Key(null=False)),
                ("name", Key(null=False)),
                ("turns", fields.BigIntField(default=0)),
                ("created_at", fields.BigIntField(default=0)),
                ("place", Key(null=False)),
                ("last_message_at", fields.BigIntField(default=0)),
                ("version", fields.BigIntField(default=0)),
                ("deleted_version", fields.BigIntField(default=0)),
                ("readers", Key(null=False)),
            ],
            options={
                "table": "consigne_conversation",
                "app": "consigne",
                "indexes": [Index(fields=["owner", "place"])],
                "pk_attr": "id",
            },
            bases=["LockRow"],
        ),
        ops.CreateModel(
            name="Label",
            fields=[
                ("id", Key(primary_key=True)),
                ("label", Key(null=False)),
                ("place", Key(null=False)),
            ],
            options={"table": "consigne_label", "app": "consigne", "pk_attr": "id"},
            bases=["TreeRow"],
        ),
        ops.CreateModel(
            name="Prompt",
            fields=[
                ("id", Key(primary_key=True)),
                ("messages", Key(null=False)),
            ],
            options={"table": "consigne_prompt", "app": "consigne", "pk_attr": "id"},
            bases=["TreeRow"],
        ),
        ops.CreateModel(
            name="RestoreState",
            fields=[
                ("id", Key(primary_key=True)),
                ("identity", Key(null=False)),
                ("timeline", Key(null=False)),
                ("commits", fields.BigIntField(default=0)),
                ("failover_timeline", Key(null=True)),
                ("failover_at", fields.BigIntField(default=0)),
                ("awaited", Key(null=False)),
                ("vouched", Key(null=False)),
                ("restored_at", fields.BigIntField(default=0)),
                ("evidence", Key(null=True)),
                ("in_force", fields.BooleanField(default=False)),
                ("held_up_to", Key(null=True)),
                ("trees", fields.BigIntField(default=0)),
                ("goals", fields.BigIntField(default=0)),
            ],
            options={"table": "consigne_restore_state", "app": "consigne", "pk_attr": "id"},
            bases=["Row"],
        ),
        ops.CreateModel(
            name="Throttle",
            fields=[
                ("id", Key(primary_key=True)),
                ("concurrency", fields.BigIntField(null=True)),
                ("calls", fields.BigIntField(null=True)),
                ("period", fields.BigIntField(default=0)),
                ("permits", Key(null=False)),
                ("starts", Key(null=False)),
                ("waiting", fields.BigIntField(default=0)),
            ],
            options={"table": "consigne_throttle", "app": "consigne", "pk_attr": "id"},
            bases=["LockRow"],
        ),
        ops.CreateModel(
            name="Usage",
            fields=[
                ("id", Key(primary_key=True)),
                ("detail", fields.BigIntField(default=0)),
                ("day", fields.BigIntField(default=0)),
                ("agent", Key(null=False)),
                ("model", Key(null=True)),
                ("owner", Key(null=True)),
                ("label", Key(null=True)),
                ("tokens", fields.BigIntField(default=0)),
                ("estimated_tokens", fields.BigIntField(default=0)),
                ("nanos", fields.BigIntField(default=0)),
                ("micros", fields.BigIntField(default=0)),
                ("failures", fields.BigIntField(default=0)),
            ],
            options={"table": "consigne_usage", "app": "consigne", "pk_attr": "id"},
            bases=["Row"],
        ),
        ops.AddField(
            model_name="Agent",
            name="callers",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Agent",
            name="limits",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Agent",
            name="reviewers",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Agent",
            name="version",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Agent",
            name="versions",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Attempt",
            name="redacted",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Delivery",
            name="redacted",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Delivery",
            name="retries",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Delivery",
            name="retry_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddIndex(
            model_name="Delivery",
            index=Sparse(fields=["retry_at"]),
        ),
        ops.AddField(
            model_name="Entry",
            name="action",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="conversation",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="copied_from_id",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="error_type",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="lineage",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="probe_agent",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="probe_due_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="proposed_arguments",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="redacted",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="same_as_id",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Entry",
            name="unseen",
            field=Key(null=True),
        ),
        ops.AddIndex(
            model_name="Entry",
            index=Sparse(fields=["lineage"]),
        ),
        ops.AddIndex(
            model_name="Entry",
            index=Sparse(fields=["conversation"]),
        ),
        ops.AddIndex(
            model_name="Entry",
            index=Sparse(fields=["action"]),
        ),
        ops.AddIndex(
            model_name="Entry",
            index=Sparse(fields=["probe_due_at"]),
        ),
        ops.AddField(
            model_name="File",
            name="shown_to",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Goal",
            name="ceiling",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Goal",
            name="labels",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Goal",
            name="restored_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Goal",
            name="state_reason",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Goal",
            name="updates",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="IdempotencyKey",
            name="received_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddIndex(
            model_name="IdempotencyKey",
            index=Sparse(fields=["received_at"]),
        ),
        ops.AddField(
            model_name="LateReply",
            name="redacted",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Origin",
            name="place",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Process",
            name="transports",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Process",
            name="versions",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="effects_reviewed",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="forked_from_id",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="given_up_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="history_cut",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="in_chat",
            field=fields.BooleanField(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="labels",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="lineage",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="reviewers",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="shown_to",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="turn_endings",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="turn_version",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="unreached",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Task",
            name="version",
            field=Key(null=True),
        ),
        ops.AddIndex(
            model_name="Task",
            index=Sparse(fields=["conversation_id", "owner", "place"]),
        ),
        ops.AddIndex(
            model_name="Task",
            index=Sparse(fields=["conversation_id", "owner", "turn_version"]),
        ),
        ops.AddField(
            model_name="Token",
            name="group_names",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Tree",
            name="ceiling",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Tree",
            name="family_ids",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Tree",
            name="finished_turn_of",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Tree",
            name="gave_up_at",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Tree",
            name="next_task_number",
            field=fields.BigIntField(null=True),
        ),
        ops.AddField(
            model_name="Wait",
            name="asked_by_owner",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Wait",
            name="changed_arguments",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Wait",
            name="redacted",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Wait",
            name="same_as_id",
            field=Key(null=True),
        ),
        ops.AddField(
            model_name="Wait",
            name="unused_since",
            field=fields.BigIntField(null=True),
        ),
    ]
