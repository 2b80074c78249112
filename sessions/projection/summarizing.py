"""Has a model summarize a range of turns, and stages or applies the result.

The model reads the range as edited. Nothing is stored until it has finished its reply.
"""

import re
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import override

from config import limits
from config.accounts.models import User, record_audit_entry
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from config.core.text import sanitize_text
from config.rpc import run_in_agent_process, try_in_agent_process
from sessions import permissions
from sessions.agent.errors import SessionBusyError
from sessions.agent.providers import read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.composer import preconditions
from sessions.composer.chips import DraftMessage
from sessions.editing import compactions
from sessions.editing.changes import Change, get_target_item, get_target_text, is_item_retained
from sessions.editing.redactor import Redactor
from sessions.editing.summary_prompt import (
    ROLE_NAMES,
    SYSTEM_PROMPT,
    SourceText,
    build_summary_prompt,
    join_conversation,
)
from sessions.event_bus import event_bus
from sessions.log.events import Route
from sessions.log.outline import Item, Outline
from sessions.log.turn_range import validate_turn_range
from sessions.models import Session
from sessions.projection import edits, staging
from sessions.projection.staged_state import StagedState, erase_rows, load_staged, lock_staged
from sessions.usage import background_calls
from sessions.usage.background_calls import BackgroundCall, CallProgress
from sessions.usage.model_calls import Delta, ModelCall, ModelRequest, build_text_message

COMPACT_COMMAND_PATTERN = re.compile(r"/compact(?:\s+(.*))?", re.DOTALL)
MAX_INSTRUCTION_CHARS = 10_000
PROMPT_WINDOW_RATIO = 0.7  # the rest of the context window is for the reply
RETAINED_TURN_RATIO = 0.2  # Compact leaves the last turn if it is at most this share of the turns


@dataclass(frozen=True, slots=True)
class SummaryRequest:
    model_request: ModelRequest
    sources: list[SourceText]
    change: Change  # without the summary's text
    instructions: str

    @property
    def options(self) -> compactions.SummaryOptions:
        return compactions.SummaryOptions.from_change(self.change)

    @property
    def source_text(self) -> str:
        return join_conversation(self.sources)


@dataclass(frozen=True, slots=True)
class SummaryProgress:
    call: CallProgress
    options: compactions.SummaryOptions
    instructions: str


class SummaryCall(ModelCall):
    """A model call that stages its reply as the summary that `summary_request` asks for."""

    def __init__(self, user: User, session: Session, summary_request: SummaryRequest) -> None:
        super().__init__(session, summary_request.model_request)
        self.user, self.summary_request = user, summary_request

    @override
    def stream_reply(self) -> Generator[Delta]:
        yield from super().stream_reply()
        with run_manager.get_lock(self.session):  # `discard_summary_call` holds it too
            _stage_summary(self.user, self.session, self.summary_request, get_summary_text(self))
        event_bus.publish_event(self.session.pk, "staged")


def require_permission(user: User, session: Session) -> None:
    permissions.require_agent_permission(permissions.can_change_run_options(user, session))


def parse_compact_command(message: DraftMessage) -> str | None:
    """Return the instructions of a `/compact [instructions]` message, or None for another."""
    match = COMPACT_COMMAND_PATTERN.fullmatch(message.text.strip())
    return match[1] or "" if match and not message.chips else None


def parse_route(qualified_name: str) -> Route:
    provider, _slash, model = qualified_name.partition("/")
    providers = read_provider_config().providers
    if provider not in providers or not model:
        raise DeskError(
            gettext_noop(
                "Invalid model “%(model)s”: expected PROVIDER/MODEL, with one of: %(names)s"
            ),
            model=qualified_name[:100],
            names=", ".join(providers),
        )
    return Route(provider=provider, model=model)


def prepare_summary(
    user: User,
    session: Session,
    first_turn: int = 1,
    last_turn: int | None = None,
    instructions: str = "",
    route: Route | None = None,
    *,
    staged: StagedState | None = None,
) -> SummaryRequest:
    """Return the request for a summary of those turns after `staged`, by default that of `user`.

    `last_turn` defaults to the session's last, and `route` to that of its next turn.
    """
    require_permission(user, session)
    if len(instructions) > MAX_INSTRUCTION_CHARS:
        raise TooLargeError(
            gettext_noop("The instructions are over the limit of %(limit)s characters."),
            limit=MAX_INSTRUCTION_CHARS,
        )
    if staged is None:
        staged = load_staged(user, session, open_log(session))
    outline = staged.log.outline
    last_turn = outline.turn_count if last_turn is None else last_turn
    validate_turn_range(first_turn, last_turn, outline.turn_count, f"{first_turn}-{last_turn}")
    last_turn = min(last_turn, outline.turn_count)
    if last_turn == outline.turn_count and outline.is_turn_open and run_manager.has_run(session):
        raise SessionBusyError
    items = select_range_items(staged, first_turn, last_turn)
    if not (sources := read_sources(staged, items)):
        raise DeskError(
            gettext_noop(
                "Turns %(first)s to %(last)s have nothing to summarize: they are deleted, or part "
                "of a longer summary."
            ),
            first=first_turn,
            last=last_turn,
        )
    route = route or preconditions.resolve_route(session, outline, read_provider_config())
    redacted_instructions = Redactor(staged.secrets).redact_text(instructions.strip())
    prompt = build_summary_prompt(sources, redacted_instructions, _get_prompt_limit(outline, route))
    messages = [build_text_message("system", SYSTEM_PROMPT), build_text_message("user", prompt)]
    options = compactions.SummaryOptions(
        provider=route.provider,
        model=route.model,
        first_turn=first_turn,
        last_turn=last_turn,
        source_checksum=compactions.compute_source_checksum(items, staged.versions),
    )
    change = Change(items[0].id, "summarize", "", items[-1].id, options.model_dump_json())
    return SummaryRequest(
        ModelRequest(route, messages, purpose="compaction"), sources, change, redacted_instructions
    )


def select_range_items(staged: StagedState, first_turn: int, last_turn: int) -> list[Item]:
    composition = staged.require_composition()
    uncompacted_ids = compactions.get_uncompacted_ids(composition.range_changes)
    return compactions.select_turn_items(
        staged.log.outline, first_turn, last_turn, composition.versions, uncompacted_ids
    )


def read_sources(staged: StagedState, items: list[Item]) -> list[SourceText]:
    """Return the text of each of `items` that the model would read after `staged`."""
    log, versions = staged.log, staged.versions
    return [
        SourceText(
            get_target_item(log.outline, item, versions).kind, get_target_text(log, item, versions)
        )
        for item in items
        if item.kind in ROLE_NAMES and is_item_retained(item, versions)
    ]


def get_compact_last_turn(outline: Outline) -> int:
    """Return the last turn that Compact summarizes: a short last turn stays as it is."""
    turn_count = outline.turn_count
    items = outline.get_turn_items(turn_count, turn_count)
    last_turn_tokens = sum(i.token_count for i in items if i.is_in_context and i.kind != "summary")
    message_tokens = outline.live_tokens - outline.kind_tokens.get("system", 0)
    is_retained = turn_count > 1 and 0 < last_turn_tokens <= RETAINED_TURN_RATIO * message_tokens
    return turn_count - is_retained


def get_summary_text(call: ModelCall) -> str:
    """Return the reply of the ended `call`. Raise unless it is a complete summary."""
    if call.is_stopped:
        raise ConflictError(gettext_noop("The summary was stopped. Nothing has changed."))
    if call.finish_reason == "max-tokens":
        raise DeskError(
            gettext_noop(
                "The summary reached the model's output limit. Choose fewer turns, or ask for a "
                "shorter summary."
            )
        )
    return validate_summary_text(call.text)


def validate_summary_text(text: str) -> str:
    """Return `text` without surrounding whitespace. Raise if it is empty or too long."""
    if len(text) > limits.MAX_MESSAGE_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=limits.MAX_MESSAGE_CHARS,
        )
    if not text.strip():
        raise DeskError(gettext_noop("The summary is empty."))
    return sanitize_text(text.strip())


@run_in_agent_process
def start_summary(user: User, session: Session, request: SummaryRequest) -> None:
    """Run `request` in the background, and stage its summary. This stops an earlier call."""
    discard_summary_call(user, session)
    background_calls.start_call(user, session, SummaryCall(user, session, request), request)
    record_audit_entry(user, "requested a summary", session.audit_reference)


@run_in_agent_process
def start_compaction(user: User, session: Session, instructions: str = "") -> None:
    last_turn = get_compact_last_turn(open_log(session).outline)
    start_summary(user, session, prepare_summary(user, session, 1, last_turn, instructions))


def find_summary_call(user: User, session: Session) -> BackgroundCall | None:
    """Return the summary call of `user` in `session` that is running or has failed, if any."""
    return next(
        (
            entry
            for entry in background_calls.list_calls()
            if isinstance(entry.call, SummaryCall)
            and (entry.user_pk, entry.call.session.pk) == (user.pk, session.pk)
            and (entry.is_running or entry.error)
        ),
        None,
    )


@run_in_agent_process
def discard_summary_call(user: User, session: Session) -> None:
    with run_manager.get_lock(session):
        if entry := find_summary_call(user, session):
            background_calls.discard_call(entry)


@try_in_agent_process(fallback=lambda: None)
def read_summary_progress(user: User, session: Session) -> SummaryProgress | None:
    if not (entry := find_summary_call(user, session)):
        return None
    return SummaryProgress(entry.get_progress(), entry.context.options, entry.context.instructions)


def write_summary(
    user: User,
    session: Session,
    first_turn: int,
    last_turn: int,
    instructions: str = "",
    route: Route | None = None,
    *,
    in_place: bool = True,
) -> SummaryRequest:
    """Return the request for those turns, with the model's summary as `change.text`.

    This blocks, and ignores staged changes. If `in_place`, it first checks that the session can
    be edited, so that no call is paid for in vain.
    """
    log = open_log(session)
    if in_place and (error := preconditions.get_edit_error(user, session, log.outline)):
        raise error
    request = prepare_summary(
        user, session, first_turn, last_turn, instructions, route, staged=StagedState(log, [], [])
    )
    call = ModelCall(session, request.model_request)
    for _delta in call.stream_reply():
        pass
    return replace(request, change=replace(request.change, text=get_summary_text(call)))


def compact_in_place(user: User, session: Session, instructions: str = "") -> str:
    """Write and apply the summary that `start_compaction` would stage, and return its text."""
    last_turn = get_compact_last_turn(open_log(session).outline)
    change = write_summary(user, session, 1, last_turn, instructions).change
    edits.apply_versions(user, session, lambda log: {}, range_changes=[change])
    return change.text


def _stage_summary(user: User, session: Session, request: SummaryRequest, text: str) -> None:
    """Stage `text` instead of any overlapping summary. Raise if its turns have changed meanwhile."""
    options = request.options
    with lock_staged(user, session) as staged:
        items = select_range_items(staged, options.first_turn, options.last_turn)
        if read_sources(staged, items) != request.sources:
            raise compactions.StaleSummaryError(options.first_turn, options.last_turn)
        staged_options = (
            (row.pk, compactions.SummaryOptions.model_validate_json(row.options))
            for row in staged.rows
            if row.action == "summarize"
        )
        overlapping_pks = [
            pk
            for pk, other in staged_options
            if other.first_turn <= options.last_turn and options.first_turn <= other.last_turn
        ]
        staging.add_changes(user, session, staged, [replace(request.change, text=text)])
        erase_rows(session.staged_changes.filter(pk__in=overlapping_pks))


def _get_prompt_limit(outline: Outline, route: Route) -> int | None:
    """Return the uncalibrated tokens that a prompt for `route` may have, or None if unknown."""
    settings = outline.settings
    if not settings.context_window or not settings.route or settings.route.model != route.model:
        return None
    return int(settings.context_window * PROMPT_WINDOW_RATIO / max(outline.calibration, 1))
