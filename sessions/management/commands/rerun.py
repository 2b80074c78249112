from argparse import ArgumentParser
from contextlib import closing
from typing import Any

from django.utils.translation import gettext as _

from config.core.text import replace_control_characters
from sessions.delivery import rerunning
from sessions.log.events import Block
from sessions.management.base import SessionCommand
from sessions.projection.summarizing import parse_route
from sessions.usage.estimates import estimate_cost
from sessions.usage.model_calls import ModelCall


class Command(SessionCommand):
    help = "Send a past request again, and print the reply. Nothing is logged, and no tool runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument("number", type=int, help="the request, as `requests` lists it")
        parser.add_argument("--model", metavar="PROVIDER/MODEL", help="use this model instead")
        parser.add_argument(
            "--with-changes",
            action="store_true",
            help="apply the staged changes, and the edits since the request",
        )

    def handle(
        self, *, id: str, number: int, model: str | None, with_changes: bool, **options: Any
    ) -> None:
        user, session = self.user, self.get_session(id)
        route = None if model is None else parse_route(model)
        rerun = rerunning.prepare_rerun(
            user, session, number, route=route, includes_changes=with_changes
        )
        call = rerunning.create_call(user, session, rerun)
        if rerun.removal_ids:
            self.write_diagnostic(
                _("A text was removed after this request, so later edits are always included.")
            )
        cost = estimate_cost(call.model, rerun.input_tokens, 0, rerun.request.output_tokens)
        values = {"count": rerun.input_tokens, "model": call.model}
        message = _("Sending about %(count)s tokens to %(model)s") % values
        self.write_diagnostic(f"{message} ({cost})" if cost else message)
        self._write_reply(call)

    def _write_reply(self, call: ModelCall) -> None:
        is_terminal = self.stdout.isatty()
        try:
            with closing(call.stream_reply()) as deltas:
                for text in (delta.text for delta in deltas if delta.kind == "text"):
                    text = replace_control_characters(text) if is_terminal else text
                    self.stdout.write(text, ending="")
                    self.stdout.flush()
        finally:
            if call.text:
                self.stdout.write("")
        for block in map(Block.model_validate, call.blocks):
            if block.type == "tool-call":
                self.write_text(_("Tool call, not run: %(call)s") % {"call": block.as_text})
        if call.finish_reason == "max-tokens":
            self.write_diagnostic(_("The reply reached the model's output limit."))
