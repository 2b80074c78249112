"""The Context pane's query parameters, and its selection of rows."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict

from config.core.errors import DeskError, gettext_noop
from sessions.forms.editing import TextField, TextSetField, build_number_field, validate_form
from sessions.log.outline import Item
from sessions.log.reader import Log
from sessions.transcript.context_groups import build_rows, get_grouped_context
from sessions.transcript.context_list import FILTERS

TOOLS = ("trim", "summarize", "turns", "secret", "history")


@dataclass(frozen=True, slots=True)
class PaneQuery:
    """The cleaned data of `PaneForm`."""

    fragment: str  # the part of the pane to render; "" for all of it
    tool: str  # the open one of `TOOLS`, or ""
    filter: str  # one of `FILTERS`, or ""
    search: str
    until: int | None  # the chart's last request
    group: str  # the key of the group whose rows are listed
    start: int | None  # the index of the list's first entry
    item: str
    mode: str
    diff_count: int | None

    @property
    def state(self) -> str:
        """The parameters that the page's URL keeps, as a query string."""
        values = {name: getattr(self, name) for name in ("tool", "filter", "search", "until")}
        return urlencode({name: value for name, value in values.items() if value})


class PaneForm(forms.Form):
    fragment = forms.CharField(required=False)
    tool = forms.CharField(required=False)
    filter = forms.CharField(required=False)
    search = forms.CharField(required=False)
    until = build_number_field()
    group = forms.CharField(required=False, strip=False)
    start = build_number_field()
    item = TextField()
    mode = forms.CharField(required=False)
    diff_count = build_number_field()

    def clean_tool(self) -> str:
        tool: str = self.cleaned_data["tool"]
        return tool if tool in TOOLS else ""

    def clean_filter(self) -> str:
        filter_name: str = self.cleaned_data["filter"]
        return filter_name if filter_name in FILTERS else ""


class SelectionForm(forms.Form):
    rows = TextSetField(required=False)  # item ids
    groups = TextSetField(required=False)  # group keys


def parse_pane_query(data: QueryDict) -> PaneQuery:
    return PaneQuery(**validate_form(PaneForm, data))


def get_selected_items(log: Log, data: QueryDict) -> list[Item]:
    """Return the items of the rows and groups that `data` selects, in context order.

    Raise DeskError if none of them is in the context.
    """
    fields, groups = validate_form(SelectionForm, data), get_grouped_context(log).groups
    rows = build_rows(log.outline, map(log.get_item, fields["rows"]))
    rows += [row for key in fields["groups"] & groups.keys() for row in groups[key].rows]
    item_ids = {item.id for row in rows for item in row.items if item.kind != "system"}
    if not (items := [item for item in log.outline.iter_context() if item.id in item_ids]):
        raise DeskError(gettext_noop("Select at least one row of the context."))
    return items
