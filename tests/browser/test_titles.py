"""Titles that the model writes, and a tab whose session is deleted."""

from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime


def test_a_title_is_generated_regenerated_and_switched_off(
    open_page, server, create_log, mock_model, home
):
    server.env["DESK_MODEL_TITLES"] = "1"
    log, untitled_log = (create_log().add_turn(text, "A1") for text in ("修复购物车", "Other task"))
    mock_model.enqueue_replies(
        {"purpose": "title", "text": "《购物车税率》"},
        {"purpose": "title", "status": 400, "error": "no quota"},
        {"purpose": "title", "text": "Cart tax rate"},
    )
    page = open_page(log.url)
    heading = page.locator("#heading h1")
    actions.run_turn(page, mock_model, "税率不对")
    expect(heading).to_have_text("购物车税率")
    expect(page.locator(f'[data-session="{log.id}"]')).to_contain_text("购物车税率")

    actions.click_menu_item(page, "Regenerate title")
    expect(page.locator("#toasts")).to_contain_text("no quota")
    expect(heading).to_have_text("购物车税率")
    actions.click_menu_item(page, "Regenerate title")
    expect(heading).to_have_text("Cart tax rate")
    assert dsh_runtime.capture_context_texts(home, log.id)[:3] == ["修复购物车", "A1", "税率不对"]

    page.goto("/settings/")
    actions.wait_for_scripts(page.get_by_label("Let a session's model write its title")).uncheck()
    page.locator("#save-title-settings").click()
    expect(page.get_by_role("status").filter(has_text="Saved.")).to_be_visible()
    page.goto(untitled_log.url)
    actions.run_turn(page, mock_model, "Go on")
    assert len(mock_model.get_requests("title")) == 3


def test_a_second_tab_leaves_a_deleted_session(open_page, server, create_log):
    logs = [create_log().add_turn(f"Prompt {number}", "A1") for number in (1, 2)]
    first_tab, second_tab = (open_page(log.url) for log in logs)
    page = open_page(logs[0].url)
    actions.click_menu_item(page, "Delete session")
    page.locator("main form button", has_text="Delete").click()
    expect(first_tab.get_by_role("alert")).to_contain_text("There is no session")
    expect(second_tab.locator("#heading h1")).to_have_text("Prompt 2")

    server.run_command("delete", logs[1].id)
    expect(second_tab.get_by_role("alert")).to_contain_text("There is no session")
