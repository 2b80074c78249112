"""Template data for a passage chip: its label, token cost and link."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.utils.translation import gettext

from config.accounts.models import User
from config.core.text import sanitize_text
from quotes import citations
from sessions.composer import chip_costs
from sessions.composer.chips import PassageChip
from sessions.composer.passage_sources import PassageLocator, PassageSource
from sessions.log.outline import Outline
from sessions.log.reader import Log
from sessions.markdown.file_references import FileReference, LineRange
from sessions.models import Session, get_directory_name
from sessions.transcript.file_links import FileLinker


@dataclass(frozen=True, slots=True)
class ResolvedQuote:
    chip: PassageChip
    source: PassageSource | None
    outline: Outline  # of the session that shows the chip
    external_url: str | None = None  # for a quote of a workspace file, or a session's summary

    @property
    def label(self) -> str:
        """The label of a quote from a file, a diff, a summary or Cited; "" for any other."""
        anchor = self.chip.parsed_anchor
        if anchor is None or not anchor.location:
            return ""
        if anchor.kind == "document":
            return " · ".join([gettext("Source"), anchor.location])
        if anchor.kind == "session_summary":
            return " · ".join([gettext("Summary"), anchor.location])
        if anchor.kind == "edit_diff":
            return gettext("Diff · turn %(turn)s") % {"turn": self.chip.turn}
        kind_label = gettext("Diff") if anchor.kind.endswith("_diff") else gettext("Quote")
        return f"{kind_label} · {get_directory_name(anchor.location)}"

    @property
    def char_count(self) -> int:
        is_truncated = len(self.chip.text) > citations.MAX_PASSAGE_CHARS
        return self.chip.end - self.chip.start if is_truncated else len(self.chip.text)

    @property
    def token_count(self) -> int:
        return chip_costs.estimate_passage_tokens(self.outline, self.chip)

    @property
    def url(self) -> str:
        if not self.source:
            return self.external_url or ""
        span = {"range": "{}:{}".format(*self.source.span)} if self.source.span else {}
        query = urlencode({"item": self.source.item.id, **span})
        return f"{self.source.session.get_absolute_url()}?{query}"


class QuoteResolver:
    """Resolves chips for `user` on the page of `session`. It caches lookups for one request."""

    def __init__(self, user: User, session: Session, log: Log, file_linker: FileLinker) -> None:
        self._session, self._outline, self._file_linker = session, log.outline, file_linker
        self._user = user
        self._locator = PassageLocator(user, session, log)

    def resolve_quote(self, chip: PassageChip) -> ResolvedQuote:
        source = self._locator.find_source(chip.passage)
        url = self._get_file_url(chip) or self._get_summarized_session_url(chip)
        return ResolvedQuote(chip, source, self._outline, url)

    def _get_summarized_session_url(self, chip: PassageChip) -> str | None:
        if not (chip.parsed_anchor and chip.parsed_anchor.kind == "session_summary"):
            return None
        sessions = Session.objects.visible_to(self._user)
        session = sessions.filter(dsh_id=sanitize_text(chip.session)).first()
        return session.get_absolute_url() if session else None

    def _get_file_url(self, chip: PassageChip) -> str | None:
        """Return None for a quote from an unrelated session, which may have another workspace."""
        anchor, session = chip.parsed_anchor, self._session
        is_local = chip.session in (session.dsh_id, session.parent_dsh_id)
        if not (anchor and anchor.kind == "file" and anchor.lines and is_local):
            return None
        return self._file_linker.get_url(FileReference(anchor.path, LineRange(*anchor.lines)))
