"""`push` and `pull` against a live server. The client and the server share one process."""

import base64
import hashlib
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest
import zstandard
from pydantic import SecretStr

from config import limits
from config.accounts.models import Token
from quotes import snapshot_message, tokens
from quotes.models import Snapshot
from sessions.catalog.logs import open_log
from sessions.composer.chips import DraftMessage
from sessions.composer.uploads import create_upload
from sessions.delivery import sending
from sessions.log import layout
from sessions.log.fold import fold_log
from sessions.models import Home, Session
from sessions.search import index
from sessions.sharing import mirror, pull, push, remote, uploads
from tests.support import dsh_runtime
from tests.support.images import PNG
from tests.support.logs import LogFile, build_step, build_text_blocks
from tests.support.push_clients import ProtocolClient, compute_sha256

KEY = "sk-" + "0123456789abcdef" * 2


def store_image(home):
    path = layout.get_image_path(home, compute_sha256(PNG))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(PNG)
    metadata = {"mediaType": "image/png", "width": 1, "height": 1, "bytes": len(PNG)}
    return {
        "type": "image",
        "attachment": {"attachmentId": f"sha256:{compute_sha256(PNG)}", **metadata},
    }


def store_text_file(home, content):
    digest = compute_sha256(content)
    path = home / "attachments" / "v1" / "files" / digest[:2] / digest / "notes.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    metadata = {"name": "notes.txt", "bytes": len(content)}
    return {"type": "file", "attachment": {"attachmentId": f"sha256:{digest}", **metadata}}


def build_snapshot_context(token):
    parsed_tokens = tokens.find_tokens(tokens.format_token(token, "app.py:1"))
    message = snapshot_message.format_snapshot_message(
        parsed_tokens, {token: snapshot_message.CodeSnippet("app.py:1", "x = 1")}, "en"
    )
    return [(message, {"kind": snapshot_message.SOURCE_KIND})]


@pytest.fixture
def part_sizes(monkeypatch):
    """The size of each uploaded part. Set `fail_at` to the index of a part to make it fail."""

    class PartSizes(list):
        fail_at = None

    sizes, add_part = PartSizes(), uploads.append_part

    def record_part(home, digest, offset, part):
        if part and len(sizes) == sizes.fail_at:
            raise uploads.ConflictError("cut off")
        sizes.extend([len(part)] * bool(part))
        return add_part(home, digest, offset, part)

    monkeypatch.setattr(uploads, "append_part", record_part)
    return sizes


def test_push_retries_after_a_rate_limit(push_client, create_log, monkeypatch):
    delays, original_send = [], httpx.Client.send

    def send_with_rate_limit(client, request, **options):
        if request.method == "PUT" and not delays:
            return httpx.Response(429, headers={"Retry-After": "7"})
        return original_send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", send_with_rate_limit)
    monkeypatch.setattr(remote, "time", SimpleNamespace(sleep=delays.append))
    push_client.push_sessions((log := create_log().add_turn("Hello", "Hi.")).id)
    assert delays == [7] and push_client.is_mirrored(log)


@pytest.mark.parametrize("plain", [False, True])
def test_only_new_complete_frames_are_uploaded(push_client, create_log, part_sizes, plain):
    log = create_log("会话/../1", plain=plain).add_turn("Hello", "Hi.")
    assert (
        push_client.push_sessions(log.id).split()[0]
        == push_client.url + push_client.get_mirror(log).get_absolute_url()
    )
    assert "up to date" in push_client.push_sessions(log.id)
    initial_size = log.path.stat().st_size
    complete_bytes = log.add_turn("More", "Yes.").path.read_bytes()
    log.path.write_bytes(
        complete_bytes + log.write_title("Torn").path.read_bytes()[len(complete_bytes) : -3]
    )
    push_client.push_sessions(log.id)
    assert part_sizes == [initial_size, len(complete_bytes) - initial_size]
    assert push_client.get_mirror(log).log_file.read_bytes() == complete_bytes
    assert push_client.get_mirror(log).turn_count == 2


def test_large_log_is_uploaded_in_parts_and_resumes(
    push_client, create_log, part_sizes, monkeypatch
):
    monkeypatch.setattr(push, "PART_BYTES", 100)  # smaller than one frame
    log = create_log().add_turn("Hello", "Hi.")
    part_sizes.fail_at = 3
    with pytest.raises(SystemExit, match="cut off"):
        push_client.push_sessions(log.id)
    assert not push_client.home.sessions.exists()
    part_sizes.fail_at = None
    push_client.push_sessions(log.id)
    assert push_client.is_mirrored(log) and sum(part_sizes) == log.path.stat().st_size


def test_rewritten_migrated_or_truncated_log_is_uploaded_again(push_client, team, create_log):
    log = create_log("same", plain=True).add_turn("Herons", "Hi.")
    for _ in range(5):
        log.add_turn("Padding", "More padding.")
    push_client.push_sessions(log.id)
    team.update_index()
    log.path.write_bytes(log.path.read_bytes().replace(b"Herons", b"Egrets"))
    push_client.push_sessions(log.id)
    team.update_index()
    assert push_client.is_mirrored(log) and push_client.get_mirror(log).first_prompt == "Egrets"
    assert "data-hit" in team.create_client("editor").get("/search/?q=egrets").text
    assert "data-hit" not in team.create_client("editor").get("/search/?q=herons").text

    with push_client.get_mirror(log).log_file.open("ab") as path:
        path.write(log.add_turn("Last", "Yes.").path.read_bytes()[path.tell() :][:10])
    push_client.push_sessions(log.id)
    assert push_client.is_mirrored(log)

    log.path = log.path.rename(log.path.with_name("session.v3.jsonl"))
    push_client.push_sessions(log.id)
    assert (
        push_client.is_mirrored(log) and push_client.get_mirror(log).log_file.name == log.path.name
    )


def test_push_without_ids_selects_sessions_of_the_working_directory(
    push_client, create_log, workspace, tmp_path, monkeypatch
):
    current_log, other_log = (
        create_log().add_turn("Here", "Yes."),
        create_log(cwd=tmp_path).add_turn("There", "Yes."),
    )
    child = create_log(cwd=tmp_path, parentSession=current_log.id, origin="subagent").add_turn(
        "Task", "Done."
    )
    monkeypatch.chdir(workspace / "src")
    with pytest.raises(SystemExit, match="No session ran in this directory"):
        push_client.push_sessions()
    monkeypatch.chdir(workspace)
    push_client.push_sessions()
    assert set(push_client.home.sessions.all()) == {
        push_client.get_mirror(current_log),
        push_client.get_mirror(child),
    }
    push_client.push_sessions("--all")
    assert push_client.is_mirrored(other_log)


@pytest.mark.parametrize("location", ["deleted", "metadata", "arguments", "attachment"])
def test_likely_secret_blocks_only_its_own_session(
    push_client, cli, home, create_log, part_sizes, location
):
    log, clean_log = (
        create_log().add_turn("Hello", "Hi."),
        create_log().add_turn("Nothing here", "Good."),
    )
    if location == "deleted":
        log.add_turn(f"Use\n{KEY}", "Fine.")
        cli("edit", log.id, cli.find_item_id(log.id, KEY), "--delete")
    elif location == "attachment":
        log.add_turn(
            [*build_text_blocks("Read"), store_text_file(home, f"KEY={KEY}".encode())], "Fine."
        )
    else:
        call = (
            ("edit", {}, "ok", {"old": KEY})
            if location == "metadata"
            else ("w", {"c": f"\n{KEY}"}, "ok")
        )
        log.add_turn("Write", build_step(calls=[call]), "Done.")
    with pytest.raises(SystemExit, match=r"not pushed: 1\. Held back"):
        push_client.push_sessions(log.id, clean_log.id)
    assert part_sizes == [clean_log.path.stat().st_size]

    push_client.push_sessions(log.id, "--allow-secrets")
    assert "sk-0" in cli.stderr and KEY not in cli.stderr
    assert push_client.is_mirrored(log)


def test_terminal_prompts_once_for_each_secret(push_client, create_log, monkeypatch):
    class FakeTerminal(io.StringIO):
        isatty = staticmethod(lambda: True)

    monkeypatch.setattr("sys.stdin", FakeTerminal("\ny\n"))
    log = create_log().add_turn(f"Use {KEY}", "Fine.")
    with pytest.raises(SystemExit, match="Held back"):
        push_client.push_sessions(log.id)
    push_client.push_sessions(log.id)
    push_client.push_sessions(log.add_turn(f"Again {KEY}", "Fine.").id)
    assert push_client.is_mirrored(log)


def test_watch_pushes_changes_until_the_mirror_is_removed(
    push_client, team, create_log, monkeypatch
):
    log = create_log().add_turn("Hello", "Hi.")

    def run_between_polls():
        yield log.add_turn("More", "Yes.")
        assert push_client.is_mirrored(log)
        team.create_client("editor").post(push_client.get_mirror(log).get_url("remove"))
        yield log.add_turn("Still more", "Yes.")
        raise KeyboardInterrupt

    steps = run_between_polls()
    monkeypatch.setattr("sessions.management.commands.push.sleep", lambda _: next(steps))
    with pytest.raises(KeyboardInterrupt):
        push_client.push_sessions(log.id, "--watch")
    assert not push_client.home.sessions.exists()


def test_attachments_stored_by_the_runtime_are_uploaded(
    push_client, team, cli, create_log, workspace
):
    team.owner.agent_directories = str(workspace)
    team.owner.save()
    log = create_log().add_turn("Hello", "Hi.")
    files = {"dot.png": PNG, "报告 1.txt": b"notes"}
    chips = tuple(create_upload(team.owner, name, content) for name, content in files.items())
    session = team.get_session(log)
    message = DraftMessage(text="Look", chips=chips)
    assert sending.send_message(team.owner, session, message).closed_event.wait(60)
    push_client.push_sessions(log.id)
    url, item = push_client.get_mirror(log).get_url("attachment"), cli.find_item_id(log.id, "Look")
    downloads = [
        team.create_client("editor").get(url, {"item": item, "n": attachment_index}).getvalue()
        for attachment_index in (0, 1)
    ]
    assert downloads == list(files.values())


def test_a_mirror_is_private_and_read_only(push_client, team, cli, create_log):
    log = create_log().add_turn("Hello", "Hi.")
    push_client.push_sessions(log.id)
    mirror_session, client = push_client.get_mirror(log), team.create_client("editor")
    assert team.create_client("owner").get(mirror_session.get_absolute_url()).status_code == 404
    client.post(
        mirror_session.get_url("stage"),
        {"item": cli.find_item_id(log.id, "Hi."), "action": "delete"},
    )
    assert "read-only mirror" in client.post(mirror_session.get_url("apply")).text
    assert (
        client.get(client.post(mirror_session.get_url("fork"), {"staged": "1"}).url).status_code
        == 200
    )
    assert push_client.is_mirrored(log)


def is_indexed(session):
    search_index = index.open_index()
    return (
        search_index.searcher().search(search_index.parse_query(f"session:{session.pk}")).count > 0
    )


def test_removal_keeps_only_data_shared_with_another_session(
    push_client, team, home, create_log, settings
):
    shared_image = store_image(home)
    log = create_log().add_turn(
        [*build_text_blocks("pelicans"), shared_image, store_text_file(home, b"pelicans")], "Hi."
    )
    log.add_turn(
        "Look",
        "Yes.",
        context=build_snapshot_context("qaaaaaaa") + build_snapshot_context("qbbbbbbb"),
    )
    log.add_turn(
        "pelicans " + base64.b64encode(hashlib.shake_128().digest(400_000)).decode(), "Long."
    )
    create_log(parentSession=log.id, origin="subagent").add_turn("pelicans", "Done.")
    other_log = create_log().add_turn(
        [*build_text_blocks("Other"), shared_image],
        "Hi.",
        context=build_snapshot_context("qbbbbbbb"),
    )
    push_client.push_sessions(log.id, other_log.id, "--allow-secrets")
    team.update_index()
    assert Snapshot.objects.filter(owner=team.editor).count() == 2
    pushed_sessions = list(push_client.home.sessions.all())
    assert len(pushed_sessions) == 3
    assert all(map(is_indexed, pushed_sessions))
    cache_directory = settings.CACHE_DIR / "outlines"
    outline_count = len(list(cache_directory.iterdir()))

    team.create_client("editor").post(push_client.get_mirror(log).get_url("remove"))

    assert list(push_client.home.sessions.all()) == [push_client.get_mirror(other_log)]
    assert [snapshot.token for snapshot in Snapshot.objects.all()] == ["qbbbbbbb"]
    remaining_names = {
        path.name for path in push_client.home.directory.rglob("*") if path.is_file()
    } - {"push.lock"}
    assert remaining_names == {other_log.path.name, mirror.MANIFEST_FILE, compute_sha256(PNG)}
    assert len(list(cache_directory.iterdir())) == outline_count - 1
    assert list(filter(is_indexed, pushed_sessions)) == [push_client.get_mirror(other_log)]
    assert team.create_client("owner").post(f"{log.url}remove/").status_code == 409


@pytest.mark.parametrize("is_home_unused", [False, True])
def test_removal_erases_text_from_index_files_and_keeps_other_sessions_indexed(
    push_client, team, create_log, settings, tmp_path, is_home_unused
):
    def find_files_with_key():
        files = (settings.CACHE_DIR / index.DIRECTORY).iterdir()
        return [path.name for path in files if b"Zq7Xw9Kv3Jm5" in path.read_bytes()]

    log, other_log = (
        create_log().add_turn("My key is Zq7Xw9Kv3Jm5", "Hi."),
        create_log().add_turn("Other", "Hi."),
    )
    push_client.push_sessions(log.id, other_log.id, "--allow-secrets")
    shutil.rmtree(log.path.parent)  # the server's copy is the only one
    team.update_index()
    assert find_files_with_key()
    if is_home_unused:
        settings.DSH_HOME = tmp_path / "another"

    team.create_client("editor").post(push_client.get_mirror(log).get_url("remove"))
    assert is_indexed(push_client.get_mirror(other_log))
    team.update_index()
    assert find_files_with_key() == []
    assert is_indexed(push_client.get_mirror(other_log))

    settings.DSH_HOME = other_log.path.parents[3]
    team.update_index()
    assert is_indexed(team.get_session(other_log))


HEADER = json.dumps({"type": "session", "version": 4, "id": "one"}).encode() + b"\n"


def test_server_rejects_invalid_logs(team, settings, monkeypatch):
    protocol_client, digest = ProtocolClient(team.stranger), compute_sha256(PNG)
    protocol_client.upload_part(b"not the picture", digest)
    for data, body in [
        (b"", {}),
        (b"junk\n", {}),
        (HEADER + b"junk\n", {}),
        (HEADER + b'{"type": "torn', {}),
        (HEADER, {"id": "two"}),
        (HEADER, {"id": ""}),
        (HEADER, {"id": "长" * 60}),
        (HEADER, {"name": "../session.jsonl"}),
        (HEADER, {"name": "session.jsonl\n"}),
        (HEADER, {"name": "session.v4.jsonl.zstd"}),
        (zstandard.compress(HEADER) + b"junk", {"name": "session.v4.jsonl.zstd"}),
        (HEADER, {"frames": "0" * 64}),
        (HEADER, {"frames": ""}),
        (HEADER, {"after": "0" * 64}),
        (HEADER, {"attachments": [{"digest": digest}]}),
        (HEADER, {"attachments": [{"digest": "../" * 21 + "x"}]}),
        (HEADER, {"attachments": [{"digest": compute_sha256(b"x"), "name": "../x"}]}),
        (HEADER, {"attachments": [{"digest": compute_sha256(b"x"), "name": ".."}]}),
    ]:
        assert protocol_client.push_log(data, **body).status_code in (400, 409), (data, body)
    assert protocol_client.upload_part(b"x", "..").status_code == 400
    assert not Session.objects.exists()
    assert not list(settings.DATA_DIR.glob("homes/*/sessions"))
    assert protocol_client.push_log(HEADER).status_code == 200
    monkeypatch.setattr(limits, "MAX_LOG_BYTES", len(HEADER) + 5)
    assert (
        protocol_client.push_log(b'{"type": "x"}\n', after=compute_sha256(HEADER)).status_code
        == 413
    )
    monkeypatch.setattr(limits, "MAX_INCOMING_BYTES", 5)
    assert protocol_client.upload_part(b"too much").status_code == 413


def test_pushed_log_cannot_access_files_outside_its_home(push_client, team, home, create_log):
    original_log = create_log().add_turn([*build_text_blocks("Look"), store_image(home)], "Hi.")
    push_client.push_sessions(original_log.id)
    protocol_client = ProtocolClient(team.stranger)
    remote_state = protocol_client.post_json(
        "offer", id=original_log.id, attachments=[{"digest": compute_sha256(PNG)}]
    ).json()
    assert (remote_state["size"], len(remote_state["lacking"])) == (0, 1)

    for name in ("..", "../../../x", original_log.id):
        log = create_log(
            name, cwd="/../..", plain=True, parentSession=original_log.id, origin="subagent"
        )
        log.add_turn([*build_text_blocks("Look"), store_image(home)], "Hi.")
        url = protocol_client.push_log(log.path.read_bytes(), id=name).json()["url"]
        mirror_session = Session.objects.get(dsh_id=name, home__owner=team.stranger)
        assert mirror_session.log_file.resolve().is_relative_to(
            mirror_session.home.directory / "sessions" / "pushed"
        )
        assert mirror_session.parent is None or mirror_session.parent.home == mirror_session.home
        item = open_log(mirror_session).outline.first_prompt.id
        assert item in protocol_client.client.get(url).text
        assert protocol_client.client.get(f"{url}attachment/", {"item": item}).status_code == 404
        assert protocol_client.client.get(f"{url}pull/").json()["enclosed"] == []


@pytest.mark.parametrize("url", ["http://desk.invalid", "desk.invalid", "https://a:b@desk.invalid"])
def test_token_is_sent_only_over_https(push_client, cli, url, monkeypatch):
    monkeypatch.setattr("httpx.Client", lambda **_: pytest.fail("it connected"))
    for command in ("push", "pull"):
        with pytest.raises(SystemExit, match="https://"):
            cli(command, f"{url}/s/one/")


def test_redirect_and_invalid_token_have_specific_errors(push_client, cli, create_log):
    class RedirectHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(307)
            self.send_header("Location", push_client.url + self.path)
            self.end_headers()

    log = create_log().add_turn("Hello", "Hi.")
    with HTTPServer(("127.0.0.1", 0), RedirectHandler) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(SystemExit, match="redirects"):
            cli("push", f"http://127.0.0.1:{server.server_port}", log.id)
    Token.objects.all().delete()
    with pytest.raises(SystemExit, match="refused the token"):
        push_client.push_sessions(log.id)
    cli.set_environment(desk_token=SecretStr(""))
    with pytest.raises(SystemExit, match="Set DESK_TOKEN"):
        push_client.push_sessions(log.id)


def test_pull_creates_an_edited_fork_that_unmodified_dsh_resumes(
    push_client, cli, home, create_log, tmp_path, monkeypatch
):
    log = create_log().add_turn(
        [*build_text_blocks("Tax is 21%"), store_image(home), store_text_file(home, b"notes")],
        "Noted.",
    )
    log.add_turn("Forget this", "Forgotten.")
    cli("edit", log.id, cli.find_item_id(log.id, "Noted."), "--text", "Noted, with care.")
    cli("edit", log.id, cli.find_item_id(log.id, "Forget this"), "--delete")
    push_client.push_sessions(log.id)
    for path in [path for path in (home / "attachments").rglob("*") if path.is_file()]:
        path.unlink()
    monkeypatch.chdir(tmp_path)

    fork = cli(
        "pull", f"{push_client.url}{push_client.get_mirror(log).get_absolute_url()}?turn=1#top"
    )

    assert Session.objects.get(dsh_id=fork, home__kind=Home.Kind.DSH).cwd == str(tmp_path)
    assert cli.get_context_texts(fork) == ["Tax is 21%", "Noted, with care.", "Forgotten."]
    assert "Noted, with care." in dsh_runtime.capture_context_texts(home, fork)
    restored_contents = {
        path.read_bytes() for path in (home / "attachments").rglob("*") if path.is_file()
    }
    assert restored_contents == {PNG, b"notes"}
    with pytest.raises(SystemExit, match="There is no session"):
        cli("pull", push_client.url + log.url)  # the original is the owner's, and not shared


def test_pull_keeps_pins(push_client, cli, home, create_log, tmp_path, monkeypatch):
    log = create_log().add_turn("Hello", "Hi.")
    cli("pin", log.id, "--note", "Answer in French.")
    push_client.push_sessions(log.id)
    monkeypatch.chdir(tmp_path)

    fork = cli("pull", push_client.url + push_client.get_mirror(log).get_absolute_url())

    assert cli("pin", fork).endswith("Answer in French.")
    assert "".join(dsh_runtime.capture_context_texts(home, fork)).count("Answer in French.") == 1


def test_pull_restores_a_pin_that_dsh_compacted(push_client, cli, home, create_log):
    log = create_log().add_turn("Answer in French.", "Oui.")
    cli("pin", log.id, cli.find_item_id(log.id, "Answer in French."))
    seqs = [item.seq for item in fold_log(log.path).iter_transcript()]
    appender = LogFile.open_existing(log.path)
    appender.buffer_user_message(
        "Summary",
        {"kind": "compact-checkpoint"},
        surfaceOp={"op": "replace", "startSeq": seqs[0], "endSeq": seqs[-1]},
        sourceEventSeqs=seqs,
    )
    appender.flush_rows()
    push_client.push_sessions(log.id)

    fork = cli("pull", push_client.url + push_client.get_mirror(log).get_absolute_url())

    assert "".join(dsh_runtime.capture_context_texts(home, fork)).count("Answer in French.") == 1


def test_pull_rejects_invalid_events_and_attachments(
    push_client, team, cli, home, create_log, monkeypatch
):
    log = create_log().add_turn("Hello", "Hi.")
    team.share_session(log, "editor")
    valid_response = pull.serialize_session(team.editor, team.get_session(log))
    full_access_event = {
        "type": "permission/preset",
        "seq": 0,
        "data": {"preset": "danger-full-access"},
    }
    initial_paths = set(home.rglob("*"))
    for change in (
        {"events": [full_access_event]},
        {"events": []},
        {"events": valid_response["events"][3:]},
        {"enclosed": [{"attachment": {"digest": "0" * 64}, "content": "eA=="}]},
        {
            "enclosed": [
                {"attachment": {"digest": compute_sha256(b"x"), "name": "../x"}, "content": "eA=="}
            ]
        },
    ):
        monkeypatch.setattr(
            pull, "serialize_session", lambda *_, change=change: valid_response | change
        )
        with pytest.raises(SystemExit):
            cli("pull", push_client.url + log.url)
    assert set(home.rglob("*")) == initial_paths
