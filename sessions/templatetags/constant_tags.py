"""Django's `translate`, `static` and `url` tags, which render a constant argument only once."""

import re
from collections.abc import Callable, Hashable
from typing import override

from django import template
from django.conf import settings
from django.template import Context, Node, defaulttags
from django.template.base import Parser, Token
from django.templatetags import i18n, static
from django.urls import get_script_prefix
from django.utils.translation import get_language

# A tag name and one string literal. A namespaced URL name is excluded: it depends on the request.
_CONSTANT_TAG = re.compile(r"""\w+ (?:"[^"\\]*"|'[^'\\]*')""")
_NAMESPACED_URL_TAG = re.compile(r"url .*:")

register = template.Library()


class MemoizedNode(Node):
    """Renders `node` once for each result of `get_key`."""

    def __init__(self, node: Node, get_key: Callable[[], Hashable]) -> None:
        self._node, self._get_key = node, get_key
        self._outputs: dict[Hashable, str] = {}

    @override
    def render(self, context: Context) -> str:
        key = self._get_key(), context.autoescape
        if key not in self._outputs:
            self._outputs[key] = self._node.render(context)
        return self._outputs[key]


def _register_tag(
    name: str, compile_node: Callable[[Parser, Token], Node], get_key: Callable[[], Hashable]
) -> None:
    def compile_tag(parser: Parser, token: Token) -> Node:
        node, source = compile_node(parser, token), token.contents
        is_constant = _CONSTANT_TAG.fullmatch(source) and not _NAMESPACED_URL_TAG.match(source)
        return MemoizedNode(node, get_key) if is_constant else node

    register.tag(name, compile_tag)


_register_tag("translate", i18n.do_translate, get_language)
_register_tag("static", static.do_static, lambda: settings.STATIC_URL)
_register_tag("url", defaulttags.url, get_script_prefix)
