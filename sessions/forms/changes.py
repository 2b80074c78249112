"""The parameters of the Changes pane."""

from sessions.forms.fields import LenientForm, LenientIntegerField, RawTextField


class ChangesPaneForm(LenientForm):
    turn = LenientIntegerField(default=None)  # None or 0 for the whole session
    path = RawTextField()
    start = LenientIntegerField()  # the index of the first file, or of a diff's first line
