import config.encrypted_fields
from django.db import migrations


class Migration(migrations.Migration):
    atomic = False  # VACUUM cannot run in a transaction

    dependencies = [
        ('agent_sessions', '0014_context_control'),
    ]

    operations = [
        migrations.AlterField(
            model_name='endpoint',
            name='key',
            field=config.encrypted_fields.EncryptedTextField(blank=True),
        ),
        migrations.RunPython(
            lambda apps, editor: config.encrypted_fields.encrypt_column(
                apps.get_model("agent_sessions", "Endpoint"), "key"
            ),
            lambda apps, editor: config.encrypted_fields.decrypt_column(
                apps.get_model("agent_sessions", "Endpoint"), "key"
            ),
        ),
    ]
