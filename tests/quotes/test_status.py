"""The popover, the badges and "Update to current", through their URLs."""

import html
import re

import pytest

from quotes.models import Snapshot
from quotes.snapshot_message import CodeSnippet, format_snapshot_message
from quotes.tokens import SnapshotToken, format_token
from tests.support import dsh_runtime

HEAD = "import tax\n\n\nclass Cart:\n    RATE = 21\n\n"
CODE = "    def total(self):\n        net = sum(self.prices)\n        return net * 1.2"
TAIL = "\n\n    def count(self):\n        return len(self.prices)\n"
SOURCE = HEAD + CODE + TAIL
PASTE = f"src/cart.py:7-9\n{CODE}"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


@pytest.fixture
def file(workspace):
    path = workspace / "src" / "cart.py"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def create_snapshot(owner_client, log, file):
    def post_paste(**fields):
        assert owner_client.post(f"{log.url}paste/", fields).status_code == 200
        return Snapshot.objects.latest("pk")

    return post_paste


@pytest.fixture
def read_popover(owner_client, log):
    def get_verdict_and_changes(snapshot_id):
        page = owner_client.get(f"{log.url}snapshot/", {"id": snapshot_id}).text
        verdict = re.search(r'data-verdict="([\w-]+)"', page)
        assert not verdict or verdict.start() < page.index("<pre")
        changes = re.findall(r'class="line (added|removed)"[^>]*>(.*)', page)
        signs = {"added": "+", "removed": "-"}
        return verdict and verdict[1], [signs[kind] + html.unescape(t) for kind, t in changes]

    return get_verdict_and_changes


def test_changes_at_the_ends_of_a_snapshot_are_shown(create_snapshot, read_popover, file):
    """H1: the old code is still a substring of the file after each of these edits."""
    snapshots = [create_snapshot(pasted=text) for text in (PASTE, CODE, CODE.lstrip())]
    whole_file = create_snapshot(mention="src/cart.py")
    first_line, _, last_line = CODE.split("\n")
    for old_line, new_line in [
        (last_line, last_line + "5"),
        (first_line, first_line.replace("def", "async def")),
        (first_line, "# " + first_line),
        (last_line, last_line.replace("return", "# return")),
    ]:
        file.write_text(SOURCE.replace(old_line, new_line))
        for snapshot in (*snapshots, whole_file):
            assert read_popover(snapshot.token) == ("changed", [f"-{old_line}", f"+{new_line}"])
    file.write_text(SOURCE + "LIMIT = 3\n")
    assert read_popover(whole_file.token) == ("changed", ["+LIMIT = 3"])
    assert read_popover(snapshots[0].token) == ("unchanged", [])
    file.write_text(HEAD + TAIL)
    assert read_popover(snapshots[0].token) == ("deleted", [])
    file.unlink()
    assert read_popover(snapshots[0].token) == read_popover(whole_file.token) == ("deleted", [])


@pytest.mark.parametrize("has_origin", [True, False])
def test_insertions_and_dedenting_show_no_deletions(
    create_snapshot, read_popover, file, has_origin
):
    """H2: also for a snapshot of an earlier release, which has no recorded origin."""
    dedented_paste = PASTE.replace("\n    ", "\n")
    snapshots = [create_snapshot(pasted=text) for text in (PASTE, dedented_paste)]
    if not has_origin:
        Snapshot.objects.update(origin="")
    inserted_line = "        audit(self)"
    edited_source = SOURCE.replace("        net =", f"{inserted_line}\n        net =")
    for source, expected in [
        (SOURCE.replace("\n", "\r\n"), ("unchanged", [])),
        ("import os\n" * 40 + SOURCE, ("moved", [])),
        (edited_source, ("changed", [f"+{inserted_line}"])),
        ("import os\n" * 40 + edited_source, ("changed", [f"+{inserted_line}"])),
        ("print('Something else entirely')\n" * 60, ("not-found", [])),
    ]:
        file.write_text(source, newline="")
        assert [read_popover(snapshot.token) for snapshot in snapshots] == [expected] * 2


def test_a_paste_with_other_whitespace_is_located_and_stored_as_pasted(
    create_snapshot, read_popover
):
    for code in (
        CODE.replace("\n", "  \n"),
        CODE.replace(" ", "\N{NO-BREAK SPACE}"),
        CODE.replace("\n    ", "\n").lstrip(),
    ):
        snapshot = create_snapshot(pasted=code)
        assert (snapshot.header, snapshot.code) == ("src/cart.py:7-9", code)
        assert read_popover(snapshot.token) == ("unchanged", [])


def test_a_mention_without_lines_to_read_names_the_cause(owner_client, log, file):
    assert "lines 1-12" in owner_client.post(f"{log.url}paste/", {"mention": "src/cart.py:13"}).text
    file.write_text("")
    assert "is empty" in owner_client.post(f"{log.url}paste/", {"mention": "src/cart.py"}).text


def test_an_existing_copy_does_not_hide_a_change(create_snapshot, read_popover, file):
    source = f"{SOURCE}\n\nclass Order:\n{CODE}\n"
    file.write_text(source)
    snapshot = create_snapshot(pasted=PASTE)
    file.write_text("import os\n" + source)
    assert read_popover(snapshot.token) == ("moved", [])
    file.write_text(source.replace("sum", "max", 1))
    assert read_popover(snapshot.token)[0] == "changed"


def test_a_bare_name_a_windows_path_and_an_external_file(create_snapshot, read_popover):
    for path, verdict in [
        ("cart.py", "unchanged"),
        ("src\\cart.py", "unchanged"),
        ("D:\\other\\cart.py", "not-found"),
    ]:
        assert read_popover(create_snapshot(pasted=f"{path}:7-9\n{CODE}").token)[0] == verdict


def test_one_request_has_every_badge_with_a_constant_query_count(
    create_snapshot, owner_client, log, file, django_assert_max_num_queries
):
    snapshots = [create_snapshot(mention=f"src/cart.py:{lines}") for lines in ("1", "7-9", "11-12")]
    snapshots += [create_snapshot(pasted=f"D:\\other\\a.py:7-9\n{CODE}") for _ in range(20)]
    message = format_snapshot_message(
        [SnapshotToken("qlogged01", "", 0, 0)], {"qlogged01": CodeSnippet("gone.py:1", "x")}, "en"
    )
    log.add_turn("U2", "A2", context=[(message, {"kind": "plugin:dsh-code-quote"})])
    file.write_text(SOURCE.replace("1.2", "1.2\n        pass").replace("sum", "max"))
    ids = [snapshot.token for snapshot in snapshots] + ["qlogged01", "qmissing1"]
    owner_client.get(log.url)
    used_at = list(Snapshot.objects.values_list("last_used_at"))

    with django_assert_max_num_queries(12):
        page = owner_client.get(f"{log.url}snapshot/status/", {"id": ids}).text

    badges = [re.findall(r">([\w ]*\w)<", part) for part in page.split("<template")[1:]]
    assert badges == [
        [],
        ["changed", "Update to current"],
        ["moved", "Update to current"],
        *[[]] * 20,
        ["not found"],
        ["snapshot missing"],
    ]
    assert list(Snapshot.objects.values_list("last_used_at")) == used_at


def test_update_never_adds_text_that_the_paste_left_out(create_snapshot, owner_client, log, file):
    source = "DB_HOST = 'database.internal'\nDB_PORT = 5432\nDB_PASSWORD = 'hunter2'\nDEBUG = 1\n"
    file.write_text(source)
    snapshot = create_snapshot(pasted=source.partition("'hunter2'")[0])
    assert "hunter2" not in snapshot.origin

    def update_snapshot(new_source):
        file.write_text(new_source)
        response = owner_client.post(f"{log.url}snapshot/update/", {"id": snapshot.token})
        return Snapshot.objects.latest("pk").code if response.status_code == 200 else None

    assert update_snapshot(source) is None
    edited_source = source.replace("5432", "6543  ")
    for password in ("hunter2", "another"):
        code = update_snapshot(edited_source.replace("hunter2", password))
        assert code == "DB_HOST = 'database.internal'\nDB_PORT = 6543  \nDB_PASSWORD ="
    assert update_snapshot(source.replace("PASSWORD", "PASS").replace("hunter2", "other")) is None
    host, port, password, debug = source.splitlines(keepends=True)
    assert "hunter2" not in (update_snapshot(host + password + port + debug) or "")


def test_a_redacted_snapshot_is_neither_compared_nor_updated(
    create_snapshot, read_popover, owner_client, log
):
    snapshot_id = "qredacted000001"
    Snapshot.objects.filter(pk=create_snapshot(pasted=PASTE).pk).update(
        token=snapshot_id, code=CODE.replace("1.2", "")
    )
    assert read_popover(snapshot_id) == (None, [])
    assert owner_client.post(f"{log.url}snapshot/update/", {"id": snapshot_id}).status_code == 409


def test_the_model_gets_what_was_pasted(create_snapshot, cli, log, mock_model):
    """H: dedented, partial and CRLF pastes, and pastes that differ from the file."""
    dedented_code = CODE.replace("\n    ", "\n").lstrip()
    pastes = [
        (PASTE.replace("\n", "\r\n") + "\r\n", CODE),
        (f"src/cart.py:7-9\n{dedented_code}", dedented_code),
        (CODE.lstrip()[:-6], CODE.lstrip()[:-6]),
        (f"src/cart.py:7-9\n{CODE[8:-2]}", CODE[8:-2]),
        ("src/cart.py:7-9\n\tif 价格:  \n\n\t\tprint('```')", "\tif 价格:  \n\n\t\tprint('```')"),
    ]
    snapshots = [create_snapshot(pasted=text) for text, _code in pastes]
    cli("send", log.id, " ".join(format_token(each.token, each.header) for each in snapshots))
    message = dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])[-2]
    blocks = re.findall(r"^(```+)\n(.*?)\n\1$", message, re.MULTILINE | re.DOTALL)
    assert [code for _fence, code in blocks] == [code for _text, code in pastes]
