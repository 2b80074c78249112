"""The runtimes of one DSH home. They start on demand, and stop after an idle timeout."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sessions.agent import tool_state
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.profile import build_profile
from sessions.agent.providers import read_provider_config
from sessions.agent.run import Run
from sessions.log.events import Json
lazy from sessions.agent.runtime import Runtime  # the SDK is slow to import

IDLE_TIMEOUT_SECONDS = 180


class RuntimePool:
    """Holds up to two runtimes: one for sessions with an agent preset, one for those without.

    The two mount tools differently. A single runtime would need a synthetic preset, and would write
    its name into subagent logs, which DSH could then not resume.
    """

    def __init__(self, home_directory: Path) -> None:
        self.home_directory = home_directory
        self.runs: dict[str, Run] = {}
        self._runtimes: dict[bool, Runtime] = {}
        self._reference_counts: dict[Runtime, int] = {}
        self._lock = threading.RLock()
        self._idle_timer: threading.Timer | None = None

    def acquire_runtime(self, *, use_presets: bool | None = None) -> Runtime:
        """Return a runtime with the current settings: of either kind if `use_presets` is None."""
        with self._lock:
            if use_presets is None:
                use_presets = next(
                    (kind for kind, runtime in self._runtimes.items() if runtime.is_alive), False
                )
            profile = build_profile(
                self.home_directory, read_provider_config(), use_presets=use_presets
            )
            runtime = self._runtimes.get(use_presets)
            if not runtime or not runtime.matches_profile(profile):
                self._runtimes.pop(use_presets, None)
                tool_state.delete_expired_state(self.home_directory)
                self._close_unused_runtimes(set(self._runtimes.values()))
                runtime = self._runtimes[use_presets] = Runtime(
                    profile, self._dispatch_request, self._dispatch_notification
                )
            self._reference_counts[runtime] = self._reference_counts.get(runtime, 0) + 1
            return runtime

    def release_runtime(self, runtime: Runtime) -> None:
        with self._lock:
            if runtime in self._reference_counts:
                self._reference_counts[runtime] -= 1
            self._close_unused_runtimes(set(self._runtimes.values()))
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = threading.Timer(
                IDLE_TIMEOUT_SECONDS, self._close_unused_runtimes, [set()]
            )
            self._idle_timer.daemon = True
            self._idle_timer.start()

    @contextmanager
    def lease_runtime(self, *, use_presets: bool | None = None) -> Iterator[Runtime]:
        runtime = self.acquire_runtime(use_presets=use_presets)
        try:
            yield runtime
        finally:
            self.release_runtime(runtime)

    def close_runtimes(self) -> None:
        with self._lock:
            self._reference_counts = dict.fromkeys(self._reference_counts, 0)
            self._close_unused_runtimes(set())

    def _close_unused_runtimes(self, retained_runtimes: set[Runtime]) -> None:
        with self._lock:
            for runtime in [
                runtime
                for runtime, count in self._reference_counts.items()
                if not count and runtime not in retained_runtimes
            ]:
                del self._reference_counts[runtime]
                runtime.stop_process()

    def _dispatch_request(self, method: str, payload: Json) -> Json:
        return self.runs[payload["rootId"]].handle_request(
            method, AgentRequest.model_validate(payload)
        )

    def _dispatch_notification(self, method: str, payload: Json) -> None:
        if run := self.runs.get(payload.get("rootId") or payload.get("sessionId", "")):
            run.handle_notification(method, payload)
