"""Finds the file names, identifiers and numbers of a text that its summary omits."""

import re
from typing import NamedTuple

MAX_TERM_CHARS = 120

# ASCII classes, because Chinese text has no spaces around such terms. Each match is a whole run.
_TERM = re.compile(
    r"(?:[A-Za-z]:(?=[\\/]))?[\w./\\@~$-]++(?:(?<=\d),\d{3}(?!\d))*+(?:\.\d+)?[A-Za-z]*+%?",
    re.ASCII,
)
_CODE_SPAN = re.compile(r"(?<!`)`([^`\s]{2,80})`(?!`)")
# A name in any script is recognized only after a directory separator or a delimiter.
_UNICODE_FILE_NAME = re.compile(
    r"(?<=[/\\`\"'“「《])[\w-]{1,60}+\.[A-Za-z][A-Za-z0-9]{0,7}(?![A-Za-z0-9])"
)
_LIST_MARKER = re.compile(r"^[ \t>#]*+\d{1,2}(?:[.)]\s|、)", re.MULTILINE)
_FILE_NAME = re.compile(r"(?:[\w@~$-]{2}[\w@~$.-]*|\w|)\.[A-Za-z][A-Za-z0-9]{0,9}", re.ASCII)
_NUMBER = re.compile(r"[$v]?\d[\d.,/-]*(?:%|[A-Za-z]{1,3})?")
_IDENTIFIER_SIGN = re.compile(r"[A-Za-z0-9]_|_[A-Za-z]|[a-z][A-Z]|[A-Za-z]-?\d|\d[A-Za-z]|^--[a-z]")
_ABBREVIATIONS = frozenset({"e.g", "i.e", "a.m", "p.m", "u.s"})


class Omissions(NamedTuple):
    """Each list is in order of first appearance."""

    file_names: list[str]
    identifiers: list[str]
    numbers: list[str]

    @property
    def terms(self) -> list[str]:
        return [*self.file_names, *self.identifiers, *self.numbers]


def find_omissions(source_text: str, summary: str) -> Omissions:
    """Return the terms of `source_text` that `summary` does not contain as whole terms."""
    summary_keys = {key for term in _extract_terms(summary) for key in _list_keys(term)}
    code_terms = {term.removesuffix("()") for term in _CODE_SPAN.findall(source_text)}
    omissions = Omissions([], [], [])
    for term in _extract_terms(_LIST_MARKER.sub("", source_text)):
        base_name = _get_base_name(term)
        if _NUMBER.fullmatch(term):
            terms, key = omissions.numbers, _normalize_number(term)
        elif _FILE_NAME.fullmatch(base_name) or not base_name.isascii():
            terms, key = omissions.file_names, base_name
        elif term in code_terms or _IDENTIFIER_SIGN.search(term):
            terms, key = omissions.identifiers, term
        else:
            continue
        if key not in summary_keys and (term.isascii() or term not in summary):
            terms.append(term)
            summary_keys.add(key)
    return omissions


def _extract_terms(text: str) -> list[str]:
    terms = dict.fromkeys(term.rstrip("./\\-").lstrip("@") for term in _TERM.findall(text))
    unicode_names = [name for name in _UNICODE_FILE_NAME.findall(text) if not name.isascii()]
    # The ASCII pattern also matches the extension of each of those names.
    extensions = {name[name.rindex(".") :] for name in unicode_names}
    return [
        term
        for term in (*terms, *dict.fromkeys(unicode_names))
        if 0 < len(term) <= MAX_TERM_CHARS
        and term not in extensions
        and term.lower() not in _ABBREVIATIONS
    ]


def _list_keys(term: str) -> set[str]:
    """Return the keys under which a summary that contains `term` mentions a source term."""
    if _NUMBER.fullmatch(term):
        return {_normalize_number(term)}
    return {term, _get_base_name(term), *re.split(r"[./\\]", term)}


def _get_base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _normalize_number(term: str) -> str:
    """Return `term` without its unit and separators, so that `1,500ms` equals `1500`."""
    return re.sub(r"[^\d./-]", "", term)
