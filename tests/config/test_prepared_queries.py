"""A prepared query returns what its queryset would, for any arguments and in any thread."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from config.accounts.models import Token, User
from config.prepared_queries import AnyOf, prepare_query

NAMES = ["plain", "o'brien", 'a","b', "100%s", "{x}", "back\\slash", "用户", "NULL", "7"]


def test_arguments_are_bound_as_values(db):
    pks = {
        user.username: user.pk for user in User.objects.bulk_create(User(username=n) for n in NAMES)
    }
    fetch_equal = prepare_query(lambda name: User.objects.filter(username=name))
    fetch_any = prepare_query(lambda names: User.objects.filter(AnyOf("username", names)))
    fetch_names = prepare_query(
        lambda pks: User.objects.filter(AnyOf("pk", pks)).values_list("username", flat=True)
    )

    for name, pk in pks.items():
        assert [user.pk for user in fetch_equal(name)] == [pk]
        assert [user.pk for user in fetch_any({name, "absent"})] == [pk]
        assert fetch_names([pk, 2**40]) == [name]
    assert fetch_any([]) == []
    assert sorted(fetch_names([*pks.values(), *range(-50_000, 0)])) == sorted(NAMES)


def test_query_is_built_once_for_each_variant(db):
    user = User.objects.create_user("member")
    Token.objects.issue_token(user, Token.Kind.PERSONAL)
    built_kinds, settings_values = [], ["first"]

    def select_tokens(user, *, kind):
        built_kinds.append(kind)
        return Token.objects.filter(user=user, kind=kind).select_related("user")

    fetch_tokens = prepare_query(select_tokens, lambda: settings_values[-1])
    (token,), (second_token,) = (fetch_tokens(user, kind="personal") for _ in range(2))
    assert token is not second_token
    assert (token.created_at, token.user) == (Token.objects.get().created_at, user)
    assert fetch_tokens(User.objects.create_user("other"), kind="personal") == []
    assert fetch_tokens(user, kind="local") == []
    settings_values.append("second")
    assert fetch_tokens(user, kind="personal") == [token]
    assert built_kinds == ["personal", "local", "personal"]


def test_variants_beyond_the_statement_limit_still_execute(db, monkeypatch):
    monkeypatch.setattr("config.prepared_queries.MAX_STATEMENTS", 1)
    User.objects.bulk_create(User(username=name) for name in NAMES)
    fetch_users = prepare_query(lambda name, *, limit: User.objects.exclude(username=name)[:limit])
    assert [len(fetch_users("plain", limit=limit)) for limit in (1, 2, 3, 2)] == [1, 2, 3, 2]


def test_threads_use_their_own_arguments_and_connections(transactional_db):
    User.objects.bulk_create(User(username=name) for name in NAMES)
    fetch_users = prepare_query(lambda name: User.objects.filter(username=name))

    def read_names(name):
        try:
            return {user.username for _ in range(50) for user in fetch_users(name)}
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(read_names, NAMES)) == [{name} for name in NAMES]
