"""Helpers for the tests of rewinds: a session whose turns change files, and workspace snapshots."""

import os
import stat
from pathlib import Path

from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from tests.support.agent import build_bash, build_call, build_reply
from tests.support.fakes.model import get_text_parts


def read_workspace(workspace):
    """Return {relative path: (bytes, permission bits)}. A link is (its target, "link")."""
    return {
        path.relative_to(workspace).as_posix(): (
            (os.readlink(path).encode(), "link")  # noqa: PTH115
            if path.is_symlink()
            else (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
        )
        for directory, _, names in Path(workspace).walk()
        for path in map(directory.joinpath, names)
    }


def build_write(path, content):
    return build_call("write", file_path=path, content=content)


class AgentSession:
    """Runs turns of the real runtime in the session of `log_file`, after its first turn."""

    def __init__(self, cli, mock_model, log_file):
        self.cli, self.mock_model, self.id, self.url = cli, mock_model, log_file.id, log_file.url

    @property
    def session(self):
        return discovery.get_visible_session(self.cli.user, self.id)

    @property
    def outline(self):
        return open_log(self.session).outline

    def run_turn(self, prompt, *calls):
        """Each of `calls` is a step. A string is a shell command."""
        calls = [build_bash(call) if isinstance(call, str) else call for call in calls]
        self.mock_model.enqueue_replies(*map(build_reply, calls), f"Finished: {prompt}")
        self.cli("send", self.id, prompt, "--allow", "bash", "--allow", "write", "--allow", "edit")

    def rewind_turns(self, before_turn, *options):
        return self.cli("rewind", self.id, "--before-turn", before_turn, *options)

    def undo_edit(self, *options):
        return self.cli("undo", self.id, *options)

    def capture_request_text(self):
        """Run a turn, and return the text blocks that the model received."""
        self.run_turn("Probe")
        messages = self.mock_model.get_requests("chat")[-1]["body"]["messages"]
        return "\n".join(text for m in messages for text in get_text_parts(m["content"]))
