"""Records checkpoints without a runtime, by calling the recorder as the bridge does."""

import os
import uuid
from contextlib import contextmanager

from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.checkpoints import changes
from sessions.checkpoints.recording import ChangeRecorder
from tests.support.logs import build_step


class RecordedSession:
    def __init__(self, user, log, workspace):
        self.user, self.log, self.workspace = user, log, workspace
        self.recorder = None

    def load_session(self):
        return discovery.get_visible_session(self.user, self.log.id)

    @contextmanager
    def run_turn(self, prompt="Go"):
        self.log.add_turn(prompt, build_step(calls=[("bash", {"command": "make"}, "")]), "Done")
        session = self.load_session()
        *_, prompt_item = open_log(session).outline.iter_prompts()
        self.recorder = ChangeRecorder(
            session.pk, has_background_job=lambda: False, on_change=lambda: None
        )
        self.recorder.start_turn(prompt_item.message_id, self.workspace)
        self.recorder._first_capture_thread.join()
        try:
            yield
        finally:
            self.recorder.finish_run()

    @contextmanager
    def run_shell(self, command="make"):
        call_id = uuid.uuid4().hex
        self.recorder.start_call(call_id, "bash", {"command": command})
        yield
        self.recorder.end_call(call_id)

    def write_file(self, path, content):
        call_id, target = uuid.uuid4().hex, self.workspace / path
        self.recorder.start_call(call_id, "write", {})
        self.recorder.start_write(call_id, target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        self.recorder.end_call(call_id)

    def get_last_turn(self):
        session = self.load_session()
        return changes.get_turn_changes(self.user, session, open_log(session), self.log.turn_count)

    def list_statuses(self):
        return {change.path: change.status for change in self.get_last_turn().files}


def read_tree(root):
    """Return the mode and content of each file and link under `root`, by relative path."""
    paths = [directory / name for directory, _, names in root.walk() for name in names]
    return {
        path.relative_to(root).as_posix(): (
            path.lstat().st_mode,
            os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes(),  # noqa: PTH115
        )
        for path in paths
    }
