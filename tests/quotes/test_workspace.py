import threading

import pytest

from config import limits
from quotes import workspace
from quotes.pastes import Paste
from tests.support.server import wait_until

CART_SOURCE = "class Cart:\n    def total(self):\n        return sum(self.prices)\n"
TOTAL_PASTE = Paste("src/cart.py", 2, 3, "    def total(self):\n        return sum(self.prices)")


def write_files(directory, files):
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(text.encode())


@pytest.fixture
def root(tmp_path):
    write_files(
        tmp_path,
        {"shop/src/cart.py": "\ufeff" + CART_SOURCE.replace("\n", "\r\n"), "out/a.py": "x"},
    )
    return tmp_path / "shop"


@pytest.mark.parametrize("path", ["src/cart.py", "src\\cart.py", "src/../src/cart.py", "{}"])
def test_equivalent_paths_inside_the_workspace_are_read(root, path):
    assert workspace.read_lines(root, path.format(root / "src/cart.py"), 2, 99) == TOTAL_PASTE


@pytest.mark.parametrize("path", ["../out/a.py", "src", "", "gone.py", "a\0b", "\ud83d", "a" * 300])
def test_invalid_and_outside_paths_do_not_resolve(root, path):
    assert workspace.resolve_file(root, path) is None


def test_symlinks_to_outside_paths_are_not_followed(root):
    (root / "directory").symlink_to(root.parent / "out")
    (root / "file.py").symlink_to(root.parent / "out/a.py")
    (root / "loop").symlink_to(root / "loop")
    assert not any(
        workspace.resolve_file(root, path) for path in ("directory/a.py", "file.py", "loop")
    )
    assert workspace.complete_path(root, "").paths == ["src/cart.py"]
    assert workspace.locate_paste(root, "x", timeout_seconds=10) is None


@pytest.mark.parametrize(
    ("start", "end", "lines"),
    [(None, None, (1, 3)), (2, None, (2, 2)), (4, 5, None), (0, 1, None), (3, 2, None)],
)
def test_a_range_must_start_in_the_file(root, start, end, lines):
    paste = workspace.read_lines(root, "src/cart.py", start, end)
    assert (paste and (paste.start, paste.end)) == lines


def test_binary_and_large_files_are_not_read(root):
    write_files(root, {"binary": "a\0b", "large": "a" * (limits.MAX_WORKSPACE_FILE_BYTES + 1)})
    assert workspace.read_text(root / "binary") is None
    assert workspace.read_text(root / "large") is None


def test_completion_ranks_name_prefix_path_prefix_substring_then_subsequence(root):
    write_files(root, dict.fromkeys(["cart/view.py", "my_cart.py", "chart.py", "tax.py"], ""))
    assert workspace.complete_path(root, "Cart").paths == [
        "src/cart.py",
        "cart/view.py",
        "my_cart.py",
        "chart.py",
    ]


def test_ignored_and_hidden_files_are_skipped(root):
    write_files(root, {".gitignore": "build/\n*.log\n!\n[z-a]\n", "src/.gitignore": "!kept.log"})
    write_files(
        root, dict.fromkeys(["build/cart.py", "a.log", ".env", ".git/cart.py"], CART_SOURCE)
    )
    write_files(root, {"src/kept.log": ""})
    assert workspace.complete_path(root, "").paths == ["src/cart.py", "src/kept.log"]
    assert workspace.locate_paste(root, TOTAL_PASTE.code, timeout_seconds=10) == TOTAL_PASTE


def test_parent_gitignore_applies_to_a_nested_workspace(root):
    write_files(root.parent, {".git/HEAD": "", ".gitignore": "vendor/", "shop/vendor/a.js": ""})
    assert workspace.complete_path(root, "").paths == ["src/cart.py"]


def test_paste_with_partial_lines_is_located_and_not_extended(root):
    paste = workspace.locate_paste(
        root, "def total(self):\r\n        return sum(", timeout_seconds=10
    )
    assert paste == Paste("src/cart.py", 2, 3, "def total(self):\n        return sum(")


def test_code_that_occurs_twice_is_not_located(root):
    write_files(root, {"copy.py": CART_SOURCE})
    assert workspace.locate_paste(root, TOTAL_PASTE.code, timeout_seconds=10) is None


def test_paste_is_not_located_after_the_timeout(root):
    assert workspace.locate_paste(root, TOTAL_PASTE.code, timeout_seconds=-1) is None
    assert workspace.locate_paste(root, TOTAL_PASTE.code, timeout_seconds=10) == TOTAL_PASTE


def test_a_slow_walk_continues_between_requests(root, monkeypatch):
    """H7: a walk that outlasts the cache's TTL finishes, and its refresh hides no file."""
    write_files(root, {"a/b/c/deep.py": ""})
    can_finish, walk_files = threading.Event(), workspace._walk_files

    def walk_slowly(directory):
        for path in walk_files(directory):
            if "deep" in path:
                can_finish.wait()
            yield path

    monkeypatch.setattr(workspace, "_walk_files", walk_slowly)
    for name in ("_COMPLETION_TIMEOUT_SECONDS", "_LISTING_TTL_SECONDS", "_TTL_PER_WALK_SECOND"):
        monkeypatch.setattr(workspace, name, 0)
    assert workspace.complete_path(root, "deep") == ([], True)
    assert workspace.complete_path(root, "a\\b\\c\\de").paths == ["a/b/c/deep.py"]
    can_finish.set()
    wait_until(lambda: workspace.complete_path(root, "deep") == (["a/b/c/deep.py"], False))
    can_finish.clear()
    assert workspace.complete_path(root, "deep").paths == ["a/b/c/deep.py"]
    assert workspace.find_by_name(root, "deep.py") == "a/b/c/deep.py"
    can_finish.set()


def test_a_typed_directory_lists_nothing_hidden_ignored_or_outside(root):
    write_files(root, {".gitignore": "build/", "build/x.py": "", ".git/x.py": ""})
    (root / "link").symlink_to(root.parent / "out")
    for query in ("build/", ".git/", "../out/", "link/", f"{root.parent}/out/"):
        assert workspace.complete_path(root, query).paths == []
