"""Template contexts for the composer, its chips and its error notice."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.template.loader import render_to_string

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import AgentUnavailableError, DeskError
from sessions import permissions
from sessions.agent.errors import ForkRequiredError, ModelUnavailableError
from sessions.agent.locks import LockError
from sessions.agent.providers import read_provider_config
from sessions.catalog.logs import open_log
from sessions.composer import chip_costs, drafts, preconditions
from sessions.composer.chips import Chip, PassageChip
from sessions.composer.command_resolution import InvalidCommandError
from sessions.log.events import Route
from sessions.log.outline import Outline
from sessions.models import Session
from sessions.transcript.pin_list import PinList, build_pin_list
from sessions.transcript.resolved_quotes import ResolvedQuote
from sessions.transcript.rows import Transcript

type RecoveryAction = Literal[
    "", "directory", "fork", "settings", "provider", "model", "images", "merge", "command"
]

# The first match applies, so a subclass precedes its base class.
_RECOVERY_ACTIONS: frozendict[type[DeskError], RecoveryAction] = frozendict(
    {
        preconditions.DirectoryRequiredError: "directory",
        ForkRequiredError: "fork",
        preconditions.ModelRequiredError: "settings",
        preconditions.ProviderChangeError: "provider",
        ModelUnavailableError: "model",
        preconditions.MissingImageError: "images",
        drafts.DraftConflictError: "merge",
        InvalidCommandError: "command",
    }
)


@dataclass(frozen=True, slots=True)
class ErrorNotice:
    """An error shown above the composer, with the action that resolves it."""

    error: DeskError
    is_alert: bool = False  # True if `error` is the response to a user action

    @property
    def recovery_action(self) -> RecoveryAction:
        for error_class, action in _RECOVERY_ACTIONS.items():
            if isinstance(self.error, error_class):
                return action
        return ""

    @property
    def is_agent_unavailable(self) -> bool:
        return isinstance(self.error, AgentUnavailableError)

    @property
    def default_directory(self) -> str:
        """The initial value of the `cwd` input. Team mode does not reveal the server's own."""
        return "" if settings.TEAM_MODE else str(Path.cwd())


@dataclass(frozen=True, slots=True)
class ChipContext:
    chip: Chip
    quote: ResolvedQuote | None  # None unless `chip` is a PassageChip
    token_count: int


@dataclass(frozen=True, slots=True)
class ComposerContext:
    text: str
    chips: list[ChipContext]
    revision: int
    notice: ErrorNotice | None
    route: Route | None
    permission_mode: str
    can_run_agent: bool
    has_log: bool
    is_transcript_empty: bool
    pin_list: PinList
    outline: Outline

    @property
    def has_lock_notice(self) -> bool:
        return self.notice is not None and isinstance(self.notice.error, LockError)

    @property
    def needs_writability_check(self) -> bool:
        """Whether the result of `writability.find_write_error` could change `notice`."""
        if self.notice is None:
            return self.has_log
        if self.has_lock_notice:  # another process can release its lock
            return True
        return self.has_log and self.notice.recovery_action != "fork"


def build_composer_context(transcript: Transcript) -> ComposerContext:
    user, session, outline = transcript.user, transcript.session, transcript.log.outline
    message, revision = drafts.load_draft(user, session)
    error = preconditions.get_send_error(user, session, outline)
    route = preconditions.get_selected_route(session, outline)
    try:
        route = preconditions.resolve_route(session, outline, read_provider_config())
    except preconditions.ModelRequiredError as model_error:
        error = model_error
    except DeskError as route_error:
        error = error or route_error
    return ComposerContext(
        text=message.text,
        chips=_build_chip_contexts(transcript, message.chips),
        revision=revision,
        notice=ErrorNotice(error) if error else None,
        route=route,
        permission_mode=preconditions.get_permission_mode(session, outline),
        can_run_agent=permissions.can_run_agent(user),
        has_log=bool(session.log_path),
        is_transcript_empty=not outline.transcript_ids,
        pin_list=build_pin_list(user, session, transcript.log),
        outline=outline,
    )


def render_chips(
    request: AuthenticatedRequest,
    session: Session,
    chips: Iterable[Chip],
    *,
    replacement: str | None = None,
) -> str:
    """Return the HTML of `chips`, with the composer's hidden inputs and buttons.

    `replacement` is the text, with the markers of `chips`, that replaces a paste or a mention.
    """
    transcript = Transcript(request.user, session, open_log(session))
    chip_contexts = _build_chip_contexts(transcript, tuple(chips))
    context = {"session": session, "chips": chip_contexts, "replacement": replacement}
    partial_name = "editable" if replacement is None else "paste-replacement"
    return render_to_string(f"sessions/chips.html#{partial_name}", context, request)


def _build_chip_contexts(transcript: Transcript, chips: tuple[Chip, ...]) -> list[ChipContext]:
    if not chips:
        return []
    token_counts = chip_costs.estimate_chip_tokens(transcript.user, transcript.log, chips)
    return [
        ChipContext(
            chip,
            transcript.resolve_quote(chip) if isinstance(chip, PassageChip) else None,
            token_count,
        )
        for chip, token_count in zip(chips, token_counts, strict=True)
    ]
