"""Data stored in each format must open in every later release. Never regenerate a fixture."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
lazy import psycopg

from tests.support import dsh_runtime
from tests.support.server import Server

DATA_DIRECTORY = Path(__file__).parents[1] / "data"

requires_postgresql = pytest.mark.skipif(
    not os.environ.get("TEST_DATABASE_URL"), reason="TEST_DATABASE_URL is not set"
)


def load_dump(server, database):
    database.executescript((server.data / "desk.sql").read_text(encoding="utf-8"))


def create_sqlite_database(server):
    server.env["DATABASE_URL"] = ""
    with closing(sqlite3.connect(server.data / "desk.sqlite3")) as database:
        load_dump(server, database)


def create_postgresql_database(server):
    """Apply only the release's migrations to the database of `server`, and copy the rows in."""
    with closing(sqlite3.connect(":memory:")) as source:
        load_dump(server, source)
        last_migrations = "SELECT app, max(name) FROM django_migrations GROUP BY app"
        for app_label, migration_name in source.execute(last_migrations):
            server.run_command("migrate", app_label, migration_name, "--skip-checks")
        table_names = [
            name
            for (name,) in source.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
            if name != "sqlite_sequence"
        ]
        with psycopg.connect(server.env["DATABASE_URL"]) as target:
            migrations = "SELECT app, name FROM django_migrations"
            assert set(target.execute(migrations)) == set(source.execute(migrations))
            target.execute("SET TIME ZONE 'UTC'")  # SQLite's timestamps have no offset
            target.execute(f"TRUNCATE {', '.join(table_names)}")
            for table_name in table_names:
                copy_table(source, target, table_name)


def copy_table(source, target, table_name):
    """Copy the rows of `table_name` from SQLite to PostgreSQL, and advance its id sequence."""
    rows = source.execute(f"SELECT * FROM {table_name}")
    columns = ", ".join(f'"{column[0]}"' for column in rows.description)
    with target.cursor().copy(f"COPY {table_name} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    if '"id"' in columns:
        sequence = f"pg_get_serial_sequence('{table_name}', 'id')"
        target.execute(f"SELECT setval({sequence}, max(id)) FROM {table_name}")


@pytest.fixture(
    params=[
        pytest.param(create_sqlite_database, id="sqlite"),
        pytest.param(create_postgresql_database, id="postgresql", marks=requires_postgresql),
    ]
)
def create_server(request, tmp_path):
    """A function that returns a server on a copy of the fixture `name`."""

    def create_from_fixture(name):
        server = Server(
            tmp_path / "home", shutil.copytree(DATA_DIRECTORY / name, tmp_path / "data")
        )
        request.param(server)
        return server

    return create_from_fixture


def test_release_0_1_data_opens_completely(create_server):
    with create_server("release-0.1") as server:
        url = "/h/2/s/sample-en/"
        page = server.http.get(url).text
        for text in (
            "Renamed",
            "Tax is 9%",
            "Reworded for me",
            "A draft ⟦cart.py:1-2⟧",
            "Quote · turn 1",
        ):
            assert text in page
        assert "<ins>Staged" in server.http.get(f"{url}edit/").text
        snapshot_id = page.split("snapshot/?id=")[1][:13]
        assert "RATE" in server.http.get(f"{url}snapshot/?id={snapshot_id}").text
        assert "http://127.0.0.1:9/v1" in server.http.get("/settings/models/").text
        assert "Stored. Leave empty" in server.http.get("/settings/cited/").text
        (fork_id,) = (hit["session"] for hit in server.run_json("search", "Forked wording"))

        server.run_command("undo", "sample-en")
        samples_home = server.data / "homes" / "1-samples"
        assert "Tax is 21%" in dsh_runtime.capture_context_texts(samples_home, "sample-en")[0]
        assert "Forked wording" in dsh_runtime.capture_context_texts(samples_home, fork_id)


def test_format_2_data_opens_completely(create_server):
    """It adds checkpoints, a rewind, a pin, a summary, plan mode, a rule, a prompt and a key."""
    with create_server("format-2") as server:
        samples_home = server.data / "homes" / "1-samples"
        (session_id,) = (path.name for path in samples_home.glob("sessions/*/session-*"))
        url = f"/h/2/s/{session_id}/"
        for path, text in (
            (url, "A draft, 草稿"),
            (url, "Never change the rate"),
            (url, 'data-context-state="summarized"'),
            (url, 'data-plan-mode="on"'),
            (f"{url}edit/", "<ins>Staged"),
            (f"{url}edit/?tool=history", "Rewind"),
            (f"{url}review/file/?turn=4&path=tax.py", "TAX"),
            ("/settings/rules/", "bash(pytest *)"),
            ("/settings/prompts/", "Review the last change"),
        ):
            assert text in server.http.get(path).text, path
        assert "no checkpoint" not in server.http.get(f"{url}review/?turn=4").text
        assert server.run_json("changes", session_id, "--turn", 4) == [
            {"path": "tax.py", "status": "added", "added_lines": 1, "removed_lines": 0}
        ]
        script = "print(CitedSettings.objects.get().token)"
        assert "fixture-token" in server.run_command("shell", "-c", script).stdout

        context = "\n".join(dsh_runtime.capture_context_texts(samples_home, session_id))
        assert "Mock summary" in context and "Never change the rate" in context
        assert "Add the tax module" in context and "Take a wrong turn" not in context
