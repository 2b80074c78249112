from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_agent_directories")]

    operations = [migrations.RenameField("auditentry", "at", "created_at")]
