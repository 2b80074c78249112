"""The marker, such as `⟦cart.py:7-9⟧`, that represents a code chip in the text of a draft."""

import re
from collections.abc import Container, Mapping
from itertools import count

MARKER_PATTERN = re.compile(r"⟦[^⟦⟧\n]++⟧")
_NUMBER_SUFFIX = re.compile(r" #[0-9]+\Z")


def find_markers(text: str) -> set[str]:
    """Return the substrings of `text` that match `MARKER_PATTERN`."""
    return set(MARKER_PATTERN.findall(text))


def get_label(marker: str) -> str:
    """Return `marker` without its brackets and its `#2` suffix."""
    return _NUMBER_SUFFIX.sub("", marker[1:-1])


def create_marker(label: str, used_markers: Container[str]) -> str:
    """Return the first marker for `label` that is not in `used_markers`."""
    label = re.sub(r"[⟦⟧\n]", "_", label) or "_"
    candidates = (f"⟦{label} #{number}⟧" if number > 1 else f"⟦{label}⟧" for number in count(1))
    return next(marker for marker in candidates if marker not in used_markers)


def replace_markers(text: str, replacements: Mapping[str, str]) -> str:
    """Apply `replacements` in one pass, so that a new marker is never replaced again."""
    return MARKER_PATTERN.sub(lambda match: replacements.get(match[0], match[0]), text)
