"""Describes a trim proposal in the active language, for the Context pane and the command."""

from itertools import groupby
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from sessions.editing.trim_proposal import TrimLine, TrimProposal

REASON_LABELS = frozendict(
    {
        "duplicate": gettext_lazy("Duplicate output"),
        "superseded": gettext_lazy("Superseded reads"),
        "failed": gettext_lazy("Failed calls"),
        "output": gettext_lazy("Old output"),
        "arguments": gettext_lazy("Long arguments"),
        "steps": gettext_lazy("Finished steps"),
    }
)


class LineDescription(NamedTuple):
    line: TrimLine
    title: str
    turns: str


class ReasonGroup(NamedTuple):
    reason: str
    label: str
    lines: list[LineDescription]
    saved_token_count: int


def group_lines(proposal: TrimProposal) -> list[ReasonGroup]:
    groups = []
    for reason, group in groupby(proposal.lines, lambda line: line.reason):
        lines = [LineDescription(line, _build_title(line), _format_turns(line)) for line in group]
        saving = sum(description.line.saved_token_count for description in lines)
        groups.append(ReasonGroup(reason, str(REASON_LABELS[reason]), lines, saving))
    return groups


def describe_proposal(proposal: TrimProposal) -> str:
    """Return the lines of `proposal` under their reasons, each with the tokens that it saves."""
    text_lines = []
    for group in group_lines(proposal):
        text_lines.append(f"{-group.saved_token_count:>8}  {group.label}")
        text_lines += [
            f"{-line.saved_token_count:>8}    {title} ({turns})"
            for line, title, turns in group.lines
        ]
    return "\n".join(text_lines)


def _build_title(line: TrimLine) -> str:
    first_cut, count = line.cuts[0], line.item_count
    if line.reason == "steps":
        return ngettext("%(count)s step", "%(count)s steps", count) % {"count": count}
    if line.is_remainder:
        return _("%(count)s others") % {"count": count}
    title = f"{first_cut.item.name} {first_cut.subject}".strip()
    return f"{title} ×{count}" if count > 1 else title


def _format_turns(line: TrimLine) -> str:
    turns = [cut.item.turn for cut in line.cuts]
    first_turn, last_turn = min(turns), max(turns)
    if first_turn == last_turn:
        return _("Turn %(turn)s") % {"turn": first_turn}
    return _("Turns %(first)s–%(last)s") % {"first": first_turn, "last": last_turn}
