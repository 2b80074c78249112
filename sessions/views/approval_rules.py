"""Views that add an approval rule from a request, and list and edit rules in the settings."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from config.accounts.middleware import AuthenticatedRequest
from config.core.errors import DeskError
from sessions.agent import stored_rules
from sessions.delivery import rule_answers, rule_validation
from sessions.forms.approval_rules import ApprovalRuleForm
from sessions.forms.runs import RequestIdForm
from sessions.models import Session
from sessions.transcript.session_list import get_suggested_directories
from sessions.views.decorators import session_view


@session_view("POST")
def allow_always(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    request_id = RequestIdForm(request.POST).get_cleaned_data()["request"]
    rule_answers.allow_always(request.user, session, request_id)
    return HttpResponse(status=204)


@require_http_methods(["GET", "POST"])
def edit_approval_rules(request: AuthenticatedRequest) -> HttpResponse:
    user, fields = request.user, ApprovalRuleForm(request.POST).get_cleaned_data()
    rule_error = None
    if fields["remove"] is not None:
        stored_rules.remove_rule(user, fields["remove"])
    elif request.method == "POST":
        try:
            rule_validation.add_rule(user, fields["workspace"], fields["rule"])
            fields["rule"] = ""
        except DeskError as error:
            rule_error = error
    context = {
        "rules": stored_rules.list_rules(user),
        "directories": get_suggested_directories(user),
        "fields": fields,
        "error": rule_error,
    }
    return render(request, "sessions/approval_rules.html", context)
