from tortoise import fields, migrations
from tortoise.migrations import operations as ops

from consigne.models.columns import Key


class Migration(migrations.Migration):
    dependencies = [("consigne", "0001_initial")]

    initial = False

    operations = [
        ops.CreateModel(
            name="Lineage",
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
            options={"table": "consigne_lineage", "app": "consigne", "pk_attr": "id"},
            bases=["Row"],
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
    ]
