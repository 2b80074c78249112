"""A template loader that removes source formatting, so that indentation costs nothing in a page."""

import re
from typing import override

from django.template import Origin
from django.template.loaders import filesystem

_CONTROL_TAGS = "if|ifchanged|for|with|block|partialdef|spaceless"
_BLOCK_ELEMENTS = "div|p|ul|li|h[1-3]|form|details|summary|article|section|table|tr|th|td"
_ATTRIBUTES = r"(?:\{%.*?%\}|\{\{.*?\}\}|[^>])*+"

_PREFORMATTED = re.compile(r"(<pre\b.*?</pre>|<textarea\b.*?</textarea>)", re.DOTALL)
_INDENTATION = re.compile(r"\n\s+")
_START_TAG = re.compile(rf"<[a-z]{_ATTRIBUTES}>")
_CONTROL_LINE = re.compile(
    rf"^(\{{% (?:(?:end)?(?:{_CONTROL_TAGS})|elif|else|empty)\b(?:(?!%\}}).)*%\}}|\{{#[^#\n]*#\}})\n",
    re.MULTILINE,
)
_BREAK_AFTER_TAG = re.compile(rf"(<(?:{_BLOCK_ELEMENTS}|button)\b{_ATTRIBUTES}>|</li>)\n")
_BREAK_BEFORE_TAG = re.compile(rf"\n(?=</(?:{_BLOCK_ELEMENTS}|button)>)")


def strip_formatting(source: str) -> str:
    """Return `source` without the whitespace that djLint adds, except in <pre> and <textarea>.

    A start tag is joined into one line. Indentation is removed, as is the line break after a line
    that holds only a control tag, and at the inner edges of a block element or a button.
    """
    parts = _PREFORMATTED.split(source)
    parts[::2] = map(_strip_markup, parts[::2])
    return "".join(parts)


def _strip_markup(markup: str) -> str:
    markup = _INDENTATION.sub("\n", markup)
    markup = _START_TAG.sub(lambda tag: tag[0].replace("\n>", ">").replace("\n", " "), markup)
    markup = _CONTROL_LINE.sub(r"\1", markup)
    return _BREAK_BEFORE_TAG.sub("", _BREAK_AFTER_TAG.sub(r"\1", markup))


class Loader(filesystem.Loader):
    @override
    def get_contents(self, origin: Origin) -> str:
        return strip_formatting(super().get_contents(origin))
