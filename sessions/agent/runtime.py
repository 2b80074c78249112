"""One runtime process and its JSON-RPC connection."""

import logging
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, override

from deepseek_harness import HarnessClient, HarnessConfig, IncomingRequest
from deepseek_harness.errors import HarnessError, JsonRpcError, TransportClosedError
from pydantic import RootModel

from config.core.errors import gettext_noop
from config.database import start_database_thread
from config.rpc import reject_web_worker
from sessions.agent.bridge_client import BridgeClient
from sessions.agent.bridge_schemas import ErrorCode, ErrorResult
from sessions.agent.errors import RuntimeStoppedError, build_runtime_error
from sessions.agent.private_home import PrivateHome, get_working_directory
from sessions.agent.profile import Profile, build_environment
from sessions.agent.providers import DEFAULT_MODEL, OFFICIAL_PROVIDER
from sessions.log.events import Json

SHUTDOWN_TIMEOUT_SECONDS = 10
SERVER_ERROR_CODE = -32000  # of JSON-RPC
logger = logging.getLogger(__name__)
type MessageHandler = Callable[[str, Json], Any]


class _Client(HarnessClient):
    _is_closed = False

    @override
    def _fail_waiters(self, exc: BaseException) -> None:
        self._is_closed = True
        super()._fail_waiters(exc)

    @override
    def _write_message(self, message: Json) -> None:
        """Fail once stdout has closed: stdin may still accept `message`, and the SDK would hang."""
        if self._is_closed:
            raise TransportClosedError("The runtime's stdout is closed")
        super()._write_message(message)

    @override
    def start(self) -> None:
        """Start the process with Desk's filtered environment, outside the terminal's process group.

        The SDK supports neither. Ctrl+C must reach only Desk, which then stops each turn in order.
        """
        env = build_environment()
        creation_flags = 0
        if sys.platform == "win32":
            creation_flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        self._proc = subprocess.Popen(
            self._default_launch_args(env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            bufsize=1,
            cwd=self.config.cwd,
            env=env,
            start_new_session=True,
            creationflags=creation_flags,
        )
        self._start_reader_thread()
        self._start_stderr_thread()


class Runtime:
    """A runtime process, called through `bridge`. It exits when stdin closes, so with Desk."""

    def __init__(
        self, profile: Profile, on_request: MessageHandler, on_notification: MessageHandler
    ) -> None:
        reject_web_worker()
        self._profile = profile
        self.is_alive = True
        self._private_home = PrivateHome()
        self._directory = self._private_home.directory
        profile.write_files(self._directory)
        config = HarnessConfig(
            dsh_home=str(self._directory),
            cwd=get_working_directory(self._directory),
            patches=(str(self._directory / "patch.yml"),),
            shutdown_timeout_seconds=SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._client = _Client(config)
        self.bridge = BridgeClient(self._send_request, self._directory)
        try:
            self._client.start()
            self._client.initialize(
                cwd=str(self._directory), provider=OFFICIAL_PROVIDER, model=DEFAULT_MODEL
            )
            # DSH only warns if the bridge fails to load, and no tool would then need approval.
            self.bridge.register_tools([])
        except Exception as error:
            self.stop_process()
            raise RuntimeStoppedError(
                gettext_noop("The DSH runtime did not start: %(reason)s"),
                reason=" ".join(str(error).split())[:400],
            ) from error
        start_database_thread(self._serve_requests, on_request)
        start_database_thread(self._dispatch_notifications, on_notification)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop_process()

    def matches_profile(self, profile: Profile) -> bool:
        """Return whether the process is running with `profile`.

        The files are compared too: the runtime deletes its copy of a sign-in token after a 401.
        """
        return self.is_alive and profile == self._profile and profile.is_written_in(self._directory)

    def stop_process(self) -> None:
        self.is_alive = False
        self._client.close()
        self._private_home.remove_directory()

    def _send_request(self, method: str, params: Json) -> Json:
        try:
            result = self._client.request(method, params, response_model=RootModel[Json]).root
        except JsonRpcError as error:  # from the SDK's server, such as an unknown `method`
            raise build_runtime_error(
                ErrorCode.UNKNOWN, error.message.partition("\n")[0]
            ) from error
        except HarnessError as error:
            self.is_alive = False
            raise RuntimeStoppedError(
                gettext_noop(
                    "The DSH runtime stopped unexpectedly. The next message starts it again."
                )
            ) from error
        if "error" not in result:
            return result
        error_result = ErrorResult.model_validate(result["error"])
        if error_result.code == ErrorCode.MIXED_ENCODINGS:
            # The runtime checks the home only once, and repeats this error until it is restarted.
            self.is_alive = False
        raise build_runtime_error(error_result.code, error_result.detail)

    def _serve_requests(self, on_request: MessageHandler) -> None:
        with suppress(HarnessError):
            while True:
                request = self._client.next_request()
                # One thread per request, so that a pending approval does not block the others.
                start_database_thread(self._respond_to_request, on_request, request)

    def _respond_to_request(self, on_request: MessageHandler, request: IncomingRequest) -> None:
        with suppress(HarnessError):
            try:
                result = on_request(request.method, request.payload)
            except Exception as error:  # a request without a response would hang the turn
                self._client.respond_error(request.id, code=SERVER_ERROR_CODE, message=str(error))
            else:
                self._client.respond(request.id, result)

    def _dispatch_notifications(self, on_notification: MessageHandler) -> None:
        with suppress(HarnessError):
            while True:
                notification = self._client.next_notification()
                try:
                    on_notification(notification.method, notification.payload)
                except Exception:
                    logger.exception("Handling the notification %s failed", notification.method)
        self.is_alive = False
