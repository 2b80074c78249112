"""View decorators that restrict access."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.utils.translation import gettext as _

from config.accounts.middleware import AuthenticatedRequest

View = Callable[..., Any]


def team_mode_required(view: View) -> View:
    @wraps(view)
    def check_team_mode(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not settings.TEAM_MODE:
            raise Http404
        return view(request, *args, **kwargs)

    return check_team_mode


def administrator_required(view: View) -> View:
    @wraps(view)
    def check_administrator(request: AuthenticatedRequest, *args: Any, **kwargs: Any) -> Any:
        if not request.user.is_superuser:
            raise PermissionDenied(_("Only an administrator can do that."))
        return view(request, *args, **kwargs)

    return check_administrator
