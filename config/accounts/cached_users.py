"""Finds the user of a request, without a query while a SQLite database is unchanged."""

from copy import copy
from datetime import datetime

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from config.accounts.models import Token, User
from config.database_cache import cache_until_write
from config.prepared_queries import prepare_query


def find_token_user(secret: str, kind: str) -> User | None:
    """Return the active user who has the token `secret` of `kind`, which must not expire."""
    return copy(_load_token_user(secret, kind))


@cache_until_write
def _load_token_user(secret: str, kind: str) -> User | None:
    token = Token.objects.filter_by_secret(secret, kind).first()
    return token.user if token else None


def find_cookie_user(request: HttpRequest) -> User | None:
    """Return the user of the session cookie of `request`, or None to leave the decision to Django."""
    session_key = request.session.session_key
    if session_key and (entry := _load_cookie_user(session_key)):
        user, expiry_time = entry
        if timezone.now() < expiry_time:
            request.session.accessed = True  # adds `Vary: Cookie`
            return copy(user)
    return None


@cache_until_write
def _load_cookie_user(session_key: str) -> tuple[User, datetime] | None:
    """Make the checks of `auth.get_user`, without its fallback secrets."""
    for row in _fetch_session(session_key):
        data = row.get_decoded()
        if data.get(auth.BACKEND_SESSION_KEY) not in settings.AUTHENTICATION_BACKENDS:
            continue
        for user in _fetch_active_user(int(data[auth.SESSION_KEY])):
            if constant_time_compare(
                data.get(auth.HASH_SESSION_KEY, ""), user.get_session_auth_hash()
            ):
                return user, row.expire_date
    return None


@prepare_query
def _fetch_session(session_key: str) -> QuerySet[Session]:
    return Session.objects.filter(pk=session_key)


@prepare_query
def _fetch_active_user(pk: int) -> QuerySet[User]:
    return User.objects.filter(pk=pk, is_active=True)
