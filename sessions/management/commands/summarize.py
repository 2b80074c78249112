from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from config.core.errors import DeskError, gettext_noop
from sessions.agent.errors import ForkRequiredError
from sessions.catalog.logs import open_log
from sessions.editing.omissions import find_omissions
from sessions.log.outline import Edit
from sessions.log.turn_range import parse_turn_range
from sessions.management.base import SessionCommand, get_fork_cwd, read_text_argument
from sessions.models import Session
from sessions.projection import edits, forks, staged_ranges, summarizing
from sessions.projection.summary_reports import describe_range_changes

MAX_LISTED_TERMS = 50


class Command(SessionCommand):
    help = "Replace turns with a summary that the model writes, or undo a compaction."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--turns", metavar="A-B", help="such as 3, 2-5 or 4-")
        action.add_argument(
            "--undo",
            nargs="?",
            const="",
            metavar="ITEM",
            help="undo the compaction of this summary item, by default the last",
        )
        parser.add_argument(
            "--instructions", default="", metavar="TEXT", help="or - for standard input"
        )
        parser.add_argument("--model", metavar="PROVIDER/MODEL", help="the model that writes it")
        parser.add_argument("--fork", action="store_true", help="do it in a fork, and print its id")

    def handle(self, *, id: str, undo: str | None, fork: bool, **options: Any) -> None:
        session = self.get_session(id)
        try:
            if undo is None:
                self._summarize_turns(session, is_fork=fork, **options)
            else:
                self._undo_compaction(session, undo, is_fork=fork)
        except ForkRequiredError as error:
            raise DeskError(
                gettext_noop("%(reason)s Add --fork to go on in a fork."),
                reason=error.translate_message(_),
            ) from None

    def _summarize_turns(
        self,
        session: Session,
        *,
        is_fork: bool,
        turns: str | None,
        instructions: str,
        model: str | None,
        **options: Any,
    ) -> None:
        turn_range = parse_turn_range(turns or "", open_log(session).outline.turn_count)
        if turn_range is None:
            raise DeskError(gettext_noop("Give the turns to summarize, as in --turns 1-5."))
        summary = summarizing.write_summary(
            self.user,
            session,
            *turn_range,
            read_text_argument(instructions),
            summarizing.parse_route(model) if model else None,
            in_place=not is_fork,
        )
        if is_fork:
            fork_options = forks.ForkOptions(changes=[summary.change], cwd=get_fork_cwd(session))
            self.stdout.write(forks.fork_session(self.user, session, fork_options).dsh_id)
            return
        edit = edits.apply_versions(
            self.user, session, lambda log: {}, range_changes=[summary.change]
        )
        self.write_text(f"{summary.change.text}\n")
        if terms := find_omissions(summary.source_text, summary.change.text).terms:
            listed_terms = terms[:MAX_LISTED_TERMS] + ["…"] * (len(terms) > MAX_LISTED_TERMS)
            self.write_text(_("Not in the summary: %(terms)s") % {"terms": ", ".join(listed_terms)})
        self._report_edit(session, edit)

    def _undo_compaction(self, session: Session, item_id: str, *, is_fork: bool) -> None:
        if is_fork:
            changes = staged_ranges.build_uncompaction(open_log(session), item_id)
            fork_options = forks.ForkOptions(changes=changes, cwd=get_fork_cwd(session))
            self.stdout.write(forks.fork_session(self.user, session, fork_options).dsh_id)
            return
        self._report_edit(session, staged_ranges.undo_compaction(self.user, session, item_id))

    def _report_edit(self, session: Session, edit: Edit) -> None:
        self.stdout.write("\n".join(describe_range_changes(open_log(session).outline, edit)))
        self.stdout.write(_("To undo: dsh-desk undo %(id)s") % {"id": session.dsh_id})
