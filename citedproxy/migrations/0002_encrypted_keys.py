import config.encrypted_fields
from django.db import migrations


class Migration(migrations.Migration):
    atomic = False  # VACUUM cannot run in a transaction

    dependencies = [
        ('citedproxy', '0001_initial'),
    ]

    operations = [
        migrations.AlterField(
            model_name='citedsettings',
            name='token',
            field=config.encrypted_fields.EncryptedTextField(blank=True),
        ),
        migrations.RunPython(
            lambda apps, editor: config.encrypted_fields.encrypt_column(
                apps.get_model("citedproxy", "CitedSettings"), "token"
            ),
            lambda apps, editor: config.encrypted_fields.decrypt_column(
                apps.get_model("citedproxy", "CitedSettings"), "token"
            ),
        ),
    ]
