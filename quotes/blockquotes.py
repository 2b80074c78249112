"""DSH's native quotes: Markdown blockquotes, which have no source metadata."""

import re

# Lines that start with `> `, and then a blank line. A REPL's prompt is followed by its output.
_QUOTE = re.compile(r"((?: {0,3}>(?:[ \t][^\r\n]*+)?(?:\r?\n|\Z))++)(?:(?:\r?\n)++|\Z)")
_QUOTE_MARK = re.compile(r"^ {0,3}>[ \t]?", re.MULTILINE)
_NPM_BANNER = re.compile(r"@?[^\s@]++@[0-9]\S*+ \S")  # `shop@1.0.0 build`


def split_blockquotes(body: str) -> tuple[list[str], str]:
    """Return the quotes that `body` starts with, and the rest of it.

    Chips are shown above the text, so a later quote stays in the text to keep its order.
    """
    quotes: list[str] = []
    position = 0
    while match := _QUOTE.match(body, position):
        quote = _QUOTE_MARK.sub("", match[1]).replace("\r\n", "\n").strip("\n")
        if not quote.strip() or _NPM_BANNER.match(quote):
            break
        quotes.append(quote)
        position = match.end()
    return quotes, body[position:]
