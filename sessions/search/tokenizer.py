"""Splits text into search terms. Each CJK character is a term, so no dictionary is needed."""

import re

import tantivy
from tantivy import Filter

CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
CJK_RUN_PATTERN = re.compile(f"([{CJK_RANGES}]+)")
SEPARATOR = "\x1f"  # splits terms like a space, and rejoin_cjk can remove it
END_OF_RUN = "\u01c2"  # a separate term, so that 排，期 does not match 排期
_RUN_SUFFIX = f"{SEPARATOR}{END_OF_RUN}{SEPARATOR}"
_CAMEL_CASE_PATTERN = re.compile(r"[A-Z](?<=[a-z0-9].)(?=([A-Za-z0-9]{1,60}))")
# An escape sequence that is displayed literally, and whose last letter joins the next word.
LITERAL_ESCAPE = r"\\[nrt]|\[[0-9;]{1,24}m"
_ESCAPED_WORD_PATTERN = re.compile(rf"(?:{LITERAL_ESCAPE})([A-Za-z0-9][\w./-]{{0,120}})", re.ASCII)

PATH_ANALYZER = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex("[^/]+")).build()
ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(Filter.remove_long(256))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .build()
)


def separate_cjk(text: str) -> str:
    if text.isascii():
        return text
    parts = CJK_RUN_PATTERN.split(text)
    parts[1::2] = [SEPARATOR + SEPARATOR.join(run) + _RUN_SUFFIX for run in parts[1::2]]
    return "".join(parts)


def rejoin_cjk(stored_text: str) -> str:
    return stored_text.replace(_RUN_SUFFIX, "").replace(SEPARATOR, "")


def split_camel_case(text: str) -> str:
    """Return the camel-case suffixes in `text` for prefix search: getUserName -> UserName Name."""
    return " ".join({match[0] + match[1] for match in _CAMEL_CASE_PATTERN.finditer(text)})


def extract_escaped_words(text: str) -> list[str]:
    r"""Return the identifiers that follow a literal escape in `text`: os\nMAX_SIZE -> MAX_SIZE."""
    return _ESCAPED_WORD_PATTERN.findall(text) if "\\" in text or "\x1b" in text else []


def tokenize_phrase(phrase: str) -> list[str]:
    return ANALYZER.analyze(separate_cjk(phrase).rstrip(SEPARATOR + END_OF_RUN))
