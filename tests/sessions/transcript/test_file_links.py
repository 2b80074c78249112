import html
import os
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from quotes import workspace as workspace_files
from sessions.markdown.render import render_markdown
from sessions.transcript.file_links import MAX_RESOLVED_PATHS
from tests.support.logs import build_step
from tests.support.markup import get_texts_by_class


def get_file_links(markup):
    """Return (text, path, lines) for each link to a file in `markup`."""
    links = []
    for url, content in re.findall(r'<a href="([^"]*/file/\?[^"]*)">(.*?)</a>', markup):
        query = parse_qs(urlsplit(html.unescape(url)).query)
        text = html.unescape(re.sub("<[^>]*>", "", content))
        links.append((text, query["path"][0], query.get("lines", [""])[0]))
    return links


def get_line_numbers(markup, class_name='line[^"]*'):
    return list(map(int, re.findall(rf'class="{class_name}" data-number="(\d+)"', markup)))


def test_references_link_to_workspace_files(owner_client, create_log, workspace, tmp_path):
    paths = ["文档/说明.md", "my docs/a b.md", "Makefile", "src/__init__.py", "app/(a)/[id]/p.tsx"]
    for path in (*paths, "src/.env", "a/util.py", "b/util.py", "../outside.py"):
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text("x\n")
    (workspace / "link.py").symlink_to(tmp_path / "outside.py")
    cart = "src/cart.py"
    linked_cases = [
        ("See {}.", "src/cart.py:4", cart, "4"),
        ("(**{}**)", "./src/cart.py:4-5", cart, "4-5"),
        ("`{}`", "src\\cart.py:4:12", cart, "4"),
        ("f({})", "src/cart.py#L4-L5", cart, "4-5"),
        ("问题在{}行", "src/cart.py：4–5", cart, "4-5"),
        ("详见{}。", "文档/说明.md:1", "文档/说明.md", "1"),
        ("`{}`", "my docs/a b.md:1", "my docs/a b.md", "1"),
        ("In {}", f"{workspace}/my docs/a b.md:1", "my docs/a b.md", "1"),
        ("| a |\n|-|\n| {} |", "Makefile:1", "Makefile", "1"),
        ("{}", "src/__init__.py:1", "src/__init__.py", "1"),
        ("{}", "src\\.env:1", "src/.env", "1"),
        ("{}", "app\\(a)\\[id]\\p.tsx:1", "app/(a)/[id]/p.tsx", "1"),
        ("{}", "cart.py:2", cart, "2"),
        ("[{}](src\\cart.py:5-4)", "the cart", cart, "5"),
        (f"[{{}}](file://{workspace}/my%20docs/a%20b.md#L1)", "b", "my docs/a b.md", "1"),
        ("[{}](src/cart.py#L1)", "src/cart.py:4", cart, "1"),
    ]
    unlinked_texts = [
        *["missing.py:3", "lib/cart.py:3", "src:3", "src/cart.py", "src/cart.py:0", "util.py:1"],
        *["../outside.py:1", f"{tmp_path}/outside.py:1", "link.py:1", "[a](../outside.py#L1)"],
        *["12:30 localhost:8080", "https://example.com/src/cart.py:4", "```\nsrc/cart.py:4\n```"],
    ]
    reply = "\n\n".join([case[0].format(case[1]) for case in linked_cases] + unlinked_texts)
    calls = [("read", {"file_path": path}, "x") for path in (cart, "a/util.py", "b/util.py")]
    log = create_log().add_turn("Go", build_step(calls=calls), reply)
    assert get_file_links(owner_client.get(log.url).text) == [case[1:] for case in linked_cases]

    remote_log = create_log(cwd="D:\\shop").add_turn("Go", "src/cart.py:4 [a](src/cart.py)")
    assert get_file_links(owner_client.get(remote_log.url).text) == []
    assert owner_client.get(f"{remote_log.url}file/pane/", {"path": cart}).status_code == 403


@pytest.mark.parametrize(
    "source",
    [
        r"见D:\My Shop\.src\_a.py:7-9。",
        r"At `D:\My Shop\.src\_a.py:7-9`",
        r"[a](<D:\My Shop\.src\_a.py:7-9>)",
        "[a](file:///D:/My%20Shop/.src/_a.py#L7-L9)",
    ],
)
def test_absolute_windows_path_is_passed_whole(source):
    def get_url(reference):
        is_match = reference.path.replace("/", "\\") == r"D:\My Shop\.src\_a.py"
        return is_match and f"/{reference.lines}"

    assert '<a href="/7-9">' in render_markdown(source, file_url=get_url)


def test_path_lookups_are_cached_and_limited(owner_client, create_log, monkeypatch):
    resolved_paths = []
    monkeypatch.setattr(
        workspace_files, "resolve_file", lambda _, path: resolved_paths.append(path)
    )
    log = create_log().add_turn("Go", " ".join(f"a{n}.py:1 a{n}.py:2" for n in range(1000)))
    owner_client.get(log.url)
    assert len(resolved_paths) == len(set(resolved_paths)) == MAX_RESOLVED_PATHS


def test_pane_shows_a_window_around_the_lines(owner_client, create_log, workspace):
    (workspace / "big.txt").write_bytes(b"".join(b"<b>%d\r\n" % n for n in range(1, 50_001)))
    (workspace / "empty.txt").touch()
    log = create_log().add_turn("Go", "Done.")

    def get_pane(path="big.txt", **parameters):
        return owner_client.get(f"{log.url}file/pane/", {"path": path, **parameters}).text

    pane = get_pane("src\\..\\big.txt", lines="1000-1001")
    assert 'data-file-path="big.txt"' in pane
    assert get_texts_by_class(pane, "highlighted") == ["<b>1000\n", "<b>1001\n"]
    assert get_line_numbers(pane) == list(range(850, 1152))
    assert "previous=700-849" in pane and "next=1152-1301" in pane
    fragment = get_pane(previous="700-849")
    assert get_line_numbers(fragment) == list(range(700, 850)) and "next=" not in fragment
    assert len(get_line_numbers(get_pane(lines="1-999999999"))) == 2000
    assert get_line_numbers(get_pane(lines="x"))[0] == 1
    assert get_line_numbers(get_pane(next="60000-60001")) == []
    assert "the file now ends at line 50000" in get_pane(lines="60000")
    assert "The file is empty." in get_pane("empty.txt")
    for path in ("missing.py", "../home/cordis.patch.yml", "a\0b", ""):
        assert 'role="alert"' in get_pane(path) and "data-file-path" not in get_pane(path)
    page = owner_client.get(f"{log.url}file/", {"path": "src/cart.py", "lines": "4-5"}).text
    assert get_line_numbers(page, "line highlighted") == [4, 5]


def test_rendering_accesses_no_path_outside_the_workspace(owner_client, create_log, monkeypatch):
    resolved_paths = []
    monkeypatch.setattr(
        workspace_files, "resolve_file", lambda _, path: resolved_paths.append(path)
    )
    log = create_log().add_turn("Go", r"`\\nas\a\b.py:1`, /net/nas/b.py:1, ../b.py:1, src/b.py:1")
    owner_client.get(log.url)
    assert resolved_paths == ["src/b.py"]


def test_secret_files_inside_the_workspace_are_not_read(
    owner_client, create_log, settings, tmp_path
):
    """A workspace, such as the user's home directory, can contain DATA_DIR and DSH_HOME."""
    secret_files = [Path(settings.DATA_DIR, "key.txt"), Path(settings.DSH_HOME, ".env")]
    for file in (*secret_files, tmp_path / "notes.txt"):
        file.write_text("file-content")
    (tmp_path / "link.txt").symlink_to(secret_files[0])
    paths = [*secret_files, tmp_path / "link.txt", tmp_path / "notes.txt"]
    reply = " ".join(f"`{path}:1`" for path in paths)
    log = create_log(cwd=os.path.commonpath(paths)).add_turn("Go", reply)
    assert len(get_file_links(owner_client.get(log.url).text)) == 1
    for url in (f"{log.url}file/", f"{log.url}file/pane/"):
        pages = [owner_client.get(url, {"path": path}).text for path in paths]
        assert ["file-content" in page for page in pages] == [False, False, False, True]
