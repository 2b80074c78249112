"""Display edits are read from dsh-chat-editor-plus's chat-edits.json."""

import json

import pytest

from sessions.log.fold import fold_log


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1").add_turn("U2", "A2")


@pytest.fixture
def plugin_json(log):
    first_reply, second_reply = (
        item for item in fold_log(log.path).iter_transcript() if item.kind == "assistant"
    )
    renumbered_entry = {
        "original": "A2",
        "role": "assistant",
        "messageId": second_reply.id.removesuffix(".0"),
    }
    entries = {
        str(first_reply.seq): {"original": "A1", "role": "assistant", "text": "改写"},
        "999": renumbered_entry | {"hidden": True},
    }
    return json.dumps({"version": 1, "sessions": {log.id: entries}}, indent=1, ensure_ascii=False)


def get_replies(cli, log):
    items = cli.run_json("show", log.id)["items"]
    return [(i["text"], i.get("hidden", False)) for i in items if i["kind"] == "assistant"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_entries_match_by_seq_or_message_id_and_leave_context_unchanged(
    cli, home, log, plugin_json, encoding
):
    (home / "chat-edits.json").write_text(plugin_json, encoding, newline="\r\n")
    assert get_replies(cli, log) == [("改写", False), ("A2", True)]
    assert cli.stderr == ""
    assert cli.get_context_texts(log.id) == ["U1", "A1", "U2", "A2"]


@pytest.mark.parametrize("role", ['"role": "Assistant",', ""])
def test_role_is_case_insensitive_and_optional(cli, home, log, plugin_json, role):
    (home / "chat-edits.json").write_text(
        plugin_json.replace('"role": "assistant",', role), "utf-8"
    )
    assert get_replies(cli, log) == [("改写", False), ("A2", True)]


@pytest.mark.parametrize(
    ("old", "new", "expected_error", "expected_replies"),
    [
        ('"hidden": true', '"hidden": true,', "column", [("A1", False), ("A2", False)]),
        ('"hidden": true', '"hidden": "perhaps"', "999 hidden", [("改写", False), ("A2", False)]),
        ('"assistant"', '"model"', "999 role", [("A1", False), ("A2", False)]),
    ],
)
def test_invalid_entry_is_reported(
    cli, owner_client, home, log, plugin_json, old, new, expected_error, expected_replies
):
    (home / "chat-edits.json").write_text(plugin_json.replace(old, new), "utf-8")
    assert get_replies(cli, log) == expected_replies
    for output in (cli.stderr, owner_client.get(log.url).text):
        assert "chat-edits.json" in output and expected_error in output
