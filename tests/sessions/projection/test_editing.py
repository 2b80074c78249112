import pytest

from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from tests.support import dsh_runtime
from tests.support.compactions import compact_in_dsh
from tests.support.logs import build_step

CALLS = [("read", {"file_path": "a"}, "FILE A"), ("read", {"file_path": "b"}, "FILE B")]
PLUGIN_RECORD_TYPE = "plugin:chat-editor-plus/rewrite"


@pytest.fixture
def log(create_log):
    return (
        create_log(plain=True)
        .add_turn("U1", build_step("Looking", "Think 1", CALLS), "A1")
        .add_turn("U2", build_step("A2", "Think 2"))
    )


def get_seq_by_label(log, label):
    return next(item.seq for item in fold_log(log.path).iter_transcript() if item.label == label)


def test_deleting_result_deletes_its_call_and_retains_sibling_call(cli, log, home):
    cli("edit", log.id, cli.find_item_id(log.id, "FILE A"), "--delete")
    assert dsh_runtime.capture_context_texts(home, log.id)[1:6] == [
        "Think 1",
        "Looking",
        'read {"file_path": "b"}',
        "FILE B",
        "A1",
    ]
    deleted_items = [
        item["text"] for item in cli.run_json("show", log.id)["items"] if item.get("deleted")
    ]
    assert deleted_items == ['read {"file_path": "a"}', "FILE A"]
    assert cli.run_json("list")[0]["turns"] == 2


@pytest.mark.parametrize(
    ("target", "change", "expected_error"),
    [
        ("Think 1", ["--delete"], "without its thinking"),
        ("Think 1", ["--text", " "], "without its thinking"),
        ("U2", ["--text", ""], "cannot be empty"),
        ("U2", ["--text", "U2"], "changes nothing"),
        ("U1", ["--delete"], "start with a reply"),
        ('"a"', ["--text", "not json"], "JSON object"),
    ],
)
def test_invalid_edit_is_rejected_and_writes_nothing(cli, log, target, change, expected_error):
    previous_bytes = log.path.read_bytes()
    with pytest.raises(SystemExit, match=expected_error):
        cli("edit", log.id, cli.find_item_id(log.id, target), *change)
    assert log.path.read_bytes() == previous_bytes


def test_subagent_session_is_read_only(cli, create_log):
    log = create_log(origin="subagent", parentSession="other").add_turn("U1", "A1")
    with pytest.raises(SystemExit, match="read-only"):
        cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "X")


def test_edit_record_without_its_events_is_ignored(cli, log):
    original_context, size = cli.get_context_texts(log.id), log.path.stat().st_size
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "NEVER APPLIED")
    record = next(read_frames(log.path, size))
    log.path.write_bytes(log.path.read_bytes()[: size + record.size])
    assert cli("send", log.id, "U3") == "echo: U3"
    assert cli.get_context_texts(log.id) == [*original_context, "U3", "echo: U3"]
    assert fold_log(log.path).edits == []


def test_partial_write_and_open_turn_are_repaired_before_edit(cli, log, home):
    log.buffer_event("turn/start", {"turn": 3})
    log.flush_rows()
    with log.path.open("ab") as file:
        file.write(b'{"type":"step/st')
    cli("edit", log.id, cli.find_item_id(log.id, "U2"), "--text", "X")
    assert dsh_runtime.capture_context_texts(home, log.id)[-3:] == ["X", "Think 2", "A2"]


def test_repeated_edit_and_undo_append_constant_size_and_restore_context(cli, log, home):
    original_context, item, appended_sizes = (
        cli.get_context_texts(log.id),
        cli.find_item_id(log.id, "Looking"),
        [],
    )
    for _ in range(15):
        previous_size = log.path.stat().st_size
        cli("edit", log.id, item, "--text", "X")
        cli("undo", log.id)
        appended_sizes.append(log.path.stat().st_size - previous_size)
    assert max(appended_sizes) < min(appended_sizes) * 1.05
    assert dsh_runtime.capture_context_texts(home, log.id) == original_context
    with pytest.raises(SystemExit, match="no such edit to undo"):
        cli("undo", log.id)


def test_plugin_edit_records_are_applied_and_can_be_undone(cli, log, mock_model, home):
    targets = [
        {"seq": get_seq_by_label(log, "A1"), "op": "edit", "text": "A1x"},
        {"seq": get_seq_by_label(log, "U2"), "op": "delete"},
        {"seq": get_seq_by_label(log, "A2"), "op": "unheard-of"},
    ]
    original_context = cli.get_context_texts(log.id)
    log.write_event(PLUGIN_RECORD_TYPE, {"version": 1, "targets": targets}, ignorable=True)
    assert cli.get_context_texts(log.id) == [*original_context[:7], "A1x"]

    cli("send", log.id, "U3")
    assert dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"]) == [
        *original_context[:7],
        "A1x",
        "U3",
    ]
    cli("undo", log.id)
    assert dsh_runtime.capture_context_texts(home, log.id) == [*original_context, "U3", "echo: U3"]


def test_plugin_placeholder_message_can_be_undone(cli, log, home):
    original_context, reply = cli.get_context_texts(log.id), get_seq_by_label(log, "A2")
    op = {"op": "replace", "startSeq": reply, "endSeq": reply}
    log.buffer_user_message(
        "[deleted]", {"kind": "plugin:dsh-chat-editor-plus"}, surfaceOp=op, sourceEventSeqs=[reply]
    )
    log.flush_rows()
    assert (
        cli.get_context_texts(log.id)
        == dsh_runtime.capture_context_texts(home, log.id)
        == [*original_context[:-2], "[deleted]"]
    )
    cli("undo", log.id)
    assert dsh_runtime.capture_context_texts(home, log.id) == original_context


def test_compacted_edit_is_undone_in_fork(cli, owner_client, create_log, home):
    log = create_log().add_turn("U1", "long " * 3000).add_turn("U2", "A2")
    cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "X")
    assert compact_in_dsh(home, log.id)
    response = owner_client.post(f"{log.url}edit/undo/")
    assert response.status_code == 409 and "Undo in a fork" in response.text

    fork_id = owner_client.post(
        f"{log.url}fork/", {"undo": fold_log(log.path).edits[0].id}
    ).url.split("/")[-2]
    assert dsh_runtime.capture_context_texts(home, fork_id) == ["U1", "long " * 3000, "U2", "A2"]


def test_turn_range_uses_one_tombstone_and_long_replay_prefers_fork(cli, owner_client, create_log):
    log = create_log(plain=True)
    for turn in range(1, 41):
        log.add_turn(f"U{turn}", f"A{turn}")
    preview = owner_client.post(
        f"{log.url}edit/stage/",
        {"action": "rewrite", "item": cli.find_item_id(log.id, "A1"), "text": "X"},
    ).text
    assert "<button>Apply here" in preview
    owner_client.post(f"{log.url}edit/stage/", {"discard": ""})

    owner_client.post(f"{log.url}edit/stage/", {"action": "turns", "first": 2, "last": 39})
    assert owner_client.post(f"{log.url}edit/apply/").status_code == 200
    assert cli.get_context_texts(log.id) == ["U1", "A1", "U40", "A40"]
    assert log.path.read_text().count("developer/message") == 1


def test_missing_image_is_reported_and_removed_in_one_request(
    cli, owner_client, create_log, mock_model
):
    image = {
        "attachmentId": f"sha256:{'ab' * 32}",
        "mediaType": "image/png",
        "width": 1,
        "height": 1,
        "bytes": 69,
    }
    log = create_log().add_turn(
        [{"type": "text", "text": "U1"}, {"type": "image", "attachment": image}], "A1"
    )
    assert "abababababab in turn 1 is missing" in owner_client.get(log.url).text
    assert owner_client.post(f"{log.url}send/", {"way": "images"}).status_code == 200
    assert cli("send", log.id, "U2") == "echo: U2"


def test_clean_fork_drops_call_whose_redacted_arguments_are_invalid(
    cli, owner_client, create_log, home
):
    log = create_log().add_turn("U1", build_step(calls=[("unlock", {"pin": 48291736}, "ok")]), "A1")
    fork_id = owner_client.post(f"{log.url}fork/", {"secret": "48291736"}).url.split("/")[-2]
    assert dsh_runtime.capture_context_texts(home, fork_id) == ["U1", "A1"]


def test_fork_rejects_invalid_edit_and_does_not_default_directory(
    cli, owner_client, create_log, mock_model
):
    log = create_log(cwd="C:\\work\\shop").add_turn("U1", "A1")
    owner_client.post(
        f"{log.url}edit/stage/", {"action": "delete", "item": cli.find_item_id(log.id, "U1")}
    )
    assert "start with a reply" in owner_client.post(f"{log.url}fork/", {"staged": 1}).text

    page = owner_client.post(f"{log.url}fork/", {"turn": 1, "retry": 1}, follow=True).text
    assert "needs a directory" in page and mock_model.get_requests() == []


def test_edits_of_one_message_can_be_undone_in_any_order(cli, owner_client, log):
    original_context, item = cli.get_context_texts(log.id), cli.find_item_id(log.id, "U2")
    for change in (["--text", "First"], ["--text", "Second"], ["--delete"]):
        cli("edit", log.id, item, *change)
    first_edit_id, second_edit_id, delete_edit_id = (edit.id for edit in fold_log(log.path).edits)
    for edit, expected_text in [
        (second_edit_id, None),
        (delete_edit_id, "First"),
        (first_edit_id, "U2"),
    ]:
        assert owner_client.post(f"{log.url}edit/undo/", {"edit": edit}).status_code == 200
        assert cli.get_context_texts(log.id) == [
            *original_context[:8],
            *filter(None, [expected_text]),
            *original_context[9:],
        ]
