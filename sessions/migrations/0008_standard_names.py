from django.db import migrations, models

RENAMED_FIELDS = [
    ("displayedit", "over", "source_checksum"),
    ("session", "missing", "is_missing"),
    ("session", "first_item", "first_item_id"),
    ("session", "inherits", "has_inherited_events"),
    ("session", "forked_after", "last_inherited_item_id"),
    ("session", "turns", "turn_count"),
    ("session", "failed", "has_failed"),
    ("session", "problem", "read_error"),
    ("session", "stamp", "file_signature"),
    ("session", "described_stamp", "metadata_signature"),
    ("session", "indexed_stamp", "indexed_signature"),
    ("session", "indexed_end", "indexed_end_offset"),
    ("share", "may_edit", "can_edit"),
    ("usage", "at", "period_start"),
    ("usage", "peak", "is_peak"),
]
# (model, old name, new name, fields). Django has no operation that renames a constraint.
RENAMED_CONSTRAINTS = [
    ("session", "one_row_for_a_log", "unique_session_home_dsh_id", ("home", "dsh_id")),
    ("draft", "one_draft", "unique_draft_user_session", ("user", "session")),
    ("displayedit", "one_display_edit", "unique_display_edit_item", ("user", "session", "item")),
]


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0007_submission_receipt")]

    operations = [
        # RenameField does not update the condition of a partial index, so recreate this one.
        migrations.RemoveIndex("session", "unindexed_first"),
        *(migrations.RenameField(*names) for names in RENAMED_FIELDS),
        migrations.AddIndex(
            "session",
            models.Index(
                condition=~models.Q(file_signature=models.F("indexed_signature")),
                fields=["updated_at"],
                name="session_stale_updated_idx",
            ),
        ),
        migrations.RenameIndex("session", "session_pinned_updated_idx", old_name="pinned_first"),
        migrations.RenameIndex("share", "share_session_user_idx", old_name="who_sees_a_session"),
        *(
            operation
            for model_name, old_name, new_name, fields in RENAMED_CONSTRAINTS
            for operation in (
                migrations.RemoveConstraint(model_name, old_name),
                migrations.AddConstraint(
                    model_name, models.UniqueConstraint(fields=fields, name=new_name)
                ),
            )
        ),
    ]
