"""Expanding the session list and the sidebar, and updating a session without leaving its page."""

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.session_trees import create_subagent


def test_children_expand_by_mouse_and_keyboard(open_page, create_log):
    """I1: expansion survives a refresh, a reload and navigation, and the open session is in view."""
    parent = create_log().add_turn("Stock audit", "A1")
    subagents = [create_subagent(create_log, parent, label=f"Shelf {n}") for n in range(40)]
    page = open_page()
    rows, toggle = page.locator("[data-session]"), page.get_by_role("button", name="40 subagents")
    pending_routes = []
    page.route(page.url, lambda route: pending_routes.append(route))
    with page.expect_request(page.url):
        parent.write_title("Stock audit")
    toggle.click()  # while a refresh is in flight
    pending_routes[0].continue_()
    page.unroute_all(behavior="ignoreErrors")
    expect(rows).to_have_count(41)
    create_log().add_turn("Brand new", "A1")
    expect(rows).to_have_count(42)
    expect(toggle).to_be_focused()
    page.goto(f"{page.url}&limit=1")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Show more").click()
    expect(rows).to_have_count(42)
    assert find_serious_violations(page) == []
    toggle.press("Enter")
    expect(rows).to_have_count(2)

    page.goto(subagents[0].url)
    expect(rows).to_have_text(
        ["Brand new now", "Stock audit now", "Shelf 0 now"], use_inner_text=True
    )
    rows.nth(1).press("ArrowRight")
    expect(rows).to_have_count(42)
    page.goto(subagents[-1].url)
    expect(rows).to_have_count(42)
    expect(page.locator("[data-session][aria-current]")).to_be_in_viewport()
    toggle.press("ArrowLeft")
    expect(rows).to_have_count(3)

    page.goto(f"{parent.url}?pane=about")
    page.locator("[data-family] summary", has_text="40 subagents").click()
    expect(page.locator("[data-family] a")).to_have_count(40)


def test_rename_pin_and_archive_keep_scroll_position(open_page, create_log):
    """I5: at turn 12 of 40, while the heading, the tab's title and the sidebar are updated."""
    log = create_log()
    for turn in range(1, 41):
        log.add_turn(f"Prompt {turn}.", "Line\n\n" * 8)
    page = open_page(f"{log.url}?turn=12&pane=about")
    prompt = page.locator("#rows").get_by_text("Prompt 12.")
    page.get_by_label("Title").fill("排期")
    page.keyboard.press("Enter")
    expect(page.locator("#heading h1")).to_have_text("排期")
    expect(page).to_have_title("排期 · DSH Desk")
    expect(prompt).to_be_in_viewport()
    for label, inverse_label, group in [
        ("Pin to the list", "Unpin from the list", "Pinned"),
        ("Archive", "Unarchive", "Archived"),
    ]:
        actions.click_menu_item(page, label)
        expect(page.locator("#session-menu")).to_contain_text(inverse_label)
        expect(page.get_by_role("button", name="Session menu")).to_be_focused()
        expect(page.locator("#recent-sessions h2")).to_have_text(group)
        expect(prompt).to_be_in_viewport()
