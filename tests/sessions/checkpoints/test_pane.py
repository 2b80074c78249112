"""The Changes pane and the turn footers, for turns with a checkpoint and for those that ran in DSH."""

import re

import pytest
from django.utils.html import strip_tags

from sessions.checkpoints.logged_changes import get_relative_path
from tests.support.checkpoints import RecordedSession
from tests.support.logs import build_step


def read_text(response):
    assert response.status_code == 200, response.text
    return " ".join(strip_tags(response.text).split())


def build_edit_call(path, old, new, *diffs):
    meta = {"diffs": [{"path": path, "oldText": a, "newText": b} for a, b in diffs]}
    arguments = {"file_path": path, "old_string": old, "new_string": new}
    return ("edit", arguments, "Updated", *([meta] if diffs else []))


def test_turns_that_ran_in_dsh_show_their_changes_from_the_log(
    cli, owner_client, create_log, workspace
):
    created = "<path>a</path>\n<type>file</type>\n<content>\nCreated file\n</content>"
    hunk = (
        "def total(items):\n    return 0",
        "def total(items):\n    return sum(i.price for i in items)",
    )
    calls = [
        build_edit_call(f"{workspace}/src/cart.py", "0", "sum(i.price for i in items)", hunk),
        ("write", {"file_path": "./说明.md", "content": "a\nb\n"}, created, {"diffs": []}),
        build_edit_call("说明.md", "b", "c\n<script>"),
        ("write", {"file_path": "old.txt", "content": "x\n"}, "Updated file"),
        build_edit_call("../outside.txt", "a", "b"),
        ("edit", {"file_path": 7}, "Malformed"),
        ("bash", {"command": "rm -r build"}, ""),
    ]
    log = create_log().add_turn("Go", build_step(calls=calls), "Done").add_turn("Thanks", "OK")
    assert [tuple(entry.values()) for entry in cli.run_json("changes", log.id)] == [
        ("old.txt", "modified", 1, 0),
        ("src/cart.py", "modified", 1, 1),
        ("说明.md", "added", 3, 0),
    ]
    assert "shell commands are unknown" in cli.stderr
    assert "outside the workspace: ../outside.txt" in cli.stderr
    assert cli.run_json("changes", log.id, "--turn", 2) == []
    page_text = read_text(owner_client.get(log.url))
    assert page_text.count("files changed") == 1
    assert "3 files changed, +5 −1 Shell changes unknown" in page_text
    response = owner_client.get(f"{log.url}review/?turn=1")
    assert "Changes made by shell commands are unknown" in response.text
    assert "<script>" not in response.text
    assert 'data-gutter="  5 +"' in response.text  # from the hunk's location in the file
    assert re.findall(r'aria-label="Revert (.*?)"', response.text) == ["src/cart.py", "说明.md"]
    assert "No files changed." in read_text(owner_client.get(f"{log.url}review/?turn=2"))
    assert owner_client.get(f"{log.url}review/?turn=3").status_code == 400


@pytest.mark.parametrize(
    ("workspace_path", "raw_path", "expected"),
    [
        ("C:\\Work\\shop", "c:/work/SHOP/src/A.py", "src/A.py"),
        ("C:\\Work\\shop", "src\\a.py", "src/a.py"),
        ("C:\\Work\\shop", "D:\\Work\\shop\\a.py", None),
        ("C:\\", "a.py", "a.py"),
        ("/work/shop", "/work/shop2/a.py", None),
        ("/work/shop", "src/../../a.py", None),
    ],
)
def test_logged_paths_of_any_platform_become_relative(workspace_path, raw_path, expected):
    assert get_relative_path(workspace_path, workspace_path, raw_path) == expected


def test_pane_describes_every_kind_of_change_in_pages(cli, owner_client, create_log, workspace):
    recorded = RecordedSession(cli.user, create_log(), workspace)
    for name in ("crlf.txt", "run.sh"):
        (workspace / name).write_bytes(b"a\r\n")
    with recorded.run_turn(), recorded.run_shell():
        (workspace / "crlf.txt").write_bytes(b"a\n")
        (workspace / "run.sh").chmod(0o700)
        (workspace / "logo.png").write_bytes(b"\x89PNG\0")
        (workspace / "gbk.txt").write_bytes("中文\n".encode("gbk"))
        (workspace / "powershell.txt").write_bytes("输出\r\n".encode("utf-16"))
        (workspace / "link").symlink_to("/etc/passwd")
    with recorded.run_turn(), recorded.run_shell():
        (workspace / "long.txt").write_text("".join(f"line{n}\n" for n in range(1500)))
        for number in range(120):
            (workspace / f"{number:03}.txt").touch()
    url = f"{recorded.log.url}review/"
    text = read_text(owner_client.get(url, {"turn": 1}))
    for expected in ("Only line endings", "to 700", "Binary file", "中文", "输出", "Symbolic link"):
        assert expected in text
    assert "root:" not in text
    assert [
        owner_client.get(url, {"turn": 2, "start": start}).text.count("data-file-path")
        for start in (0, 100)
    ] == [100, 21]
    pages = [owner_client.get(f"{url}file/", {"path": "long.txt", "start": n}) for n in (0, 1000)]
    assert [page.text.count("line added") for page in pages] == [1000, 500]
    assert ["Show later lines" in page.text for page in pages] == [True, False]
    assert owner_client.get(f"{url}file/", {"path": "../secret"}).status_code == 400
    assert "No files changed." in read_text(owner_client.post(f"{url}clear/"))


def test_composer_warns_of_a_workspace_past_a_limit(
    owner_client, create_log, workspace, monkeypatch
):
    monkeypatch.setattr("sessions.composer.readiness.find_missing_tools", lambda *_: [])
    log = create_log().add_turn("Hello", "Hi")
    monkeypatch.setenv("HOME", str(workspace))
    text = read_text(owner_client.get(f"{log.url}readiness/"))
    assert text.startswith("No checkpoint") and "home directory" in text
