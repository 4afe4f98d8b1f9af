from django.db import migrations, models

from shop.hooks import ledger


class Migration(migrations.Migration):
    operations = (
        migrations.CreateModel(
            "Effect", [("what", models.TextField(primary_key=True))], {"db_table": "effects"}
        ),
        migrations.RunPython(lambda apps, editor: ledger.sync(editor.connection)),
    )
