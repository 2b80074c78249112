"""Renders a Document as JSON, with a list of messages."""

import json
from typing import cast

from sessions import schemas
from sessions.export.document import Document, Entry
from sessions.log.outline import USER_ROLE_KINDS


def render_json(document: Document) -> str:
    exported_session = schemas.ExportedSession(
        id=document.id,
        title=document.title,
        workspace=document.workspace,
        started=document.started_at.isoformat(),
        turns=document.turn_range,
        messages=[_serialize_entry(entry) for entry in document.entries if entry.kind != "ending"],
    )
    return json.dumps(exported_session, ensure_ascii=False, indent=2) + "\n"


def _serialize_entry(entry: Entry) -> schemas.ExportedMessage:
    role = "user" if entry.kind in USER_ROLE_KINDS else "assistant"
    return {
        "id": entry.id,
        "turn": entry.turn,
        "role": "tool" if entry.kind == "tool_result" else role,
        "kind": entry.kind,
        "content": entry.text,
        **_serialize_details(entry),
    }


def _serialize_details(entry: Entry) -> schemas.ExportedMessageDetails:
    details = schemas.ExportedMessageDetails(
        tool=entry.tool_name,
        call=entry.call_id,
        failed=entry.has_failed,
        edited=entry.is_edited,
        quotes=[
            {"text": quote.text, "turn": quote.turn, "document": quote.document}
            for quote in entry.quotes
        ],
        snapshots=[
            {"header": snapshot.header, "code": snapshot.code} for snapshot in entry.snapshots
        ],
        sources=[
            {"number": source.number, "place": source.location, "excerpt": source.excerpt}
            for source in entry.sources
        ],
        attachments=[attachment.name for attachment in entry.attachments],
    )
    non_empty_details = {key: value for key, value in details.items() if value}
    return cast(schemas.ExportedMessageDetails, non_empty_details)
