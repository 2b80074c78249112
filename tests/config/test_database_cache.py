"""No cached value may outlive a write, whichever process or connection commits it."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session as CookieSession
from django.db import connection, transaction
from django.template import Context, Template
from django.test import Client
from django.urls import set_script_prefix
from django.utils import timezone, translation

from config.accounts.models import Token, User
from config.database_cache import cache_until_write
from sessions.models import Session

requires_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="Nothing is cached.")


@requires_sqlite
def test_result_is_reused_until_any_connection_commits(cli, django_assert_num_queries):
    pk = cli.user.pk
    read_name = cache_until_write(lambda pk: User.objects.get(pk=pk).username)
    assert read_name(pk) == "owner"
    with django_assert_num_queries(0):
        assert read_name(pk) == "owner"

    User.objects.update(username="first")
    assert read_name(pk) == "first"
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, other:
        other.execute(f"UPDATE {User._meta.db_table} SET username = 'second'")
    assert read_name(pk) == "second"
    with transaction.atomic():
        User.objects.update(username="uncommitted")
        assert read_name(pk) == "uncommitted"
        transaction.set_rollback(True)
    assert read_name(pk) == "second"


def test_revoked_and_expired_credentials_are_rejected_at_once(cli, monkeypatch):
    def create_cookie_client():
        client = Client(HTTP_HOST="localhost")
        client.force_login(User.objects.get())
        return client

    def get_statuses(client):
        return {client.get("/sidebar/").status_code for _ in range(2)}

    secret = Token.objects.issue_token(cli.user, Token.Kind.LOCAL)
    bearer_client = Client(HTTP_HOST="localhost", HTTP_AUTHORIZATION=f"Bearer {secret}")
    assert get_statuses(bearer_client) == {200}
    Token.objects.all().delete()
    assert get_statuses(bearer_client) == {401}

    later = timezone.now() + timedelta(days=31)
    for revoke in (
        lambda: CookieSession.objects.all().delete(),
        lambda: User.objects.update(password="changed"),
        lambda: monkeypatch.setattr(timezone, "now", lambda: later),
        lambda: User.objects.update(is_active=False),
    ):
        client = create_cookie_client()
        assert get_statuses(client) == {200}
        assert "Cookie" in client.get("/sidebar/")["Vary"]
        revoke()
        assert get_statuses(client) == {401}


def test_list_follows_time_language_and_user_without_a_write(
    cli, owner_client, create_log, monkeypatch
):
    create_log().add_turn("pelicans", "A1")
    cli("index")
    stranger_client = Client(HTTP_HOST="localhost")
    stranger_client.force_login(User.objects.create_user("stranger"))
    now = timezone.now()
    Session.objects.update(updated_at=now - timedelta(minutes=5))
    monkeypatch.setattr(timezone, "now", lambda: now)

    assert ">5 min<" in owner_client.get("/sidebar/").text
    assert ">5 分钟" in owner_client.get("/sidebar/", HTTP_ACCEPT_LANGUAGE="zh-hans").text
    now += timedelta(minutes=1)
    assert ">6 min<" in owner_client.get("/sidebar/", HTTP_ACCEPT_LANGUAGE="en").text
    for path in ("/sidebar/", "/", "/search/?q=pelicans"):
        assert 'href="/s/' in owner_client.get(path).text
        assert 'href="/s/' not in stranger_client.get(path).text


def test_constant_tags_follow_language_and_script_prefix():
    template = Template("""{% translate "Search" %} {% url 'search' %} {% translate word %}""")
    with translation.override("en"):
        assert template.render(Context({"word": "a"})) == "Search /search/ a"
    set_script_prefix("/desk/")
    try:
        with translation.override("zh-hans"):
            assert template.render(Context({"word": "b"})) == "搜索 /desk/search/ b"
    finally:
        set_script_prefix("/")
