"""A marker is planted in every location that holds text. A clean fork must have it nowhere."""

import hashlib
import io
import json
import re
import uuid

from django.apps import apps
from pydantic import SecretStr

from config.accounts.models import Token
from quotes import citations, snapshot_message, store, tokens
from sessions.agent import tool_state
from sessions.catalogue import listing
from sessions.compose import drafts, outbox, redacting
from sessions.compose.chips import Message, PassageChip, code_chip
from sessions.log import layout
from sessions.log.fold import fold
from sessions.models import Session
from sessions.sharing import mirror, shares
from tests import stock
from tests.logs import LogFile, step, text
from tests.markers import PEM, PEM_LINES, find_fragments, post_fork, read_log_bytes, store_file
from tests.pictures import PNG

LINE = PEM_LINES[0]
NUMBERED = "\r\n".join(f"{n}: {line}" for n, line in enumerate(PEM.split("\n"), 1))
ESCAPED = json.dumps(json.dumps({"key": PEM}))
TRUNCATED = f"{PEM[:70]}\n…\n{PEM[-80:]}"


class MarkedLog(LogFile):
    """Also puts the marker in the system prompt and in each reply's provider state."""

    def _message(self, type, at, role, source, content, *args, **kwargs):
        if role == "system":
            content = text(f"System prompt {PEM}")
        if state := source.get("replayState"):
            state["response"]["echo"] = ESCAPED
        return super()._message(type, at, role, source, content, *args, **kwargs)


def write_marked_log(home, workspace, user):
    code = snapshot_message.Code("id.pem:1-7", f"# snapshot\n{PEM}")
    token = tokens.write(snapshot_id := store.save(user, code).token, code.header)
    snapshot_text = snapshot_message.write(tokens.find(token), {snapshot_id: code}, "en")
    passage = citations.Passage(1, 1, 0, 9, citations.anchor_for(1, 1), "s", f"Quoted <{ESCAPED}")
    digest = hashlib.sha256(PNG).hexdigest()
    layout.image_path(home, digest).parent.mkdir(parents=True)
    layout.image_path(home, digest).write_bytes(PNG)
    image = {"attachmentId": f"sha256:{digest}", "mediaType": "image/png", "bytes": len(PNG)}
    image |= {"width": 1, "height": 1, "name": f"shot {PEM_LINES[1][:30]} .png"}
    attachments = [
        {"type": "image", "attachment": image},
        store_file(home, "prod.env", PEM.encode()),
    ]
    calls = [
        ("read", {"file_path": "id.pem"}, NUMBERED, {"lines": [{"number": 2, "text": LINE}]}),
        ("write", {"file_path": "a.json", "content": ESCAPED}, TRUNCATED),
        ("grep", {"pattern": "x"}, f"id.pem\nLine 2: {LINE}"),
    ]
    sections = [{"name": "env", "text": NUMBERED}]

    log = MarkedLog(home, workspace)
    log.turn(f"{LINE} is the first prompt", step(f"Reply {PEM}", f"Thinking {PEM}", calls), "A1")
    log.title(LINE[:40], "provider")
    log.turn("U2", "A2")
    nodes = list(get_surface_seqs(log.path))[1:]
    operation = {"op": "replace", "startSeq": nodes[0], "endSeq": nodes[-3]}
    source = {"kind": "plugin:dsh-desk", "standsFor": "summary"}
    log.user(f"Summary {PEM}", source, surfaceOp=operation, sourceEventSeqs=nodes[:-2])
    log.turn(
        [*text(citations.encode([passage], f"Look at {token}", "en")), *attachments],
        step(f"Reply again {TRUNCATED}", f"Thinking again {LINE}", calls),
        context=[
            (snapshot_text, {"kind": snapshot_message.SOURCE_KIND}),
            (f"Injected {NUMBERED}", {"kind": "notes", "sections": sections}),
        ],
        ending={"kind": "error", "error": {"message": f"Bad key {LINE[:24]}***", "code": "AUTH"}},
    )
    goal = {"id": "goal-1", "revision": 1, "phase": "active", "maxGoalRounds": 9}
    change = {"kind": "goal/change", "version": 1, "operation": "create", "roundsStarted": 0}
    change |= {"goal": goal | {"objective": f"Rotate {LINE}"}, "createdAt": 1, "updatedAt": 1}
    log.event("goal/change", change).event("plugin:other/note", {"text": PEM}, ignorable=True)
    queued = {"id": str(uuid.uuid4()), "role": "user", "source": {"kind": "user"}}
    inserted = [queued | {"content": text(PEM)}]
    log.event("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": inserted})
    subagent = LogFile(home, workspace, origin="subagent", parentSession=log.id).turn(PEM, "A")
    (workspace / "id.pem").write_text(PEM)
    return log, subagent, passage, snapshot_id


def get_surface_seqs(path):
    return (node.seq for node in fold(path).surface())


def dump_database():
    """Return every row, except the columns that only repeat a session's log."""
    tables = [model.objects.values() for model in apps.get_models() if model is not Session]
    rows = [row for table in [*tables, Session.objects.values("name")] for row in table]
    return str([bytes(v) if isinstance(v, memoryview) else v for row in rows for v in row.values()])


def test_a_clean_fork_has_the_marker_nowhere(
    team, desk, live_server, home, workspace, model, monkeypatch
):
    """Invariant B."""
    user, web = team.owner, team.client("owner")
    user.agent_folders = str(workspace)
    user.save()
    log, subagent, passage, snapshot_id = write_marked_log(home, workspace, user)
    session = listing.find(user, log.id)
    desk("show", subagent.id)
    desk("edit", log.id, desk.item(log.id, "A2"), "--display", "--text", f"Reworded {PEM}")
    web.post(f"{log.url}organise/", {"name": f"Named {LINE}"})
    upload = drafts.upload(user, "id.pem", PEM.encode())
    chips = (PassageChip.of(passage), code_chip(snapshot_id, "id.pem:1-7", ""), upload)
    drafts.save(user, session, Message(text=f"Draft {PEM}", chips=chips))
    outbox.create_message(user, session, Message(text=f"Queued {ESCAPED}"))
    parent_bytes = log.path.read_bytes()

    monkeypatch.setattr("sys.stdin", io.StringIO(PEM))
    fork_id = desk("redact", log.id, "--fork")
    report, url = desk.remarks, f"/s/{fork_id}/"

    assert log.path.read_bytes() == parent_bytes
    for name in (log.id, subagent.id, "prod.env", "file id.pem", ".png, which cannot be searched"):
        assert name in report
    content = read_log_bytes(home, fork_id)
    for label in (
        "System prompt",
        "Summary",
        "Thinking",
        "Quoted",
        "# snapshot",
        "Bad key",
        "Rotate",
    ):
        assert label.encode() in content
    outputs = {"log": content, "report": report}
    for location in ("The draft", "A queued message", "A display edit"):
        assert f"{location} in the original session" in report
    assert "The snapshot id.pem:1-7 of the original session" in report
    assert drafts.load(user, session)[0].text == f"Draft {PEM}"

    for path in ("", "?turn=1", "edit/", "context/", "contents/", "about/", "export/preview/"):
        outputs[path] = web.get(url + path).text
    assert "Reworded" in outputs[""]
    shares.grant(user, listing.find(user, fork_id), team.reader, may_edit=False)
    shared_page = team.client("reader").get(url)
    outputs["shared page"] = shared_page.text
    assert shared_page.status_code == 200 and log.id not in shared_page.text
    for item in desk.json("show", fork_id)["items"]:
        for path in ("row/", "body/", "text/", "difference/", "edit/"):
            outputs[path, item["id"]] = web.get(url + path, {"item": item["id"]}).text
    assert snapshot_id.encode() not in content
    for new_id in set(re.findall(r"#(q[a-z0-9]{12,})", content.decode())):
        outputs[new_id] = web.get(f"{url}snapshot/", {"id": new_id}).text
    outputs["sidebar"] = web.get("/sidebar/").text
    for export_format in ("md", "html", "json"):
        outputs[export_format] = desk(
            "export", fork_id, "--format", export_format, "--keep-secrets"
        )

    desk.set(desk_token=SecretStr(Token.objects.issue(team.editor, Token.Kind.PERSONAL)))
    desk("push", live_server.url, fork_id, "--allow-secrets")
    mirror_home = mirror.home_of(team.editor)
    outputs["pushed log"] = read_log_bytes(mirror_home.folder, fork_id)
    outputs |= {f: f.read_bytes() for f in mirror_home.folder.rglob("*") if f.is_file()}
    monkeypatch.chdir(workspace)
    pulled_id = desk("pull", live_server.url + mirror_home.sessions.get().get_absolute_url())
    outputs["pulled log"] = read_log_bytes(home, pulled_id)

    outputs["stock request"] = stock.probe(home, fork_id)
    desk("send", fork_id, "Continue")
    outputs["requests"] = model.requests()
    resent_id = post_fork(web, url, turn=3, resend=1)
    outputs["rebuilt draft"] = web.get(f"/s/{resent_id}/").text
    assert "Look at" in outputs["rebuilt draft"]

    monkeypatch.setattr("sys.stdin", io.StringIO(PEM))
    desk("redact", log.id)
    outputs["database"] = dump_database()
    assert all(label in outputs["database"] for label in ("Draft", "Queued", "Reworded", "Named"))

    assert {
        name: find_fragments(value) for name, value in outputs.items() if find_fragments(value)
    } == {}


def test_only_the_owners_removal_deletes_tool_state(team, new_log, home):
    """The state directory also serves the sessions that are not shared with the editor."""
    log = new_log().turn(PEM, "A1")
    session = listing.find(team.owner, log.id)
    shares.grant(team.owner, session, team.editor, may_edit=True)
    directory = tool_state.get_state_directory(session.home.folder) / "shells"
    directory.mkdir(parents=True)
    (state_file := directory / "state").write_text(json.dumps({"changes": {"KEY": LINE}}))

    for user, expected in ((team.editor, {"KEY": LINE}), (team.owner, {})):
        redacting.finish_redaction(user, session, [PEM])
        assert json.loads(state_file.read_text())["changes"] == expected
