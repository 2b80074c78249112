"""The query parameters of a session's page, its fragments and its read-only panes."""

from typing import override

from django.http import QueryDict

from sessions.forms.fields import (
    LenientField,
    LenientForm,
    LenientIntegerField,
    PresenceField,
    RawTextField,
    TextSetField,
)
from sessions.markdown.file_references import LineRange, parse_line_range

PANE_NAMES = (
    "edit",
    "context",
    "contents",
    "find",
    "sources",
    "about",
    "file",
    "changes",
    "rewind",
)


class ItemForm(LenientForm):
    item = RawTextField()


class SessionPageForm(ItemForm):
    turn = LenientIntegerField(default=None)
    pane = RawTextField()

    def clean_pane(self) -> str:
        pane_name: str = self.cleaned_data["pane"]
        return pane_name if pane_name in PANE_NAMES else ""

    @property
    def should_expand_item(self) -> bool:
        """False if `item` is a pane's parameter, unless it is also a search hit for `q`."""
        return "pane" not in self.data or "q" in self.data


class RowsForm(LenientForm):
    """Selects the page that ends at index `before`, or else the one that starts at `from`."""

    before = LenientIntegerField()

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields["from"] = LenientIntegerField()  # a keyword cannot be an attribute name

    def clean_before(self) -> int | None:
        return self.cleaned_data["before"] if "before" in self.data else None


class ChangesForm(LenientForm):
    """Describes a page that shows the items from index `start` to `end`, as of `revision`."""

    revision = RawTextField()
    start = LenientIntegerField()
    end = LenientIntegerField()
    also = TextSetField()  # ids of items to render again even if the log has not changed them
    follow = PresenceField()  # requests the rows after `end` too


class RowBodyForm(ItemForm):
    whole = PresenceField()


class AttachmentForm(ItemForm):
    n = LenientIntegerField()  # index among the item's attachments


class LineRangeField(LenientField):
    """A line or a range of lines, such as "7" or "7-9". A missing or invalid one gives None."""

    @override
    def to_python(self, value: str | None) -> LineRange | None:
        return parse_line_range(value or "")


class WorkspaceFileForm(LenientForm):
    path = RawTextField()
    lines = LineRangeField()


class FilePaneForm(WorkspaceFileForm):
    """`previous` or `next` requests only those lines, to extend the pane in that direction."""

    previous = LineRangeField()
    next = LineRangeField()

    @property
    def direction(self) -> str:
        return next((name for name in ("previous", "next") if self.cleaned_data[name]), "")


class ContentsPaneForm(LenientForm):
    last = LenientIntegerField(default=None)  # number of the last turn to list

    @property
    def is_fragment_request(self) -> bool:
        return "last" in self.data
