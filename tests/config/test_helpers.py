import pytest
from django.db import connection, connections

from config.core.files import replace_atomically, write_atomically
from config.core.network import is_loopback_host
from config.core.text import strip_ansi_escapes
from config.database import start_database_thread


def test_atomic_write_creates_parents_and_replaces_content(tmp_path):
    path = tmp_path / "directory" / ("a" * 255)
    for content in (b"old", b"new"):
        write_atomically(path, content)
        assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_failed_atomic_write_keeps_old_content_and_deletes_temporary_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_only_localhost_and_loopback_addresses_are_loopback_hosts():
    assert all(map(is_loopback_host, ["localhost", "127.0.0.2", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback_host, [None, "", "localhost.example.com", "192.0.2.1"]))


def test_complete_and_truncated_ansi_escapes_are_stripped():
    assert strip_ansi_escapes("\x1b[1;31ma\x1b[2Kb[0m\x1b[3") == "ab[0m"


@pytest.mark.django_db(transaction=True)
def test_database_thread_closes_its_connection():
    thread_connections = []

    def open_connection(results):
        connection.ensure_connection()
        results.append(connections["default"])

    start_database_thread(open_connection, thread_connections).join()
    assert thread_connections[0].connection is None
