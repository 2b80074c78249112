"""Each limit error names its limit. `benchmarks.limits` tests each limit at its real size."""

import gc
import weakref
from types import SimpleNamespace

import pytest
from django.http import HttpResponse
from django.test import Client

from config import limits
from config.accounts.models import Token, User
from config.server import middleware


def test_rate_limit_is_per_user_and_per_minute(cli, owner_client, settings, monkeypatch):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "config.accounts.rate_limit.limit_rate"]
    monkeypatch.setattr(limits, "MAX_REQUESTS_PER_MINUTE", 2)
    clock = SimpleNamespace(time=lambda: 6000)
    monkeypatch.setattr("config.server.counters.time", clock)
    other_client = Client(HTTP_HOST="localhost")
    other_client.force_login(User.objects.create_user("other"))

    assert [owner_client.get("/sidebar/").status_code for _ in range(2)] == [200, 200]
    clock.time = lambda: 6045
    response = owner_client.get("/sidebar/")
    assert (response.status_code, response["Retry-After"]) == (429, "15")
    assert "2 requests a minute" in response.text
    assert other_client.get("/sidebar/").status_code == 200
    token_headers = {
        "Authorization": f"Bearer {Token.objects.issue_token(cli.user, Token.Kind.LOCAL)}"
    }
    assert owner_client.get("/sidebar/", headers=token_headers).status_code == 200
    clock.time = lambda: 6060
    assert owner_client.get("/sidebar/").status_code == 200


def test_oversized_form_is_rejected_and_the_draft_is_unchanged(owner_client, create_log):
    url = create_log().add_turn("U1", "A1").url
    owner_client.post(f"{url}draft/", {"text": "Kept"})
    response = owner_client.post(f"{url}draft/", {"text": "x" * limits.MAX_FORM_BYTES})
    assert (response.status_code, "10 MB" in response.text) == (413, True)
    assert "Kept" in owner_client.get(url).text


def test_large_requests_are_garbage_collected(rf):
    get_response = middleware.free_large_requests(lambda request: HttpResponse())
    request = rf.get("/", CONTENT_LENGTH=str(limits.MAX_REQUEST_BYTES))
    request.cycle, is_alive = request, weakref.ref(request)
    gc.collect()  # so that no automatic collection runs during the test
    get_response(request)
    del request
    assert is_alive()
    get_response(rf.get("/"))
    assert not is_alive()


def test_oversized_workspace_file_error_names_the_limit(owner_client, create_log, workspace):
    url = create_log().add_turn("U1", "A1").url
    (workspace / "big.txt").write_bytes(b"a" * (limits.MAX_WORKSPACE_FILE_BYTES + 1))
    for response in (
        owner_client.get(f"{url}file/?path=big.txt"),
        owner_client.post(f"{url}paste/", {"mention": "big.txt:1-2"}),
    ):
        assert (response.status_code, "2 MB" in response.text) == (413, True)


@pytest.mark.parametrize("depth", [800, 100_000])
def test_deeply_nested_event_is_skipped_with_a_warning(owner_client, create_log, depth):
    log = create_log(plain=True).add_turn("U1", "A1")
    with log.path.open("a") as file:
        file.write(f'{{"type": "deep", "seq": {log.seq}, "data": {"[" * depth}{"]" * depth}}}\n')
    page = owner_client.get(log.url).text
    assert "A1" in page and ("nested too deeply" in page) == (depth > 1000)
