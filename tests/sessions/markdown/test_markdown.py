import html
import re
import time
from html.parser import HTMLParser
from typing import override

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config import limits
from config.core.highlight import highlight_lines
from sessions.markdown.ansi import ansi_to_html
from sessions.markdown.diff import DiffLine, compute_line_diff, render_prose_diff
from sessions.markdown.render import expand_selection, map_plain_text, render_markdown

MARKDOWN_FRAGMENTS = [
    *"*_`$|\\[]()<>#~ \t\n\r中「」：😀a1\ufdd0\ufdd1",
    *["**", "~~", "$$", "\\(", "\\)", "\\[", "\\]", "\n\n", "\r\n", "\n> ", "\n- ", "\n    "],
    *["\n```py\n", "\n```\n", "&amp;", "[1]", "](a)", "![", "<div>", "- [x] ", "x^2"],
    *["https://example.com/_a_", "\n|a|b|\n|-|:-:|\n", "<script>", "\n[1]: b\n"],
    *["D:\\", "\\\\nas\\", "a\\b", "__init__.py", "<br>", "`a|b`", "a.py:7", "\ufdd3"],
]
documents = st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=40).map("".join)
deterministic_settings = settings(derandomize=True, deadline=None, database=None, max_examples=300)


class SpanCollector(HTMLParser):
    """Collects the text of each span that has an offset, and asserts that all text has one."""

    def __init__(self, markup):
        super().__init__()
        self.open_tags, self.spans = [], []
        self.feed(markup)
        assert not self.open_tags

    @override
    def handle_starttag(self, tag, attrs):
        if tag not in ("br", "hr", "input"):
            self.open_tags.append((tag, dict(attrs)))
        if "data-at" in dict(attrs):
            self.spans.append([dict(attrs), ""])

    @override
    def handle_endtag(self, tag):
        assert self.open_tags.pop()[0] == tag

    @override
    def handle_data(self, data):
        if any("data-at" in attrs for _, attrs in self.open_tags):
            self.spans[-1][1] += data
        else:
            assert data.isspace() or any("data-chrome" in attrs for _, attrs in self.open_tags)


def render_without_spans(source, **options):
    """Return the HTML of `source` without spans and link attributes."""
    markup = re.sub(r"</?span[^>]*>", "", render_markdown(source, **options))
    return markup.replace(' target="_blank" rel="noreferrer"', "")


@deterministic_settings
@given(documents)
def test_span_text_equals_source_at_its_offset(source):
    for attrs, text in SpanCollector(render_markdown(source, file_url=lambda _: "/")).spans:
        start = int(attrs["data-at"])
        if "data-end" in attrs:
            assert start <= int(attrs["data-end"]) <= len(source)
        else:
            assert source.startswith(text, start)


@deterministic_settings
@given(documents)
def test_map_plain_text_returns_rendered_text(source):
    plain, offsets = map_plain_text(source)
    assert plain == "".join(
        "".join(text for _, text in SpanCollector(render_markdown(source)).spans).split()
    )
    assert len(offsets) == len(plain)


def test_map_plain_text_returns_source_offsets():
    assert map_plain_text("😀 **a** &lt; `b`") == ("😀a<b", [0, 4, 8, 14])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# a\n##### b", "<h3>a</h3><h6>b</h6>"),
        ("3. ~~a~~", '<ol start="3"><li><del>a</del></li></ol>'),
        ("- [x] a", '<input type="checkbox" disabled checked aria-label="☑">a'),
        ("|a|b|\n|-|-:|\n|1|2|", '<th>a</th><th class="align-right">b</th>'),
        ("|**中**|\n|-|\n|**文**|", "<td><strong>文</strong></td>"),
        ("**注意：**正文", "<strong>注意：</strong>正文"),
        ("**注意：**API", "<strong>注意：</strong>API"),
        ("含**「重点」**内容", "含<strong>「重点」</strong>内容"),
        ("是**好**，用**`x`**表示", "是<strong>好</strong>，用<strong><code>x</code></strong>表示"),
        ("`甲**(乙)**丙`", "<code>甲**(乙)**丙</code>"),
        ("[a](https://example.com/甲*「乙)", 'href="https://example.com/甲*「乙"'),
        ("<b onclick=x>a</b>", "&lt;b onclick=x&gt;a&lt;/b&gt;"),
        ("[a](javascript:x) ![b](data:x)", "<p>a b</p>"),
        ("![a](https://example.com/a.png)", '<a href="https://example.com/a.png">a</a>'),
        ("[![a](https://example.com/a)](https://example.com/b)", '/b">a</a></p>'),
        ("![](https://example.com/a)", ">https://example.com/a</a>"),
        ("<a@example.com>", 'href="mailto:a@example.com"'),
        ("见https://example.com/a，然后", ">https://example.com/a</a>，然后"),
        ("(https://example.com/a_(b)).", ">https://example.com/a_(b)</a>)."),
        ("https://example.com/__init__.py", ">https://example.com/__init__.py</a>"),
        ("cut \ud83d\0", "cut \ufffd\ufffd"),
    ],
)
def test_markdown_is_rendered(source, expected):
    assert expected in render_without_spans(source)


@pytest.mark.parametrize(
    ("source", "is_block"),
    [
        ("$a*b*c$", False),
        ("设\\( x^2 \\)为", False),
        ("|a|\n|-|\n|$|x|$|", False),
        ("\\[x\\]", True),
        ("$$\na\n=\nb\n- c\n$$", True),
        ("> \\[\n> x\n> \\]", True),
    ],
)
def test_formulas_become_mathml(source, is_block):
    markup = render_markdown(source)
    assert markup.count("<math") == 1
    assert ('display="block"' in markup) == is_block
    assert "&gt;" not in markup


@pytest.mark.parametrize(
    "source",
    ["$5 and $10", "$5-$10", "$HOME/$USER", "`$x$`", "```\n\\(x\\)\n```", "\\[1\\]", "$\\nope$"],
)
def test_non_formula_dollars_and_brackets_are_not_converted(source):
    assert "<math" not in render_markdown(source)


@pytest.mark.parametrize(
    "unit", ["{", "{%}\n", "\\sqrt", "\\left(", "\\sqrt[", "\\bf ", "\\frac a"]
)
def test_formula_above_depth_limit_is_not_converted(unit):
    assert "<math" not in render_markdown(f"$${unit * 1000}x$$")


def test_markers_are_replaced_in_prose_only():
    source = "a[1][2] [3] `[1]` $x[1]$ [b [1]](c) \\[1] https://example.com[2]."
    markup = render_markdown(source, marker=lambda m: m.text != "[3]" and f"<sup>{m.text[1]}</sup>")
    assert re.findall("<sup>(.)", markup) == ["1", "2", "2"]
    assert '<span data-at="4" data-end="7"><sup>2</sup></span>' in markup


def test_a_file_link_needs_a_url_from_the_caller():
    urls = {("a.py", None): "/file?a&b"}
    markup = render_without_spans("[a](a.py) [b](b.py)", file_url=urls.get)
    assert markup == '<p><a href="/file?a&amp;b">a</a> b</p>'


def test_a_code_block_has_a_toolbar_and_colours():
    assert render_markdown("```py\nx = 1\n```", toolbar="<button></button>") == (
        '<figure class="code"><figcaption data-chrome><span>py</span><button></button>'
        '</figcaption><pre tabindex="0"><code><span data-at="6">x <span class="o">=</span> '
        '<span class="mi">1</span>\n</span></code></pre></figure>'
    )


def test_deep_nesting_is_flattened():
    markup = render_without_spans("> " * 500 + "- deep")
    assert markup.count("<blockquote>") == limits.MAX_MARKDOWN_DEPTH
    assert "deep" in markup


@pytest.mark.parametrize("unit", ["[", "中*「", "\\(", "$a ", "> ", "http://a_", "[1]", "`a``"])
def test_repetitive_markdown_is_rendered_in_linear_time(unit):
    start_time = time.process_time()
    render_markdown(unit * (60_000 // len(unit)))
    assert time.process_time() - start_time < 2


@pytest.mark.parametrize(
    ("source", "selected", "expected"),
    [
        ("**bold** text", "bold** text", "**bold** text"),
        ("**bold** text", "bold", "bold"),
        ("**bold** text", "old** text", "old** text"),
        ("use `code` now", "use `code", "use `code`"),
        ("use `code` now", "code", "code"),
        ("see [a *b*](c) now", "see [a *b", "see [a *b*](c)"),
        ("含**「重点」**内容", "「重点」**内", "**「重点」**内"),
    ],
)
def test_expand_selection_includes_adjacent_delimiters(source, selected, expected):
    start = source.index(selected)
    assert source[slice(*expand_selection(source, start, start + len(selected)))] == expected


def test_lines_are_highlighted_by_file_name():
    assert highlight_lines('"""a\n<b"""', "src/a.py") == [
        '<span class="sd">"""a</span>',
        '<span class="sd">&lt;b"""</span>',
    ]
    assert highlight_lines("<\n", "unknown") == ["&lt;", ""]


def test_code_above_size_limit_is_not_highlighted():
    assert highlight_lines("1\n" * limits.MAX_HIGHLIGHTED_CHARS, "a.py")[0] == "1"


def test_prose_is_compared_by_words_and_cjk_characters():
    assert render_prose_diff("a <cat> 先加锁", "a <car> 先解锁") == (
        "a &lt;<del>cat</del><ins>car</ins>&gt; 先<del>加</del><ins>解</ins>锁"
    )


def test_a_rewritten_phrase_is_one_change():
    assert render_prose_diff("Use the old cart here", "Use a new basket here") == (
        "Use <del>the old cart</del><ins>a new basket</ins> here"
    )


def test_long_unchanged_prose_is_elided():
    gap_html = '<span class="gap">…</span>'
    assert render_prose_diff("one two a six ten", "one two b six ten", context=4) == (
        f"{gap_html}two <del>a</del><ins>b</ins> six{gap_html}"
    )


@deterministic_settings
@given(documents, documents)
def test_prose_diff_contains_old_and_new_text(old, new):
    markup = render_prose_diff(old, new, context=10_000)
    for removed_tag, text in (("ins", old), ("del", new)):
        remaining_html = re.sub(f"<{removed_tag}>[^<]*</{removed_tag}>|<[^>]*>", "", markup)
        assert html.unescape(remaining_html) == text


def test_a_line_diff_numbers_its_lines():
    assert compute_line_diff("a\nb\nc\nd\n", "a\nb\nx\ny\nd\n", context=1) == [
        DiffLine("…", "", None, None),
        DiffLine(" ", "b", 2, 2),
        DiffLine("-", "c", 3, None),
        DiffLine("+", "x", None, 3),
        DiffLine("+", "y", None, 4),
        DiffLine(" ", "d", 4, 5),
    ]
    assert compute_line_diff("a", "a") == []


def test_distant_changes_in_large_text_produce_small_diff():
    middle = "".join(f"line {n}\n" for n in range(30_000))
    old, new = f"a\n{middle}b", f"x\n{middle}y"
    assert [line.sign for line in compute_line_diff(old, new, context=0)] == list("-+…-+")
    assert len(render_prose_diff(old, new)) < 400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[1;31m<a>\x1b[mb", '<span class="ansi-bold ansi-1">&lt;a&gt;</span>b'),
        ("\x1b[97ma\x1b[39mb", '<span class="ansi-15">a</span>b'),
        ("\x1b[38;5;31ma\x1b[48;2;1;31;0;32mb", 'a<span class="ansi-2">b</span>'),
        ("\x1b[2K\x1b]0;title\x07\x1b(Ba\x1b[?25l\x1b", "a"),
    ],
)
def test_terminal_colours_become_classes(text, expected):
    assert ansi_to_html(text) == expected
