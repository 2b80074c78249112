"""Finds text that a rewrite or delete removes from one item, and that other items still contain.

The UI and the manual call these matches "leftovers".
"""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from rapidfuzz.distance import Indel, Prefix

from sessions.editing import trimming
from sessions.editing.changes import (
    Change,
    TargetVersions,
    get_target_text,
    is_item_retained,
    is_json_object,
)
from sessions.log.outline import MESSAGE_KINDS, Item
from sessions.log.reader import Log

MIN_PHRASE_BYTES = 4
MIN_SENTENCE_BYTES = 16
MAX_FRAGMENTS = 40
MAX_FRAGMENT_CHARS = 1000
COMPARED_CHARS = 40_000
EXCERPT_CHARS = 30
PROSE_KINDS = ("user", "assistant", "reasoning", "summary")

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
WORD_CHAR = rf"[^\W{CJK}]"  # CJK text has no word boundaries, so each character is a token
WORD = re.compile(rf"{WORD_CHAR}+(?:[-.]{WORD_CHAR}+)*")
TOKEN = re.compile(rf"{WORD.pattern}|\s+|.", re.DOTALL)
ENDS_INSIDE_WORD = re.compile(rf"(?:(?<!\\){WORD_CHAR}|(?![nrt]){WORD_CHAR})[-.]?\Z")
STARTS_INSIDE_WORD = re.compile(rf"[-.]?{WORD_CHAR}")
CJK_CHAR = re.compile(f"[{CJK}]")
COMMON_WORD = re.compile(r"[A-Za-z][a-z]{0,6}|\d{1,3}")
SENTENCE = re.compile(r"[^\n。！？]+?(?:[.!?](?=\s)|$|(?=[。！？]))", re.MULTILINE)
CODE_FENCE = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
CODE_SYNTAX = re.compile(r"[{}<>=|]|\w[(\[]|;\s*$|^(?:import|from|#include) ")
# Words with an optional number, as in base64ToUint8Array.
IDENTIFIER = re.compile(r"(?=.*[a-z]{4})(?:[A-Za-z][a-z]++\d{0,3}+)++|[A-Z]++\d{0,4}")
HEXADECIMAL = re.compile(r"[0-9a-fA-F]{16,}")
CHARACTER_RUN = re.compile(r"\d+|[A-Za-z]+")
JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*:)?|-?\d[\d.eE+-]*', re.DOTALL)
JSON_KEY = re.compile(r'(?:[{,]|^(?:\d+:)?)[ \t]*+"(?:[^"\\\n]|\\.){1,200}+"[ \t]*:', re.MULTILINE)
# The markup that tools add around their output.
RESULT_MARKUP = re.compile(
    r"^(?:\d{1,9}: |<type>\w+</type>|</?content>|<path>|\[exit code: -?\d+\]"
    r"|\((?:End of file|Showing lines|Output capped|Partial listing)\b.*\)$)|</path>$",
    re.MULTILINE,
)


class Fragment(NamedTuple):
    text: str
    replacement: str = ""
    is_sentence: bool = False
    reply_seq: int = 0  # seq of the reply that contains the sentence, or 0


class ResidualMatch(NamedTuple):
    """One occurrence of a fragment. `start` and `end` are offsets in the item's staged text."""

    item: Item
    start: int
    end: int
    replacement: str
    prefix: str
    text: str
    suffix: str

    @property
    def id(self) -> str:
        """A hash of the match's offsets and text, so that a stale id matches nothing."""
        return hashlib.sha256(ascii((self.item.id, *self[1:])).encode()).hexdigest()[:16]


def find_removed_fragments(log: Log, versions: TargetVersions) -> list[Fragment]:
    """Return the distinctive texts that `versions` removes, longest first."""
    fragments: dict[str, Fragment] = {}
    items = (log.outline.items[item_id] for item_id in versions)
    for item in items:
        if item.is_deleted or item.kind not in MESSAGE_KINDS:
            continue
        old_text, new_text = log.read_text(item, item.context_location), versions[item.id].text
        candidates = (
            _compare_texts(item, old_text, new_text)
            if new_text
            else _extract_fragments(item, old_text)
        )
        for fragment in islice(candidates, MAX_FRAGMENTS):
            if len(fragment.text) <= MAX_FRAGMENT_CHARS:
                fragments.setdefault(fragment.text, fragment)
        if len(fragments) >= 10 * MAX_FRAGMENTS:
            break
    selected_fragments = sorted(fragments.values(), key=attrgetter("is_sentence"))[:MAX_FRAGMENTS]
    return sorted(selected_fragments, key=lambda fragment: -len(fragment.text))


def find_residual_matches(
    log: Log, fragments: Sequence[Fragment], versions: TargetVersions
) -> Iterator[ResidualMatch]:
    """Yield each whole-token occurrence that the model would still read after `versions`."""
    for item in log.outline.iter_transcript() if fragments else ():
        if (
            item.kind not in MESSAGE_KINDS
            or item.summary_id
            or not is_item_retained(item, versions)
        ):
            continue
        text = get_target_text(log, item, versions)
        # A sentence that also occurs in an earlier reply is model boilerplate, and is ignored.
        if item.is_reply_block:
            fragments = [f for f in fragments if item.seq >= f.reply_seq or f.text not in text]
        # Deleting a sentence from a message does not remove it from a file that was read.
        is_file = item.kind == "tool_result" and trimming.READ_HEADER.match(text)
        spellings = {
            spelling: replacement
            for fragment in fragments
            if not (is_file and fragment.is_sentence)
            for spelling, replacement in _get_spellings(item, fragment).items()
            if spelling in text
        }
        if spellings:
            yield from _find_in_text(item, text, spellings)


def build_changes(
    log: Log, matches: Iterable[ResidualMatch], versions: TargetVersions
) -> list[Change]:
    """Return the changes that replace `matches`, ordered as by `find_residual_matches`."""
    changes = []
    for item, item_matches in groupby(matches, attrgetter("item")):
        old_text, parts, offset = get_target_text(log, item, versions), [], 0
        for match in item_matches:
            parts += [old_text[offset : match.start], match.replacement]
            offset = match.end
        text = "".join(parts) + old_text[offset:]
        if text.strip():
            changes.append(Change(item.id, "replace", text))
        elif item.kind in ("reasoning", "tool_result"):  # the provider requires both
            changes.append(Change(item.id, "replace", "…"))
        else:
            changes.append(Change(item.id, "delete"))
    return changes


def _find_in_text(item: Item, text: str, spellings: Mapping[str, str]) -> Iterator[ResidualMatch]:
    protected_ranges = _get_protected_ranges(item, text)
    protected_ends = [end for _, end in protected_ranges]
    pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    for match in re.finditer(pattern, text):
        (start, end), replacement = match.span(), spellings[match[0]]
        index = bisect_right(protected_ends, start)
        if index < len(protected_ranges) and protected_ranges[index][0] < end:
            continue
        if not _is_whole_token(text, start, end):
            continue
        if item.kind == "tool_call" and _invalidates_arguments(item, text, start, end, replacement):
            continue
        prefix = "…" * (start > EXCERPT_CHARS) + text[max(0, start - EXCERPT_CHARS) : start]
        suffix = text[end : end + EXCERPT_CHARS] + "…" * (len(text) > end + EXCERPT_CHARS)
        yield ResidualMatch(item, start, end, replacement, prefix, match[0], suffix)


def _get_protected_ranges(item: Item, text: str) -> list[tuple[int, int]]:
    """Return the sorted, disjoint ranges of `text` that are structure: JSON keys, tool markup."""
    ranges = [match.span() for match in trimming.TRIM_MARKER.finditer(text)]
    if item.kind == "tool_call":
        offset = len(item.name)
        ranges.append((0, offset))
        ranges += [token.span() for token in JSON_TOKEN.finditer(text, offset) if token["colon"]]
    else:
        ranges += [match.span() for match in JSON_KEY.finditer(text)]
    if item.kind == "tool_result":
        ranges += [match.span() for match in RESULT_MARKUP.finditer(text)]
    merged_ranges: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged_ranges and start < merged_ranges[-1][1]:
            merged_ranges[-1] = merged_ranges[-1][0], max(end, merged_ranges[-1][1])
        else:
            merged_ranges.append((start, end))
    return merged_ranges


def _is_whole_token(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` starts and ends at token boundaries.

    An escape sequence such as `\\n` before `start` is a boundary, as a newline is.
    """
    if WORD.match(text[start]) and ENDS_INSIDE_WORD.search(text, max(0, start - 2), start):
        return False
    return not (WORD.match(text[end - 1]) and STARTS_INSIDE_WORD.match(text, end))


def _invalidates_arguments(item: Item, text: str, start: int, end: int, replacement: str) -> bool:
    return not is_json_object((text[:start] + replacement + text[end:]).removeprefix(item.name))


def _get_spellings(item: Item, fragment: Fragment) -> dict[str, str]:
    """Map each spelling of `fragment` (JSON-escaped, citation-escaped, raw) to its replacement."""

    def escape_json(text: str, ascii_only: bool) -> str:
        return json.dumps(text, ensure_ascii=ascii_only)[1:-1]

    def escape_citation(text: str) -> str:
        return text.replace("\\", "\\\\").replace("<", "\\u003c")

    old_text, new_text = fragment.text, fragment.replacement
    spellings = {
        escape_json(old_text, ascii_only): escape_json(new_text, ascii_only)
        for ascii_only in (True, False)
    }
    if item.kind == "tool_call":
        return spellings
    return spellings | {escape_citation(old_text): escape_citation(new_text), old_text: new_text}


def _compare_texts(item: Item, old_text: str, new_text: str) -> Iterator[Fragment]:
    """Yield the phrases of `old_text` that are not in `new_text`, each with its replacement."""
    offset = old_text.rfind("\n", 0, Prefix.similarity(old_text, new_text)) + 1
    old_tokens, new_tokens = (
        TOKEN.findall(text[offset : offset + COMPARED_CHARS]) for text in (old_text, new_text)
    )
    old_start = new_start = 0
    for block in Indel.opcodes(old_tokens, new_tokens).as_matching_blocks():
        common_text = "".join(old_tokens[block.a : block.a + block.size])
        if (
            common_text.isspace()
            and "\n" not in common_text
            and block.a + block.size < len(old_tokens)
        ):
            continue  # a shared space does not split one changed phrase in two
        removed_text = "".join(old_tokens[old_start : block.a]).strip()
        added_text = "".join(new_tokens[new_start : block.b]).strip()
        old_start, new_start = block.a + block.size, block.b + block.size
        is_phrase = "\n" not in removed_text + added_text and bool(
            added_text or item.kind in PROSE_KINDS
        )
        candidates = (
            [Fragment(removed_text, added_text)]
            if is_phrase and _is_distinctive(removed_text)
            else []
        )
        for fragment in (*candidates, *_extract_fragments(item, removed_text)):
            if not _contains_token(new_text, fragment.text):
                yield fragment


def _contains_token(text: str, token: str) -> bool:
    matches = re.finditer(re.escape(token), text)
    return any(_is_whole_token(text, *match.span()) for match in matches)


def _extract_fragments(item: Item, text: str) -> Iterator[Fragment]:
    """Yield the key-like tokens of deleted `text`, and its sentences if it is prose."""
    text = text[:COMPARED_CHARS]
    if item.kind == "tool_call":
        text = re.sub(r"\\[nrt]", " ", text)
    for word in WORD.finditer(text):
        is_path_component = text[word.start() - 1 : word.start()] in ("/", "\\")
        if _is_key_like(word[0]) and not is_path_component:
            yield Fragment(word[0])
    if item.kind in PROSE_KINDS:
        for match in SENTENCE.finditer(CODE_FENCE.sub("", text)):
            if _is_sentence(sentence := match[0].strip()):
                yield Fragment(sentence, "", True, item.seq if item.is_reply_block else 0)


def _is_distinctive(phrase: str) -> bool:
    """Return whether `phrase` is unlikely to recur with another meaning."""
    if len(phrase.encode(errors="replace")) < MIN_PHRASE_BYTES:
        return False
    words = WORD.findall(phrase)
    has_rare_word = any(len(word) > 2 and not COMMON_WORD.fullmatch(word) for word in words)
    return has_rare_word or len(words) >= 3 or len(CJK_CHAR.findall(phrase)) >= 2


def _is_sentence(text: str) -> bool:
    if len(text.encode(errors="replace")) < MIN_SENTENCE_BYTES or CODE_SYNTAX.search(text):
        return False
    return len(WORD.findall(text)) >= 4 or len(CJK_CHAR.findall(text)) >= 6


def _is_key_like(word: str) -> bool:
    """Return whether `word` looks generated, as a key does, rather than like an identifier."""
    for part in re.split(r"[-._]", word):
        if len(part) < 8:
            continue
        if part.isdigit():
            is_generated = len(word) >= 11 and "." not in word
        else:
            is_mixed = len(CHARACTER_RUN.findall(part)) >= (4 if len(part) < 16 else 2)
            is_generated = is_mixed and not IDENTIFIER.fullmatch(part)
        if is_generated or HEXADECIMAL.fullmatch(part):
            return True
    return False
