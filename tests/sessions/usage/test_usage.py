import json
from datetime import UTC, date, datetime

import pytest

from config.accounts.models import User
from sessions.models import Home, Price, Session, Usage
from sessions.usage.periods import Period
from tests.support.usage_samples import MILLION_TOKEN_USAGE, OFF_PEAK_TIME, PEAK_TIME

PRICE = {"model": "qwen", "currency": "CNY", "cache_hit": 1, "cache_miss": 2, "output": 8}


@pytest.fixture
def record_usage(create_log, cli):
    def write_log(timestamp, usage=MILLION_TOKEN_USAGE, **header):
        log = create_log(**header)
        log.time = int(timestamp.timestamp() * 1000)
        log.add_turn("Hello", "Hi", usage=usage)
        cli("list")
        return log

    return write_log


def get_usage_context(owner_client, **query):
    response = owner_client.get("/usage/", query)
    assert response.status_code == 200
    return response.context


def get_chart_rows(chart):
    return [(bar.label, bar.exact_tokens, bar.cost) for bar in chart.bars]


def create_native_fork(create_log, parent):
    """Fork `parent` as DSH does: copy every event, including seed markers and usage."""
    fork = create_log(plain=True, parentSession=parent.id, isSeeded=True)
    fork.rows = [json.loads(row) for row in parent.path.read_text().splitlines()[1:]]
    fork.seq, fork.turn_count = parent.seq, parent.turn_count
    return fork.write_event("session/end-seed", {"inherited": True})


def test_inherited_usage_is_counted_once(cli, owner_client, create_log):
    parent = create_log(plain=True).add_turn("a", "b", usage={"inputTokens": 50, "outputTokens": 5})
    parent.write_event("session/end-seed", {})
    parent.add_turn("c", "d", usage={"inputTokens": 50, "outputTokens": 5})
    parent.write_event("session/end-seed", {})
    fork = create_native_fork(create_log, parent)
    fork.add_turn("e", "f", usage={"inputTokens": 50, "outputTokens": 5}).write_event(
        "session/end-seed", {}
    )
    cli("list")
    assert get_usage_context(owner_client)["total"].token_count == 165

    create_native_fork(create_log, fork).add_turn("g", "h", usage={"inputTokens": 7})
    cli("list")
    assert get_usage_context(owner_client)["total"].token_count == 172


def test_replayed_messages_and_desk_forks_add_no_usage(cli, owner_client, create_log):
    usage = {"inputTokens": 50, "outputTokens": 5}
    log = (
        create_log()
        .add_turn("a", "First reply", usage=usage)
        .add_turn("b", "Second reply", usage=usage)
    )
    size = log.path.stat().st_size
    cli("edit", log.id, cli.find_item_id(log.id, "First reply"), "--text", "Rewritten")
    cli("fork", log.id)
    assert len(cli.run_json("list")) == 2 and log.path.stat().st_size > size
    total = get_usage_context(owner_client)["total"]
    assert (total.token_count, total.request_count) == (110, 2)


def test_off_peak_discount_applies_only_if_the_price_enables_it(owner_client, record_usage):
    record_usage(PEAK_TIME), record_usage(OFF_PEAK_TIME)
    total = get_usage_context(owner_client)["total"]
    assert total.costs == {"USD": pytest.approx((0.30 + 1.20 + 3 * 0.006) * 1.5)}
    assert total.hit_rate == "75.0%"

    owner_client.post("/settings/prices/", PRICE | {"model": "deepseek-flash"})
    assert get_usage_context(owner_client)["total"].cost == "¥26.00"
    owner_client.post("/settings/prices/", {"remove": "deepseek-flash"})
    assert get_usage_context(owner_client)["total"].cost == "$2.28"


def test_unpriced_model_has_no_cost_and_currencies_are_separate(owner_client, record_usage):
    record_usage(PEAK_TIME)
    Usage.objects.filter(session__dsh_id=record_usage(PEAK_TIME).id).update(model="qwen")
    context = get_usage_context(owner_client)
    assert get_chart_rows(context["models"]) == [
        ("deepseek-flash", "5,000,000", "$1.52"),
        ("qwen", "5,000,000", "—"),
    ]
    assert context["total"].cost == "$1.52*"

    owner_client.post("/settings/prices/", PRICE)
    context = get_usage_context(owner_client, measure="CNY")
    assert context["total"].cost == "$1.52 · ¥13.00"
    assert [bar.cost for bar in context["sessions"].bars] == ["¥13.00", "$1.52"]


@pytest.mark.parametrize(
    ("time_zone", "day"), [("UTC", "03"), ("Asia/Shanghai", "04"), ("Asia/Kolkata", "04")]
)
def test_days_use_the_viewer_time_zone(owner_client, record_usage, time_zone, day):
    record_usage(datetime(2025, 3, 3, 18, 40, tzinfo=UTC))
    owner_client.cookies["desk_time_zone"] = time_zone
    (bar,) = get_usage_context(owner_client)["time_series"].bars
    assert bar.label == f"2025-03-{day}"
    assert owner_client.get("/usage/" + bar.url).context["total"].request_count == 1


def test_daylight_saving_transition_keeps_day_boundaries(owner_client, record_usage):
    for day, hour in ((9, 4), (9, 5), (10, 3), (10, 4)):
        record_usage(datetime(2025, 3, day, hour, tzinfo=UTC), {"inputTokens": 1})
    owner_client.cookies["desk_time_zone"] = "America/New_York"
    days = [row[:2] for row in get_chart_rows(get_usage_context(owner_client)["time_series"])]
    assert days == [("2025-03-08", "1"), ("2025-03-09", "2"), ("2025-03-10", "1")]


def test_workspace_row_links_to_its_sessions(owner_client, record_usage, tmp_path):
    record_usage(PEAK_TIME)
    log = record_usage(PEAK_TIME, {"inputTokens": 9}, cwd=tmp_path / "a & b")
    url = get_usage_context(owner_client)["workspaces"].bars[1].url
    assert [bar.url for bar in owner_client.get("/usage/" + url).context["sessions"].bars] == [
        log.url
    ]


def test_another_users_usage_is_not_shown(owner_client, record_usage):
    log = record_usage(PEAK_TIME)
    record_usage(PEAK_TIME, {"inputTokens": 9})
    other_home = Home.objects.get_or_create_managed(
        User.objects.create(username="bob"), Home.Kind.PUSHED
    )
    Session.objects.filter(dsh_id=log.id).update(home=other_home)
    assert get_usage_context(owner_client)["total"].token_count == 9


@pytest.mark.parametrize("session_count", [1, 40])
def test_the_number_of_queries_is_fixed(
    owner_client, record_usage, django_assert_num_queries, session_count
):
    for _ in range(session_count):
        record_usage(PEAK_TIME)
    with django_assert_num_queries(9):
        assert len(get_usage_context(owner_client)["sessions"].bars) == min(session_count, 15)


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("from=soon", 400),
        ("to=9999-12-31", 400),
        ("from=0001-01-01", 400),
        ("from=2025-04-01&to=2025-01-01", 200),
        ("from=1969-01-01&to=5999-12-31", 200),
        ("from=2030-01-01", 200),
        ("model=%00&workspace=&measure=EUR&limit=-1", 200),
    ],
)
def test_unusual_query_parameters_return_the_expected_status(
    owner_client, record_usage, query, status
):
    assert owner_client.get(f"/usage/?{query}").status_code == status
    record_usage(PEAK_TIME)
    assert owner_client.get(f"/usage/?{query}").status_code == status


def test_a_long_period_is_divided_into_months():
    parts = list(Period(date(2024, 1, 15), date(2024, 5, 2)).iterate_buckets())
    assert parts[1] == ("2024-02", (date(2024, 2, 1), date(2024, 2, 29)))
    assert (parts[0][1].day_count, parts[-1][1].day_count) == (17, 2)


@pytest.mark.parametrize(
    "invalid_fields", [{"output": -1}, {"output": "nan"}, {"currency": "EUR"}, {"model": " "}]
)
def test_invalid_price_is_rejected(owner_client, invalid_fields):
    assert owner_client.post("/settings/prices/", PRICE | invalid_fields).status_code == 400
    assert not Price.objects.exists()


def test_only_administrators_set_prices(owner_client):
    owner_client.force_login(User.objects.create(username="bob"))
    assert owner_client.post("/settings/prices/", PRICE).status_code == 403
