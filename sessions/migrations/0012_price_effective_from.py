from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0011_session_label_and_open_turn"),
    ]

    operations = [
        migrations.AddField(
            model_name="price",
            name="effective_from",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="price",
            name="model",
            field=models.CharField(max_length=200),
        ),
        migrations.AddConstraint(
            model_name="price",
            constraint=models.UniqueConstraint(
                fields=("model", "effective_from"), name="unique_price_model_effective_from"
            ),
        ),
        migrations.AddConstraint(
            model_name="price",
            constraint=models.UniqueConstraint(
                condition=models.Q(("effective_from", None)),
                fields=("model",),
                name="unique_undated_price_model",
            ),
        ),
    ]
