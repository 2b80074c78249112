"""Compares a snapshot with the current text of its file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from quotes import origins, pastes
from quotes.alignment import align_code
from quotes.origins import Excerpt, Origin
from quotes.snapshot_message import CodeSnippet


class Verdict(StrEnum):
    UNCHANGED = "unchanged"
    MOVED = "moved"
    CHANGED = "changed"
    DELETED = "deleted"
    NOT_FOUND = "not-found"


@dataclass(frozen=True, slots=True)
class Comparison:
    verdict: Verdict
    start: int = 0  # the current line numbers, or 0 if the code is not in the file
    end: int = 0
    old_code: str = ""  # the snapshot, with the indentation that it had in the file
    new_code: str = ""
    verbatim_code: str = ""  # `new_code` with its trailing whitespace
    # True if `new_code` may include a part of a line that the user left out of the snapshot.
    is_extended: bool = False

    @property
    def can_update(self) -> bool:
        is_stale = self.verdict in (Verdict.MOVED, Verdict.CHANGED)
        return is_stale and bool(self.new_code.strip()) and not self.is_extended


def locate_snapshot(snippet: CodeSnippet, file_text: str) -> Excerpt | None:
    """Return the excerpt of `file_text` that `snippet`, which is being taken now, equals."""
    code_lines, expected_index = _get_code_lines(snippet)
    if not code_lines:
        return None
    file_lines = origins.split_lines(file_text)
    excerpt = origins.find_excerpt(code_lines, file_lines, expected_index, is_partial=True)
    if excerpt or (plain_lines := list(map(origins.replace_nbsp, code_lines))) == code_lines:
        return excerpt
    excerpt = origins.find_excerpt(plain_lines, file_lines, expected_index, is_partial=True)
    return excerpt.model_copy(update={"has_nbsp_for_spaces": True}) if excerpt else None


def compare_snapshot(snippet: CodeSnippet, file_text: str, origin: Origin | None) -> Comparison:
    """Compare `snippet` with `file_text`, ignoring trailing whitespace."""
    file_lines = origins.split_lines(file_text)
    if origin and origin.is_whole_file:
        old_code = "\n".join(origins.split_lines(snippet.code + "\n"))
        new_code = "\n".join(file_lines)
        is_equal = old_code.strip("\n") == new_code.strip("\n")
        verdict = Verdict.UNCHANGED if is_equal else Verdict.CHANGED
        end, verbatim_code = len(file_lines), file_text.removesuffix("\n")
        return Comparison(verdict, min(1, end), end, old_code, new_code, verbatim_code)
    code_lines, header_index = _get_code_lines(snippet)
    if not code_lines:
        return Comparison(Verdict.NOT_FOUND)
    excerpt = (origin and origin.excerpt) or _infer_excerpt(code_lines, file_lines, header_index)
    if excerpt.has_nbsp_for_spaces:
        code_lines = list(map(origins.replace_nbsp, code_lines))
    old_lines = excerpt.restore_indentation(code_lines)
    indexes = _find_equal_lines(old_lines, file_lines, excerpt) or align_code(
        old_lines, file_lines, excerpt
    )
    if not indexes:
        return Comparison(Verdict.NOT_FOUND if indexes is None else Verdict.DELETED)
    new_lines, is_extended = _extract_lines(old_lines, file_lines, indexes, excerpt)
    raw_lines = file_text.split("\n")[indexes.start : indexes.stop]
    verbatim_lines = (
        line + raw_line[len(raw_line.rstrip()) :]
        for line, raw_line in zip(new_lines, raw_lines, strict=True)
    )
    verdict = Verdict.UNCHANGED if indexes.start == excerpt.start_index else Verdict.MOVED
    return Comparison(
        verdict if new_lines == old_lines else Verdict.CHANGED,
        indexes.start + 1,
        indexes.stop,
        "\n".join(old_lines),
        "\n".join(new_lines),
        "\n".join(verbatim_lines),
        is_extended,
    )


def _get_code_lines(snippet: CodeSnippet) -> tuple[list[str], int]:
    """Return the lines of `snippet` without blank ends, and the index that its header gives them."""
    lines = origins.split_lines(snippet.code)
    indexes = origins.find_code_range(lines)
    start_index = pastes.split_header(snippet.header)[1] - 1 + indexes.start
    return lines[indexes.start : indexes.stop], start_index


def _infer_excerpt(code_lines: list[str], file_lines: list[str], header_index: int) -> Excerpt:
    """Return the excerpt of a snapshot that has none recorded: whole lines, perhaps dedented."""
    if match := origins.find_excerpt(code_lines, file_lines, header_index, is_partial=False):
        return Excerpt(
            start_index=header_index, indent=match.indent, first_indent=match.first_indent
        )
    code_indent = origins.get_indent(code_lines[0])
    excerpt = Excerpt(start_index=header_index, first_indent=code_indent)
    indexes = align_code(code_lines, file_lines, excerpt)
    if not indexes:
        return excerpt
    indents = {file_lines[i].lstrip(): origins.get_indent(file_lines[i]) for i in indexes[::-1]}
    removed_indents = Counter(
        indent.removesuffix(origins.get_indent(line))
        for line in code_lines[1:] + code_lines[:1]
        if line and (indent := indents.get(line.lstrip())) is not None
        if indent.endswith(origins.get_indent(line))
    )
    indent = removed_indents.most_common(1)[0][0] if removed_indents else ""
    # A selection often starts after the indentation of its first line.
    first_indent = origins.get_indent(file_lines[indexes.start])
    if code_indent:
        first_indent = indent + code_indent
    return Excerpt(start_index=header_index, indent=indent, first_indent=first_indent)


def _find_equal_lines(
    old_lines: list[str], file_lines: list[str], excerpt: Excerpt
) -> range | None:
    """Return the nearest occurrence of `old_lines`, unless it may be a copy that existed before."""
    start_index = excerpt.start_index
    indexes = {index for index, _column in origins.iter_matches(old_lines, file_lines, start_index)}
    for index in sorted(indexes, key=lambda index: abs(index - start_index)):
        match = range(index, index + len(old_lines))
        is_identified = excerpt.is_unique or index == start_index
        if is_identified and _extract_lines(old_lines, file_lines, match, excerpt)[0] == old_lines:
            return match
    return None


def _extract_lines(
    old_lines: Sequence[str], file_lines: Sequence[str], indexes: range, excerpt: Excerpt
) -> tuple[list[str], bool]:
    """Return the lines at `indexes` without the text that `excerpt` omits, and `is_extended`."""
    lines, is_extended = list(file_lines[indexes.start : indexes.stop]), False
    # If a partial line was removed, the new end is one of these, and is not cut.
    whole_lines = set(
        old_lines[bool(excerpt.omitted_prefix) : -1 if excerpt.omitted_suffix else None]
    )
    first_part, last_part = old_lines[0], old_lines[-1].lstrip()
    if (prefix := excerpt.omitted_prefix) and lines[0] not in whole_lines:
        find_offset = str.find if len(old_lines) == 1 and excerpt.omitted_suffix else str.rfind
        if prefix.is_match(lines[0][: prefix.length]):
            lines[0] = lines[0][prefix.length :]
        elif (offset := find_offset(lines[0], first_part)) >= 0:
            lines[0] = lines[0][offset:]
        else:
            is_extended = True
    if (suffix := excerpt.omitted_suffix) and lines[-1] not in whole_lines:
        if suffix.is_match(lines[-1][-suffix.length :]):
            lines[-1] = lines[-1][: -suffix.length]
        elif (offset := lines[-1].find(last_part)) >= 0:
            lines[-1] = lines[-1][: offset + len(last_part)]
        else:
            is_extended = True
    is_extended |= any(  # a partial line that is no longer at an end
        (prefix and prefix.is_match(line[: prefix.length]) and line.endswith(first_part))
        or (suffix and line.lstrip().startswith(last_part) and line.lstrip() != last_part)
        for line in lines
        if line not in whole_lines
    )
    return lines, is_extended
