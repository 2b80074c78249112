"""Tests the migration that discards stored read errors, which hold English message ids."""

import importlib

from django.apps import apps

from sessions.models import Session

migration = importlib.import_module("sessions.migrations.0009_refresh_read_errors")


def test_only_sessions_with_read_error_are_refreshed(cli, create_log):
    valid_log = create_log().add_turn("U1", "A1")
    create_log("empty").path.write_bytes(b"")
    cli("index")
    invalid_sessions = Session.objects.filter(dsh_id="empty")
    expected_error = invalid_sessions.get().read_error
    invalid_sessions.update(read_error=["An obsolete message id.", {}])

    migration.clear_signatures(apps, schema_editor=None)

    session = Session.objects.get(dsh_id=valid_log.id)
    assert session.metadata_signature == session.indexed_signature == session.file_signature
    cli("index")
    assert invalid_sessions.get().read_error == expected_error
