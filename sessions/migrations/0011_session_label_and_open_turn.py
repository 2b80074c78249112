from django.db import migrations, models


def mark_subagents_stale(apps, schema_editor):
    """Read and index each subagent's log again, so that its label becomes its title."""
    sessions = apps.get_model("agent_sessions", "Session").objects
    subagents = sessions.filter(is_subagent=True, is_missing=False)
    subagents.exclude(metadata_signature="").update(metadata_signature="stale")
    subagents.exclude(indexed_signature="").update(indexed_signature="stale")


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0010_quote_index")]

    operations = [
        migrations.AddField(
            model_name="session",
            name="subagent_label",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="is_turn_open",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunPython(mark_subagents_stale, migrations.RunPython.noop),
    ]
