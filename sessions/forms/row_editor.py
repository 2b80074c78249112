"""The requests of the editor in a row, and of a row's Remove and Restore buttons."""

from django import forms

from sessions.forms.editing import ITEM_ACTIONS, MODES, FlagField, TextField


class EditorQueryForm(forms.Form):
    item = forms.CharField(strip=False)
    mode = TextField()

    def clean_mode(self) -> str:
        mode: str = self.cleaned_data["mode"]
        return mode if mode in MODES else "context"


class EditorForm(EditorQueryForm):
    action = forms.ChoiceField(
        choices=[
            (name, name)
            for name in (*ITEM_ACTIONS, "rewrite", "delete-group", "display", "reset-display")
        ]
    )
    text = TextField()
    base = TextField()
    hidden = FlagField()
    collapsed = FlagField()
