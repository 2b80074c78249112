"""Computes the token estimate, hash and one-line label that the outline stores for a text."""

import hashlib
import re

from config.core.text import sanitize_text, strip_ansi_escapes
from sessions.log.tool_labels import extract_answer_label, extract_call_subject

LABEL_CHARS = 140
IMAGE_TOKENS = 1000
TRIM_PHRASE = "removed to save context"  # occurs in every text that a trim writes
_INSTRUCTION_FILE_PATTERN = re.compile(r"^(?:\w+ )?[Ii]nstructions from: (.+)", re.MULTILINE)
_SKILL_NAME_PATTERN = re.compile(r'<skill_content name="([^"]+)"')
_CODE_TOKEN_PATTERN = re.compile(r"@?⟦代码引用#\w*[⟧|]?|⟧")
_SUMMARY_TAG = "<compacted-summary>"
_SUMMARY_END_TAG = "</compacted-summary>"


def estimate_tokens(text: str) -> int:
    """Estimate the token count of `text`: 0.27 per ASCII character, 0.6 per Chinese character.

    `Outline.calibration` corrects the sum with the provider's reported usage.
    """
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return 4 + int(len(text) * 0.27 + extra_bytes * 0.17)


def compute_text_hash(text: str) -> int:
    """Return 64 bits of the SHA-256 digest of `text`."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8])


def to_single_line(text: str) -> str:
    return " ".join(strip_ansi_escapes(text[: LABEL_CHARS * 2]).split())[:LABEL_CHARS]


def build_label(kind: str, text: str, name: str = "") -> str:
    """Return the label of an item of `kind` with `text`. `name` is its tool or its source."""
    if kind == "tool_call":
        subject = extract_call_subject(name, text.partition(" ")[2])
        return sanitize_text(to_single_line(subject))
    if kind == "tool_result" and name == "ask_user_question":
        return sanitize_text(to_single_line(extract_answer_label(text)))
    if kind == "context":
        pattern = _INSTRUCTION_FILE_PATTERN if "instructions" in name else _SKILL_NAME_PATTERN
        subjects = pattern.findall(text) if "instructions" in name or "skill" in name else ()
        text = ", ".join(subjects) or text.removeprefix("<system-reminder>")
    if kind == "summary":
        return to_single_line(
            (text.partition(_SUMMARY_TAG)[2] or text).replace(_SUMMARY_END_TAG, " ")
        )
    if kind == "user" and "</citation>" in text:
        text = text.rpartition("</citation>")[2] or text.partition("<quote>")[2]
    return to_single_line(strip_code_tokens(text[: LABEL_CHARS * 4]))


def strip_code_tokens(text: str) -> str:
    """Remove the delimiters and ids of code quote tokens from `text`; keep path and line range."""
    return _CODE_TOKEN_PATTERN.sub("", text) if "⟦" in text else text
