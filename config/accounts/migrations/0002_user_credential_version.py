from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('accounts', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='user',
            name='credential_version',
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
    ]
