"""Scripts and stylesheets are served minified and compressed, and mean the same as their source."""

import gzip
import re
from pathlib import Path

import brotli
import pytest
import tree_sitter_javascript
from tree_sitter import Language, Parser

from config.assets import minify_asset

STATIC_DIRECTORY = Path(__file__).parents[2] / "static"


def iter_tokens(node):
    """Yield the types and the leaf texts of a syntax tree, without its comments."""
    if node.type != "comment":
        yield node.type if node.children else node.text
        for child in node.children:
            yield from iter_tokens(child)


def test_minified_scripts_keep_their_syntax_tree():
    """rjsmin is not a parser: it can corrupt a nested template literal or a regular expression."""
    parser = Parser(Language(tree_sitter_javascript.language()))
    paths = sorted(STATIC_DIRECTORY.glob("js/*.js"))
    assert paths
    for path in paths:
        source_tokens, minified_tokens = (
            list(iter_tokens(parser.parse(text.encode()).root_node))
            for text in (path.read_text(encoding="utf-8"), minify_asset(path))
        )
        assert minified_tokens == source_tokens, path.name


@pytest.mark.parametrize(
    ("accept_encoding", "expected_encoding", "decode"),
    [("gzip, br", "br", brotli.decompress), ("br;q=0, gzip", "gzip", gzip.decompress), ("", None, bytes)],
)  # fmt: skip
def test_stylesheet_is_inlined_encoded_and_revalidated(
    client, accept_encoding, expected_encoding, decode
):
    headers = {"Accept-Encoding": accept_encoding, "Host": "localhost"}
    response = client.get("/static/css/app.css", headers=headers)
    assert response.get("Content-Encoding") == expected_encoding
    stylesheet = decode(response.content).decode()
    assert ".sidebar{" in stylesheet and ".prose{" in stylesheet
    assert not re.search(r"@import|/\*", stylesheet)
    headers["If-None-Match"] = response["ETag"]
    assert client.get("/static/css/app.css", headers=headers).status_code == 304
