import html
import json
import re
import shutil
from pathlib import Path

import pytest

from sessions.transcript.row_details import MAX_BODY_CHARS
from tests.support.logs import build_step
from tests.support.markup import get_texts_by_class

COMPACTED_SESSION = Path(__file__).parents[2] / "data" / "recorded" / "compacted"
READ_HEADER = "<path>/shop/a.py</path>\n<type>file</type>\n<content>\n"


def write_call(cli, create_log, name, result):
    """Return a log with one call to tool `name`, and the ids of the call and its result."""
    log = create_log().add_turn("Go", build_step(calls=[(name, {"file_path": "a.py"}, result)]))
    ids_by_kind = {item["kind"]: item["id"] for item in cli.run_json("show", log.id)["items"]}
    return log, ids_by_kind["tool_call"], ids_by_kind["tool_result"]


@pytest.mark.parametrize("setting", ["hidden", "collapsed"])
def test_display_setting_folds_tool_result(setting, cli, owner_client, create_log):
    """I11: a hidden or collapsed result takes one line until the user shows it or resets it."""
    result = "first line\n" + "filler\n" * 50 + "last line"
    log, call_id, result_id = write_call(cli, create_log, "bash", result)

    def get_body(**parameters):
        return owner_client.get(f"{log.url}body/", {"item": call_id, **parameters}).text

    owner_client.post(f"{log.url}edit/display/", {"item": result_id, setting: "on"})
    assert "last line" not in get_body() and "a.py" in get_body()
    assert ("first line" in get_body()) == (setting == "collapsed")
    assert ("result hidden" in owner_client.get(log.url).text) == (setting == "hidden")
    assert "last line" in get_body(whole="")
    assert result in cli.get_context_texts(log.id)
    owner_client.post(f"{log.url}edit/display/", {"item": result_id, "reset": "on"})
    assert "last line" in get_body()


def test_read_result_shows_notes_in_order_at_their_offsets(cli, owner_client, create_log):
    """I12: the footer and a pruning note are shown, and each span is at its source offset."""
    result = (
        f"{READ_HEADER}1: 名 = '</content>'\n\n[... tool result middle pruned ...]\n\n"
        "9: b\n\n(Showing lines 1-9 of 80. Use offset=10 to continue.)\n</content>\nAppended."
    )
    log, call_id, _ = write_call(cli, create_log, "read", result)
    markup = owner_client.get(f"{log.url}body/", {"item": call_id}).text
    spans = [
        (int(offset), html.unescape(re.sub("<[^>]*>", "", content)).rstrip("\n"))
        for offset, content in re.findall(r'data-at="(\d+)">(.*?)</pre>', markup, re.DOTALL)
    ]
    assert [text for _, text in spans] == [
        "名 = '</content>'",
        "[... tool result middle pruned ...]",
        "b",
        "(Showing lines 1-9 of 80. Use offset=10 to continue.)",
        "Appended.",
    ]
    assert all(result.startswith(text, offset) for offset, text in spans)


def test_truncated_read_result_shows_footer(cli, owner_client, create_log):
    """I12: the footer says how much the model saw, so truncation for display keeps it."""
    lines = "".join(f"{number}: x = {number}\n" for number in range(1, MAX_BODY_CHARS // 10))
    footer = "(End of file - total 1999 lines)"
    log, call_id, _ = write_call(
        cli, create_log, "read", f"{READ_HEADER}{lines}\n{footer}\n</content>"
    )
    for parameters in ({}, {"whole": ""}):
        markup = owner_client.get(f"{log.url}body/", {"item": call_id, **parameters}).text
        assert get_texts_by_class(markup, "note")[-1] == footer


def test_summary_is_rendered_without_tags(cli, owner_client, home):
    """I12: a summary that DSH wrote is Markdown in its row and in exports."""
    session_id = json.loads((COMPACTED_SESSION / "truth.json").read_bytes())["id"]
    shutil.copytree(COMPACTED_SESSION, home / "sessions" / "--home-dev-orders-api--" / session_id)
    items = cli.run_json("show", session_id)["items"]
    summary_id = next(item["id"] for item in items if item["kind"] == "summary")
    body = owner_client.get(f"/s/{session_id}/body/", {"item": summary_id}).text
    assert re.search(r"<h4><span[^>]*>Done</span></h4>", body)
    page = owner_client.get(f"/s/{session_id}/", {"item": summary_id}).text
    exports = [cli("export", session_id, "--format", name) for name in ("html", "md")]
    for text in (body, page, *exports):
        assert "Refunds were reviewed" in text and "compacted-summary" not in text


def test_exports_keep_paths_and_table_cells(cli, create_log):
    """I9, I10: both export formats show what the transcript shows."""
    reply = "In D:\\shop\\.cache\\_old\n\n| A |\n|-|\n| `ls | wc` a<br>b<br id=x> |\n\nc<br>d"
    log = create_log().add_turn("Go", reply)
    exported_html = cli("export", log.id, "--format", "html")
    assert get_texts_by_class(exported_html, "prose") == [
        "In D:\\shop\\.cache\\_oldAls | wc ab<br id=x>c<br>d"
    ]
    exported_markdown = cli("export", log.id, "--format", "md")
    assert r"In D:\shop\\.cache\\\_old" in exported_markdown
    assert "| `ls \\| wc` a<br>b\\<br id=x> |\n\nc\\<br>d" in exported_markdown
