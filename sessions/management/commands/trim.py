from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.utils.translation import gettext as _

from sessions.agent.errors import ForkRequiredError
from sessions.forms.trims import TokenCountField
from sessions.management.base import SessionCommand
from sessions.projection.trim_reports import describe_proposal
from sessions.projection.trims import trim_session


class Command(SessionCommand):
    help = "Fit the model's context into a token budget, with no model call."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("--max-tokens", required=True, metavar="N", help="such as 50000 or 50k")
        parser.add_argument("--dry-run", action="store_true", help="only print the proposal")

    def handle(self, *, id: str, max_tokens: str, dry_run: bool, **options: Any) -> None:
        try:
            budget = TokenCountField().clean(max_tokens)
        except ValidationError as error:
            raise CommandError(f"--max-tokens: {error.messages[0]}") from error
        session = self.get_session(id)
        try:
            proposal = trim_session(self.user, session, budget, dry_run=dry_run)
        except ForkRequiredError:
            hint = _("To trim a copy instead, create one first: dsh-desk fork %(id)s")
            self.write_diagnostic(hint % {"id": session.dsh_id})
            raise
        sizes = {"before": proposal.tokens_before, "after": proposal.tokens_after}
        if not proposal.lines:
            self.stdout.write(_("The context already fits: %(before)s tokens.") % sizes)
            return
        self.write_text(describe_proposal(proposal))
        if dry_run:
            self.stdout.write(
                _("Would trim from %(before)s to %(after)s tokens. Nothing was changed.") % sizes
            )
        else:
            self.stdout.write(_("Trimmed from %(before)s to %(after)s tokens.") % sizes)
            self.stdout.write(_("To undo: dsh-desk undo %(id)s") % {"id": session.dsh_id})
