"""`backup` and `restore`, between data directories and between the two kinds of database."""

import json
import sqlite3
import zipfile

import pytest
from django.apps import apps
from django.core import serializers
from filelock import FileLock

from citedproxy.models import CitedSettings
from sessions.checkpoints import baselines, store
from sessions.composer import uploads
from sessions.models import Endpoint, Session
from tests.support.checkpoints import RecordedSession
from tests.support.server import Server

KEY = "sk-backup-0123456789"
PRINT_KEYS = "print(Endpoint.objects.get().key, CitedSettings.objects.get().token)"


@pytest.fixture
def secret_key_file(cli, settings):
    path = settings.DATA_DIR / "secret-key"
    path.write_text(settings.SECRET_KEY)
    return path


def read_rows():
    return {
        model: list(model._base_manager.order_by("pk").values_list())
        for model in apps.get_models(include_auto_created=True)
    }


def test_restore_brings_back_every_row_key_and_checkpoint(
    cli, secret_key_file, home, tmp_path, create_log, workspace
):
    """On PostgreSQL, the archive is restored into SQLite and back."""
    recorded = RecordedSession(cli.user, create_log(), workspace)
    with recorded.run_turn("Walrus"):
        recorded.write_file("src/cart.py", b"new")
    cli("index")
    Endpoint.objects.create(name="local", url="http://127.0.0.1:9/v1", key=KEY, model_names=["m"])
    CitedSettings.objects.create(token=KEY)
    uploads.create_upload(cli.user, "排期.bin", bytes(range(256)))
    dump = serializers.serialize("json", [Endpoint.objects.get(), CitedSettings.objects.get()])
    assert KEY not in dump
    for entry in serializers.deserialize("json", dump):
        entry.save()
    assert Endpoint.objects.get().key == CitedSettings.objects.get().token == KEY
    rows = read_rows()

    archive = cli("backup", tmp_path / "first.zip")
    other = Server(home, tmp_path / "other", DATABASE_URL="")
    other.run_command("restore", archive)
    assert KEY.encode() not in (other.data / "desk.sqlite3").read_bytes()
    assert (other.data / "secret-key").read_text() == secret_key_file.read_text()
    second_archive = other.run_command("backup", tmp_path).stdout.strip()
    Session.objects.all().delete()
    assert store.measure_blobs() == {}
    cli("restore", "--replace", second_archive)

    assert str(next(secret_key_file.parent.glob("replaced/*.zip"))) in cli.stderr
    assert read_rows() == rows
    assert store.read_blob(recorded.get_last_turn().files[0].before.blob_id).startswith(b"RATE")
    assert Endpoint.objects.create(name="second").pk > rows[Endpoint][0][0]
    assert cli.run_json("search", "walrus")


def test_backup_during_a_tool_call_omits_its_baseline(cli, tmp_path, create_log, workspace):
    recorded = RecordedSession(cli.user, create_log(), workspace)
    with recorded.run_turn(), recorded.run_shell():
        baseline_names = tuple(f"baselines/{path.name}" for path in baselines.list_baseline_paths())
        archive_path = cli("backup", tmp_path)
    with zipfile.ZipFile(archive_path) as archive:
        assert baseline_names
        assert not any(name.endswith(baseline_names) for name in archive.namelist())


def test_refused_backup_or_restore_changes_nothing(cli, secret_key_file, tmp_path):
    archive, newer_archive, damaged_archive = (tmp_path / f"{name}.zip" for name in "abc")
    user, secret_key = cli.user, secret_key_file.read_bytes()
    cli("backup", archive)
    assert "intact" in cli("restore", "--check", archive)
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(newer_archive, "w") as target:
        manifest = json.loads(source.read("manifest.json")) | {"migrations": [["quotes", "9999"]]}
        for name in source.namelist():
            target.writestr(
                name, json.dumps(manifest) if name == "manifest.json" else source.read(name)
            )
    damaged_archive.write_bytes(newer_archive.read_bytes().replace(secret_key, secret_key[::-1]))
    for arguments, expected_text in (
        (("backup", archive), "already exists"),
        (("restore", archive), "Add --replace"),
        (("restore", "--replace", damaged_archive), "is damaged"),
        (("restore", "--replace", newer_archive), "newer DSH Desk"),
    ):
        with pytest.raises(SystemExit, match=expected_text):
            cli(*arguments)
    server_lock = FileLock(secret_key_file.with_name("server.lock"))
    with server_lock, pytest.raises(SystemExit, match="Stop it first"):
        cli("restore", "--replace", archive)
    assert cli.user == user and secret_key_file.read_bytes() == secret_key
    assert not secret_key_file.with_name("replaced").exists()


def test_plain_text_keys_are_encrypted_by_the_migration(home, tmp_path):
    server = Server(home, tmp_path / "data", DATABASE_URL="")
    server.run_command("migrate", "agent_sessions", "0014", "--skip-checks")
    server.run_command("migrate", "citedproxy", "0001", "--skip-checks")
    database = sqlite3.connect(server.data / "desk.sqlite3", autocommit=True)
    database.execute("PRAGMA secure_delete=OFF")
    database.execute(
        "INSERT INTO agent_sessions_endpoint (name, url, key, model_names, image_model_names,"
        " context_window) VALUES ('local', '', ?, '[]', '[]', 1)",
        [KEY],
    )
    database.execute("INSERT INTO citedproxy_citedsettings VALUES (1, 1, '', ?, 1, '')", [KEY])
    database.close()
    assert server.run_command("shell", "-v0", "-c", PRINT_KEYS).stdout.count(KEY) == 2
    assert all(KEY.encode() not in path.read_bytes() for path in server.data.glob("desk.sqlite3*"))
