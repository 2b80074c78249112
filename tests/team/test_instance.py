"""Authentication and administration, on a real server behind the nginx proxy of docs/team.md."""

import re
import time

import httpx
import pytest

from config import limits
from tests.support.server import TOKEN
from tests.team.instance import PASSWORD, URL_PREFIX

HTML_HEADERS = {"Accept": "text/html"}


def get_without_proxy(instance, source_address, **headers):
    """GET the settings page from Desk's own port, from the loopback address `source_address`."""
    transport = httpx.HTTPTransport(local_address=source_address)
    with httpx.Client(transport=transport, trust_env=False) as client:
        return client.get(f"{instance.server.url}{URL_PREFIX}/settings/", headers=headers)


def test_deployment_check_reports_no_issues(instance):
    assert (
        "no issues"
        in instance.server.run_command("check", "--deploy", "--fail-level", "WARNING").stdout
    )


def test_default_settings_require_authentication_csrf_and_https(instance):
    with instance.create_client() as client:
        rejected_response = client.get(f"/search/?token={TOKEN}", headers=HTML_HEADERS)
        assert rejected_response.headers["Location"].startswith(
            f"{URL_PREFIX}/sign-in/?next={URL_PREFIX}/search/"
        )
        assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 401
        assert client.get("/admin/login/").status_code == 401
        sign_in_response = client.sign_in("administrator")
        assert client.post("/settings/tokens/").status_code == 403  # no CSRF token
    assert sign_in_response.headers["Location"] == f"{URL_PREFIX}/"
    assert "max-age=31536000" in sign_in_response.headers["Strict-Transport-Security"]
    for cookie in sign_in_response.headers.get_list("Set-Cookie"):
        assert "Secure" in cookie and f"Path={URL_PREFIX}/" in cookie


def test_wrong_passwords_lock_out_one_name_at_one_address(instance, create_member):
    """J: the lock-out page names the cause, and leads back to the sign-in form."""
    create_member("forgetful")
    with (
        instance.create_client("127.0.0.2") as failing_client,
        instance.create_client("127.0.0.3") as other_client,
    ):
        for attempt in range(limits.MAX_SIGN_IN_FAILURES):
            failing_client.sign_in(
                "forgetful", "wrong", headers={"X-Forwarded-For": f"127.0.1.{attempt}"}
            )
        locked_response = failing_client.sign_in("forgetful")
        assert (locked_response.status_code, "Too many" in locked_response.text) == (429, True)
        sign_in_url = str(locked_response.url)
        headers = HTML_HEADERS | {"Referer": sign_in_url}
        locked_page = failing_client.sign_in("forgetful", headers=headers).text
        assert "15 minutes" in locked_page and f'href="{sign_in_url}">Go back' in locked_page
        assert failing_client.sign_in("administrator").status_code == 302
        assert other_client.sign_in("forgetful").status_code == 302


def test_forwarded_headers_are_trusted_only_from_the_proxy(instance):
    proxy_headers = {"X-Forwarded-Proto": "https", "X-Desk-User": "administrator"}
    assert get_without_proxy(instance, "127.0.0.1", **proxy_headers).status_code == 200
    forged_response = get_without_proxy(
        instance, "127.0.0.2", **proxy_headers, **{"X-Forwarded-For": "127.0.0.1"}
    )
    assert forged_response.headers["Location"] == f"{instance.url}/settings/"
    assert "Set-Cookie" not in forged_response.headers
    with instance.create_client() as client:
        for name in ("X-Desk-User", "X_Desk_User"):
            assert client.get("/", headers={name: "administrator"}).status_code == 401


def test_single_sign_on_accepts_only_invited_users(instance):
    proxy_headers = {"X-Forwarded-Proto": "https", "X-Desk-User": "成员".encode()}
    assert get_without_proxy(instance, "127.0.0.1", **proxy_headers).status_code == 401
    instance.administrator.invite_user("成员")
    assert "成员" in get_without_proxy(instance, "127.0.0.1", **proxy_headers).text


def test_an_invitation_works_once_and_no_secret_is_logged(instance):
    old_link, link = (instance.administrator.invite_user("newcomer") for _ in range(2))
    with instance.create_client() as first_client, instance.create_client() as second_client:
        assert first_client.accept_invitation(old_link).status_code == 400
        assert first_client.accept_invitation(link).headers["Location"] == f"{URL_PREFIX}/"
        assert second_client.accept_invitation(link).status_code == 400
        second_client.sign_in(PASSWORD, "in the wrong box")
        token = first_client.create_token()
    logs = instance.server.log.read_text() + (instance.directory / "access.log").read_text()
    audit_page = instance.administrator.get("/admin/accounts/auditentry/").text
    assert "'newcomer' signed in" in logs and "made a token" in audit_page
    for secret in (link.split("/")[-2], token, PASSWORD):
        assert secret not in logs + audit_page


@pytest.mark.parametrize("revocation", ["sign-out", "token", "token-in-admin", "deactivation"])
def test_losing_access_ends_an_open_stream(instance, create_member, revocation):
    name, administrator = f"leaver-{revocation}", instance.administrator
    user_client = create_member(name)
    headers = (
        {"Authorization": f"Bearer {user_client.create_token()}"} if "token" in revocation else {}
    )
    token = re.findall(r'name="revoke" value="(\d+)"', user_client.get("/settings/tokens/").text)
    with user_client.stream("GET", "/events/", headers=headers) as stream:
        lines = stream.iter_lines()
        assert next(lines).startswith("retry")
        if revocation == "sign-out":
            user_client.submit_form("/sign-out/")
        elif revocation == "token":
            user_client.submit_form("/settings/tokens/", {"revoke": token[0]})
        elif revocation == "token-in-admin":
            administrator.submit_form(f"/admin/accounts/token/{token[0]}/delete/", {"post": "yes"})
        else:
            instance.change_user(name, is_active="")
        start_time = time.monotonic()
        assert all(time.monotonic() - start_time < 5 for _line in lines)
    assert user_client.get("/events/", headers=headers).status_code == 401


def test_every_admin_page_opens_under_the_sub_path(instance):
    index_page = instance.administrator.get("/admin/").text
    paths = set(re.findall(rf'href="{URL_PREFIX}(/admin/[^"]+)"', index_page))
    assert "/admin/agent_sessions/share/" in paths
    for path in (*paths, instance.get_user_admin_path("administrator")):
        page = instance.administrator.get(path)
        assert page.status_code == 200, path
        assert not re.findall(rf'(?:href|src|action)="/(?!{URL_PREFIX[1:]})[^"]*', page.text), path
    assert "amounts to a shell" in page.text


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "a-name"])
def test_local_mode_refuses_to_listen_beyond_loopback(cli, monkeypatch, address):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    cli.set_environment(desk_bind=address)
    with pytest.raises(SystemExit, match="DESK_BIND"):
        cli("serve", "--no-browser")
