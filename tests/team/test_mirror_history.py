"""A push never loses mirror history, and a removal erases the session from the database files."""

import json
import shutil
from pathlib import Path

import pytest
from django.db import connection

from sessions.log.frames import read_frames
from sessions.models import Session
from tests.support.logs import LogFile
from tests.support.push_clients import ProtocolClient

RECORDED = Path(__file__).parents[1] / "data" / "recorded"


def read_rows(path):
    return [json.loads(row) for frame in read_frames(path) for row in frame.rows]


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.mark.parametrize("kind", ["older", "diverged", "migrated", "damaged", "unedited", "title"])
def test_log_with_missing_history_does_not_replace_the_mirror(
    push_client, team, cli, create_log, kind
):
    """The push fails with the cause, and the other sessions are still sent."""
    log = create_log("one", plain=True).add_turn("First", "A1")
    older_bytes = log.path.read_bytes()
    if kind == "unedited":
        cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--delete")
    elif kind == "title":
        log.write_title("Newer title")
    else:
        log.add_turn("Second", "A2")
    push_client.push_sessions(log.id)
    mirror_bytes = log.path.read_bytes()

    log.path.write_bytes(older_bytes)
    if kind in ("diverged", "unedited"):
        LogFile.open_existing(log.path).add_turn("Other second", "B2").add_turn("Third", "B3")
    elif kind == "migrated":
        log.path = log.path.rename(log.path.with_name("session.v5.jsonl"))
    elif kind == "damaged":
        log.path.write_bytes(older_bytes + b"junk" + mirror_bytes[len(older_bytes) :])
    other_log = create_log(plain=True).add_turn("Unrelated", "Yes.")
    with pytest.raises(SystemExit, match=r"not pushed: 1\..*newer turns"):
        push_client.push_sessions(log.id, other_log.id)
    assert push_client.is_mirrored(other_log)

    if kind != "damaged":  # a release 0.1 client makes no check of its own
        response = ProtocolClient(team.editor).push_log(log.path.read_bytes(), name=log.path.name)
        assert response.status_code == 409
    assert push_client.get_mirror(log).log_file.read_bytes() == mirror_bytes


def test_a_log_that_the_runtime_repaired_is_pushed(push_client, team, cli, create_log, workspace):
    team.owner.agent_directories = str(workspace)
    team.owner.save()
    log = create_log().add_turn("First", "A1").write_event("turn/start", {"turn": 2})
    push_client.push_sessions(log.id)
    for path in (
        log.path,
        push_client.get_mirror(log).log_file,
    ):  # append an incomplete frame to both
        path.write_bytes(path.read_bytes() + path.read_bytes()[:12])
    assert cli("send", log.id, "Second") == "echo: Second"
    push_client.push_sessions(log.id)
    assert push_client.is_mirrored(log)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_migrated_log_is_pushed(push_client, create_log, has_ids):
    """A migration renumbers events, drops chunks, and adds ids and system messages."""
    header, *events = read_rows(RECORDED / "format-0" / "session.jsonl.zstd")
    log = create_log(header["id"], plain=True)
    messages = [
        event["data"].get("message", event["data"]) for event in events if "surfaceOp" in event
    ]
    for message in () if has_ids else messages:
        del message["id"]
    new_path, log.path = log.path, log.path.rename(log.path.with_name("session.jsonl"))
    write_rows(log.path, [header, *events])
    push_client.push_sessions(log.id, "--allow-secrets")

    for index, message in enumerate(messages):
        message.setdefault("id", f"legacy-message:{log.id}:{index}")
    events = [
        event | {"seq": seq}
        for seq, event in enumerate(event for event in events if "chunk" not in event["type"])
    ]
    log.path = new_path
    write_rows(log.path, [header | {"version": 4}, *events])
    push_client.push_sessions(log.id, "--allow-secrets")
    assert push_client.is_mirrored(log)


def test_a_rename_is_pushed_once(push_client, team, create_log):
    """J11: a server-side rename lasts until the client pushes a different name."""
    log = create_log().add_turn("First", "A1")
    push_client.push_sessions(log.id)

    def rename_and_push(name):
        team.create_client("owner").post(f"{log.url}organise/", {"name": name})
        push_client.push_sessions(log.add_turn("More", "Yes.").id if name == "" else log.id)
        return push_client.get_mirror(log).name

    assert [rename_and_push("One"), rename_and_push("第二")] == ["One", "第二"]
    team.create_client("editor").post(
        push_client.get_mirror(log).get_url("organise"), {"name": "Server's"}
    )
    assert [rename_and_push(name) for name in ("第二", "", "Three")] == [*["Server's"] * 2, "Three"]


def read_database_files():
    if connection.vendor == "sqlite":
        path = Path(connection.settings_dict["NAME"])
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    with connection.cursor() as cursor:
        cursor.execute("CHECKPOINT")
        cursor.execute(
            "SELECT pg_read_binary_file(pg_relation_filepath(%s))", [Session._meta.db_table]
        )
        return bytes(cursor.fetchone()[0])


def test_a_removed_session_is_not_in_the_database_files(push_client, team, create_log):
    log, other_log = (
        create_log().add_turn("Zq7Xw9Kv3Jm5", "A1"),
        create_log().add_turn("Other", "A1"),
    )
    push_client.push_sessions(log.id, other_log.id, "--allow-secrets")
    shutil.rmtree(log.path.parent)
    Session.objects.filter(dsh_id=log.id, home__owner=team.owner).delete()
    team.update_index()
    assert b"Zq7Xw9Kv3Jm5" in read_database_files()
    team.create_client("editor").post(push_client.get_mirror(log).get_url("remove"))
    assert b"Zq7Xw9Kv3Jm5" not in read_database_files()
