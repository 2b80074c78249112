import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def copy_removed_texts(apps, schema_editor):
    if schema_editor.connection.vendor == "sqlite":  # overwrite the column that is dropped below
        schema_editor.execute("PRAGMA secure_delete=ON")
    changes = apps.get_model("agent_sessions", "StagedChange").objects.exclude(removed="")
    removals = apps.get_model("agent_sessions", "StagedRemoval").objects
    rows = changes.order_by("pk").values_list("user_id", "session_id", "removed")
    for user_id, session_id, text in dict.fromkeys(rows):
        removals.create(user_id=user_id, session_id=session_id, text=text)


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0004_remove_outgoing_sent_to"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            "StagedRemoval",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="staged_removals",
                        to="agent_sessions.session",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.RunPython(copy_removed_texts),
        migrations.RemoveConstraint("stagedchange", "one_staged_change"),
        migrations.RemoveField("stagedchange", "removed"),
    ]
