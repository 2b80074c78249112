"""Submits prompts to an open session, and cancels its turn. Callers hold `SessionState.lock`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.agent.bridge_client import PromptMode
from sessions.agent.run import Run
from sessions.log.events import Json


@dataclass(frozen=True)
class Prompt:
    blocks: list[Json]
    # {name, mediaType, data}. The runtime stores them before the message is queued.
    files: list[Json] = field(default_factory=list)
    injected_messages: list[Json] = field(default_factory=list)  # {content, source}
    message_id: str = ""  # the id that the message gets in the log
    ignored_skill_names: tuple[str, ...] = ()  # they occur as `/name`, but only in quoted text
    command_line: str = ""  # a runtime command that runs before the message, if any, is queued
    on_command_result: Callable[[str], None] = lambda text: None
    command_error_messages: Mapping[str, str] = frozendict()  # see `Command.error_messages`

    @property
    def has_message(self) -> bool:
        return bool(self.blocks or self.files)


def submit_prompt(run: Run, prompt: Prompt) -> None:
    """Start the next turn with `prompt`."""
    try:
        _enqueue_prompt(run, prompt, "followup")
    except ConflictError:
        cancel_run(run)  # otherwise the injected messages would stay queued in the log
        raise
    run.prompt_count += 1
    run.is_working = True
    run.wake_event.set()
    run.publish_status()


def steer_run(run: Run, prompt: Prompt) -> None:
    """Insert `prompt` before the next step of the running turn."""
    _enqueue_prompt(run, prompt, "steer")
    run.prompt_count += 1


def cancel_run(run: Run) -> None:
    """Cancel the turn, its subagents and its jobs. This needs no lock."""
    run.is_stopped = True
    with suppress(DeskError):  # the run may have ended meanwhile
        run.runtime.bridge.cancel_turn(run.session_id)
        run.runtime.bridge.flush_session(run.session_id)
    run.wake_event.set()


def _enqueue_prompt(run: Run, prompt: Prompt, mode: PromptMode) -> None:
    bridge, session_id = run.runtime.bridge, run.session_id
    attachment_blocks = [
        bridge.store_attachment(file["name"], file["mediaType"], file["data"]).model_dump()
        for file in prompt.files
    ]
    if prompt.command_line:
        _execute_command(run, prompt)
    if prompt.ignored_skill_names:
        bridge.commands.ignore_skills(prompt.message_id, prompt.ignored_skill_names)
    for message in prompt.injected_messages:
        bridge.inject_message(session_id, message["content"], message["source"])
    if prompt.has_message:
        content = [*prompt.blocks, *attachment_blocks]
        bridge.enqueue_prompt(session_id, prompt.message_id, content, mode)
    bridge.flush_session(session_id)


def _execute_command(run: Run, prompt: Prompt) -> None:
    result = run.runtime.bridge.execute_command(run.session_id, prompt.command_line)
    if result.kind != "success":
        for prefix, message in prompt.command_error_messages.items():
            if (result.text or "").startswith(prefix):
                raise DeskError(message)
        raise DeskError(
            gettext_noop("%(name)s failed: %(reason)s"),
            name=prompt.command_line.split(maxsplit=1)[0],
            reason=result.text or "",
        )
    prompt.on_command_result(result.text or "")
