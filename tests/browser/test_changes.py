import re

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_bash, build_reply


def test_review_and_quote_a_shell_change(open_page, create_log, mock_model, workspace):
    page = open_page(create_log().add_turn("Hello", "Hi").url + "?pane=changes")
    pane = page.locator("#pane")
    expect(pane).to_contain_text("No files changed.")
    command = "sed -i s/21/19/ src/cart.py; seq 400 > 说明.md"
    mock_model.enqueue_replies(build_reply(build_bash(command)), "Done")
    actions.submit_prompt(page, "Lower the rate")
    expect(page.get_by_role("button", name="Allow once")).to_be_visible(timeout=90_000)
    (workspace / "mine.txt").write_text("Edited while the agent waits\n")
    actions.click_button(page, "Allow once")
    actions.wait_for_reply(page, "Done")
    expect(pane).to_contain_text("2 files changed, +401 −1")
    expect(page.locator("#session-changes")).to_have_text("+401 −1")

    page.get_by_role("link", name="2 files changed, +401 −1").click()
    expect(page).to_have_url(re.compile(r"pane=changes&turn=2$"))
    page.reload()
    expect(pane.locator(".line.removed")).to_have_text("RATE = 21")
    assert find_serious_violations(page) == []
    pane.get_by_text("说明.md").click()
    expect(pane.locator(".line.added")).to_have_count(401)
    actions.quote_text(page, "RATE", "19", root_selector="#pane")
    expect(actions.get_chips(page)).to_have_count(1)
    mock_model.enqueue_replies("Because")
    actions.submit_prompt(page, "Why?")
    actions.wait_for_reply(page, "Because")
    prompt = str(mock_model.get_requests("chat")[-1]["body"]["messages"][-1])
    assert all(text in prompt for text in ("src/cart.py", "-RATE = 21", "+RATE = 19"))
