"""The buffer of a streaming reply. It is a preview only: the log is authoritative."""

import re
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

CODE_FENCE_PATTERN = re.compile(r"\s*(```|~~~)")

_number_lock = threading.Lock()
_last_number = 0


def allocate_segment_number() -> int:
    """Return a unique time in microseconds, so that a page can identify a stale segment.

    Unlike a counter, it increases across restarts, and across the processes of a team server.
    """
    global _last_number
    with _number_lock:
        _last_number = max(_last_number + 1, time.time_ns() // 1000)
        return _last_number


@dataclass(slots=True)
class Segment:
    """Consecutive complete paragraphs, or the incomplete last one. Rendered once, when finished."""

    number: int
    kind: str  # "assistant" or "reasoning"
    block_index: int
    chunks: list[str] = field(default_factory=list)
    is_finished: bool = False

    @property
    def text(self) -> str:
        return "".join(self.chunks)


class LiveReply:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self._last_number = allocate_segment_number()
        self._last_complete_number = 0  # segments up to it are being written to the log
        self._line_prefix = ""
        self._is_in_code_fence = False

    def copy_segments(self) -> tuple[int, list[Segment]]:
        """Return the lowest segment number in use, and a thread-safe copy of `segments`."""
        min_number = self._last_number + 1
        copies = [replace(segment, chunks=segment.chunks[:]) for segment in self.segments]
        return copies[0].number if copies else min_number, copies

    def start_attempt(self) -> None:
        """Discard the segments that the previous attempt streamed but did not complete."""
        self.segments = [
            segment for segment in self.segments if segment.number <= self._last_complete_number
        ]
        self._line_prefix, self._is_in_code_fence = "", False

    def mark_complete(self) -> None:
        self._last_complete_number = self._last_number

    def discard_logged_segments(self) -> None:
        self.segments = [
            segment for segment in self.segments if segment.number > self._last_complete_number
        ]

    def append_text(self, kind: str, block_index: int, text: str) -> list[dict[str, Any]]:
        """Append `text` to a content block, and return the payloads of the "text" events."""
        payloads = []
        for chunk in text.splitlines(keepends=True):
            segment = self.segments[-1] if self.segments else None
            if (
                not segment
                or segment.is_finished
                or segment.block_index != block_index
                or segment.number <= self._last_complete_number
            ):
                self._last_number = allocate_segment_number()
                segment = Segment(self._last_number, kind, block_index)
                self.segments.append(segment)
            payload = {"segment": segment.number, "kind": kind, "piece": len(segment.chunks)}
            segment.chunks.append(chunk)
            if kind == "assistant" and self._detect_paragraph_end(chunk):
                segment.is_finished = True
                payload["markdown"] = segment.text
            payloads.append(payload | {"text": chunk})
        return payloads

    def _detect_paragraph_end(self, chunk: str) -> bool:
        self._line_prefix = (self._line_prefix + chunk)[:80]
        if not chunk.endswith("\n"):
            return False
        line, self._line_prefix = self._line_prefix, ""
        if CODE_FENCE_PATTERN.match(line):
            self._is_in_code_fence = not self._is_in_code_fence
        return not self._is_in_code_fence and not line.strip()
