import html
import re
import time

import pytest
from pyromark import Markdown, Options

from sessions.markdown.parse import escape_literals
from sessions.markdown.render import map_plain_text, render_markdown

PATHS = [
    r"D:\shop\.cache\_old\a.txt",
    r"D:\shop\app\[id]\page.tsx",
    r"D:\shop\app\(auth)\[1]\page.tsx",
    r"\\nas\share\b.txt",
    r"\\nas\c$\_a\d$\b",
    r"\\?\C:\_a",
    r"C:\$Recycle.Bin\#1\!a",
    r"C:\Program Files (x86)\_old",
    r"C:\PROGRA~1\a~2",
    r"D:\logs\*error*.log",
    r"D:\shop\**\*.py",
    r"D:\项目\_备份\.env",
    r"D:\shop\__pycache__\a.pyc",
    r"%APPDATA%\_npm",
    r"..\_build",
    r"~\.ssh",
    r"src\__init__.py",
    r"src\.env",
    r"src\_old\a.txt",
    r"src\_old.py",
    r"src\*.py",
    r"pages\[id].tsx",
    r"shop\_old_cart.py",
    r"my_shop\_old",
    r"D:\my project\_old",
    "D:\\shop\\",
    "src/__init__.py",
]
TEMPLATES = [
    "See {0} and {0}\nnow.",
    "**{0}** or *{0} x*",
    "文件在{0}，见 $x^2$",
    "- `{0}`\n\n```\n{0}\n```",
    "| a |\n|---|\n| {0} |",
]
TABLE_HEADER = "| A | B |\n|---|:-:|\n"


def strip_tags(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def render_standard_markdown(source):
    return Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH).html(source)


def get_cells(markup):
    return [strip_tags(cell) for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", markup)]


@pytest.mark.parametrize("path", PATHS)
def test_windows_path_is_rendered_verbatim(path):
    """I9: every character of a path is shown, at its source offset, and survives an export."""
    for template in TEMPLATES:
        source = template.format(path)
        exported_html = render_standard_markdown(escape_literals(source))
        for markup in (render_markdown(source), exported_html):
            assert strip_tags(markup).count(path) == source.count(path), source
        plain_text, offsets = map_plain_text(source)
        assert offsets[plain_text.index(path.replace(" ", ""))] == source.index(path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"snake\_case\_name, 2\*3 and \[note\]", "snake_case_name, 2*3 and [note]"),
        (r"test\_cart.py, src\_dir, D:\a and b\_c", r"test_cart.py, src_dir, D:\a and b_c"),
        (r"1\. Note:\* wait...\*", "1. Note:* wait...*"),
        (r"D:\\shop\\.cache and \\\\nas\\share", r"D:\shop\.cache and \\nas\share"),
        (r"_D:\shop\a.txt_ and __bold__.", r"D:\shop\a.txt and bold."),
        (r"[my\_file](src\a.py)", "my_file"),
    ],
)
def test_escapes_outside_paths_are_applied(source, expected):
    assert strip_tags(render_markdown(source)) == expected


def test_formula_that_resembles_path_is_converted():
    assert render_markdown(r"\(a\cdot b\) $f:\alpha\to\{1\}$ ~\(x\) P:\[y\]").count("<math") == 4


def test_name_after_an_escape_is_not_linked_as_a_file():
    markup = render_markdown(r"test\_cart.py:4 src\_a.py:5", file_url=lambda file: file.path)
    assert re.findall('href="([^"]*)"', markup) == [r"src\_a.py"]


def test_link_destination_keeps_backslashes():
    """I9: a link's destination is a path too."""
    markup = render_markdown(r"[a](D:\shop\.config\_a.toml)", file_url=lambda file: file.path)
    assert r'href="D:\shop\.config\_a.toml"' in markup


@pytest.mark.parametrize(
    ("source", "expected_cells"),
    [
        (TABLE_HEADER + "| x | `ls | wc -l` counts |", ["A", "B", "x", "ls | wc -l counts"]),
        (TABLE_HEADER + "| `a || b` | ``c|`d`` |\r\n", ["A", "B", "a || b", "c|`d"]),
        (TABLE_HEADER + "| 类型 | string | null |", ["A", "B", "类型", "string | null"]),
        (TABLE_HEADER + r"| `\d\d\|b` | c\|d ||", ["A", "B", r"\d\d|b", "c|d"]),
        (TABLE_HEADER + "| ` | ` |", ["A", "B", "`", "`"]),
        ("> `a|b` | B\n> --|--\n> 1 | 2 | 3", ["a|b", "B", "1", "2 | 3"]),
        (TABLE_HEADER + "# T\n|C|D|E|\n|-|-|-|\n|1|2|3|", ["A", "B", "C", "D", "E", "1", "2", "3"]),
    ],
)
def test_bar_in_cell_loses_no_text(source, expected_cells):
    """I10: a bar in code, or after the last column, is text, in the page and in an export."""
    assert get_cells(render_markdown(source)) == expected_cells
    assert get_cells(render_standard_markdown(escape_literals(source))) == expected_cells


def test_table_in_code_block_is_not_escaped():
    source = f"```\n{TABLE_HEADER}| `a|b` | c | d |\n```"
    assert escape_literals(source) == source
    assert "| `a|b` | c | d |" in strip_tags(render_markdown(source))


def test_br_tag_breaks_line_in_cell_only():
    """I10: `<br>` is a line break in a cell, and text in code, with attributes or in prose."""
    markup = render_markdown(TABLE_HEADER + "| a<br>b<BR />c | `<br>` <br id=x> |\n\nd<br>e")
    assert markup.count("<br>") == 2
    assert strip_tags(markup).endswith("abc<br> <br id=x>d<br>e")


@pytest.mark.parametrize(
    "unit",
    ["a\\", "a", "\\ A", "](", "%a", "\\\\a", "|`", "| ``` `` ", "|-", "__a", "a:1", "中:1", " "],
)
def test_repetitive_literals_are_masked_in_linear_time(unit):
    start_time = time.process_time()
    source = f"{TABLE_HEADER}|\\ {unit * (100_000 // len(unit))}x"
    render_markdown(source, file_url=lambda _: None)
    escape_literals(source)
    assert time.process_time() - start_time < 3
