from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_user_credential_version"),
    ]

    operations = [
        migrations.RenameField("user", "agent_folders", "agent_directories"),
        migrations.AlterField(
            model_name="user",
            name="agent_directories",
            field=models.TextField(
                blank=True,
                help_text="One absolute path on each line. Running the agent amounts to a shell on this host, with everyone's data in reach. Leave this empty to keep it off.",
                verbose_name="directories where this user may run the agent",
            ),
        ),
    ]
