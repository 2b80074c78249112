"""The parameters of the snapshot views."""

from typing import Any

from django import forms

from config import limits
from config.core.text import sanitize_text
from config.forms import ParameterForm, SanitizedTextField

MAX_STATUS_COUNT = 200  # also in snapshot_status.js
MAX_QUERY_WORDS = 10
MAX_PAGE_NUMBER = 1_000_000


class SnapshotForm(ParameterForm):
    id = SanitizedTextField()


class UpdateSnapshotForm(SnapshotForm):
    markers = SanitizedTextField()  # the markers in use, which the new one must not equal


class StatusForm(ParameterForm):
    id = forms.Field(required=False, widget=forms.MultipleHiddenInput)

    def clean_id(self) -> list[str]:
        snapshot_ids = dict.fromkeys(map(sanitize_text, self.cleaned_data["id"] or ()))
        return list(snapshot_ids)[:MAX_STATUS_COUNT]


class LibraryForm(ParameterForm):
    q = SanitizedTextField()
    pinned = forms.BooleanField(required=False)
    page = forms.IntegerField(required=False, min_value=1, max_value=MAX_PAGE_NUMBER)

    def clean_q(self) -> str:
        return " ".join(self.cleaned_data["q"][: limits.MAX_QUERY_CHARS].split()[:MAX_QUERY_WORDS])

    def clean_page(self) -> Any:
        return self.cleaned_data["page"] or 1


class LibraryActionForm(SnapshotForm):
    action = forms.ChoiceField(choices=[(name, name) for name in ("pin", "unpin", "delete")])
