"""Describes summaries and undone compactions, for History and the commands."""

from django.utils.translation import gettext as _

from sessions.formatting import format_count
from sessions.log.outline import Compaction, Edit, Outline


def describe_range_changes(outline: Outline, edit: Edit) -> list[str]:
    """Return a line for each compaction that `edit` undid, and each summary that it applied."""
    return [
        describe_compaction(
            outline, outline.compactions[summary_id], is_undone=summary_id not in edit.summary_ids
        )
        for summary_id in (*edit.uncompacted_ids, *edit.summary_ids)
    ]


def describe_compaction(
    outline: Outline, compaction: Compaction, *, is_undone: bool = False
) -> str:
    summary = outline.items[compaction.summary_id]
    template = (
        _("Restored %(turns)s: %(summary_tokens)s → %(range_tokens)s tokens")
        if is_undone
        else _("Summarized %(turns)s: %(range_tokens)s → %(summary_tokens)s tokens")
    )
    return template % {
        "turns": format_turn_range(compaction.first_turn, compaction.last_turn),
        "range_tokens": format_count(outline.calibrate_tokens(compaction.replaced_token_count)),
        "summary_tokens": format_count(outline.calibrate_tokens(summary.token_count)),
    }


def format_turn_range(first_turn: int, last_turn: int) -> str:
    if first_turn == last_turn:
        return _("turn %(turn)s") % {"turn": first_turn}
    return _("turns %(first)s–%(last)s") % {"first": first_turn, "last": last_turn}
