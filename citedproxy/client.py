"""Calls Cited's tools over JSON-RPC, and validates and redacts the replies.

A pydantic error can quote the token, so it is suppressed, not chained to the CitedError.
"""

import json
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from citedproxy.error_messages import MALFORMED_MESSAGE, build_server_error
from citedproxy.schemas import AskReply, CitedError, Passage, SearchReply, get_utf16_length
from citedproxy.transport import REQUEST_ID, ConnectionConfig, post_request
from citedproxy.url_validation import (
    redact_credentials,
)
from config.core.errors import gettext_noop
from config.core.text import sanitize_text

DEFAULT_PASSAGE_COUNT = 5
MAX_PASSAGE_COUNT = 8


def search_passages(
    config: ConnectionConfig, query: str, limit: int = DEFAULT_PASSAGE_COUNT
) -> SearchReply:
    if not query.strip():
        raise CitedError(gettext_noop("The query is empty. Say what to search for."))
    if type(limit) is not int or not 1 <= limit <= MAX_PASSAGE_COUNT:
        raise CitedError(
            gettext_noop("Give a whole number from 1 to %(max_count)s as the limit."),
            max_count=MAX_PASSAGE_COUNT,
        )
    arguments = {"query": sanitize_text(query.strip()), "limit": limit}
    reply = _call_tool(config, "cited_search", arguments, SearchReply)
    return SearchReply(
        passages=tuple(_redact_passage(passage, config.token) for passage in reply.passages)
    )


def ask_question(
    config: ConnectionConfig, question: str, session_id: str | None = None
) -> AskReply:
    if not question.strip():
        raise CitedError(gettext_noop("The question is empty. Say what to ask."))
    arguments: dict[str, object] = {"question": sanitize_text(question.strip())}
    if session_id and session_id.strip():
        arguments["sessionId"] = sanitize_text(session_id.strip())
    reply = _call_tool(config, "cited_ask", arguments, AskReply)
    return AskReply(
        status=reply.status,
        answer=redact_credentials(reply.answer, config.token),
        citations=tuple(_redact_passage(passage, config.token) for passage in reply.citations),
    )


def check_connection(config: ConnectionConfig) -> None:
    """Raise CitedError unless the server lists both tools. This uses none of Cited's quota."""
    tools = _call_method(config, "tools/list", {}).get("tools")
    if not isinstance(tools, list):
        raise CitedError(MALFORMED_MESSAGE)
    tool_names = [tool.get("name") for tool in tools if isinstance(tool, dict)]
    for name in ("cited_search", "cited_ask"):
        if name not in tool_names:
            raise CitedError(
                gettext_noop("That server has no %(name)s. Check that CITED_URL points to Cited."),
                name=name,
            )


def _redact_passage(passage: Passage, token: str) -> Passage:
    excerpt = redact_credentials(passage.excerpt, token)
    overlap_length = passage.lead
    if excerpt != passage.excerpt:
        overlap = redact_credentials(passage.split_overlap().overlap, token)
        overlap_length = get_utf16_length(overlap) if excerpt.startswith(overlap) else 0
    document = redact_credentials(passage.document, token)
    heading = passage.heading and redact_credentials(passage.heading, token)
    return passage.model_copy(
        update={
            "document": document,
            "heading": heading,
            "excerpt": excerpt,
            "lead": overlap_length,
        }
    )


def _call_tool[Reply: BaseModel](
    config: ConnectionConfig, name: str, arguments: dict[str, object], reply_type: type[Reply]
) -> Reply:
    result = _call_method(config, "tools/call", {"name": name, "arguments": arguments})
    match result:
        case {"isError": True, "content": [{"text": str(text)}, *_]}:
            raise build_server_error(text, config.token)
        case {"isError": True}:
            raise CitedError(MALFORMED_MESSAGE)
    with suppress(ValidationError):
        return reply_type.model_validate(result.get("structuredContent"))
    raise CitedError(MALFORMED_MESSAGE)


def _call_method(
    config: ConnectionConfig, method: str, params: dict[str, object]
) -> dict[str, object]:
    request = {"jsonrpc": "2.0", "id": REQUEST_ID, "method": method, "params": params}
    status, message = post_request(config, json.dumps(request).encode())
    match message:
        case {"error": {"message": str(text)}}:
            raise build_server_error(text, config.token)
        case {"result": dict(result), "id": reply_id} if status == 200 and reply_id == REQUEST_ID:
            return result
    if status >= 400:
        raise CitedError(
            gettext_noop("Cited answered with HTTP %(status)s. Check that it is running."),
            status=status,
        )
    raise CitedError(MALFORMED_MESSAGE)
