"""The recorder and the store, driven without a runtime."""

import errno
import io
import os
import random
import shutil
import threading
import time

import pytest

from sessions.bulk_actions import deleting
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.checkpoints import baselines, changes, retention, scanning, states, store
from sessions.checkpoints.errors import MissingBlobError
from sessions.checkpoints.recording import DETACHING_COMMAND
from sessions.models import Checkpoint
from tests.support.checkpoints import RecordedSession, read_tree


@pytest.fixture
def create_session(cli, create_log, workspace):
    return lambda: RecordedSession(cli.user, create_log(), workspace)


@pytest.fixture
def recorded(create_session):
    return create_session()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_random_turns_record_exactly_the_agents_changes(recorded, workspace):
    """The oracle is a plain listing of the workspace around each call."""
    generator = random.Random(18)
    names = ["a.txt", "目录/说明.md", "nested/b.py", "link", "dir", "dir/c", "a b/ü.bin"]
    contents = [b"", b"a\r\nb\r\n", b"a\nb\n", b"\xef\xbb\xbfa\nb", b"\0\xff", "中".encode("gbk")]
    write_file(workspace / "nested/.git/HEAD", b"ref")

    def change_file(prefix=""):
        path = workspace / prefix / generator.choice(names)
        if path.parent.is_symlink() or path.parent.is_file():
            path.parent.unlink()
        action = generator.choice(["write", "write", "delete", "link", "chmod", "rename"])
        if action == "chmod" and path.is_file() and not path.is_symlink():
            return path.chmod(generator.choice([0o600, 0o644, 0o755]))
        if action == "rename" and path.is_file():
            return path.rename(workspace / prefix / "renamed")
        is_directory = path.is_dir() and not path.is_symlink()
        shutil.rmtree(path) if is_directory else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "link":
            path.symlink_to(generator.choice(["/etc", "../outside/", "missing"]))
        elif action != "delete":
            path.write_bytes(generator.choice(contents))
        return None

    for _ in range(int(os.environ.get("CHECKPOINT_ROUNDS", "25"))):
        change_file()  # by the user, between turns
        before = read_tree(workspace)
        with recorded.run_turn():
            for _ in range(generator.randrange(3)):
                with recorded.run_shell():
                    for _ in range(generator.randrange(4)):
                        change_file()
                change_file("user")  # by the user, between calls
        after = read_tree(workspace)
        expected = {
            path: (before.get(path), after.get(path))
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path) and not path.startswith("user/")
        }
        files = recorded.get_last_turn().files
        assert not any(change.is_uncertain for change in files)
        assert expected == {
            change.path: tuple(
                version and (version.mode, store.read_blob(version.blob_id))
                for version in (change.before, change.after)
            )
            for change in files
        }
    assert read_tree(workspace / "nested/.git").keys() == {"HEAD"}


def test_other_writers_are_excluded_or_flagged(create_session, workspace):
    first, second = create_session(), create_session()
    with first.run_turn(), second.run_turn():
        with first.run_shell():
            write_file(workspace / "first.txt", b"1\n")
            write_file(workspace / "both.txt", b"1\n")
            second.write_file("second.txt", b"2\n")
            second.write_file("both.txt", b"2\n")
            write_file(workspace / "both.txt", b"3\n")
            with second.run_shell():
                write_file(workspace / "shell.txt", b"2\n")
        first.write_file("edited.txt", b"agent\n")
        write_file(workspace / "edited.txt", b"agent\nuser\n")
        first.write_file("edited.txt", b"agent\nuser\nagent\n")
        with first.run_shell("make watch &"):
            pass
        write_file(workspace / "background.txt", b"?\n")
    assert {change.path: change.is_uncertain for change in first.get_last_turn().files} == {
        "background.txt": True,
        "both.txt": True,
        "edited.txt": True,
        "first.txt": False,
    }
    assert second.list_statuses().keys() == {"both.txt", "second.txt", "shell.txt"}


def test_ignore_rules_that_change_invent_no_changes(recorded, workspace):
    write_file(workspace / ".gitignore", b"build/\n*.log\n!keep.log\n")
    write_file(workspace / "build/old.o", b"old")
    write_file(workspace / "src/.gitignore", b"local.py\r\n")
    with recorded.run_turn(), recorded.run_shell():
        write_file(workspace / ".gitignore", b"cart.py\n*.log\n!keep.log\n")
        for name in ("a.log", "keep.log", "src/local.py", "local.py"):
            write_file(workspace / name, b"new")
    assert recorded.list_statuses() == {
        ".gitignore": "modified",
        "keep.log": "added",
        "local.py": "added",
    }


@pytest.mark.parametrize("tool", ["bash", "write"])
def test_file_that_a_turn_ignores_and_then_changes_is_recorded(recorded, workspace, tool):
    with recorded.run_turn():
        if tool == "write":
            recorded.write_file(".gitignore", b"src/\n")
        else:
            with recorded.run_shell():
                write_file(workspace / ".gitignore", b"src/\n")
        with recorded.run_shell():
            (workspace / "src/cart.py").unlink()
            write_file(workspace / "src/new.py", b"ignored")
    assert recorded.list_statuses() == {".gitignore": "added", "src/cart.py": "deleted"}


def test_ignored_file_under_a_new_name_is_flagged(recorded, workspace):
    write_file(workspace / ".gitignore", b".env\n")
    write_file(workspace / ".env", b"the only copy\n")
    os.utime(workspace / ".env", (0, 0))
    with recorded.run_turn(), recorded.run_shell():
        (workspace / ".env").rename(workspace / "env.txt")
        (workspace / "src/cart.py").rename(workspace / "basket.py")
        write_file(workspace / "new.txt", b"new\n")
    files = recorded.get_last_turn().files
    assert [change.path for change in files if change.is_uncertain] == ["env.txt"]


def test_detaching_commands_are_recognized():
    for command in ("a &", "a&\nb", "(a &)", "a >log 2>&1 & echo $!", "(sleep 1; a) & disown"):
        assert DETACHING_COMMAND.search(command), command
    for command in ("a && b", "a 2>&1", "a &> log", "a |& b", "& 'a.exe'", "b; & a", "curl a?b&c"):
        assert not DETACHING_COMMAND.search(command), command


def test_tracked_file_that_appears_ignored_is_not_reported_as_added(recorded, workspace):
    write_file(workspace / ".gitignore", b".env\n")
    write_file(workspace / ".env", b"old\n")
    with recorded.run_turn(), recorded.run_shell():
        recorded.write_file(".env", b"new\n")
    assert recorded.list_statuses() == {".env": "modified"}
    with recorded.run_turn(), recorded.run_shell():
        (workspace / ".env").unlink()
    assert recorded.list_statuses() == {".env": "deleted"}
    with recorded.run_turn(), recorded.run_shell():
        write_file(workspace / ".env", b"again\n")
    assert recorded.list_statuses() == {".env": "added"}


def test_private_and_outside_files_are_never_stored(cli, create_log, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_file(outside / "file", b"outside")
    (tmp_path / "link").symlink_to(outside)
    os.mkfifo(tmp_path / "pipe")
    recorded = RecordedSession(cli.user, create_log(cwd=tmp_path), tmp_path)
    with recorded.run_turn():
        with recorded.run_shell():
            for name in ("data/key", "home/.credentials.yaml", ".git/config", "link/new"):
                write_file(tmp_path / name, b"private " + name.encode())
        for name in ("data/key", ".git/config", "link/file"):
            recorded.write_file(name, b"private")
    assert recorded.list_statuses() == {}
    contents = [store.read_blob(blob_id) for blob_id in store.measure_blobs()]
    assert not any(content.startswith((b"private", b"outside")) for content in contents)
    for path in ("../a", "/a", "a//b", "./a", "a/.GIT/b", "link/file", "data/key", ""):
        assert not scanning.is_capturable(tmp_path, path), path


def test_write_within_one_timestamp_is_detected(recorded, workspace, monkeypatch):
    timestamp = time.time_ns() // 10**9 * 10**9  # as on FAT
    monkeypatch.setattr(time, "time_ns", lambda: timestamp + 10**9)
    monkeypatch.setattr(
        scanning, "_get_signature", lambda s: (s.st_mode, s.st_size, timestamp, timestamp, 0)
    )
    write_file(workspace / "a.txt", b"old")
    with recorded.run_turn(), recorded.run_shell():
        write_file(workspace / "a.txt", b"new")
    assert recorded.list_statuses() == {"a.txt": "modified"}


def test_large_or_locked_file_is_listed_without_its_content(cli, recorded, workspace, monkeypatch):
    cli.set_environment(desk_checkpoint_file_mb=1)
    for name in ("changed.bin", "unchanged.bin"):
        write_file(workspace / name, bytes(2**20 + 1))
    write_file(workspace / "locked.xlsx", b"cells")
    open_file = scanning._open_without_following

    def open_unless_locked(path, flags):
        if path.endswith(".xlsx"):
            raise PermissionError(errno.EACCES, "Sharing violation")
        return open_file(path, flags)

    with recorded.run_turn(), recorded.run_shell():
        monkeypatch.setattr(scanning, "_open_without_following", open_unless_locked)
        write_file(workspace / "changed.bin", bytes(2**20 + 2))
    (change,) = recorded.get_last_turn().files
    assert (change.path, change.status, change.is_restorable) == ("changed.bin", "modified", False)


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"desk_checkpoint_file_count": 1}, "over 1 files"),
        ({"desk_checkpoint_mb": 1}, "over 0.5 MB"),
        (None, "home directory"),
        ({}, "No space left"),
    ],
)
def test_turn_past_a_limit_runs_without_a_checkpoint(
    cli, recorded, workspace, monkeypatch, environment, reason
):
    def fail_to_write(*_arguments, **_options):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_file(workspace / "large.bin", bytes(2**20))
    if environment is None:
        monkeypatch.setenv("HOME", str(workspace))
    elif not environment:
        monkeypatch.setattr(states, "write_state", fail_to_write)
    cli.set_environment(**environment or {})
    with recorded.run_turn(), recorded.run_shell():
        assert reason in str(recorded.recorder.error)
        write_file(workspace / "a.txt", b"a")
    assert cli.run_json("changes", recorded.log.id, "--turn", 1) == []
    assert reason in cli.stderr
    assert "shell commands are unknown" in cli.stderr


def test_oldest_checkpoints_are_evicted_first(cli, recorded, workspace):
    cli.set_environment(desk_checkpoint_mb=1)
    with store.use_store():
        held_id = store.write_blob(b"of an unfinished rewind")
        retention.hold_blobs(recorded.load_session(), "journal", [held_id], is_evictable=False)
    for seed in range(8):
        with recorded.run_turn(), recorded.run_shell():
            write_file(workspace / "random.bin", random.Random(seed).randbytes(200_000))
        assert sum(store.measure_blobs().values()) == store.read_size() <= 2**20
    evictions = list(Checkpoint.objects.order_by("pk").values_list("is_evicted", flat=True))
    assert evictions == sorted(evictions, reverse=True) and 2 <= evictions.count(False) < 8
    assert store.read_blob(recorded.get_last_turn().files[0].before.blob_id)
    cli("changes", recorded.log.id, "--turn", 1)
    assert "evicted" in cli.stderr

    assert "use 0.0 of 1 MB" in cli("checkpoints", "--clear")
    assert set(store.measure_blobs()) == {held_id}


def test_garbage_collection_keeps_what_a_running_call_needs(cli, recorded, workspace):
    original_content = (workspace / "src/cart.py").read_bytes()
    with recorded.run_turn():
        with recorded.run_shell():
            (workspace / "src/cart.py").unlink()
            cli("checkpoints", "--clear")
        with store.use_store():
            results = []
            thread = threading.Thread(target=lambda: results.append(retention.collect_garbage(0)))
            thread.start()
            thread.join()
            assert results == [False]
    retention.collect_garbage()
    assert store.read_blob(recorded.get_last_turn().files[0].before.blob_id) == original_content


def test_deleting_a_session_keeps_only_what_a_fork_inherits(cli, recorded, workspace, monkeypatch):
    monkeypatch.setattr("send2trash.send2trash", shutil.rmtree)
    blob_ids = []
    for content in (b"first\n", b"second\n", b"third\n"):
        with recorded.run_turn():
            recorded.write_file("a.txt", content)
        blob_ids.append(store.compute_blob_id(content))
    fork_id = cli("fork", recorded.log.id, "--before-turn", 2)
    deleting.delete_session(cli.user, recorded.load_session())
    assert store.has_blob(blob_ids[0]) and not store.has_blob(blob_ids[1])
    assert [entry["path"] for entry in cli.run_json("changes", fork_id)] == ["a.txt"]
    deleting.delete_session(cli.user, discovery.get_visible_session(cli.user, fork_id))
    assert store.measure_blobs() == {}


def test_removing_a_secret_deletes_the_versions_that_contain_it(cli, recorded, workspace):
    secret = "sk-live-0123456789abcdef"
    write_file(workspace / "settings.ini", f"key={secret}\n".encode("utf-16"))
    with recorded.run_turn(f"The key is {secret}"):
        recorded.write_file("settings.ini", b"key=\n")
        recorded.write_file("other.txt", b"other\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.StringIO(secret))
        cli("redact", recorded.log.id)
    files = recorded.get_last_turn().files
    assert {change.path: change.is_restorable for change in files} == {
        "other.txt": True,
        "settings.ini": False,
    }
    assert {store.read_blob(id) for id in store.measure_blobs()} == {b"key=\n", b"other\n"}


def test_session_changes_are_net_and_omit_reverted_ones(cli, recorded, workspace):
    with recorded.run_turn():
        for name in ("temporary", "grown", "shared", "reverted"):
            recorded.write_file(name, b"1\n")
    write_file(workspace / "shared", b"1\nthe user's\n")
    with recorded.run_turn(), recorded.run_shell():
        (workspace / "temporary").unlink()
        write_file(workspace / "grown", b"one\n2\n")
        write_file(workspace / "shared", b"1\nthe user's\n2\n")
    session = recorded.load_session()
    change = changes.get_turn_changes(cli.user, session, open_log(session), 1).files[0]
    changes.mark_reverted(session, "edit", [(change.turn_key, change.workspace, "reverted")])
    assert cli.run_json("changes", recorded.log.id) == [
        {"path": name, "status": "added", "added_lines": 2, "removed_lines": 0}
        for name in ("grown", "shared")
    ]
    assert "reverted (reverted)" in cli("changes", recorded.log.id, "--turn", 1)


def test_corrupt_store_files_are_detected(recorded, workspace):
    with recorded.run_turn():
        recorded.write_file("a.txt", b"a\n")
    blob_id = store.compute_blob_id(b"a\n")
    for content in (b"garbage", b"\x78\x01\x4b", b""):
        store._get_blob_path(blob_id).write_bytes(content)
        with pytest.raises(MissingBlobError):
            store.read_blob(blob_id)
    states.get_stat_cache_path(workspace).write_bytes(b"garbage")
    with recorded.run_turn(), recorded.run_shell():
        (workspace / "a.txt").unlink()
    assert store.read_blob(recorded.get_last_turn().files[0].before.blob_id) == b"a\n"
    assert list(baselines.get_baseline_directory().iterdir()) == []
