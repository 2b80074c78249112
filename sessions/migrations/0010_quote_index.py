import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0009_refresh_read_errors"),
    ]

    operations = [
        migrations.CreateModel(
            name="QuoteIndexState",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="agent_sessions.session",
                    ),
                ),
                ("file_signature", models.TextField()),
                ("end_offset", models.BigIntegerField()),
                ("fingerprint", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="QuoteReference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("item_id", models.TextField()),
                ("quoted_dsh_id", models.TextField()),
                ("quoted_log_turn", models.BigIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("quoted_dsh_id", "quoted_log_turn", "session", "item_id"),
                        name="unique_quote_reference",
                    )
                ],
            },
        ),
    ]
