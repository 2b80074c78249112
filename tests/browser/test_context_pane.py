"""The Context pane's selection, chart and preview, and the bar of unapplied changes."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.context_samples import add_sample_turns
from tests.support.server import wait_until


@pytest.fixture
def log(create_log):
    return add_sample_turns(create_log())


def stage_group(page, name, action):
    page.get_by_label(f"Select: {name}", exact=True).check()
    expect(page.locator("[data-selection-toolbar]")).to_be_in_viewport()
    actions.click_button(page, action, "[data-selection-toolbar]")
    expect(page.locator("[data-preview]")).to_be_visible()


def test_rows_are_selected_together_and_link_to_the_transcript(open_page, log):
    page = open_page(f"{log.url}?pane=edit")
    expect(page).to_have_url(re.compile("pane=context"))
    toolbar, group = (
        page.locator("[data-selection-toolbar]"),
        page.locator('[data-group$="util.py"]'),
    )
    group_checkbox, row_checkboxes = group.locator("[name=groups]"), group.locator("[name=rows]")
    group_checkbox.check()
    expect(toolbar).to_contain_text("2 selected")
    group.locator("summary").first.click()
    expect(group.locator("[name=rows]:checked")).to_have_count(2)
    row_checkboxes.last.uncheck()
    expect(group_checkbox).to_be_checked(indeterminate=True)
    expect(toolbar).to_contain_text("1 selected")
    actions.click_button(page, "Clear")
    expect(toolbar).to_be_hidden()

    group.locator(".context-row summary").first.click()
    expect(group.locator("pre")).to_contain_text("60: util_value_60")
    group.locator("a.line-item").first.click()
    expect(page.locator("#rows .jump-target")).to_contain_text("util.py")

    page.get_by_label("Show", exact=True).select_option("assistant")
    rows = page.locator("#context-list [name=rows]")
    expect(rows).to_have_count(3)
    page.reload()
    expect(rows).to_have_count(3)
    rows.first.check()
    rows.last.click(modifiers=["Shift"])
    expect(toolbar).to_contain_text("3 selected")
    log.add_turn("Later", "Answer 4")
    actions.wait_for_reply(page, "Answer 4")
    actions.click_button(page, "Delete", "[data-selection-toolbar]")
    expect(page.locator("[data-change]")).to_have_count(3)
    expect(page.get_by_label("Show", exact=True)).to_have_value("assistant")


def test_long_session_has_chart_windows_and_keeps_apply_in_view(open_page, create_log):
    log = create_log()
    for turn in range(1, 101):
        log.add_turn(f"U{turn}", f"A{turn}")
    page = open_page(f"{log.url}?pane=context", viewport={"width": 390, "height": 700})
    bars = page.locator("[data-bar]")
    bars.last.press("ArrowLeft")
    expect(page.locator(".chart-key")).to_contain_text("Request 99 · turn 99")
    actions.click_button(page, "Earlier requests")
    expect(page).to_have_url(re.compile("until=60"))
    page.locator(".chart-overview").click(position={"x": 2, "y": 5})
    expect(bars.first).to_have_attribute("href", f"{log.url}requests/1/")

    stage_group(page, "Reply", "Delete")
    apply_button, saving = (
        page.get_by_role("button", name="Apply here"),
        page.locator("[data-saving]"),
    )
    expect(page.locator(".inline-diff").first).to_be_hidden()
    expect(apply_button).to_be_in_viewport()
    actions.click_button(page, "Show more", "[data-preview]")
    changes = page.locator("[data-change]")
    expect(changes).to_have_count(100)
    changes.nth(59).get_by_role("checkbox").click()
    expect(changes).to_have_count(99)
    expect(changes.nth(59)).to_contain_text("A61")
    expect(changes.nth(59).get_by_role("checkbox")).to_be_focused()
    expect(changes.nth(59)).to_be_in_viewport()
    page.locator(".tool-definitions").scroll_into_view_if_needed()
    for element in (apply_button, saving):
        expect(element).to_be_in_viewport(ratio=1)


def test_bar_follows_other_tabs_and_send_asks_first(open_page, log, mock_model):
    page, other_page = open_page(log.url), open_page(f"{log.url}?pane=context")
    bar, composer = page.locator("[data-staged]"), actions.get_composer(page)
    dialog = page.get_by_role("dialog", name="Apply your changes before sending?")
    expect(bar).to_have_count(0)
    stage_group(other_page, "pytest", "Delete")
    expect(bar).to_contain_text(re.compile(r"2 changes not applied\s+−\d"))

    actions.submit_prompt(page, "My question")
    page.keyboard.press("Enter")
    expect(dialog).to_be_visible()
    page.keyboard.press("Escape")
    expect(composer).to_be_focused()
    expect(composer).to_have_value("My question")
    assert mock_model.get_requests() == []

    def send_draft(choice, text):
        mock_model.enqueue_replies(reply := f"Reply {len(mock_model.get_requests())}")
        actions.submit_prompt(page, text)
        dialog.get_by_role("button", name=choice).click()
        actions.wait_for_reply(page, reply)
        body = mock_model.get_requests("chat")[-1]["body"]
        return "\n".join(dsh_runtime.extract_request_texts(body))

    assert "FAILED test_total" in send_draft("Send without them", "")
    expect(bar).to_contain_text("2 changes")

    def is_bar_current():
        """Until the bar has the turn's revision, Apply fails for that reason instead."""
        url = page.locator("desk-staged").get_attribute("data-url")
        digest = page.locator("desk-staged [data-staged-key]").get_attribute("data-digest")
        return f'data-digest="{digest}"' in page.request.get(f"{url}?fragment=staged").text()

    wait_until(is_bar_current)

    # The other tab adds a change while the question is open, so nothing is applied or sent.
    actions.submit_prompt(page, "Second question")
    expect(dialog).to_be_visible()
    stage_group(other_page, "util.py", "Trim")
    dialog.get_by_role("button", name="Apply and send").click()
    expect(page.locator("#pane [role=alert]")).to_contain_text("Review again")
    expect(composer).to_have_value("Second question")
    expect(bar).to_contain_text("4 changes")

    request_text = send_draft("Apply and send", "")
    assert "test_total" not in request_text and "removed to save context" in request_text
    assert request_text.count("Second question") == 1
    for tab in (page, other_page):
        expect(tab.locator("[data-staged], [data-preview]")).to_have_count(0)
    expect(other_page.locator('[data-bar][data-marks~="edit"]')).to_have_count(1)

    stage_group(other_page, "core.py", "Trim")
    bar.get_by_role("button", name="Review").click()
    expect(page.locator("[data-preview]")).to_be_visible()
    bar.get_by_role("button", name="Apply").click()
    expect(page.locator("#pane")).to_contain_text("Applied.")
    expect(other_page.locator("[data-staged]")).to_have_count(0)

    # A rewind would return its prompt to the composer, but the draft is sent as it was typed.
    page.goto(f"{log.url}?pane=rewind&turn=5")
    actions.click_button(page, "Preview", "[data-rewind]")
    expect(bar).to_be_visible()
    request_text = send_draft("Apply and send", "Third question")
    assert "Third question" in request_text and "Second question" not in request_text
    expect(composer).to_have_value("")
