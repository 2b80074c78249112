"""Prepare the text of a compaction summary for display as Markdown."""

_OPENING_TAG, _CLOSING_TAG = "<compacted-summary>", "</compacted-summary>"


def strip_summary_tags(text: str) -> str:
    """Return `text` with DSH's outermost pair of summary tags replaced by paragraph breaks."""
    preamble, opening_tag, remainder = text.partition(_OPENING_TAG)
    if not opening_tag:
        return text
    parts = (preamble, *remainder.rsplit(_CLOSING_TAG, 1))
    return "\n\n".join(part.strip("\r\n") for part in parts if part.strip())
