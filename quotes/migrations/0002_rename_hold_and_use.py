from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("quotes", "0001_initial")]

    operations = [
        migrations.RenameModel("Hold", "SnapshotHold"),
        migrations.RenameModel("Use", "SnapshotUse"),
    ]
