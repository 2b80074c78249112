"""The editor preserves unsaved text, and each residual match has its own checkbox."""

import pytest
from playwright.sync_api import expect

from tests.browser import actions


@pytest.fixture
def log(create_log):
    return (
        create_log()
        .add_turn("Use port 8080", "On 8080, not 18080. Again: 8080")
        .add_turn("U2", "A2")
    )


def get_editor(page):
    return page.locator("[data-editor] textarea")


def switch_mode(page, mode):
    actions.click_button(page, mode, ".row-editor")
    expect(page.locator(".row-editor [aria-pressed=true]")).to_have_text(mode)


def test_unsaved_text_persists_until_submitted_or_discarded(open_page, log):
    """Covers a mode switch, a reload, another item, a closed editor, a delete, and a new tab."""
    page, text = open_page(log.url), "\nMy 改写\nof A2"
    actions.open_editor(page, "A2")
    get_editor(page).fill(text)
    for mode in ("Display only", "New fork", "Model context"):
        switch_mode(page, mode)
        expect(get_editor(page)).to_have_value(text)
    page.reload()
    expect(get_editor(page)).to_have_value(text)

    actions.open_editor(page, "U2")
    expect(get_editor(page)).to_have_value("U2")
    get_editor(page).fill("Unwanted")
    actions.click_button(page, "Discard my text")
    expect(get_editor(page)).to_have_value("U2")
    actions.click_button(page, "Close the editor")
    actions.open_editor(page, "A2")
    actions.click_button(page, "Delete", "[data-editor]")
    actions.click_button(page, "Discard", "[data-preview]")
    expect(page.locator("[data-preview]")).to_have_count(0)
    page.close()

    page = open_page(log.url)
    actions.open_editor(page, "A2")
    expect(get_editor(page)).to_have_value(text)
    switch_mode(page, "New fork")
    actions.click_button(page, "Preview rewrite")
    expect(page.locator("[data-preview] .primary")).to_have_text("Apply in a fork")
    expect(page.locator("[data-preview]")).to_contain_text("My 改写")
    assert page.evaluate("JSON.stringify([localStorage, sessionStorage])").count("改写") == 0


def test_fork_before_turn_saves_edited_prompt_as_draft(open_page, log, mock_model):
    """The text is saved as the fork's draft, and no request is sent."""
    page = open_page(log.url)
    actions.open_editor(page, "U2")
    switch_mode(page, "New fork")
    get_editor(page).fill("Another way")
    actions.click_button(page, "Fork from before turn 2")
    expect(page.get_by_text("Fork of")).to_be_visible()
    expect(actions.get_composer(page)).to_have_value("Another way")
    assert mock_model.get_requests() == []


def test_unchecked_residual_match_is_not_staged(open_page, log, mock_model):
    """One message has two matches, of which only one is selected."""
    page = open_page(log.url)
    actions.stage_rewrite(page, "Use port 8080", "Use port 9090")
    checkboxes = page.locator("[data-leftovers]").get_by_role("checkbox")
    expect(checkboxes).to_have_count(2)
    checkboxes.last.uncheck()
    actions.click_button(page, "Stage these too")
    expect(checkboxes).to_have_count(1)
    actions.apply_changes(page)
    assert actions.run_turn(page, mock_model, "U3")[:2] == [
        "Use port 9090",
        "On 9090, not 18080. Again: 8080",
    ]
