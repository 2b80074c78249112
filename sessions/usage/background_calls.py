"""Runs model calls in threads, so that a page can poll them. They are kept in memory only."""

import logging
import threading
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, gettext_noop
from config.database import start_database_thread
from sessions.log.events import Json
from sessions.models import Session
from sessions.usage.model_calls import ModelCall

MAX_RUNNING_CALLS = 4  # for each user
MAX_ENDED_CALLS = 20  # for each user
logger = logging.getLogger(__name__)


class CallNotFoundError(DeskError):
    status = 404

    def __init__(self) -> None:
        super().__init__(gettext_noop("That reply is no longer available. Run it again."))


@dataclass(frozen=True, slots=True, kw_only=True)
class CallProgress:
    """A serializable copy of what a page shows of a `BackgroundCall`."""

    id: str
    is_running: bool
    is_stopped: bool
    error: DeskError | None
    model: str
    text: str
    reasoning: str
    blocks: list[Json]
    finish_reason: str
    token_counts: tuple[int, int, int] | None  # prompt, cache read, output


@dataclass(slots=True)
class BackgroundCall:
    user_pk: int
    call: ModelCall
    context: Any  # the caller's own data
    error: DeskError | None = None
    ended_event: threading.Event = field(default_factory=threading.Event)

    @property
    def id(self) -> str:
        return self.call.id

    @property
    def is_running(self) -> bool:
        return not self.ended_event.is_set()

    def get_progress(self) -> CallProgress:
        is_running, call = self.is_running, self.call  # read first, so that an ended call is whole
        usage = call.usage
        return CallProgress(
            id=call.id,
            is_running=is_running,
            is_stopped=call.is_stopped,
            error=self.error,
            model=call.model,
            text=call.text,
            reasoning=call.reasoning,
            blocks=call.blocks,
            finish_reason=call.finish_reason,
            token_counts=(usage.prompt_tokens, usage.cache_read_tokens, usage.output_tokens)
            if usage
            else None,
        )

    def stop_call(self) -> None:
        """Stop the call. It writes nothing after this returns."""
        self.call.stop_reply()
        self.call.wait_until_closed()


_calls: dict[str, BackgroundCall] = {}
_calls_lock = threading.Lock()
_threads: WeakSet[threading.Thread] = WeakSet()  # also of discarded calls


def start_call(
    user: User, session: Session, call: ModelCall, context: Any = None
) -> BackgroundCall:
    background_call = BackgroundCall(user.pk, call, context)
    with _calls_lock:
        user_calls = [entry for entry in _calls.values() if entry.user_pk == user.pk]
        ended_calls = [entry for entry in user_calls if not entry.is_running]
        if len(user_calls) - len(ended_calls) >= MAX_RUNNING_CALLS:
            raise ConflictError(
                gettext_noop("%(count)s model calls are running already. Stop one, or wait."),
                count=MAX_RUNNING_CALLS,
            )
        for entry in ended_calls[:-MAX_ENDED_CALLS]:
            del _calls[entry.id]
        _calls[call.id] = background_call
        _threads.add(start_database_thread(_run_call, background_call))
    return background_call


def get_call(user: User, session: Session, call_id: str) -> BackgroundCall:
    """Return the call `call_id`. Only the user who started it can read it."""
    entry = _calls.get(call_id)
    if not entry or (entry.user_pk, entry.call.session.pk) != (user.pk, session.pk):
        raise CallNotFoundError
    return entry


def list_calls() -> list[BackgroundCall]:
    with _calls_lock:
        return list(_calls.values())


def discard_call(entry: BackgroundCall) -> None:
    entry.stop_call()
    with _calls_lock:
        _calls.pop(entry.id, None)


def wait_for_calls() -> None:
    """Block until every call of this process has ended, including the discarded ones."""
    with _calls_lock:
        threads = list(_threads)
    for thread in threads:
        thread.join()


def _run_call(entry: BackgroundCall) -> None:
    try:
        for _delta in entry.call.stream_reply():
            pass
    except DeskError as error:
        entry.error = error
    except Exception:
        logger.exception("Model call %s failed", entry.id)
        entry.error = DeskError(gettext_noop("The model call failed. See the server's log."))
    finally:
        entry.ended_event.set()
