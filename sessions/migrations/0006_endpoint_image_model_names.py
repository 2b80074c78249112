from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0005_staged_removals"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="image_model_names",
            field=models.JSONField(default=list),
        ),
    ]
