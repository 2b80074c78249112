import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0015_encrypted_keys")]

    operations = [
        migrations.CreateModel(
            name="RunStatus",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="agent_sessions.session",
                    ),
                ),
                ("status", models.CharField(max_length=16)),
            ],
        ),
    ]
