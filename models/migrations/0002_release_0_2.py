from tortoise import fields, migrations
from tortoise.migrations import operations as ops

from consigne.models.columns import Key


class Migration(migrations.Migration):
    dependencies = [("consigne", "0001_initial")]

    initial = False

    operations = [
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
