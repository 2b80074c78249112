from django.db import migrations


def uppercase_drive_letters(apps, schema_editor):
    sessions = apps.get_model("agent_sessions", "Session").objects
    for cwd in set(sessions.filter(cwd__regex=r"^[a-z]:[\\/]").values_list("cwd", flat=True)):
        sessions.filter(cwd=cwd).update(cwd=cwd[0].upper() + cwd[1:])


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0012_price_effective_from")]

    operations = [migrations.RunPython(uppercase_drive_letters, migrations.RunPython.noop)]
