from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_rename_audit_entry_at")]

    operations = [
        migrations.AddField(
            "user",
            "has_model_titles",
            models.BooleanField(db_default=True, default=True, editable=False),
        )
    ]
