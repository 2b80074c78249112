"""Writes format 4 logs directly, without a runtime. The real runtime can resume them."""

import json
import re
import time
import uuid

import zstandard

from sessions.log.fold import fold_log
from sessions.log.layout import encode_id

# the same options as DSH
COMPRESSOR = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False)
ROUTE = {"provider": "deepseek-official", "model": "deepseek-flash"}


def build_text_blocks(value):
    return [{"type": "text", "text": value}]


def build_step(reply_text="", reasoning="", calls=()):
    """Describe one assistant reply. Each of `calls` is (tool name, arguments, result[, meta])."""
    return {"reply_text": reply_text, "reasoning": reasoning, "calls": calls}


class LogFile:
    def __init__(self, home, cwd, id=None, *, plain=False, **header):
        self.id = id or f"session-{uuid.uuid4()}"
        workspace_key = encode_id(re.sub(r"[/\\:]+", "-", str(cwd))).lstrip("-")
        name = "session.v4.jsonl" + ("" if plain else ".zstd")
        self.path = home / "sessions" / f"--{workspace_key}--" / encode_id(self.id) / name
        self.url = f"/s/{encode_id(self.id)}/"
        self.seq = self.turn_count = 0
        self.time = int(time.time() * 1000)
        self.rows = []
        self.path.parent.mkdir(parents=True, exist_ok=True)
        required_fields = {"type": "session", "version": 4, "id": self.id, "createdAt": self.time}
        self.rows.append(
            required_fields | {"cwd": str(cwd), "isSeeded": False, "delegationDepth": 0} | header
        )
        self.flush_rows()

    @classmethod
    def open_existing(cls, path):
        """Return a LogFile that appends to the existing log at `path`."""
        log, outline = cls.__new__(cls), fold_log(path)
        log.path, log.id, log.rows = path, outline.header.id, []
        log.seq, log.turn_count = outline.fold_state.next_seq, outline.fold_state.log_turn
        log.time = int(time.time() * 1000)
        return log

    def flush_rows(self):
        data = "".join(json.dumps(row) + "\n" for row in self.rows).encode()
        self.rows = []
        if data:
            with self.path.open("ab") as file:
                file.write(COMPRESSOR.compress(data) if self.path.suffix == ".zstd" else data)
        return self

    def buffer_event(self, event_type, data, **envelope):
        self.rows.append(
            {"type": event_type, "seq": self.seq, "time": self.time, "data": data, **envelope}
        )
        self.seq += 1
        return self.seq - 1

    def write_event(self, event_type, data, **envelope):
        self.buffer_event(event_type, data, **envelope)
        return self.flush_rows()

    def write_title(self, title, source="user"):
        seqs = [] if source == "user" else [fold_log(self.path).first_prompt.seq]
        return self.write_event(
            "session/title", {"title": title, "messageSeqs": seqs, "source": {"kind": source}}
        )

    def buffer_user_message(self, content, source=None, **envelope):
        blocks = build_text_blocks(content) if isinstance(content, str) else content
        message = {"id": str(uuid.uuid4()), "role": "user", "source": source or {"kind": "user"}}
        return self.buffer_event(
            "user/message", message | {"content": blocks}, **({"surfaceOp": "append"} | envelope)
        )

    def add_turn(self, prompt, *steps, context=(), ending=None, usage=None, tools=()):
        self.turn_count += 1
        self.buffer_event("turn/start", {"turn": self.turn_count})
        for step_number, reply in enumerate(steps or [None], 1):
            position = {"turn": self.turn_count, "step": step_number}
            self.buffer_event("step/start", position)
            if step_number == self.turn_count == 1:
                self.buffer_message(
                    "system/message",
                    position,
                    "system",
                    {"kind": "system-prompt"},
                    build_text_blocks("S"),
                )
            if step_number == 1:
                self.buffer_user_message(prompt)
                for content, source in context:
                    self.buffer_user_message(content, source)
            if step_number == self.turn_count == 1:
                self.buffer_event(
                    "request/header",
                    {
                        "header": {"config": ROUTE} | ({"tools": tools} if tools else {}),
                        "reason": "initial",
                    },
                )
                self.buffer_event("request/context", ROUTE | {"contextWindow": 1_000_000})
            if reply:
                self.buffer_reply(
                    position, usage, **(build_step(reply) if isinstance(reply, str) else reply)
                )
            self.buffer_event("step/end", position)
            self.flush_rows()
        return self.write_event(
            "turn/end", {"turn": self.turn_count, "reason": ending or {"kind": "completed"}}
        )

    def buffer_message(
        self, event_type, position, role, source, content, fields=None, extra=None, **envelope
    ):
        message = {"id": str(uuid.uuid4()), "role": role, "source": source, "content": content}
        data = position | {"message": message | (fields or {})} | (extra or {})
        return self.buffer_event(event_type, data, surfaceOp="append", **envelope)

    def buffer_reply(self, position, usage, reply_text, reasoning, calls):
        call_ids = [f"call_{uuid.uuid4().hex}" for _ in calls]
        content = [{"type": "reasoning", "text": reasoning}] if reasoning else []
        content += build_text_blocks(reply_text) if reply_text else []
        for call_id, (name, arguments, *_) in zip(call_ids, calls, strict=True):
            content.append(
                {
                    "type": "tool-call",
                    "id": call_id,
                    "name": name,
                    "arguments": json.dumps(arguments, ensure_ascii=False),
                }
            )
        blocks = [
            {"type": block["type"]}
            | ({"signature": "mock"} if block["type"] == "reasoning" else {})
            for block in content
        ]
        response = {"kind": "deepseek-messages", "version": 1, "model": ROUTE["model"]}
        source = {"kind": "model", **ROUTE, "replayState": {"response": response, "blocks": blocks}}
        extra = {"stream": []} | ({"usage": usage} if usage else {})
        self.buffer_message(
            "assistant/message", position, "assistant", source, content, extra=extra
        )
        for block, (name, _, result, *meta) in zip(
            content[len(content) - len(calls) :], calls, strict=True
        ):
            call_seq = self.buffer_event(
                "tool/call",
                position | {"callId": block["id"], "name": name, "arguments": block["arguments"]},
            )
            self.buffer_message(
                "tool/result", position, "tool", {"kind": "tool", "callId": block["id"]}, build_text_blocks(result),
                {"toolCallId": block["id"], "isError": False}, {"meta": meta[0]} if meta else None,
                sourceEventSeqs=[call_seq],
            )  # fmt: skip


def change_goal(log, operation, revision, phase, round_count, **fields):
    goal = {"id": "goal-1", "revision": revision, "objective": "All tests pass", "phase": phase}
    change = {"kind": "goal/change", "version": 1, "operation": operation}
    change |= {"goal": goal | {"maxGoalRounds": 9} | fields, "roundsStarted": round_count}
    return log.write_event("goal/change", change | {"createdAt": 1, "updatedAt": revision})
