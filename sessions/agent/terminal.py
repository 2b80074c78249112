"""Formats the agent's requests for a terminal, and parses the user's answers."""

import difflib
import json

from sessions.agent.agent_requests import AgentRequest, Question
from sessions.log.events import Json


def format_request(request: AgentRequest) -> str:
    """Return the tool's name and every argument. An overwrite is shown as a diff."""
    args, diff_lines = request.args, []
    if request.link_target:
        args = args | {"link_target": request.link_target}
    if replaced_file := request.replaced_file:
        args = args | {"overwritten_bytes": replaced_file.size}
        if replaced_file.text is not None and isinstance(args.get("content"), str):
            old_lines, new_lines = replaced_file.text.splitlines(), args.pop("content").splitlines()
            path = args["file_path"]
            diff_lines = list(difflib.unified_diff(old_lines, new_lines, path, path, lineterm=""))
    call = f"{request.name} {json.dumps(args or request.reason, ensure_ascii=False, indent=2)}"
    return "\n".join([call, *diff_lines, ""]) if diff_lines else call


def format_question(question: Question) -> str:
    """Return `question` with its option labels and its `detail`, which holds a plan under review."""
    labels = " / ".join(option.label for option in question.options)
    return f"{question.detail}\n{question.question} {labels}".lstrip()


def parse_answer(question: Question, raw_input: str) -> Json:
    """Select the option whose label is `raw_input`, if any. DSH approves a plan only by selection."""
    for option in question.options:
        if option.label.casefold() == raw_input.casefold():
            return {"id": question.id, "selected": [option.label]}
    return {"id": question.id, "selected": [], "custom": raw_input}
