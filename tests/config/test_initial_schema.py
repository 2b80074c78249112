"""A new database is created from the models, and must equal one that ran every migration."""

import sqlite3
from contextlib import closing

from tests.support.server import Server

INDEXES_SQL = """
    SELECT list."unique", list.partial, (SELECT group_concat(name) FROM pragma_index_info(list.name))
    FROM pragma_index_list(?) AS list
"""


def describe_database(directory):
    with closing(sqlite3.connect(directory / "desk.sqlite3")) as database:

        def fetch_sorted(sql, *parameters):
            return sorted(database.execute(sql, parameters), key=repr)

        tables = {
            name: (
                fetch_sorted('SELECT name, type, "notnull", pk FROM pragma_table_info(?)', name),
                fetch_sorted('SELECT "table", "from" FROM pragma_foreign_key_list(?)', name),
                fetch_sorted(INDEXES_SQL, name),
                fetch_sorted(f"SELECT count(*) FROM {name}"),
            )
            for (name,) in fetch_sorted(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            )
        }
        return tables | {
            "migrations": fetch_sorted("SELECT app, name FROM django_migrations"),
            "triggers": fetch_sorted("SELECT sql FROM sqlite_master WHERE type = 'trigger'"),
        }


def test_initial_schema_equals_migrated_schema(tmp_path):
    env = {"DATABASE_URL": "", "DESK_PUBLIC_URL": "https://desk.test"}
    Server(tmp_path / "home", tmp_path / "created", **env).run_command("shell", "-c", "pass")
    Server(tmp_path / "home", tmp_path / "migrated", **env).run_command("migrate", "--skip-checks")

    assert describe_database(tmp_path / "created") == describe_database(tmp_path / "migrated")
