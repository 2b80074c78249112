"""Data for the summaries and compactions in the Context pane."""

from django import template

from config.accounts.models import User
from sessions import permissions
from sessions.log.outline import Outline
from sessions.models import Session
from sessions.projection import staged_ranges, summarizing, summary_reports

register = template.Library()

register.simple_tag(summarizing.read_summary_progress)
register.simple_tag(summarizing.get_compact_last_turn)
register.simple_tag(staged_ranges.list_range_entries)
register.simple_tag(summary_reports.describe_range_changes)
register.simple_tag(summary_reports.format_turn_range)


@register.simple_tag
def can_summarize(user: User, session: Session) -> bool:
    return permissions.can_change_run_options(user, session)


@register.simple_tag
def list_compaction_entries(outline: Outline) -> list[tuple[str, str]]:
    """Return the summary id and description of each undoable compaction that no edit made."""
    applied_ids = {summary_id for edit in outline.edits for summary_id in edit.summary_ids}
    return [
        (compaction.summary_id, summary_reports.describe_compaction(outline, compaction))
        for compaction in staged_ranges.list_undoable_compactions(outline)
        if compaction.summary_id not in applied_ids
    ]
