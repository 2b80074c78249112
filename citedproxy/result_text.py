"""Formats and parses the text of a tool result. The plugin's logs contain only this text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from citedproxy.schemas import LOCATION_SEPARATOR, AskReply, Passage, SearchReply

NO_MATCH_PREFIX = 'No passage of the documents of this installation matches "'
CITATION_INSTRUCTION = '". Cite each one by its number, like [1].\n\n'
SOURCES_HEADING = "Sources:"
NO_ANSWER_TEXTS = (
    "I can't find that in this business's documents.",
    "No encuentro eso en los documentos de este negocio.",
)
SEARCH_HEADER = re.compile(r'Cited found ([1-9][0-9]{0,8}) passage\(s\) for "')
NUMBERED_LINE = re.compile(r"([1-9][0-9]{0,8})\. (.+)")
POSITION_SUFFIX = re.compile(r" \(position ([0-9]{1,9})\)\Z")
FILE_EXTENSION = re.compile(rf"\.[A-Za-z][A-Za-z0-9]{{0,9}}(?={LOCATION_SEPARATOR}|\Z)")


def format_search_result(query: str, reply: SearchReply) -> str:
    if not reply.passages:
        return f'{NO_MATCH_PREFIX}{query}".'
    listing = "\n".join(_format_passage(passage, "") for passage in reply.passages)
    return (
        f'Cited found {len(reply.passages)} passage(s) for "{query}{CITATION_INSTRUCTION}{listing}'
    )


def format_ask_result(reply: AskReply) -> str:
    if reply.status == "refused" or not reply.citations:
        return reply.answer
    listing = "\n".join(
        _format_passage(
            passage, "" if passage.position is None else f" (position {passage.position})"
        )
        for passage in reply.citations
    )
    return f"{reply.answer}\n\n{SOURCES_HEADING}\n{listing}"


def _format_passage(passage: Passage, suffix: str) -> str:
    label = f"{passage.n}. {passage.location}{suffix}".replace("\n", " ")
    return f"{label}\n{passage.excerpt}" if passage.excerpt else label


def parse_search_result(text: str) -> SearchReply | None:
    if text.startswith(NO_MATCH_PREFIX):
        return SearchReply(passages=())
    header = SEARCH_HEADER.match(text)
    # A second occurrence means that the query itself may contain forged passages.
    if not header or text.count(CITATION_INSTRUCTION) != 1:
        return None
    lines = text.partition(CITATION_INSTRUCTION)[2].split("\n")
    labels = _find_labels(lines, has_positions=False)
    passage_count = int(header[1])
    # A step such as "2. Edit config.yaml" looks like a label too, but has no heading.
    selected_labels = _find_unique_sequence(labels, passage_count) or _find_unique_sequence(
        [label for label in labels if label.heading], passage_count
    )
    if not selected_labels or selected_labels[0].line_index != 0:
        return None
    return SearchReply(passages=_build_passages(lines, selected_labels))


def parse_ask_result(text: str) -> AskReply | None:
    if text.strip() in NO_ANSWER_TEXTS:
        return AskReply(status="refused", answer=text.strip(), citations=())
    lines = text.split("\n")
    labels = _find_labels(lines, has_positions=True)
    start_indexes = [
        label.line_index
        for label in labels
        if label.number == 1
        and lines[label.line_index - 2 : label.line_index] == ["", SOURCES_HEADING]
    ]
    if len(start_indexes) != 1:
        return None
    labels = [label for label in labels if label.line_index >= start_indexes[0]]
    selected_labels = _find_unique_sequence(
        labels, len(_find_sequence(labels, first_number=1, step=1))
    )
    if not selected_labels:
        return None
    answer = "\n".join(lines[: start_indexes[0] - 2])
    return AskReply(
        status="answered", answer=answer, citations=_build_passages(lines, selected_labels)
    )


@dataclass(frozen=True, slots=True)
class _Label:
    """A line that may start a passage, or may be an item of a list inside an excerpt."""

    line_index: int
    number: int
    document: str
    heading: str | None
    position: int | None


def _find_labels(lines: Sequence[str], *, has_positions: bool) -> list[_Label]:
    labels = []
    for index, line in enumerate(lines):
        if not (match := NUMBERED_LINE.fullmatch(line)):
            continue
        location, position = match[2], None
        if has_positions:
            if not (suffix := POSITION_SUFFIX.search(location)):
                continue
            location, position = location[: suffix.start()], int(suffix[1])
        if extension := FILE_EXTENSION.search(location):
            heading = location[extension.end() :].removeprefix(LOCATION_SEPARATOR) or None
            labels.append(
                _Label(index, int(match[1]), location[: extension.end()], heading, position)
            )
    return labels


def _find_sequence(labels: Iterable[_Label], *, first_number: int, step: int) -> list[_Label]:
    sequence: list[_Label] = []
    for label in labels:
        if label.number == first_number + step * len(sequence):
            sequence.append(label)
    return sequence


def _find_unique_sequence(labels: Sequence[_Label], passage_count: int) -> list[_Label] | None:
    """Return the labels numbered 1 to `passage_count`, or None if the choice is ambiguous.

    A wrong choice would display the text of one passage under the number of another.
    """
    labels = [label for label in labels if label.number > 1 or label is labels[0]]
    earliest_labels = _find_sequence(labels, first_number=1, step=1)[:passage_count]
    latest_labels = _find_sequence(reversed(labels), first_number=passage_count, step=-1)[::-1]
    return (
        earliest_labels
        if len(earliest_labels) == passage_count and earliest_labels == latest_labels
        else None
    )


def _build_passages(lines: Sequence[str], labels: Sequence[_Label]) -> tuple[Passage, ...]:
    end_indexes = [label.line_index for label in labels[1:]] + [len(lines)]
    return tuple(
        Passage(
            n=label.number,
            document=label.document,
            heading=label.heading,
            position=label.position,
            excerpt="\n".join(lines[label.line_index + 1 : end]),
        )
        for label, end in zip(labels, end_indexes, strict=True)
    )
