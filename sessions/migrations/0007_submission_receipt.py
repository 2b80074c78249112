import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0006_endpoint_image_model_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="SubmissionReceipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("nonce", models.CharField(max_length=64, unique=True)),
                ("revision", models.IntegerField()),
                ("text_length", models.IntegerField(default=0)),
                ("chip_count", models.IntegerField(default=0)),
                ("is_accepted", models.BooleanField(default=True)),
                (
                    "draft",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="receipts",
                        to="agent_sessions.draft",
                    ),
                ),
            ],
        ),
    ]
