import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.logs import build_step


@pytest.fixture
def log(create_log):
    return create_log().add_turn("First", "A1")


@pytest.mark.parametrize("pane", ["edit", "context", "contents", "sources"])
def test_open_pane_updates_on_append_without_moving_focus(open_page, log, pane):
    page = open_page(f"{log.url}?pane={pane}")
    expect(page.locator("#pane [aria-current]")).to_be_focused()
    actions.get_composer(page).fill("Half a thou")
    passage = {"n": 1, "document": "tax.md", "heading": "Rates", "excerpt": "The rate is 21%."}
    search_call = (
        "cited_search",
        {"query": "Later"},
        "1 passage",
        {"cited": {"passages": [passage]}},
    )
    log.add_turn("Later", build_step(calls=[search_call]), "A2")
    expect(page.locator("#pane")).to_contain_text("Later")
    expect(actions.get_composer(page)).to_be_focused()


def test_new_turn_is_editable_from_the_pane(open_page, log):
    page = open_page(f"{log.url}?pane=edit&filter=user")
    expect(page.locator("[data-entry]")).to_have_count(1)
    log.add_turn("Later", "A2")
    entry = page.locator("[data-entry]", has_text="Later")
    entry.locator("summary").click()
    entry.get_by_role("link", name="Edit").click()
    expect(page.locator("[data-editor] textarea")).to_have_value("Later")


@pytest.mark.parametrize("field", ["editor", "filter"])
def test_pane_preserves_input_when_log_is_appended(open_page, log, field):
    page = open_page(f"{log.url}?pane=edit")
    text_field = page.get_by_label("Search messages")
    if field == "editor":
        actions.open_editor(page, "First")
        text_field = page.locator("[data-editor] textarea")
    text_field.fill("Not finished")
    actions.get_composer(page).focus()
    for reply in ("A2", "A3"):
        log.add_turn("Later", reply)
        actions.wait_for_reply(page, reply)
    expect(text_field).to_have_value("Not finished")
