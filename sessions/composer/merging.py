"""Merges two messages without losing or repeating text. Each marker keeps its snapshot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Postfix, Prefix

from quotes import markers
from sessions.composer.chips import Chip, CodeChip, DraftMessage

SEPARATOR = "\n\n"
_TEXT_UNIT = re.compile(f"{markers.MARKER_PATTERN.pattern}|.", re.DOTALL)  # a marker is never split


@dataclass(frozen=True, slots=True)
class _Hunk:
    """Replaces the text units from `start` to `end` with `text`."""

    start: int
    end: int
    text: str


def join_messages(first: DraftMessage, second: DraftMessage) -> DraftMessage:
    """Return `first` followed by `second`."""
    second = _align_markers(second, [first])
    chips = tuple(dict.fromkeys((*first.chips, *second.chips)))
    return DraftMessage(text=_join_texts(first.text, second.text), chips=chips)


def merge_messages(
    stored: DraftMessage, local: DraftMessage, bases: Sequence[DraftMessage] = ()
) -> DraftMessage:
    """Merge a browser's `local` draft into the `stored` one.

    `bases` are the versions that both may derive from: the last one that the server confirmed,
    then those whose save got no response. With none, nothing counts as deleted.
    """
    local = _align_markers(local, [stored])
    base = _select_base(stored, [_align_markers(base, [stored, local]) for base in bases])
    text = _merge_texts(base.text, stored.text, local.text)
    removed_chips = set(base.chips) - (set(stored.chips) & set(local.chips))
    remaining_markers = markers.find_markers(text)

    def is_retained(chip: Chip) -> bool:
        if isinstance(chip, CodeChip) and chip.marker:
            return chip.marker in remaining_markers
        return chip not in removed_chips

    is_reordered = _list_shared_chips(local, base) != _list_shared_chips(base, local)
    first, second = (local, stored) if is_reordered else (stored, local)
    chips = dict.fromkeys((*first.chips, *second.chips))
    return DraftMessage(text=text, chips=tuple(filter(is_retained, chips)))


def separate_markers(message: DraftMessage) -> DraftMessage:
    """Give chips that share a marker one occurrence each. Release 0.1 stored such messages."""
    text, chips, seen_markers = message.text, [], set()
    for chip in message.chips:
        if isinstance(chip, CodeChip) and chip.marker:
            if chip.marker in seen_markers and text.count(chip.marker) > 1:
                head, _marker, tail = text.partition(chip.marker)
                marker = markers.create_marker(chip.label, markers.find_markers(text))
                text = head + chip.marker + tail.replace(chip.marker, marker, 1)
                chip = chip.model_copy(update={"marker": marker})
            seen_markers.add(chip.marker)
        chips.append(chip)
    return DraftMessage(text=text, chips=tuple(chips))


def _list_shared_chips(message: DraftMessage, other: DraftMessage) -> list[Chip]:
    """Return the chips of `message` that `other` also has, in the order of `message`."""
    other_chips = set(other.chips)
    return [chip for chip in message.chips if chip in other_chips]


def _align_markers(message: DraftMessage, references: Sequence[DraftMessage]) -> DraftMessage:
    """Rename the markers of `message`, so that none names another snapshot in `references`."""
    marker_by_id = {
        chip.id: chip.marker
        for reference in references
        for chip in reference.code_chips
        if chip.marker
    }
    bound_markers = {chip.marker for reference in references for chip in reference.code_chips}
    reference_markers = bound_markers.union(
        *(markers.find_markers(reference.text) for reference in references)
    )
    own_markers = markers.find_markers(message.text)
    used_markers = reference_markers | own_markers
    id_by_marker = {chip.marker: chip.id for chip in message.code_chips if chip.marker}
    replacements: dict[str, str] = {}
    for marker in sorted(own_markers | id_by_marker.keys()):
        snapshot_id = id_by_marker.get(marker)
        if snapshot_id in marker_by_id:
            replacements[marker] = marker_by_id[snapshot_id]
        elif marker in (reference_markers if snapshot_id else bound_markers):
            replacements[marker] = markers.create_marker(markers.get_label(marker), used_markers)
            used_markers.add(replacements[marker])
    chips = tuple(
        chip.model_copy(update={"marker": replacements[chip.marker]})
        if isinstance(chip, CodeChip) and chip.marker in replacements
        else chip
        for chip in message.chips
    )
    return DraftMessage(text=markers.replace_markers(message.text, replacements), chips=chips)


def _select_base(stored: DraftMessage, bases: Sequence[DraftMessage]) -> DraftMessage:
    """Return the longest of `bases` that `stored` extends, or else `bases[0]`."""
    stored_chips = set(stored.chips)
    candidates = [
        base
        for base in bases
        if stored.text.startswith(base.text) and stored_chips >= {*base.chips}
    ]
    default = bases[0] if bases else DraftMessage()
    return max(candidates, key=lambda base: (len(base.text), len(base.chips)), default=default)


def _merge_texts(base: str, stored: str, local: str) -> str:
    if local in (base, stored):
        return stored
    if stored == base:
        return local
    base_units = _TEXT_UNIT.findall(base)
    stored_hunk, local_hunk = _find_hunk(base_units, stored), _find_hunk(base_units, local)
    first, second = sorted((local_hunk, stored_hunk), key=lambda hunk: (hunk.start, hunk.end))
    is_rewritten = stored_hunk.text and stored_hunk.start < stored_hunk.end
    if is_rewritten or first.end > second.start:
        return _combine_texts(stored, local)
    if first.start != second.end:
        middle = first.text + "".join(base_units[first.end : second.start]) + second.text
    elif stored_hunk.text.startswith(SEPARATOR) and not local_hunk.text.startswith("\n"):
        middle = local_hunk.text + stored_hunk.text  # the local text continues its own paragraph
    else:
        middle = _combine_texts(stored_hunk.text, local_hunk.text)
    return "".join((*base_units[: first.start], middle, *base_units[second.end :]))


def _find_hunk(base_units: list[str], text: str) -> _Hunk:
    units = _TEXT_UNIT.findall(text)
    start = Prefix.similarity(base_units, units)
    suffix_length = Postfix.similarity(base_units[start:], units[start:])
    inserted_text = "".join(units[start : len(units) - suffix_length])
    return _Hunk(start, len(base_units) - suffix_length, inserted_text)


def _combine_texts(stored: str, local: str) -> str:
    """Return both texts, or the one that includes the other as a prefix or as paragraphs."""
    for outer, inner in ((stored, local), (local, stored)):
        if (
            outer.startswith(inner)
            or SEPARATOR + inner + SEPARATOR in SEPARATOR + outer + SEPARATOR
        ):
            return outer
    return _join_texts(stored, local)


def _join_texts(*texts: str) -> str:
    return SEPARATOR.join(filter(None, texts))
