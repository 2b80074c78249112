from django.db import migrations


def clear_signatures(apps, schema_editor):
    """Recompute each `Session.read_error`, because it stores a message id that may be reworded.

    The server refreshes metadata only while it indexes, so both signatures are cleared. Other
    sessions keep theirs: a list shows no title for a session without `metadata_signature`.
    """
    sessions = apps.get_model("agent_sessions", "Session").objects
    sessions.filter(read_error__isnull=False).update(metadata_signature="", indexed_signature="")


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0008_standard_names")]

    operations = [migrations.RunPython(clear_signatures, migrations.RunPython.noop)]
