"""The Trim tool, from a budget to the model's next request."""

import re

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.real_shares import add_real_share_turns


def test_trim_applies_the_ticked_lines(open_page, create_log, mock_model):
    log = create_log()
    prompts, answers = add_real_share_turns(log, 40_000, turn_count=4)
    page = open_page(f"{log.url}?pane=context&tool=trim")
    budget_field, total = page.get_by_label("Token budget"), page.locator("[data-trim-result]")
    expect(budget_field).to_have_value("19000")
    budget_field.fill("lots")
    budget_field.press("Enter")
    expect(page.locator("desk-trim [role=alert]")).to_contain_text("“lots” is not a number")
    expect(budget_field).to_have_value("lots")
    budget_field.fill("9k")
    budget_field.press("Enter")
    expect(page).to_have_url(re.compile("max_tokens=9k"))
    expect(budget_field).to_be_focused()
    page.reload()
    expect(budget_field).to_have_value("9k")

    proposed_total, over_budget = total.inner_text(), page.get_by_text("Over budget")
    group_checkbox = page.get_by_role("checkbox", name="Finished steps")
    group_checkbox.uncheck()
    expect(over_budget).to_be_visible()
    group_checkbox.check()
    expect(over_budget).to_be_hidden()
    expect(total).to_have_text(proposed_total)
    page.locator("[data-trim-reason=steps] details").evaluate("details => details.open = true")
    page.get_by_role("checkbox", name=re.compile(r"steps Turn 1\b")).uncheck()
    expect(group_checkbox).to_have_js_property("indeterminate", True)
    selected_total = total.inner_text()

    actions.click_button(page, "Preview trim")
    expect(page.locator("[data-preview]")).to_contain_text("Digest")
    actions.apply_changes(page)
    expect(page.locator("#meter")).to_contain_text(selected_total)
    expect(page.locator("#rows [data-context-state=trimmed]").first).to_be_attached()
    texts = actions.run_turn(page, mock_model, "Continue")
    assert {*prompts, *answers} <= set(texts)
    assert not any("removed to save" in text for text in texts[: texts.index(answers[0])])
    assert "of your steps removed" in texts[texts.index(prompts[1]) + 1]
