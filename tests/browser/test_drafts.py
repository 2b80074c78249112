import pytest
from playwright.sync_api import expect

from tests.browser import actions

PASTE = "src/a.py:1-2\nfirst = 1000000\nsecond = 2000000"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "Some words")


def type_and_wait_for_autosave(page, text):
    with page.expect_response(
        lambda response: response.url.endswith("/draft/") and text in response.request.post_data
    ):
        actions.get_composer(page).press_sequentially(text)


def test_draft_with_chips_persists_across_restart_and_browsers(open_page, log, server):
    page = open_page(log.url)
    actions.quote_text(page, "Some")
    actions.paste_text(page, PASTE)
    expect(actions.get_chips(page)).to_have_count(2)
    type_and_wait_for_autosave(page, "why")
    server.stop_process(kill=True)
    server.start_process()

    other_browser = open_page(log.url, color_scheme="dark")
    expect(actions.get_composer(other_browser)).to_have_value("⟦a.py:1-2⟧why")
    expect(actions.get_chips(other_browser)).to_have_count(2)


def test_draft_is_preserved_when_server_is_down_or_user_is_signed_out(
    open_page, log, server, mock_model
):
    page = open_page(log.url)
    actions.quote_text(page, "Some")
    expect(actions.get_chips(page)).to_have_count(1)
    server.stop_process()
    actions.submit_prompt(page, "typed while down")
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    page.context.clear_cookies()
    server.start_process()
    page.keyboard.press("Enter")
    expect(page.locator("#toasts > *", has_not_text="cannot be reached").first).to_be_visible()

    page.goto(f"{log.url}?token=test-token")
    expect(actions.get_composer(page)).to_have_value("typed while down")
    assert actions.run_turn(page, mock_model)[-1].endswith(
        "<quote>Some</quote>\n</citation>\n\ntyped while down"
    )


def test_text_typed_before_scripts_load_is_saved(open_page, log):
    page = open_page("/healthz")
    with page.expect_response("**/draft/"), actions.delay_scripts(page, log.url):
        actions.get_composer(page).fill("early")

    expect(actions.get_composer(open_page(log.url, color_scheme="dark"))).to_have_value("early")


def test_concurrent_tab_edits_report_conflict(open_page, log):
    first_page, second_page = open_page(log.url), open_page(log.url)
    type_and_wait_for_autosave(first_page, "one")
    actions.get_composer(second_page).press_sequentially("two")
    expect(second_page.get_by_role("alert")).to_contain_text("changed in another tab")
    actions.click_button(second_page, "Keep both")
    expect(actions.get_composer(second_page)).to_have_value("one\n\ntwo")

    actions.get_composer(first_page).press_sequentially("three")
    actions.click_button(first_page, "Take the other")
    expect(actions.get_composer(first_page)).to_have_value("one\n\ntwo")


def test_enter_during_ime_composition_does_not_send(open_page, log, mock_model):
    page = open_page(log.url)
    actions.get_composer(page).focus()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
    enter_event = {
        "type": "rawKeyDown",
        "key": "Enter",
        "code": "Enter",
        "windowsVirtualKeyCode": 229,
    }
    devtools.send("Input.dispatchKeyEvent", enter_event)
    devtools.send("Input.insertText", {"text": "你"})
    devtools.send(
        "Input.dispatchKeyEvent", enter_event
    )  # Safari's order: after the composition's end
    page.keyboard.press("Shift+Enter")

    assert actions.run_turn(page, mock_model, "好")[-1] == "你\n好"
    assert len(mock_model.get_requests()) == 1
