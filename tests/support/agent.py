"""Helpers for tests that run the agent through `dsh-desk send`."""

import io
import sys
from typing import override

from tests.support.fakes.model import get_text_parts


class Terminal(io.StringIO):
    """Standard input on which the user gives `answer` to every request."""

    def __init__(self, answer="y"):
        super().__init__()
        self.answer, self.request_count = answer, 0

    @override
    def isatty(self):
        return True

    @override
    def readline(self, *_):
        self.request_count += 1
        return f"{self.answer}\n"


def attach_terminal(monkeypatch, answer="y"):
    terminal = Terminal(answer)
    monkeypatch.setattr(sys, "stdin", terminal)
    return terminal


def build_call(name, **arguments):
    return {"name": name, "arguments": arguments}


def build_reply(*calls):
    return {"tool_calls": list(calls)}


def build_read(path, **arguments):
    return build_call("read", file_path=path, **arguments)


def build_edit(path, old="old", new="new"):
    return build_call("edit", file_path=path, old_string=old, new_string=new)


def build_bash(command, **arguments):
    return build_call("bash", command=command, description="Run it", **arguments)


def list_results(body):
    """Return the text of each tool result in the request `body`."""
    blocks = [b for m in body["messages"] if m["role"] == "user" for b in m["content"]]
    return ["".join(get_text_parts(b["content"])) for b in blocks if b["type"] == "tool_result"]


def run_calls(cli, mock_model, session_id, *calls):
    """Run one turn in which the model makes `calls`, and return their results."""
    mock_model.enqueue_replies(build_reply(*calls), "Done")
    cli("send", session_id, "Go")
    return list_results(mock_model.get_requests("chat")[-1]["body"])[-len(calls) :]
