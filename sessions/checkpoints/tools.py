"""Classifies tools by the files that they can change."""

from sessions.markdown.tool_calls import FILE_WRITING_TOOLS

# A subagent's own calls are recorded like those of its parent.
DELEGATING_TOOLS = frozenset({"subagent", "subagent_fork", "send_message", "workflow", "ralph"})
READ_ONLY_TOOLS = frozenset(
    {"read", "read_image", "glob", "grep", "skill", "web_fetch", "web_search", "working_directory"}
    | {"ask_user_question", "exit_plan_mode", "todo_write"}
    | {"create_goal", "get_goal", "update_goal"}
    | {"job_list", "job_output", "job_kill", "list_agents", "interrupt_agent"}
)
READ_ONLY_TOOL_PREFIX = "cited_"


def is_read_only(tool: str) -> bool:
    return tool in READ_ONLY_TOOLS or tool.startswith(READ_ONLY_TOOL_PREFIX)


def can_change_any_file(tool: str) -> bool:
    """Return whether `tool` can itself change files that it does not name. An unknown tool can."""
    return not (is_read_only(tool) or tool in DELEGATING_TOOLS or tool in FILE_WRITING_TOOLS)
