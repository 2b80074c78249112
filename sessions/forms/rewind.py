"""Forms for rewinding, and for the file choice of a fork."""

from django import forms
from django.http import QueryDict

from sessions.forms.editing import FlagField, ForkForm, TextField, build_number_field
from sessions.restore.plan import RESOLUTIONS, Resolutions

RESOLUTION_FIELD_PREFIX = "conflict-"  # followed by a file's id, or by "all"


def build_choice_field(*names: str) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[(name, name) for name in names])


class RewindPaneForm(forms.Form):
    turn = forms.IntegerField()


class RewindForm(forms.Form):
    turn = build_number_field()
    scope = build_choice_field("both", "conversation", "files")
    path = TextField()
    action = build_choice_field("deleted-turns", "unstage-files")


class RestoreDiffForm(forms.Form):
    """The file is that of a fork before `turn`, of reversing `edit`, or else a staged one."""

    path = forms.CharField(strip=False)
    turn = build_number_field()
    edit = TextField()


class FileChoiceForm(ForkForm):
    restore = FlagField()
    files_digest = TextField()


def parse_resolutions(data: QueryDict) -> Resolutions:
    return {
        name.removeprefix(RESOLUTION_FIELD_PREFIX): resolution
        for name, value in data.items()
        for resolution in RESOLUTIONS
        if name.startswith(RESOLUTION_FIELD_PREFIX) and value == resolution
    }
