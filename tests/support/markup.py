"""Extracts the text that a browser displays from server-rendered HTML."""

from html.parser import HTMLParser
from typing import override

VOID_TAGS = frozenset({"br", "hr", "img", "input", "link", "meta"})


class _TextCollector(HTMLParser):
    def __init__(self, class_name):
        super().__init__()
        self.class_name, self.open_elements, self.texts = class_name, [], []

    @override
    def handle_starttag(self, tag, attrs):
        is_match = self.class_name in (dict(attrs).get("class") or "").split()
        if is_match and "template" not in self.open_elements:
            self.texts.append("")
        if tag not in VOID_TAGS:
            self.open_elements.append("match" if is_match else tag)

    @override
    def handle_endtag(self, tag):
        if tag not in VOID_TAGS:
            self.open_elements.pop()

    @override
    def handle_data(self, data):
        if "match" in self.open_elements and "template" not in self.open_elements:
            self.texts[-1] += data


def get_texts_by_class(markup, class_name):
    """Return the text of each element with `class_name`, without that of its templates."""
    collector = _TextCollector(class_name)
    collector.feed(markup)
    return collector.texts
