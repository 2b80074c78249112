"""Every error page names its cause and leads back."""

import html
import re

import pytest
from django.db import OperationalError
from django.test import Client

from config import limits
from config.accounts.models import User
from config.accounts.rate_limit import limit_rate

ORIGIN = "http://localhost"
PAGE_HEADERS = {"Accept": "text/html", "Referer": f"{ORIGIN}/usage/?period=week"}


def parse_error_page(response):
    """Return the alert's text, and the URL of each link by its label."""
    assert "<h1>" in response.text and "base.css" in response.text, response.text[:300]
    (message,) = re.findall(r'role="alert">(.*?)</p>', response.text, re.DOTALL)
    links = re.findall(r'<a\s[^>]*href="([^"]*)"[^>]*>(.*?)</a>', response.text)
    return html.unescape(message), {label: html.unescape(url) for url, label in links}


def create_client(user=None, **options):
    client = Client(HTTP_HOST="localhost", raise_request_exception=False, **options)
    if user:
        client.force_login(user)
    return client


def test_every_error_names_its_cause_and_leads_back(cli, create_log, settings, monkeypatch):
    """J: a navigation gets a page in the user's language, and a script gets the same as text."""
    url, owner = create_log().add_turn("U1", "A1").url, create_client(cli.user)
    member = create_client(User.objects.create_user("member"))
    csrf_client = create_client(cli.user, enforce_csrf_checks=True)
    oversized_fields = {"text": "x" * limits.MAX_FORM_BYTES}
    many_fields = {f"field{index}": "" for index in range(1001)}

    def fail_with(error, target="sessions.export.views.export_session"):
        def raise_error(*_args, **_kwargs):
            raise error

        def send_request(headers):
            with monkeypatch.context() as patch:
                patch.setattr(target, raise_error)
                return owner.get(f"{url}export/", headers=headers)

        return send_request

    def request_with(send, *arguments):
        return lambda headers: send(*arguments, headers=headers)

    cases = [
        (400, "Invalid start", request_with(owner.get, f"{url}edit/?start=x")),
        (400, "TooManyFieldsSent", request_with(owner.post, f"{url}draft/", many_fields)),
        (401, "sign-in link", request_with(create_client().get, "/")),
        (403, "Only an administrator", request_with(member.get, "/settings/models/")),
        (403, "form has expired", request_with(csrf_client.post, "/new/")),
        (404, "Nothing was found", request_with(owner.get, "/absent/")),
        (404, "Nothing was found", request_with(owner.get, "/sign-in/")),
        (404, "no session absent", request_with(owner.get, "/s/absent/")),
        (405, "GET for this URL: expected POST", request_with(owner.get, f"{url}send/")),
        (409, "no longer working", request_with(owner.post, f"{url}stop/")),
        (413, "10 MB", request_with(owner.post, f"{url}draft/", oversized_fields)),
        (500, "Unexpected KeyError", fail_with(KeyError("secret-value"))),
        (503, "No space left", fail_with(OSError(28, "No space left on device"))),
        # This one is raised in a middleware, where `process_exception` does not apply.
        (
            503,
            "disk I/O",
            fail_with(OperationalError("disk I/O"), "config.accounts.middleware.find_cookie_user"),
        ),
    ]
    for status, cause, send_request in cases:
        response = send_request(PAGE_HEADERS)
        message, links = parse_error_page(response)
        assert (response.status_code, cause in message) == (status, True), message
        assert (links["Go back"], links["All sessions"]) == (PAGE_HEADERS["Referer"], "/")
        assert ("Try again" in links) == (status >= 500)
        assert "secret-value" not in response.text

        response = send_request({})
        assert (response.status_code, response.text) == (status, message)
        assert response["Content-Type"].startswith("text/plain")
        assert "全部会话" in send_request(PAGE_HEADERS | {"Accept-Language": "zh-CN"}).text
    assert owner.get(f"{url}send/")["Allow"] == "POST"

    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{limit_rate.__module__}.limit_rate"]
    monkeypatch.setattr(limits, "MAX_REQUESTS_PER_MINUTE", 0)
    response = create_client(cli.user).get("/", headers=PAGE_HEADERS)
    message, links = parse_error_page(response)
    assert (response.status_code, "requests a minute" in message) == (429, True)
    assert links.keys() == {"Try again", "Go back", "All sessions"}


@pytest.mark.parametrize("referrer", ["", "https://other.invalid/", "javascript:alert(1)"])
def test_back_link_stays_on_this_host(owner_client, referrer):
    """J: without a referrer on this host, the page links only to the session list."""
    response = owner_client.get("/absent/", headers=PAGE_HEADERS | {"Referer": referrer})
    assert parse_error_page(response)[1] == {"All sessions": "/"}


def test_invalid_host_links_to_the_valid_url(cli):
    """J: a relative link would lead to the same error."""
    response = Client().get(
        "/", headers={"Accept": "text/html", "Host": "laptop.invalid:8765"}, SERVER_PORT="8765"
    )
    message, links = parse_error_page(response)
    assert (response.status_code, "laptop.invalid:8765" in message) == (400, True)
    assert links == {"All sessions": "http://127.0.0.1:8765/"}


def test_export_url_with_invalid_turns_leads_back_to_its_form(owner_client, create_log):
    """J6: the link does not depend on a referrer."""
    log = create_log().add_turn("U1", "A1").add_turn("U2", "A2").add_turn("U3", "A3")
    response = owner_client.get(f"{log.url}export/?turns=9", headers={"Accept": "text/html"})
    message, links = parse_error_page(response)
    assert (response.status_code, message) == (400, "There is no turn 9: this session has 3.")
    assert links["Go back"] == f"{log.url}?pane=about"
