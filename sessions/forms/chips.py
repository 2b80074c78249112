"""Forms for the requests that create chips."""

from typing import Any

from django import forms

from config.forms import ParameterForm, SanitizedTextField
from sessions.composer import passages
from sessions.composer.chips import Chip, PassageChip
from sessions.forms.composer import ChipsField, VerbatimField
from sessions.forms.fields import (
    DirectoryField,
    LenientForm,
    LenientIntegerField,
    PresenceField,
    RawTextField,
)
from sessions.transcript import destinations
from sessions.transcript.selections import Selection

MAX_QUERY_CHARS = 300
MAX_PATH_CHARS = 4096
MAX_LINE_NUMBER = 100_000_000
LISTING_KINDS = ("file", "file_diff", "call_diff", "edit_diff")


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class ExcerptForm(LenientForm):
    """Base class of the forms that accept a passage from Cited."""

    excerpt = VerbatimField(required=False)
    place = VerbatimField(required=False)  # the document, and the location in it

    def get_document_chip(self) -> PassageChip | None:
        """Return a chip for `excerpt`, or None if the request has no such field."""
        if "excerpt" not in self.data:
            return None
        fields = self.get_cleaned_data()
        return passages.create_document_chip(fields["place"], fields["excerpt"])


class QuoteForm(ExcerptForm):
    item = RawTextField()
    version = forms.Field(required=False)  # None if missing
    start = LenientIntegerField()
    end = LenientIntegerField()
    kind = RawTextField()  # set for a selection in a file or a diff, which has the next fields
    text = VerbatimField(required=False)
    path = SanitizedTextField()
    first_line = LenientIntegerField(default=None, max_value=MAX_LINE_NUMBER)
    summary_of = LenientIntegerField(default=None)  # the pk of the session that `text` summarizes

    def get_selection(self) -> Selection:
        fields = self.get_cleaned_data()
        return Selection(
            item_id=fields["item"],
            start=fields["start"],
            end=fields["end"],
            version=fields["version"],
            kind=fields["kind"] if fields["kind"] in LISTING_KINDS else None,
            text=fields["text"],
            path=fields["path"][:MAX_PATH_CHARS],
            first_line=fields["first_line"],
        )


class QuoteMarksForm(LenientForm):
    start = LenientIntegerField()  # transcript indexes of the loaded rows
    end = LenientIntegerField()
    path = SanitizedTextField()  # of the file in the side pane


class SourceSessionForm(LenientForm):
    """Base class of the forms with the field `from`, the pk of the session that a chip is in."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["from"] = LenientIntegerField()  # a keyword cannot be a class attribute


class CopyChipForm(ExcerptForm, SourceSessionForm):
    to = LenientIntegerField(default=None)  # the target session's pk; None for a new session
    cwd = DirectoryField()  # of the new session

    def get_chip(self) -> Chip:
        return self.get_document_chip() or ChipsField().to_python([self.data.get("chip", "")])[0]


class DestinationsForm(SourceSessionForm):
    q = SanitizedTextField()
    all = PresenceField()
    limit = LenientIntegerField(
        default=destinations.PAGE_SIZE, max_value=destinations.MAX_PAGE_SIZE
    )

    def get_query(self) -> destinations.DestinationQuery:
        fields = self.get_cleaned_data()
        return destinations.DestinationQuery(
            text=fields["q"][:MAX_QUERY_CHARS],
            source_session_pk=fields["from"],
            include_all=fields["all"],
            limit=fields["limit"],
        )


class PasteForm(ParameterForm):
    pasted = VerbatimField(required=False)
    mention = VerbatimField(required=False)
    optional = forms.BooleanField(required=False)  # True if `mention` may be ordinary text
    markers = VerbatimField(required=False)  # the markers in use, which a new one must not equal
    chip = ChipsField(required=False)  # the chips whose markers a pasted token can reuse


class PathCompletionForm(LenientForm):
    q = RawTextField()

    def clean_q(self) -> str:
        return str(self.cleaned_data["q"])[:MAX_QUERY_CHARS]


class UploadForm(LenientForm):
    # Not a FileField, which takes one file and rejects an empty one.
    file = forms.Field(required=False, widget=MultipleFileInput)
