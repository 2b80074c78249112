import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.server import Server

RELEASE_DATA = Path(__file__).parents[1] / "data" / "release-0.1"
INSERT_MESSAGE = """
    INSERT INTO agent_sessions_outgoing (nonce, message, language, user_id, session_id, sent_to_id)
    SELECT :nonce, :message, 'en', 1, id, iif(:is_sent, id, NULL)
    FROM agent_sessions_session WHERE dsh_id = 'sample-en'
"""


def test_migration_queues_only_unsent_messages(tmp_path):
    data_directory = shutil.copytree(RELEASE_DATA, tmp_path / "data")
    with closing(sqlite3.connect(data_directory / "desk.sqlite3")) as database, database:
        database.executescript((data_directory / "desk.sql").read_text(encoding="utf-8"))
        rows = [
            {"nonce": "sent", "message": "", "is_sent": True},
            {"nonce": "unsent", "message": '{"text": "Still waiting"}', "is_sent": False},
        ]
        database.executemany(INSERT_MESSAGE, rows)
    with Server(tmp_path / "home", data_directory, DATABASE_URL="") as server:
        page = server.http.get("/h/2/s/sample-en/").text
    assert page.count("data-queued") == 1 and "Still waiting" in page
