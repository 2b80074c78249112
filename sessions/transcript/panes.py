"""Build the template data for the Context, Contents, Sources and About panes."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

from django.db.models import QuerySet

from citedproxy.sources import CitedResult
from config.accounts.models import User
from sessions.log.outline import Item, Outline, is_cited_tool
from sessions.log.reader import Log
from sessions.models import Session
from sessions.transcript import lineage, sources

CONTENTS_PAGE_SIZE = 200
MAX_CITED_CALLS = 40
MAX_EXPANDED_SUBAGENTS = 8


@dataclass(frozen=True, slots=True)
class TokenShare:
    """One item kind's segment of the stacked bar. Percentages are strings, so not localized."""

    kind: str
    token_count: int
    start_percent: str
    percent: str


@dataclass(slots=True)
class TurnSummary:
    title_item: Item  # the turn's first prompt, else its first item
    error_count: int = 0
    is_edited: bool = False


@dataclass(frozen=True, slots=True)
class ContentsPage:
    turns: list[TurnSummary]
    previous_turn: int  # the last turn before this page, or 0


@dataclass(frozen=True, slots=True)
class CitedCall:
    item: Item
    result: CitedResult


@dataclass(frozen=True, slots=True)
class LineageNode:
    session: Session
    depth: int


@dataclass(frozen=True, slots=True)
class Lineage:
    nodes: list[LineageNode]  # the forks' tree and the session's ancestors; [] if only the session
    subagent_count: int  # of the session's subagents, and theirs
    subagent_nodes: list[LineageNode]  # [] if there are over MAX_EXPANDED_SUBAGENTS
    archived_parent: Session | None  # the ancestor whose archived state this subagent inherits

    @property
    def subagent_label(self) -> str:
        return lineage.format_subagent_count(self.subagent_count)


def compute_token_shares(outline: Outline) -> list[TokenShare]:
    """Return each item kind's share of the context's tokens, largest first."""
    token_counts: Counter[str] = Counter(tools=outline.fixed_tokens)
    token_counts.update(outline.kind_tokens)
    shares, start_percent = [], 0.0
    for kind, token_count in (+token_counts).most_common():
        percent = 100 * token_count / token_counts.total()
        calibrated_count = outline.calibrate_tokens(token_count)
        shares.append(TokenShare(kind, calibrated_count, f"{start_percent:.2f}", f"{percent:.1f}"))
        start_percent += percent
    return shares


def build_contents_page(outline: Outline, last_turn: int | None) -> ContentsPage:
    """Summarize up to `CONTENTS_PAGE_SIZE` turns that end at `last_turn`, by default the latest."""
    last_turn = outline.turn_count if last_turn is None else min(last_turn, outline.turn_count)
    first_turn = max(1, last_turn - CONTENTS_PAGE_SIZE + 1)
    summaries: dict[int, TurnSummary] = {}
    for item in outline.get_turn_items(first_turn, last_turn):
        if (summary := summaries.get(item.turn)) is None:
            summary = summaries[item.turn] = TurnSummary(item)
        elif item.kind == "user" and summary.title_item.kind != "user":
            summary.title_item = item
        summary.error_count += item.has_failed
        summary.is_edited = summary.is_edited or item.is_edited or item.is_deleted
    return ContentsPage(list(summaries.values()), previous_turn=first_turn - 1)


def list_cited_calls(log: Log) -> list[CitedCall]:
    """Return the calls with a readable result among the last `MAX_CITED_CALLS`, newest first."""
    if not log.outline.has_cited_calls:
        return []
    result_items = [
        item
        for item in log.outline.iter_transcript()
        if item.kind == "tool_result" and is_cited_tool(item.name)
    ]
    return [
        CitedCall(log.outline.items.get(item.paired_item_id, item), result)
        for item in reversed(result_items[-MAX_CITED_CALLS:])
        if (result := sources.read_cited_result(log, item))
    ]


def build_lineage(user: User, session: Session) -> Lineage:
    related_sessions = lineage.get_related_sessions(user, session)
    nodes = _build_lineage_nodes(related_sessions)
    subagents = _get_visible_subagents(user, session)
    subagent_count = subagents.count()
    is_expanded = 0 < subagent_count <= MAX_EXPANDED_SUBAGENTS
    ancestry = lineage.get_ancestry(related_sessions, session)
    subagent_links = takewhile(lambda link: link[0].is_subagent, pairwise(ancestry))
    return Lineage(
        nodes=nodes if len(nodes) > 1 else [],
        subagent_count=subagent_count,
        subagent_nodes=_build_lineage_nodes(subagents.in_bulk()) if is_expanded else [],
        archived_parent=next((parent for _, parent in subagent_links if parent.is_archived), None),
    )


def list_subagent_nodes(user: User, session: Session) -> list[LineageNode]:
    return _build_lineage_nodes(_get_visible_subagents(user, session).in_bulk())


def _get_visible_subagents(user: User, session: Session) -> QuerySet[Session]:
    subagents = Session.objects.visible_to(user).filter(pk__in=session.get_subagent_pks())
    return subagents.order_by("created_at")


def _build_lineage_nodes(sessions: dict[int, Session]) -> list[LineageNode]:
    tree = lineage.walk_tree(sessions)
    return [LineageNode(member, min(depth, lineage.MAX_DISPLAY_DEPTH)) for member, depth in tree]
