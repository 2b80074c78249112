"""The session's header and menu, the Outline tab, commands in Ctrl+K, and touch targets."""

import re

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.logs import build_step

USAGE = {"inputTokens": 250_000, "cacheReadTokens": 750_000, "outputTokens": 10}
FIND_SMALL_TARGETS = """() => [...document.querySelectorAll("a, button, select, summary, input")]
  .filter((element) => element.checkVisibility() && !element.closest(".prose, .bubble, p"))
  .filter((element) => !element.matches("[data-bar]")) // a chart has up to 40 bars
  .map((element) => element.closest("label") ?? element)
  .filter((element) => {
    const { width, height } = element.getBoundingClientRect();
    const hitArea = getComputedStyle(element, "::after");
    const isEnlarged = Math.min(parseFloat(hitArea.width), parseFloat(hitArea.height)) >= 43.5;
    return Math.min(width, height) < 43.5 && !isEnlarged;
  })
  .map((element) => element.outerHTML.slice(0, 120))"""


def test_header_shows_totals_and_its_menu_works_from_the_keyboard(open_page, create_log):
    log = create_log().add_turn("Plan the release", "A1", usage=USAGE)
    page = open_page(log.url)
    expect(page.locator("#session-cost")).to_contain_text("75.0% cached")
    log.add_turn("U2", "A2", usage={"inputTokens": 500_000, "outputTokens": 1})
    expect(page.locator("#session-cost")).to_contain_text("50.0% cached")

    page.get_by_role("button", name="Session menu").press("Enter")
    expect(page.get_by_role("menuitem", name="Rename")).to_be_focused()
    assert find_serious_violations(page) == []
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("menuitem", name="Regenerate title")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#recent-sessions h2")).to_have_text("Pinned")
    expect(page.locator("#session-menu")).to_contain_text("Unpin from the list")
    expect(page.locator("#pane")).to_be_hidden()

    page.get_by_role("button", name="Session menu").click()
    page.get_by_role("menuitem", name="Rename").click()
    expect(page.get_by_label("Title")).to_be_focused()
    page.get_by_role("button", name="Session menu").click()
    page.keyboard.press("Escape")
    expect(page.locator("#session-menu")).to_be_hidden()
    expect(page.locator("#pane")).to_be_visible()


def test_switcher_runs_commands_and_outline_holds_turns_and_find(open_page, create_log, server):
    log = create_log().add_turn("Apples", "A1").add_turn("Pears", "A2")
    server.run_command("index")
    page = open_page(log.url)
    actions.wait_for_scripts(page.locator("#meter"))
    page.keyboard.press("Control+K")
    page.keyboard.type("> no such command")
    page.keyboard.press("Enter")
    expect(page.locator("#switcher")).to_contain_text("No command matches")
    page.locator("#switcher input").fill("》line")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#pane [aria-current]")).to_have_text("Outline")
    expect(page.locator("#pane").get_by_role("button", name="Sources")).to_have_count(0)
    expect(page.locator("[data-contents] a")).to_have_count(2)

    page.get_by_label("Find in this session").fill("pears")
    expect(page.locator("#pane [data-hit]").first).to_contain_text("Pears")
    expect(page.locator("[data-contents]")).to_be_hidden()
    page.get_by_label("Find in this session").fill("")
    expect(page.locator("[data-contents]")).to_be_visible()

    page.keyboard.press("Control+K")
    page.keyboard.type("new session")
    expect(page.get_by_role("option")).to_have_text(
        [re.compile("^New sessionn?$"), "New session from…"]
    )
    page.locator("#switcher input").fill("usa")
    page.keyboard.press("Enter")
    page.wait_for_url("**/usage/")


def test_touch_targets_are_44_pixels_on_a_phone(open_page, create_log):
    calls = [("read", {"file_path": "cart.py"}, "RATE = 21")]
    log = create_log().add_turn("U1", build_step(calls=calls), "A1", usage=USAGE)
    options = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    page = open_page(log.url, **options)
    for pane_name in ("", "context", "contents", "about"):
        page.goto(f"{log.url}?pane={pane_name}")
        page.locator(".pane-body" if pane_name else "#meter").wait_for()
        assert page.evaluate(FIND_SMALL_TARGETS) == [], pane_name
        assert page.evaluate("document.documentElement.scrollWidth") == 390
