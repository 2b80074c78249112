"""The composer's notice on page load matches the result of the `edit` and `send` commands."""

import os
import shutil
from contextlib import contextmanager

import pytest

from config.core.errors import DeskError
from config.environment import Environment
from sessions.agent.run_manager import run_manager
from sessions.log import layout
from sessions.models import Home
from tests.support import dsh_runtime
from tests.support.logs import LogFile
from tests.support.writability import get_command_error, get_composer_warning, run_writes

UPLOAD_MARKER = "session-log-deepseek/delivery-accepted"
NEWER_DSH_ERROR = "A newer DSH wrote this log"
INVALID_LOG_ERROR = "runtime cannot load this log"


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def build_catalog_entry(**fields):
    entry = {"version": 1, "childId": "child", "childCreatedAt": 1, "mode": "continuable"}
    return entry | {"label": "Audit"} | fields


def build_upload_marker(session_id):
    return {"sessionId": session_id, "throughSeq": 1, "sessionFormatVersion": 4}


def write_cases(create_log, home):
    """Return logs, each with a part of the expected notice, or "" if it can be written in place."""

    def write_log(*events, **header):
        log = create_log(**header).add_turn("U1", "A1")
        for event_type, data in events:
            log.write_event(event_type, data)
        return log

    inherited_marker = (UPLOAD_MARKER, build_upload_marker("parent"))
    seed_end = ("session/end-seed", {"inherited": True})
    catalog_entry = ("subagent/catalog", build_catalog_entry())
    splice = {"target": "next-turn", "start": 5, "inserted": []}
    torn_log, misplaced_log, duplicated_log = write_log(), write_log(), write_log()
    torn_log.path.write_bytes(torn_log.path.read_bytes() + b"\x28\xb5\x2f\xfd\x04")
    other_workspace = home / "sessions" / "--other--"
    shutil.copytree(duplicated_log.path.parent, other_workspace / duplicated_log.id)
    misplaced_log.path.parent.move_into(other_workspace)
    return {
        "plain": (write_log(), ""),
        "torn": (torn_log, ""),
        "open turn": (write_log(("turn/start", {"turn": 2})), ""),
        "ignorable event": (write_log().write_event("plugin:x/y", {}, ignorable=True), ""),
        "foreign permission": (write_log(("permission/preset", {"preset": "auto"})), ""),
        "catalog": (write_log(catalog_entry), ""),
        "fork with a parent": (
            write_log(inherited_marker, seed_end, isSeeded=True, parentSession="parent"),
            "",
        ),
        "catalog version 3": (
            write_log(("subagent/catalog", build_catalog_entry(version=3, name="audit"))),
            NEWER_DSH_ERROR,
        ),
        "fork with no parent": (
            write_log(inherited_marker, seed_end, isSeeded=True),
            NEWER_DSH_ERROR,
        ),
        "side conversation": (write_log(origin="side"), NEWER_DSH_ERROR),
        "team mode": (write_log(("team/mode", {"active": True})), NEWER_DSH_ERROR),
        "unknown event": (write_log(("plugin:x/y", {})), "or a plugin"),
        "marker of another session": (write_log(inherited_marker), INVALID_LOG_ERROR),
        "duplicate child": (write_log(catalog_entry, catalog_entry), INVALID_LOG_ERROR),
        "skipped turn": (write_log(("turn/start", {"turn": 7})), INVALID_LOG_ERROR),
        "unseeded with a seed": (write_log(seed_end), INVALID_LOG_ERROR),
        "invalid splice": (write_log(("agent/inbox/spliced", splice)), "inbox splice"),
        "misplaced": (misplaced_log, INVALID_LOG_ERROR),
        "duplicate id": (duplicated_log, "duplicate"),
        "subagent": (write_log(origin="subagent", parentSession="p"), "subagent"),
    }


def test_notice_matches_edit_and_send_errors(
    cli, owner_client, home, create_log, mock_model, settings, subtests
):
    """The page shows the error before a write is attempted, and the log can be forked."""
    for name, (log, expected) in write_cases(create_log, home).items():
        with subtests.test(name):
            files = read_files(home)
            notice = get_composer_warning(owner_client, log.url)
            assert read_files(home) == files
            assert expected in notice if expected else not notice
            if not expected:
                assert run_writes(cli, log.id) == ("", "")
                assert (
                    dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"])[
                        0
                    ]
                    == "U1 edited"
                )
                continue
            assert ("newer DSH" in notice) == (expected in (NEWER_DSH_ERROR, "or a plugin"))
            # Without the page's cached result, the commands must find the same cause.
            shutil.rmtree(settings.CACHE_DIR / "validation", ignore_errors=True)
            context = cli.get_context_texts(log.id)
            assert all(notice in error for error in run_writes(cli, log.id))
            assert cli.get_context_texts(log.id) == context
            cli("send", log.id, "U2", "--fork")
            assert dsh_runtime.extract_request_texts(
                mock_model.get_requests("chat")[-1]["body"]
            ) == ["U1", "A1", "U2"]
            if (
                expected == NEWER_DSH_ERROR
            ):  # the fold names no cause that the validator would not refuse
                runtime_pool = run_manager.get_runtime_pool(home)
                with (
                    runtime_pool.lease_runtime() as runtime,
                    pytest.raises(DeskError, match=INVALID_LOG_ERROR),
                ):
                    runtime.bridge.check_log(log.id)


def test_validation_result_is_cached_until_log_changes(cli, owner_client, create_log, monkeypatch):
    """A page starts no runtime, and a log is validated once."""
    valid_log, invalid_log = create_log().add_turn("U1", "A1"), create_log().add_turn("U1", "A1")
    invalid_log.write_event("turn/start", {"turn": 7})

    @contextmanager
    def forbid_runtime():
        with monkeypatch.context() as patch:
            patch.setattr(
                "sessions.agent.runtime_pool.RuntimePool.acquire_runtime",
                lambda *_, **__: pytest.fail("start"),
            )
            yield

    with forbid_runtime():
        assert INVALID_LOG_ERROR not in owner_client.get(invalid_log.url).text
    notices = [get_composer_warning(owner_client, log.url) for log in (valid_log, invalid_log)]
    with forbid_runtime():
        assert [
            get_composer_warning(owner_client, log.url) for log in (valid_log, invalid_log)
        ] == notices
        assert INVALID_LOG_ERROR in owner_client.get(invalid_log.url).text
    valid_log.write_event("turn/start", {"turn": 7})
    assert INVALID_LOG_ERROR in get_composer_warning(owner_client, valid_log.url)


def test_mixed_encodings_are_reported_until_removed(cli, owner_client, create_log):
    """An error of the whole home is also shown on page load, and is not cached with the log."""
    log, plain_log = create_log().add_turn("U1", "A1"), create_log(plain=True).add_turn("U1", "A1")
    notice = get_composer_warning(owner_client, log.url)
    assert "both compressed and uncompressed" in notice
    assert all(notice in error for error in run_writes(cli, log.id))
    shutil.rmtree(plain_log.path.parent)
    assert get_composer_warning(owner_client, log.url) == ""
    assert run_writes(cli, log.id) == ("", "")


def test_read_only_log_is_reported(cli, owner_client, create_log, monkeypatch):
    log = create_log().add_turn("U1", "A1")
    # The root user may write to any file, so a file mode would not do.
    monkeypatch.setattr(os, "access", lambda path, _mode, **_: path != log.path)
    notice = get_composer_warning(owner_client, log.url)
    assert "is read-only" in notice
    assert all(notice in error for error in run_writes(cli, log.id))


@pytest.mark.parametrize("root", ["sessions", ""])
def test_sqlite_home_is_never_written(
    cli, owner_client, home, create_log, workspace, mock_model, root
):
    """Edits and sends are refused, and forks and new sessions go to Desk's own home."""
    log = create_log().add_turn("U1", "A1")
    (home / root / ".segments").mkdir()
    (home / root / ".segments" / "sessions.sqlite").touch()
    files = read_files(home)
    notice = get_composer_warning(owner_client, log.url)
    assert "may be stale" in notice
    assert all(notice in error for error in run_writes(cli, log.id))
    cli("show", log.id)
    assert "may be stale" in cli.stderr
    new_url = owner_client.post("/new/", {"cwd": str(workspace)}).url
    assert "DSH does not list it" in owner_client.get(new_url).text
    if root:
        fork_id = cli("fork", log.id)
        assert run_writes(cli, fork_id) == ("", "")
        assert dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"]) == [
            "U1 edited",
            "A1",
            "U2",
        ]
    assert read_files(home) == files


def test_dsh_lock_is_reported_until_released(
    cli, owner_client, home, create_log, mock_model, tmp_path
):
    """If DSH_HOME is a symlink, the runtime gets that spelling, and DSH's lock is found."""
    log = create_log().add_turn("U1", "A1")
    link = tmp_path / "link"
    link.symlink_to(home, target_is_directory=True)
    cli.settings.DSH_HOME = Environment(dsh_home=str(link)).dsh_home
    with dsh_runtime.create_runtime(link, tmp_path / "dsh", mock_model) as dsh:
        dsh.resume_session(log.id).run("From DSH")
        errors = run_writes(cli, log.id)
        patches = list(cli.settings.DATA_DIR.glob("runtimes/*/patch.yml"))
        assert patches
        assert all(str(link / "sessions") in patch.read_text() for patch in patches)
        notice = get_composer_warning(owner_client, log.url)
        assert "in use by DSH" in notice
        assert all(notice in error for error in errors)
    assert get_composer_warning(owner_client, log.url) == ""
    assert "notice" not in owner_client.get(f"{log.url}writability/?error_digest=previous").text
    assert run_writes(cli, log.id) == ("", "")
    assert layout.find_log(home, log.id) == log.path


def test_fork_uses_changed_workspace_root(cli, home, workspace, mock_model, tmp_path):
    """A fork works in the worktree that the session had entered at the fork point."""
    worktree = tmp_path / "worktree"
    worktree.mkdir()
    (worktree / "note.txt").write_text("in the worktree")
    log = LogFile(home, workspace).add_turn("U1", "A1").add_turn("U2", "A2")
    log.write_event("workspace-root/change", {"cwd": str(worktree)}).add_turn("U3", "A3")
    mock_model.enqueue_replies(
        {"tool_calls": [{"name": "read", "arguments": {"file_path": "note.txt"}}]}, "Done"
    )
    cli("send", log.id, "Read it", "--fork")
    assert (
        "in the worktree"
        in dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"])[-1]
    )
    assert NEWER_DSH_ERROR in get_command_error(cli, "send", log.id, "In place")


def test_page_of_managed_home_starts_no_runtime(cli, owner_client, workspace, monkeypatch):
    """Each team member has a managed home, and each would need a separate runtime."""
    home = Home.objects.get_or_create_managed(cli.user, Home.Kind.PERSONAL)
    LogFile(home.directory, workspace, "fork").add_turn("U1", "A1")
    cli("index")
    monkeypatch.setattr(
        "sessions.agent.runtime_pool.RuntimePool.acquire_runtime",
        lambda *_, **__: pytest.fail("start"),
    )
    assert get_composer_warning(owner_client, home.sessions.get().get_absolute_url()) == ""
