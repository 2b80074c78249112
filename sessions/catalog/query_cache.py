"""Caches the results of a user's queries."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from config.accounts.models import User
from config.database_cache import cache_until_write
from sessions.models.sessions import read_visibility_settings


def cache_for_user[**P, R](
    load: Callable[Concatenate[User, P], R],
) -> Callable[Concatenate[User, P], R]:
    """Cache the result of `load` for each user, until any process writes to the database."""

    @cache_until_write
    def load_cached(_visibility_settings: object, user: User, *args: Any, **kwargs: Any) -> R:
        return load(user, *args, **kwargs)

    @wraps(load)
    def get_result(user: User, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return load_cached(read_visibility_settings(), user, *args, **kwargs)

    return get_result
