"""Format item kinds, counts and times for display, in the active language and time zone."""

from datetime import datetime
from typing import NamedTuple

from django.utils import formats, timezone
from django.utils.functional import Promise
from django.utils.translation import gettext, gettext_lazy

from config.core.text import sanitize_text

MAX_NAME_CHARS = 200


class ItemKindDisplay(NamedTuple):
    label: Promise
    icon_name: str


KIND_DISPLAYS = frozendict(
    {
        "user": ItemKindDisplay(gettext_lazy("You"), "message-square"),
        "assistant": ItemKindDisplay(gettext_lazy("Reply"), "bot"),
        "reasoning": ItemKindDisplay(gettext_lazy("Thinking"), "brain"),
        "tool_call": ItemKindDisplay(gettext_lazy("Tool call"), "wrench"),
        "tool_result": ItemKindDisplay(gettext_lazy("Tool result"), "file-text"),
        "context": ItemKindDisplay(gettext_lazy("Injected context"), "info"),
        "summary": ItemKindDisplay(gettext_lazy("Summary"), "layers"),
        "system": ItemKindDisplay(gettext_lazy("System prompt"), "settings"),
        "event": ItemKindDisplay(gettext_lazy("Unknown event"), "ellipsis"),
        "ending": ItemKindDisplay(gettext_lazy("End of turn"), "circle-alert"),
        "title": ItemKindDisplay(gettext_lazy("Title"), "message-square"),
        "tools": ItemKindDisplay(gettext_lazy("Tool definitions"), "wrench"),
    }
)


def get_kind_icon_name(kind: str) -> str:
    return KIND_DISPLAYS[kind].icon_name


def get_kind_label(kind: str) -> str:
    return str(KIND_DISPLAYS[kind].label)


def format_count(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return str(round(number))


def format_age(timestamp: datetime) -> str:
    seconds = max(0, (timezone.now() - timestamp).total_seconds())
    if seconds < 60:
        return gettext("now")
    if seconds < 3600:
        return gettext("%(count)d min") % {"count": seconds // 60}
    if seconds < 86_400:
        return gettext("%(count)d h") % {"count": seconds // 3600}
    if seconds < 30 * 86_400:
        return gettext("%(count)d d") % {"count": seconds // 86_400}
    return timezone.localtime(timestamp).date().isoformat()


def format_timestamp(millis: float) -> str:
    timestamp = datetime.fromtimestamp(millis / 1000, timezone.get_current_timezone())
    return formats.date_format(timestamp, "DATETIME_FORMAT") if millis else ""


def format_session_name(text: str) -> str:
    """Return `text` as one line of at most `MAX_NAME_CHARS` characters."""
    return " ".join(sanitize_text(text).split())[:MAX_NAME_CHARS]
