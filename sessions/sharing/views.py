"""The Share section of the About pane, and the endpoints of `push` and `pull`."""

from django.db.models import F, QuerySet
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import BaseModel, ValidationError

from config.accounts.decorators import team_mode_required
from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.core.errors import DeskError, gettext_noop
from sessions import permissions
from sessions.models import Home, Session
from sessions.sharing import mirror, protocol, pull, removal, shares, uploads
from sessions.sharing.forms import GrantShareForm, RevokeShareForm, UploadPartForm
from sessions.views.decorators import build_redirect, session_view


@team_mode_required
@session_view("GET", "POST")
def manage_shares(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    permissions.require_owner(request.user, session)
    other_users = User.objects.filter(is_active=True).exclude(pk=request.user.pk)
    if "revoke" in request.POST:
        _revoke_share(request.user, session, RevokeShareForm(request.POST))
    elif request.method == "POST":
        _grant_share(request.user, session, GrantShareForm(request.POST), other_users)
    ordering = F("user__username").asc(nulls_first=True)
    context = {
        "session": session,
        "shares": session.shares.select_related("user").order_by(ordering),
        "other_users": other_users.order_by("username"),
        "is_pushed": session.home.kind == Home.Kind.PUSHED,
    }
    return render(request, "sharing/share.html", context)


@team_mode_required
@session_view("POST")
def remove_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    removal.remove_mirror(request.user, session)
    return build_redirect(request, reverse("sessions"))


@team_mode_required
@session_view("GET")
def pull_session(request: AuthenticatedRequest, session: Session) -> HttpResponse:
    return JsonResponse(pull.serialize_session(request.user, session))


@team_mode_required
@require_POST
def offer_push(request: AuthenticatedRequest) -> HttpResponse:
    offer = _parse_json_body(request, protocol.OfferRequest)
    return JsonResponse(mirror.get_remote_state(request.user, offer).model_dump())


@team_mode_required
@require_http_methods(["PUT"])
def upload_part(request: AuthenticatedRequest, digest: str) -> HttpResponse:
    home, offset = mirror.get_mirror_home(request.user), UploadPartForm(request.GET).get_offset()
    size = uploads.append_part(home.directory, digest, offset, request.read())
    return JsonResponse(protocol.UploadResponse(size=size).model_dump())


@team_mode_required
@require_POST
def commit_push(request: AuthenticatedRequest) -> HttpResponse:
    session = mirror.commit_push(request.user, _parse_json_body(request, protocol.CommitRequest))
    return JsonResponse(protocol.CommitResponse(url=session.get_absolute_url()).model_dump())


def _grant_share(
    owner: User, session: Session, form: GrantShareForm, other_users: QuerySet[User]
) -> None:
    if not form.is_valid():
        raise Http404
    fields = form.cleaned_data
    grantee = None if form.is_for_team else get_object_or_404(other_users, pk=fields["with"])
    shares.grant_share(owner, session, grantee, can_edit=fields["right"] == "edit")


def _revoke_share(owner: User, session: Session, form: RevokeShareForm) -> None:
    if session.is_subagent:
        raise DeskError(gettext_noop("A subagent's session is shared along with its parent."))
    if not form.is_valid():
        raise Http404
    shares.revoke_share(owner, get_object_or_404(session.shares, pk=form.cleaned_data["revoke"]))


def _parse_json_body[Body: BaseModel](request: AuthenticatedRequest, schema: type[Body]) -> Body:
    try:
        is_json = request.content_type == "application/json"
        return schema.model_validate_json(request.body if is_json else b"")
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        raise DeskError(
            gettext_noop("The push is not valid: %(field)s: %(reason)s"),
            field=".".join(map(str, error["loc"])) or "body",
            reason=error["msg"],
        ) from None
