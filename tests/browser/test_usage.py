import pytest
from playwright.sync_api import expect

from tests.browser.actions import click_button
from tests.support.accessibility import find_serious_violations
from tests.support.usage_samples import MILLION_TOKEN_USAGE, PEAK_TIME

DAY_MS = 86_400_000


@pytest.fixture
def usage_logs(create_log, server):
    for day_index, title in enumerate(("Monday's work", "Tuesday's work")):
        log = create_log()
        log.time = int(PEAK_TIME.timestamp() * 1000) + day_index * DAY_MS
        log.add_turn(title, "Done", usage=MILLION_TOKEN_USAGE)
    server.run_command("index")


def test_bar_links_to_the_sessions_of_its_day(open_page, usage_logs):
    page = open_page(timezone_id="Asia/Shanghai")
    page.get_by_role("link", name="Usage").click()
    page.locator(".column-chart a").first.click()
    expect(page.locator("#sessions tbody tr")).to_have_count(1)
    page.locator("#sessions").get_by_role("link", name="Monday's work").click()
    expect(page.locator('[data-kind="user"]')).to_contain_text("Monday's work")


def test_a_price_in_yuan_changes_the_cost(open_page, usage_logs):
    page, price_selector = open_page("/settings/"), '[data-price="deepseek-flash"]'
    page.locator(f"{price_selector} summary").click()
    assert find_serious_violations(page) == []
    page.locator(price_selector).get_by_label("Currency").select_option("CNY")
    page.locator(price_selector).get_by_label("Output").fill("8")
    click_button(page, "Save", root_selector=price_selector)
    expect(page.locator("#prices")).to_contain_text("Saved.")
    expect(open_page("/usage/").locator("[data-totals]")).to_contain_text("¥16.64")

    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Use the built-in price")
    expect(page.locator(f"{price_selector} summary")).to_contain_text("built in")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 390)])
def test_page_is_accessible_and_has_no_horizontal_overflow(open_page, usage_logs, scheme, width):
    page = open_page("/usage/", color_scheme=scheme, viewport={"width": width, "height": 800})
    page.get_by_text("As a table").click()
    assert find_serious_violations(page) == []
    assert page.locator(".scroller").evaluate("box => box.scrollWidth <= box.clientWidth")
