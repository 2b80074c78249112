"""A damaged SQLite file is reported with its path and a remedy, and is never replaced."""

import contextlib
import os
import sqlite3

import pytest

from tests.support.server import TOKEN, wait_until

pytestmark = pytest.mark.skipif(bool(os.environ.get("TEST_DATABASE_URL")), reason="SQLite only")


def damage_table(path, table_name):
    """Overwrite the root page of `table_name`, and return the file's new content."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page_number, page_size = database.execute(query, [table_name]).fetchone()
    with path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(b"\xff" * page_size)
    return path.read_bytes()


def test_commands_name_the_file_and_leave_it_unchanged(server, create_log, tmp_path):
    """J4: covers truncation, a damaged header or table, a pending migration, and the remedy."""
    first_log = create_log().add_turn("Apples", "A1")
    server.run_command("index")
    second_log = create_log("session-0").add_turn("Oranges", "A1")
    server.run_command("index")
    path = server.data / "desk.sqlite3"
    valid_content = path.read_bytes()
    table_damage = damage_table(path, "agent_sessions_session")
    path.write_bytes(valid_content)
    with contextlib.closing(sqlite3.connect(path, autocommit=True)) as database:
        database.execute("DELETE FROM django_migrations WHERE app = 'agent_sessions'")
    unmigrated_damage = damage_table(path, "agent_sessions_draft")

    for content, command in [
        (valid_content[: len(valid_content) // 2], "--no-browser"),
        (b"", "list"),
        (b"not a database" + valid_content[14:], "dumpdata"),
        (table_damage, "list"),
        (unmigrated_damage, "list"),
    ]:
        path.write_bytes(content)
        result = server.run_command(command, check=False)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
        assert f"{path} is damaged" in result.stderr and "restore a backup" in result.stderr
        assert path.read_bytes() == content

    for file in server.data.glob("desk.sqlite3*"):
        file.move_into(tmp_path)
    for word, log in (("Apples", first_log), ("Oranges", second_log)):
        assert [hit["session"] for hit in server.run_json("search", word)] == [log.id]


def test_pages_name_the_file(server, create_log):
    """J4: the damage is met in a view, and in the middleware that reads the sign-in session."""
    log = create_log().add_turn("U1", "A1")
    server.run_command("index")
    path = server.data / "desk.sqlite3"
    for table_name in ("agent_sessions_draft", "django_session"):
        damage_table(path, table_name)
    server.start_process()
    headers = {"Accept": "text/html"}
    responses = [server.http.post(f"{log.url}draft/", data={"text": "x"}, headers=headers)]
    del server.http.headers["Authorization"]
    responses.append(server.http.get(f"/?token={TOKEN}", headers=headers))
    for response in responses:
        assert response.status_code == 503
        assert f"{path} is damaged" in response.text and "All sessions" in response.text
    wait_until(lambda: f"{path} is damaged" in server.log.read_text())
