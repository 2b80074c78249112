import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    """Creates a new database in one step. An existing one runs the migrations in `replaces`."""

    replaces = [
        ("agent_sessions", "0001_initial"),
        ("agent_sessions", "0002_indexes"),
        ("agent_sessions", "0003_outgoing_message_status"),
        ("agent_sessions", "0004_remove_outgoing_sent_to"),
        ("agent_sessions", "0005_staged_removals"),
        ("agent_sessions", "0006_endpoint_image_model_names"),
        ("agent_sessions", "0007_submission_receipt"),
        ("agent_sessions", "0008_standard_names"),
        ("agent_sessions", "0009_refresh_read_errors"),
        ("agent_sessions", "0010_quote_index"),
        ("agent_sessions", "0011_session_label_and_open_turn"),
        ("agent_sessions", "0012_price_effective_from"),
        ("agent_sessions", "0013_uppercase_drive_letters"),
    ]

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(unique=True)),
                ("url", models.TextField(blank=True)),
                ("key", models.TextField(blank=True)),
                ("model_names", models.JSONField(default=list)),
                ("image_model_names", models.JSONField(default=list)),
                ("context_window", models.PositiveIntegerField(default=32768)),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("dsh_id", models.TextField(db_index=True)),
                ("name", models.TextField(blank=True)),
                ("pinned", models.BooleanField(null=True)),
                ("archived", models.BooleanField(null=True)),
                ("permission", models.CharField(blank=True, max_length=32)),
                ("route", models.JSONField(blank=True, null=True)),
                ("log_path", models.TextField(blank=True)),
                ("is_missing", models.BooleanField(default=False)),
                ("title", models.TextField(blank=True)),
                ("first_prompt", models.TextField(blank=True)),
                ("first_item_id", models.TextField(blank=True)),
                ("cwd", models.TextField(blank=True)),
                ("parent_dsh_id", models.TextField(blank=True)),
                ("is_subagent", models.BooleanField(default=False)),
                ("subagent_label", models.TextField(blank=True, db_default="")),
                ("has_inherited_events", models.BooleanField(default=False)),
                ("last_inherited_item_id", models.TextField(blank=True)),
                ("turn_count", models.IntegerField(default=0)),
                ("is_turn_open", models.BooleanField(db_default=False, default=False)),
                ("has_failed", models.BooleanField(default=False)),
                ("read_error", models.JSONField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "updated_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("dsh_pinned", models.BooleanField(default=False)),
                ("dsh_archived", models.BooleanField(default=False)),
                ("file_signature", models.TextField(blank=True)),
                ("metadata_signature", models.TextField(blank=True)),
                ("indexed_signature", models.TextField(blank=True, db_index=True)),
                ("indexed_end_offset", models.BigIntegerField(default=0)),
                ("indexed_fingerprint", models.BigIntegerField(default=0)),
            ],
            options={
                "verbose_name": "session",
            },
        ),
        migrations.CreateModel(
            name="Home",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.TextField(unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("dsh", "Dsh"),
                            ("personal", "Personal"),
                            ("samples", "Samples"),
                            ("pushed", "Pushed"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="homes",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=200)),
                ("effective_from", models.DateTimeField(blank=True, null=True)),
                (
                    "currency",
                    models.CharField(
                        choices=[("USD", "$"), ("CNY", "¥")], default="USD", max_length=3
                    ),
                ),
                ("cache_hit", models.FloatField()),
                ("cache_miss", models.FloatField()),
                ("output", models.FloatField()),
                ("half_off_peak", models.BooleanField(default=False)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("model", "effective_from"), name="unique_price_model_effective_from"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("effective_from", None)),
                        fields=("model",),
                        name="unique_undated_price_model",
                    ),
                ],
            },
        ),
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
        migrations.AddField(
            model_name="session",
            name="home",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sessions",
                to="agent_sessions.home",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="parent",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="children",
                to="agent_sessions.session",
            ),
        ),
        migrations.CreateModel(
            name="OutgoingMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("nonce", models.CharField(max_length=64, unique=True)),
                ("message", models.TextField(blank=True)),
                ("language", models.CharField(max_length=8)),
                (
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
                ("message_id", models.TextField(blank=True)),
                ("queued_by", models.CharField(blank=True, max_length=32)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outgoing",
                        to="agent_sessions.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("revision", models.IntegerField(default=0)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="drafts",
                        to="agent_sessions.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DisplayEdit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("item", models.TextField()),
                ("text", models.TextField(blank=True)),
                ("source_checksum", models.BigIntegerField(default=0)),
                ("hidden", models.BooleanField(default=False)),
                ("collapsed", models.BooleanField(default=False)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="display_edits",
                        to="agent_sessions.session",
                    ),
                ),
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
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("can_edit", models.BooleanField(default=False, verbose_name="may edit")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="agent_sessions.session",
                        verbose_name="session",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty for the whole team.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
            ],
            options={
                "verbose_name": "share",
                "verbose_name_plural": "shares",
            },
        ),
        migrations.CreateModel(
            name="StagedChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("item", models.TextField()),
                ("action", models.CharField(max_length=16)),
                ("text", models.TextField(blank=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="staged_changes",
                        to="agent_sessions.session",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StagedRemoval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="staged_removals",
                        to="agent_sessions.session",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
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
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("media_type", models.CharField(blank=True, max_length=32)),
                ("content", models.BinaryField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("period_start", models.DateTimeField(db_index=True)),
                ("is_peak", models.BooleanField()),
                ("model", models.TextField()),
                ("requests", models.IntegerField()),
                ("input", models.BigIntegerField()),
                ("output", models.BigIntegerField()),
                ("cache_read", models.BigIntegerField()),
                ("cache_write", models.BigIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="usage",
                        to="agent_sessions.session",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(
                    ("pinned", True),
                    models.Q(("dsh_pinned", True), ("pinned", None)),
                    _connector="OR",
                ),
                fields=["updated_at"],
                name="session_pinned_updated_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(
                    ("file_signature", models.F("indexed_signature")), _negated=True
                ),
                fields=["updated_at"],
                name="session_stale_updated_idx",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                fields=("home", "dsh_id"), name="unique_session_home_dsh_id"
            ),
        ),
        migrations.AddConstraint(
            model_name="draft",
            constraint=models.UniqueConstraint(
                fields=("user", "session"), name="unique_draft_user_session"
            ),
        ),
        migrations.AddConstraint(
            model_name="displayedit",
            constraint=models.UniqueConstraint(
                fields=("user", "session", "item"), name="unique_display_edit_item"
            ),
        ),
        migrations.AddConstraint(
            model_name="quotereference",
            constraint=models.UniqueConstraint(
                fields=("quoted_dsh_id", "quoted_log_turn", "session", "item_id"),
                name="unique_quote_reference",
            ),
        ),
        migrations.AddIndex(
            model_name="share",
            index=models.Index(fields=["session", "user"], name="share_session_user_idx"),
        ),
    ]
