from playwright.sync_api import expect

from tests.browser import actions
from tests.support.agent import build_call, build_reply, list_results


def test_requests_and_previews_are_answered_by_keyboard_without_losing_focus(
    open_page, create_log, mock_model, workspace
):
    page = open_page(create_log().add_turn("U1", "A1").url)
    composer = actions.get_composer(page)

    def focus_pending_button(name):
        button = page.get_by_role("button", name=name, exact=True)
        expect(button).to_be_visible()
        page.keyboard.press("Alt+Enter")
        expect(button).to_be_focused()

    mock_model.enqueue_replies(
        build_reply(build_call("write", file_path="hello.txt", content="hello")),
        "Written",
        build_reply(build_call("exit_plan_mode", plan="# Add a greeting")),
        "Revised",
    )
    actions.submit_prompt(page, "Write it")
    expect(composer).to_have_value("")
    page.keyboard.type("draft")
    focus_pending_button("Allow once")
    assert not (workspace / "hello.txt").exists()
    page.keyboard.press("Enter")
    actions.wait_for_reply(page, "Written")
    assert (workspace / "hello.txt").exists()
    expect(composer).to_be_focused()
    expect(composer).to_have_value("draft")

    page.keyboard.press("Control+A")
    actions.submit_prompt(page, "/plan Extend it")
    focus_pending_button("Approve plan")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("Shorter")
    expect(page.get_by_role("button", name="Send comments")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    actions.wait_for_reply(page, "Revised")
    assert list_results(mock_model.get_requests("chat")[-1]["body"])[-1].endswith("Shorter")
    expect(composer).to_be_focused()
    expect(page.locator(".step-row", has_text="Add a greeting")).to_contain_text("not approved")

    actions.stage_rewrite(page, "U1", "U2")
    focus_pending_button("Apply here")
    page.keyboard.press("Escape")
    focus_pending_button("Apply")
    page.keyboard.press("Enter")
    expect(composer).to_be_focused()

    page.goto("/settings/")
    expect(page.locator("main > .scroller")).to_be_focused()
