"""Parses and validates a range of turns that a user asked for."""

import re

from config.core.errors import DeskError, gettext_noop

TURN_RANGE_PATTERN = re.compile(r"([0-9]{1,9})?\s*([-–]?)\s*([0-9]{1,9})?")


def parse_turn_range(raw_range: str, turn_count: int) -> tuple[int, int] | None:
    if not raw_range.strip():
        return None
    match = TURN_RANGE_PATTERN.fullmatch(raw_range.strip())
    if not match or not (match[1] or match[3]) or (match[3] and not match[2]):
        raise DeskError(
            gettext_noop(
                "Invalid turns “%(turns)s”: expected a number or a range, such as 3 or 2-5."
            ),
            turns=raw_range[:40],
        )
    first_turn = int(match[1] or 1)
    last_turn = int(match[3] or max(turn_count, first_turn)) if match[2] else first_turn
    validate_turn_range(first_turn, last_turn, turn_count, raw_range[:40])
    return first_turn, min(last_turn, turn_count)


def validate_turn_range(first_turn: int, last_turn: int, turn_count: int, range_text: str) -> None:
    """Raise DeskError unless the range starts at an existing turn and is in order.

    `range_text` is how the error message quotes the range.
    """
    if not 1 <= first_turn <= turn_count:
        raise DeskError(
            gettext_noop("There is no turn %(turn)s: this session has %(turns)s."),
            turn=first_turn,
            turns=turn_count,
        )
    if last_turn < first_turn:
        raise DeskError(
            gettext_noop("Invalid turns “%(turns)s”: the first turn is after the last."),
            turns=range_text,
        )
