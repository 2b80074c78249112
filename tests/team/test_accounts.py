"""Creating accounts, revoking their credentials, and auditing both."""

import re

import pytest
from django.contrib.auth import BACKEND_SESSION_KEY, HASH_SESSION_KEY, SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.core.management import CommandError
from django.test import Client
from django.utils.crypto import salted_hmac

from config.accounts.models import AuditEntry, Token, User
from tests.support.admin_site import save_user
from tests.team.instance import PASSWORD

NEW_PASSWORD = "another long password"
NEW_PASSWORD_FIELDS = {"new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD}


def request_link(team, path, username):
    response = team.create_client("administrator").post(path, {"username": username})
    match = re.search(r"data-invitation>(.*?)<", response.text)
    return match and match[1]


def get_audit_trail():
    return list(AuditEntry.objects.order_by("pk").values_list("actor", "action", "subject"))


class Credentials:
    """A cookie and a personal token of `team.reader`."""

    def __init__(self, team):
        team.reader.set_password(PASSWORD)
        team.reader.save()
        self.cookie_client = team.create_client("reader")
        token = Token.objects.issue_token(team.reader, Token.Kind.PERSONAL)
        self.token_client = Client(HTTP_HOST="localhost", HTTP_AUTHORIZATION=f"Bearer {token}")

    def get_statuses(self):
        return [
            client.get("/sidebar/").status_code
            for client in (self.cookie_client, self.token_client)
        ]


@pytest.mark.parametrize(
    "cause", ["link", "reactivation", "old-deactivation", "admin", "disabling", "own", "command"]
)
def test_old_credentials_are_revoked(team, cli, monkeypatch, cause):
    """A password change or deactivation invalidates every cookie, token and invitation link."""
    credentials, user = Credentials(team), team.reader
    link = f"/join/{Token.objects.issue_token(user, Token.Kind.INVITATION)}/"
    admin_url = f"/admin/accounts/user/{user.pk}/password/"
    assert credentials.get_statuses() == [200, 200]
    if cause == "link":
        client = team.create_client("anonymous")
        client.post(link, NEW_PASSWORD_FIELDS)
        assert client.get("/sidebar/").status_code == 200
    elif cause == "reactivation":
        save_user(team, user, is_active=False)
        save_user(team, user, is_active=True)
    elif cause == "old-deactivation":  # release 0.1 revoked nothing
        User.objects.filter(pk=user.pk).update(is_active=False)
        save_user(team, user, is_active=True)
    elif cause == "admin":
        fields = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD, "usable_password": "true"}
        team.create_client("administrator").post(admin_url, fields)
    elif cause == "disabling":
        fields = {"usable_password": "false", "unset-password": "1"}
        team.create_client("administrator").post(admin_url, fields)
    elif cause == "own":
        client = team.create_client("reader")
        client.post("/settings/password/", NEW_PASSWORD_FIELDS | {"old_password": PASSWORD})
        assert client.get("/sidebar/").status_code == 200
    else:
        monkeypatch.setattr("getpass.getpass", lambda **_: NEW_PASSWORD)
        cli("changepassword", "reader")
    assert credentials.get_statuses() == [401, 401]
    assert team.create_client("anonymous").get(link).status_code == 400
    user.refresh_from_db()
    assert team.create_client("reader").get("/sidebar/").status_code == 200


def test_other_changes_keep_credentials(team, settings, workspace):
    credentials = Credentials(team)
    assert save_user(team, team.reader, agent_directories=str(workspace)).status_code == 302
    assert request_link(team, "/settings/reset-password/", "reader")
    assert credentials.get_statuses() == [200, 200]

    # Signing in rehashes a password that an earlier Django version hashed.
    old_hash = make_password(PASSWORD, salt="short")
    User.objects.filter(pk=team.reader.pk).update(password=old_hash)
    team.create_client("anonymous").post("/sign-in/", {"username": "reader", "password": PASSWORD})
    assert not User.objects.filter(password=old_hash).exists()
    assert credentials.get_statuses()[1] == 200


def test_release_0_1_cookie_stays_valid(team):
    client = team.create_client("anonymous")
    salt = "django.contrib.auth.models.AbstractBaseUser.get_session_auth_hash"
    session = client.session
    session[SESSION_KEY] = str(team.reader.pk)
    session[BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
    session[HASH_SESSION_KEY] = salted_hmac(
        salt, team.reader.password, algorithm="sha256"
    ).hexdigest()
    session.save()
    assert client.get("/sidebar/").status_code == 200


@pytest.mark.parametrize(
    ("existing_name", "new_name"),
    [("Ada", "Ada"), ("Ada", "ada"), ("Émile", "éMILE"), ("ada", "ＡＤＡ"), ("Straße", "STRASSE")],
)
def test_an_existing_name_is_rejected_everywhere(team, cli, existing_name, new_name):
    """Inviting, adding, renaming and createsuperuser compare usernames case-insensitively."""
    User.objects.create_user(existing_name)
    names, client = set(User.objects.values_list("username")), team.create_client("administrator")
    response = client.post("/settings/invite/", {"username": new_name})
    assert (response.status_code, f"{existing_name} already exists" in response.text) == (409, True)
    fields = {"username": new_name, "usable_password": "false"}
    assert "already exists" in client.post("/admin/accounts/user/add/", fields).text
    assert "already exists" in save_user(team, team.reader, username=new_name).text
    with pytest.raises(CommandError, match="already"):
        cli("createsuperuser", "--noinput", "--username", new_name, "--email", "")
    assert set(User.objects.values_list("username")) == names
    assert not Token.objects.exists()


def test_active_account_gets_a_link_only_from_a_password_reset(team):
    """An invitation can be repeated only until it is used."""
    request_link(team, "/settings/invite/", "ada")
    assert not request_link(team, "/settings/invite/", "Ada")
    link = request_link(team, "/settings/invite/", "ada")
    assert team.create_client("anonymous").post(link, NEW_PASSWORD_FIELDS).status_code == 302
    assert not request_link(team, "/settings/invite/", "ada")

    assert not request_link(team, "/settings/reset-password/", "nobody")
    link = request_link(team, "/settings/reset-password/", "ada")
    assert not request_link(team, "/settings/invite/", "ada")
    assert "for ada" in team.create_client("anonymous").get(link).text
    assert ("administrator", "made a reset link", "ada") in get_audit_trail()


def test_stored_names_that_differ_only_by_case_keep_working(team, workspace):
    User.objects.filter(pk=team.stranger.pk).update(username="Reader")
    for user in (team.reader, team.stranger):
        assert save_user(team, user, agent_directories=str(workspace)).status_code == 302
        link = request_link(team, "/settings/reset-password/", user.username)
        team.create_client("anonymous").post(link, NEW_PASSWORD_FIELDS)
        client = team.create_client("anonymous")
        client.post("/sign-in/", {"username": user.username, "password": NEW_PASSWORD})
        assert client.session[SESSION_KEY] == str(user.pk)


def test_last_active_administrator_cannot_be_removed(team):
    """An inactive second administrator does not count."""
    user = team.administrator
    user.set_password(PASSWORD)
    user.save()
    User.objects.filter(pk=team.stranger.pk).update(is_superuser=True, is_active=False)
    for field in ("is_superuser", "is_active"):
        assert "only active administrator" in save_user(team, user, **{field: False}).text
    fields = {"usable_password": "false", "unset-password": "1"}
    response = team.create_client("administrator").post(
        f"/admin/accounts/user/{user.pk}/password/", fields
    )
    assert "only active administrator" in response.text
    user.refresh_from_db()
    assert user.is_superuser and user.is_active and user.has_usable_password()

    save_user(team, team.stranger, is_active=True)
    assert save_user(team, user, is_superuser=False).status_code == 302


def test_changes_of_passwords_names_and_administrators_are_audited(team, cli, monkeypatch):
    """Covers changes made through the settings page, the admin site and the command line."""
    client = Credentials(team).cookie_client
    client.post("/settings/password/", NEW_PASSWORD_FIELDS | {"old_password": PASSWORD})
    link = f"/join/{Token.objects.issue_token(team.editor, Token.Kind.INVITATION)}/"
    team.create_client("anonymous").post(link, NEW_PASSWORD_FIELDS)
    save_user(team, team.stranger, username="renamed")
    monkeypatch.setattr("getpass.getpass", lambda **_: PASSWORD)
    cli("changepassword", "owner")
    cli("createsuperuser", "--noinput", "--username", "second", "--email", "")
    assert set(get_audit_trail()) >= {
        ("reader", "set a password", "reader"),
        ("system", "revoked a token", "reader: personal token"),
        ("editor", "set a password", "editor"),
        ("administrator", "changed a user", "stranger username='renamed'"),
        ("command line", "set a password", "owner"),
        ("command line", "changed a user", "second is_superuser=True"),
    }


def test_agent_directories_must_be_one_absolute_path_on_each_line(team, tmp_path):
    """J11: a list on one line is rejected, instead of being saved and ignored."""
    for text in ("/srv/a, /srv/b", "/srv/a;/srv/b", "/srv/a，/srv/b", "/a /b", "/a,\n/b", "~/a"):
        assert "one absolute path" in save_user(team, team.reader, agent_directories=text).text
        assert not User.objects.get(pk=team.reader.pk).agent_directories
    valid_text = f"{tmp_path}/a, b\r\n\r\n{tmp_path}/项目 1"
    assert save_user(team, team.reader, agent_directories=valid_text).status_code == 302
    User.objects.filter(pk=team.reader.pk).update(agent_directories="/srv/a, /srv/b")
    assert save_user(team, team.reader, is_active=False).status_code == 302


def test_sign_in_succeeds_from_a_second_tab(team):
    """J6: the first tab's sign-in rotates the CSRF token in the second tab's form."""
    for user in (team.reader, team.editor):
        user.set_password(PASSWORD)
        user.save()
    client = Client(HTTP_HOST="localhost", enforce_csrf_checks=True)

    def fill_form(page, username):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
        fields = {"username": username, "password": PASSWORD, "next": "/usage/"}
        return fields | {"csrfmiddlewaretoken": token}

    page = client.get("/sign-in/")
    for _tab in range(2):
        assert client.post("/sign-in/", fill_form(page, "reader")).get("Location") == "/usage/"
    retry_page = client.post("/sign-in/", fill_form(page, "editor"))
    assert (retry_page.status_code, 'value="editor"' in retry_page.text) == (403, True)
    assert client.session[SESSION_KEY] == str(team.reader.pk)
    assert client.post("/sign-in/", fill_form(retry_page, "editor")).status_code == 302
    assert "form has expired" in client.post("/sign-out/", fill_form(page, "")).text
