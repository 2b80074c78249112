import gettext
import io
import re
from pathlib import Path

from babel.messages.extract import DEFAULT_KEYWORDS, extract
from babel.messages.pofile import read_po
from django.utils.translation.template import templatize

ROOT = Path(__file__).parents[2]
CATALOG = ROOT / "locale" / "zh_Hans" / "LC_MESSAGES" / "django.po"
KEYWORDS = DEFAULT_KEYWORDS | {"gettext_noop": None, "gettext_lazy": None}
PLACEHOLDER = re.compile(r"%\(\w+\)[sd]")


def extract_messages():
    sources = [
        path.read_text("utf-8")
        for app in ("config", "sessions", "quotes", "citedproxy")
        for path in (ROOT / app).rglob("*.py")
    ]
    for template in (ROOT / "templates").rglob("*.*"):
        # Django's output is only roughly Python: its indentation would stop the tokenizer.
        sources.append(re.sub(r"(?m)^\s+", "", templatize(template.read_text("utf-8"))))
    for source in sources:
        for _line, message, _comments, context in extract(
            "python", io.BytesIO(source.encode()), KEYWORDS
        ):
            yield context, message if isinstance(message, str) else message[0]


def test_every_marked_string_has_a_compiled_translation_with_the_same_placeholders():
    with CATALOG.open("rb") as source, CATALOG.with_suffix(".mo").open("rb") as compiled_file:
        catalog, compiled_catalog = read_po(source), gettext.GNUTranslations(compiled_file)
    strings = set(extract_messages())
    assert len(strings) > 500
    for context, text in strings:
        message = catalog.get(text, context)
        assert message and not message.fuzzy, text
        translation = message.string if isinstance(message.string, str) else message.string[0]
        assert translation and sorted(PLACEHOLDER.findall(translation)) == sorted(
            PLACEHOLDER.findall(text)
        ), text
        assert translation == (
            compiled_catalog.pgettext(context, text) if context else compiled_catalog.gettext(text)
        ), text
