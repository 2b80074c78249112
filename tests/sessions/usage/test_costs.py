from datetime import datetime

import pytest
from django.core.management import call_command
from django.db import connection

from config.accounts.models import User
from sessions.models import Price, Session, Share
from sessions.search import indexing
from sessions.usage.prices import get_price
from sessions.usage.report import get_session_usage

PRICES_URL = "/settings/prices/"
PRICE = {"model": "deepseek-v4-pro", "currency": "USD", "cache_hit": 0, "output": 0}
MILLION_INPUT_TOKENS = {"inputTokens": 10**6}


@pytest.fixture
def get_cost(cli, owner_client, create_log):
    """Return a function that gives the cost of a million input tokens of a model at a time."""
    create_log().add_turn("Hello", "Hi", usage=MILLION_INPUT_TOKENS)
    cli("list")

    def get_input_cost(model, iso_time, is_peak=True):
        session = Session.objects.get()
        time = datetime.fromisoformat(iso_time)
        session.usage.update(model=model, period_start=time, is_peak=is_peak)
        costs = get_session_usage(cli.user, session).totals.costs
        for query in ({}, {"from": "2026-01-01", "to": "2027-12-31", "measure": "USD"}):
            assert owner_client.get("/usage/", query).context["total"].costs == costs
        return costs.get("USD")

    return get_input_cost


def test_usage_has_the_price_of_its_time(get_cost):
    """I8: built-in prices change at their effective times, and holidays are off-peak."""
    for model, time, is_peak, expected_cost in [
        ("deepseek-v4-pro", "2026-08-16T15:30Z", False, 0.435),
        ("deepseek-v4-pro", "2026-08-16T16:00Z", False, 0.66),
        ("deepseek-v4-pro", "2026-09-30T02:00Z", True, 1.32),
        ("deepseek-v4-pro", "2026-10-07T02:00Z", True, 0.66),
        ("deepseek-v4-pro", "2026-10-08T02:00Z", True, 1.32),
        ("deepseek-v4-flash", "2026-07-01T02:00Z", True, 0.14),
        ("deepseek-v4-flash", "2026-09-10T03:30Z", True, 0.44),
        ("deepseek-v4-flash", "2026-09-10T06:00Z", True, 0.30),
    ]:
        assert get_cost(model, time, is_peak) == pytest.approx(expected_cost), time


def test_stored_prices_have_effective_dates(get_cost, owner_client):
    """I8: a stored price applies from its date, in the administrator's time zone, to the next."""

    def post_price(cache_miss, effective_from, **fields):
        fields |= {"cache_miss": cache_miss, "effective_from": effective_from}
        return owner_client.post(PRICES_URL, PRICE | fields).status_code

    def get_costs():
        times = ("2026-10-31T15:30Z", "2026-10-31T16:00Z", "2026-12-02T02:00Z")
        return [get_cost(PRICE["model"], time) for time in times]

    owner_client.cookies["desk_time_zone"] = "Asia/Shanghai"
    assert post_price(5, "2026-11-01T00:00") == post_price(7, "2026-12-01", new=1) == 200
    assert post_price(9, "2999-01-01", new=1) == 200
    assert get_costs() == [1.32, 5, 7]
    assert get_price(PRICE["model"]).cache_miss == 7

    price_id = Price.objects.get(cache_miss=5).pk
    assert post_price(6, "2026-12-01", price_id=price_id) == 400
    assert post_price(6, "2026-12-01", new=1) == post_price(6, "0001-01-01", new=1) == 400
    assert post_price(6, "", price_id=price_id) == 200
    assert get_costs() == [6, 6, 7]
    owner_client.post(PRICES_URL, {"remove": PRICE["model"], "price_id": price_id})
    assert get_costs() == [1.32, 1.32, 7]

    post_price(2, "2026-11-01", model="qwen", new=1)
    assert get_cost("qwen", "2026-10-01T00:00Z") is None


def test_totals_are_marked_incomplete_until_every_log_is_read(cli, owner_client, create_log):
    """I7: during the first index, the page says that its totals are partial."""
    for _ in range(3):
        create_log().add_turn("Hello", "Hi", usage=MILLION_INPUT_TOKENS)
    indexing.scan_homes()
    text = owner_client.get("/usage/").text
    assert "still to be read: 3" in text and "No usage yet" not in text
    indexing.refresh_newest_metadata(1)
    assert "still to be read: 2" in owner_client.get("/usage/").text
    indexing.refresh_metadata()
    assert "data-partial-totals" not in owner_client.get("/usage/").text


def test_parent_includes_its_subagents_once(cli, owner_client, create_log, settings):
    """I1: subagents at any depth count in their parent's row, and once in the totals."""

    def create_session(title, token_count, parent=None, **header):
        header |= {"parentSession": parent.id} if parent else {}
        return create_log(**header).add_turn(title, "Done", usage={"inputTokens": token_count})

    def get_rows(**query):
        context = owner_client.get("/usage/", query).context
        bars = context["sessions"].bars
        assert sum(int(bar.exact_tokens) for bar in bars) == context["total"].token_count
        return [(bar.label, bar.exact_tokens, bar.subagent_count) for bar in bars]

    parent = create_session("Parent", 1)
    subagents = [create_session("Task", 10, parent, origin="subagent") for _ in range(20)]
    create_session("Nested task", 100, subagents[0], origin="subagent")
    create_session("Fork", 200, parent)
    cli("list")
    assert get_rows() == get_rows(measure="USD") == [("Parent", "301", 21), ("Fork", "200", 0)]
    sessions = Session.objects.filter(dsh_id=parent.id)
    assert get_session_usage(cli.user, sessions.get()).totals.token_count == 301

    assert "Includes 21 subagents" in owner_client.get(f"{parent.url}about/").text

    subagent = Session.objects.get(dsh_id=subagents[0].id)
    sessions.update(is_subagent=True, parent=subagent)  # a cycle
    assert [row[1:] for row in get_rows()] == [("301", 21), ("200", 0)]

    settings.TEAM_MODE = True
    bob = User.objects.create(username="bob")
    Share.objects.create(session=subagent, user=bob)
    owner_client.force_login(bob)
    assert get_rows() == [("Task", "10", 0)]
    assert get_session_usage(bob, subagent).totals.token_count == 10


def test_migrated_price_applies_to_all_usage(get_cost):
    """I8: a price that was stored without a date gives the same costs after the migration."""
    call_command("migrate", "agent_sessions", "0011", verbosity=0)
    try:
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO agent_sessions_price "
                "(model, currency, cache_hit, cache_miss, output, half_off_peak) "
                "VALUES ('deepseek-v4-pro', 'USD', 1, 2, 3, FALSE)"
            )
    finally:
        call_command("migrate", verbosity=0)
    for time in ("2026-05-01T00:00Z", "2026-12-01T00:00Z"):
        assert get_cost("deepseek-v4-pro", time) == 2
