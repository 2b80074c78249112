"""Event types of the pinned runtime, which rejects a log with any other non-ignorable type."""

_EVENT_NAMES_BY_PREFIX = frozendict(
    {
        "agent": "inbox/spliced",
        "agent-preset": "selected",
        "approval": "asked decided policy",
        "assistant": "attempt message",
        "command": "done run",
        "compaction": "end prune start summary",
        "deliverables": "presented",
        "developer": "message",
        "feedback": "message-delete message-put record",
        "goal": "change",
        "hook": "invoked result",
        "image": "offload",
        "job": "registered settled",
        "llm": "retry retry-started",
        "model": "selection",
        "permission": "preset",
        "plan": "mode",
        "request": "context header",
        "sandbox": "mode",
        "schedule": "change",
        "session": "end-seed title title-llm-request",
        "session-log-deepseek": "delivery-accepted",
        "step": "end start",
        "subagent": "catalog descriptor model-selection-policy",
        "system": "message",
        "team": "member message/delivered message/queued task",
        "todo": "write",
        "tool": "call ptc-dispatch ptc-dispatch-start result",
        "tool-workflow": "agent-end agent-start run-end run-start",
        "turn": "end start",
        "user": "message",
        "web": "deepseek-search-llm-request",
        "working-directory": "change",
        "workspace": "changes",
    }
)
CURRENT_EVENTS = frozenset(
    f"{prefix}/{name}" for prefix, names in _EVENT_NAMES_BY_PREFIX.items() for name in names.split()
)
# Event types of older formats: streaming chunks that a later message repeats, and renamed types.
RETIRED_EVENTS = frozenset(
    {"assistant/chunk", "text-chunks", "reasoning-chunks", "tool-call-chunks"}
    | {"tool/code-dispatch", "tool/code-dispatch-start"}
    | {"compact/start", "compact/summary", "compact/end", "compact/prune"}
)
KNOWN_EVENTS = CURRENT_EVENTS | RETIRED_EVENTS

# Written by later DSH releases. Used only to explain why a log is read-only, not to decide it.
NEWER_EVENTS = frozenset(
    {"action-cards/decision", "agent/retry", "subagent-name/bound", "team/mode"}
    | {"workspace-root/change"}
)
NEWER_ORIGINS = frozenset({"side"})
MAX_CATALOG_VERSION = 2  # highest subagent/catalog version that the pinned runtime accepts
