from django.db import migrations, models


def mark_sent_messages(apps, schema_editor):
    messages = apps.get_model("agent_sessions", "OutgoingMessage").objects
    messages.exclude(sent_to=None).update(status="sent")


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0002_indexes")]

    operations = [
        migrations.RenameModel("Outgoing", "OutgoingMessage"),
        migrations.AddField(
            "outgoingmessage",
            "status",
            models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("queued", "Queued"),
                    ("sending", "Sending"),
                    ("sent", "Sent"),
                ],
                default="pending",
                max_length=8,
            ),
        ),
        migrations.AddField("outgoingmessage", "message_id", models.TextField(blank=True)),
        migrations.AddField(
            "outgoingmessage", "queued_by", models.CharField(blank=True, max_length=32)
        ),
        migrations.RunPython(mark_sent_messages),
    ]
