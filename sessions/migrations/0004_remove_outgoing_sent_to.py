from django.db import migrations


class Migration(migrations.Migration):
    """Separate from 0003: PostgreSQL cannot alter a table in the transaction that updated it."""

    dependencies = [("agent_sessions", "0003_outgoing_message_status")]

    operations = [migrations.RemoveField("outgoingmessage", "sent_to")]
