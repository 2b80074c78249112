"""Logs and rate limits, with a real server behind the guide's nginx configuration."""

import re

import pytest
from django.test import Client

from config import limits
from config.accounts.models import Token
from tests.team.conftest import require_tls_proxy
from tests.team.instance import PASSWORD, URL_PREFIX, TeamInstance


def test_valid_invitation_token_is_never_logged(browser, tmp_path):
    """Covers the Referer header, error pages, single sign-on, and requests while Desk is stopped."""
    require_tls_proxy()
    instance = TeamInstance(tmp_path, DESK_USER_HEADER="X-Desk-User", DESK_READERS="1")
    instance.add_administrator()
    with (
        instance,
        instance.create_client() as administrator,
        browser.new_context(ignore_https_errors=True, locale="en-US") as context,
    ):
        administrator.sign_in("administrator")
        link, page = administrator.invite_user("newcomer"), context.new_page()
        for url in (f"{link}mistyped", link.removesuffix("/"), link):
            page.goto(url)
        for password in ("short", PASSWORD):
            for field in page.locator("[type=password]").all():
                field.fill(password)
            if password != PASSWORD:
                page.get_by_role("button").click()
                page.get_by_text("too short").wait_for()
        path = link.removeprefix(instance.url)
        headers = {"X-Forwarded-Proto": "https", "X-Desk-User": "administrator"}
        with instance.create_client() as proxy:
            assert proxy.get(f"{instance.server.url}{URL_PREFIX}{path}", headers=headers).is_success
            assert proxy.post(path, headers={"Referer": link}).status_code == 403
        stored_sign_ins = administrator.get("/admin/axes/accesslog/").text

        instance.server.stop_process()
        error_page = context.new_page()
        assert error_page.goto(link).status == 502
        error_page.evaluate("fetch('/favicon.ico')")  # as a browser with a window does
        log_files = (tmp_path / "access.log", tmp_path / "error.log", instance.server.log)
        logs = "".join(file.read_text() for file in log_files)
        assert "base.css" in logs and "/sign-in/" in stored_sign_ins
        assert link.split("/")[-2] not in logs + stored_sign_ins

        instance.server.start_process()
        page.get_by_role("button").click()
        page.wait_for_url(f"{instance.url}/")


@pytest.mark.parametrize("method", ["get", "post"])
def test_invalid_tokens_are_limited_without_blocking_valid_users(
    team, settings, monkeypatch, method
):
    """The valid and the invalid clients have the same IP address."""
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "config.accounts.rate_limit.limit_rate"]
    monkeypatch.setattr(limits, "MAX_REQUESTS_PER_MINUTE", 3)
    client = Client(HTTP_HOST="localhost", enforce_csrf_checks=True)  # holds the limiter

    def send_token(token, path="/settings/tokens/", **options):
        headers = {"Authorization": f"Bearer {token}"}
        return getattr(client, method)(path, headers=headers, **options).status_code

    assert [send_token(f"invalid-{index}") for index in range(5)] == [401] * 3 + [429] * 2
    assert send_token("invalid", "/healthz") == 429
    assert send_token("invalid", REMOTE_ADDR="127.0.0.2") == 401
    assert send_token(Token.objects.issue_token(team.reader, Token.Kind.PERSONAL)) == 200
    assert client.get("/sign-in/").status_code == 200
    client.force_login(team.editor)
    assert client.get("/sidebar/").status_code == 200
    assert send_token("invalid") == 429  # a valid cookie does not replace an invalid token


def test_clearing_a_lockout_is_audited(instance, create_member):
    """Clearing a lockout lets the IP address attempt passwords again."""
    create_member("locked")
    with instance.create_client("127.0.0.4") as client:
        client.sign_in("locked", "wrong")
    administrator, url = instance.administrator, "/admin/axes/accessattempt/"
    pk = re.search(r"accessattempt/(\d+)/", administrator.get(url, params={"q": "127.0.0.4"}).text)
    assert administrator.submit_form(f"{url}{pk[1]}/delete/", {"post": "yes"}).status_code == 302
    audit_page = administrator.get(
        "/admin/accounts/auditentry/", params={"action": "cleared a lockout"}
    )
    assert "locked 127.0.0.4" in audit_page.text
