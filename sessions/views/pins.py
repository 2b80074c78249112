"""Views that list and change the context pins of a session."""

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import trigger_client_event

from config.accounts.middleware import AuthenticatedRequest
from sessions.catalog.logs import open_log
from sessions.forms.chips import QuoteForm
from sessions.forms.context_pane import get_selected_items
from sessions.forms.pins import PinForm
from sessions.models import Session
from sessions.projection import pinning
from sessions.transcript.pin_list import build_pin_list
from sessions.transcript.rows import Transcript
from sessions.transcript.selections import quote_selection
from sessions.views.decorators import session_view


@session_view("GET")
def list_pins(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    """Render the bar above the composer, or with `dialog` the contents of the dialog."""
    pin_list = build_pin_list(request.user, session, open_log(session))
    partial_name = "dialog" if "dialog" in request.GET else "bar"
    context = {"session": session, "pin_list": pin_list}
    return render(request, f"sessions/pins.html#{partial_name}", context)


@session_view("POST")
def update_pins(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    user, fields = request.user, PinForm(request.POST).get_cleaned_data()
    match fields["action"]:
        case "item":
            pinning.pin_items(user, session, [fields["item"]])
        case "rows":
            items = get_selected_items(open_log(session), request.POST)
            pinning.pin_items(user, session, pinning.select_pinnable_ids(items))
        case "selection":
            selection = QuoteForm(request.POST).get_selection()
            chip = quote_selection(Transcript(user, session, open_log(session)), selection)
            item_id = "" if selection.kind else selection.item_id  # a diff is not the item's text
            pinning.pin_selection(user, session, item_id, chip.text)
        case "note":
            pinning.pin_note(user, session, fields["text"])
        case "change":
            pinning.change_pin(user, session, fields["pin"], fields["text"])
        case "remove":
            pinning.remove_pins(user, session, fields["pin"])
    return trigger_client_event(HttpResponse(status=204), "desk:pins-changed")
