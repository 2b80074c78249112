"""The typed client of bridge.mjs, with one method for each of its JSON-RPC methods."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from config.core.json_codec import encode_json
from sessions.agent import handover
from sessions.agent.bridge_schemas import (
    AttachmentBlock,
    CheckpointResult,
    CommandResult,
    ImageRejection,
    ModelInfo,
    ModelList,
    NameList,
    OpenResult,
    PingResult,
)
from sessions.agent.command_client import CommandClient
from sessions.agent.errors import ImageRejectedError, ModelUnavailableError, SessionLockedError
from sessions.agent.model_call_client import ModelCallClient
from sessions.log.events import Json, Route

type PromptMode = Literal["followup", "steer"]


class BridgeClient:
    """Every method blocks until the runtime responds, and raises a DeskError on failure."""

    def __init__(self, send_request: Callable[[str, Json], Json], params_directory: Path) -> None:
        self._send_request = send_request
        self._params_directory = params_directory
        self._tool_definitions: list[Json] | None = None
        self.commands = CommandClient(self._call_method)
        self.model_calls = ModelCallClient(self._call_method, self._call_with_params_file)

    def register_tools(self, definitions: list[Json]) -> None:
        """Replace the Python tools of every agent in the runtime with `definitions`."""
        if definitions != self._tool_definitions:
            self._call_method("registerTools", tools=definitions)
            self._tool_definitions = definitions

    def list_tool_names(self, preset: str | None) -> list[str]:
        """Return the names of the tools that an agent with `preset` would have."""
        return NameList.model_validate(self._call_method("listToolNames", preset=preset)).names

    def list_event_types(self) -> list[str]:
        return NameList.model_validate(self._call_method("listEventTypes")).names

    def list_models(self) -> list[ModelInfo]:
        return ModelList.model_validate(self._call_method("listModels")).models

    def ping_model(self, provider: str, model: str) -> PingResult:
        result = self._call_method("pingModel", provider=provider, model=model)
        return PingResult.model_validate(result)

    def check_sandbox(self) -> None:
        """Raise a DeskError if the sandbox cannot run a shell command on this machine."""
        self._call_method("checkSandbox")

    def open_session(
        self,
        session_id: str,
        *,
        cwd: Path | None = None,
        permission: str | None = None,
        route: Route | None = None,
        preset: str | None = None,
        state_directory: Path | None = None,
    ) -> None:
        """Create the session in `cwd`, or resume it if `cwd` is None. Both take DSH's lock."""
        params = {
            "sessionId": session_id,
            "cwd": cwd and str(cwd),
            "permission": permission,
            "route": route and route.model_dump(by_alias=True, exclude_none=True),
            "preset": preset,
            "stateDirectory": state_directory and str(state_directory),
        }
        result = _call_with_handover(session_id, lambda: self._call_method("openSession", **params))
        if route and (code := OpenResult.model_validate(result).route_error):
            raise ModelUnavailableError(route, is_effort_unsupported=code != "UNKNOWN_MODEL")

    def close_session(self, session_id: str) -> None:
        self._call_method("closeSession", sessionId=session_id)

    def flush_session(self, session_id: str) -> None:
        self._call_method("flushSession", sessionId=session_id)

    def checkpoint_session(self, session_id: str) -> CheckpointResult:
        """Save the session's shell if it is idle, and report the work that closing would end."""
        result = self._call_method("checkpointSession", sessionId=session_id)
        return CheckpointResult.model_validate(result)

    def wait_until_idle(self, session_id: str) -> None:
        """Block until the session's agent and its subagents are idle."""
        self._call_method("waitUntilIdle", sessionId=session_id)

    def cancel_turn(self, session_id: str) -> None:
        self._call_method("cancelTurn", sessionId=session_id)

    def set_permission(self, session_id: str, permission: str) -> None:
        self._call_method("setPermission", sessionId=session_id, permission=permission)

    def store_attachment(self, name: str, media_type: str, base64_data: str) -> AttachmentBlock:
        """Store an image, or a file if `media_type` is empty."""
        result = self._call_with_params_file(
            "storeAttachment", name=name, mediaType=media_type, data=base64_data
        )
        if "rejection" in result:
            raise ImageRejectedError(name, ImageRejection.model_validate(result["rejection"]))
        return AttachmentBlock.model_validate(result)

    def inject_message(self, session_id: str, content: list[Json], source: Json) -> None:
        """Queue a message for the next step, without starting a turn."""
        self._call_method("injectMessage", sessionId=session_id, content=content, source=source)

    def enqueue_prompt(
        self, session_id: str, message_id: str, content: list[Json], mode: PromptMode
    ) -> None:
        self._call_method(
            "enqueuePrompt", sessionId=session_id, id=message_id, content=content, mode=mode
        )

    def execute_command(self, session_id: str, command_line: str) -> CommandResult:
        result = self._call_method("executeCommand", sessionId=session_id, line=command_line)
        return CommandResult.model_validate(result)

    def check_log(self, session_id: str) -> None:
        """Raise a DeskError if the runtime could not resume the stored log. Takes no lock."""
        self._call_method("checkLog", sessionId=session_id)

    def validate_events(self, session_id: str, events: list[Json]) -> None:
        """Raise the validation error that `append_events` would, if any. Takes no lock."""
        self._call_with_params_file("validateEvents", sessionId=session_id, events=events)

    def append_events(self, session_id: str, events: list[Json]) -> None:
        """Validate `events`, and append them atomically under DSH's lock."""
        params = {"sessionId": session_id, "events": events}
        _call_with_handover(
            session_id, lambda: self._call_with_params_file("appendEvents", **params)
        )

    def append_validated_events(self, session_id: str, edit_id: str) -> bool:
        """Append the edit `edit_id`. Return False unless `validate_events` accepted it last."""
        params = {"sessionId": session_id, "editId": edit_id}
        result = _call_with_handover(
            session_id, lambda: self._call_method("appendValidatedEvents", **params)
        )
        return bool(result["isAppended"])

    def preload_lock_addon(self) -> None:
        """Load the native code that the runtime's first write needs."""
        self._call_method("preloadLockAddon")

    def append_live_events(self, session_id: str, events: list[Json]) -> None:
        """Append records and messages to an open session. The runtime assigns their seqs."""
        self._call_method("appendLiveEvents", sessionId=session_id, events=events)

    def append_title(self, session_id: str, data: Json) -> None:
        """Append a `session/title` event to an open session."""
        self._call_method("appendTitle", sessionId=session_id, data=data)

    def stop_job(self, job_id: str) -> None:
        self._call_method("stopJob", jobId=job_id)

    def create_session(self, header: Json, events: list[Json]) -> None:
        """Validate and write a new log. All of `events` but the last count as inherited."""
        self._call_with_params_file("createSession", header=header, events=events)

    def _call_method(self, method: str, **params: object) -> Json:
        return self._send_request(f"bridge/{method}", params)

    def _call_with_params_file(self, method: str, **params: object) -> Json:
        """Pass large `params` in a file, because the runtime reads a line in quadratic time."""
        params_path = self._params_directory / f"{uuid.uuid4().hex}.json"
        try:
            params_path.write_bytes(encode_json(params))
            return self._call_method(method, paramsFile=str(params_path))
        finally:
            params_path.unlink(missing_ok=True)


def _call_with_handover(session_id: str, locking_call: Callable[[], Json]) -> Json:
    """Run `locking_call`. If DSH holds the lock of `session_id`, request a release and retry."""
    try:
        return locking_call()
    except SessionLockedError:
        responses = handover.request_release(session_id)
        if "released" not in responses:
            raise SessionLockedError(is_busy="busy" in responses) from None
        return locking_call()
