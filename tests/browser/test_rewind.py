from playwright.sync_api import expect

from tests.browser.actions import get_composer, wait_for_scripts
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_bash, build_reply


def test_rewind_with_conflict_then_undo_and_retry(
    server, open_page, create_log, mock_model, workspace
):
    log, cart = (
        create_log().add_turn("Explain the cart", "It sums prices."),
        workspace / "src/cart.py",
    )
    original_text = cart.read_text()
    command = "sed -i s/21/25/ src/cart.py; echo '# 说明' > 说明.md"
    mock_model.enqueue_replies(build_reply(build_bash(command)), "The rate is now 25.")
    server.run_command("send", log.id, "Raise the rate", "--allow", "bash")
    cart.write_text(changed_text := f"{cart.read_text()}# my own note\n")
    page = open_page(log.url)
    pane, composer = page.locator("#pane"), wait_for_scripts(get_composer(page))
    composer.fill("Unsent text")
    prompt = page.locator("[data-row]", has_text="Raise the rate").first

    prompt.hover()
    prompt.get_by_role("button", name="Rewind").click()
    expect(pane.get_by_role("radio", name="Conversation and files")).to_be_focused()
    page.reload()
    pane.get_by_role("button", name="Preview").click()
    conflict = pane.locator("[data-conflict]")
    conflict.locator("summary").click()
    expect(conflict.locator(".listing.diff")).to_have_count(2)
    assert find_serious_violations(page) == []
    conflict.get_by_role("radio", name="Revert, and keep").check()
    expect(conflict.locator("summary")).to_contain_text("Restore")
    pane.get_by_role("button", name="Apply here").click()
    expect(composer).to_have_value("Unsent text\n\nRaise the rate")
    assert cart.read_text() == f"{original_text}# my own note\n"
    assert not (workspace / "说明.md").exists()

    cart.write_text("rewritten\n")
    pane.get_by_role("status").get_by_role("button", name="Undo").click()
    pane.get_by_role("radio", name="Overwrite").check()
    pane.get_by_role("button", name="Continue").click()
    expect(pane.get_by_role("button", name="Redo")).to_be_attached()
    assert cart.read_text() == changed_text

    mock_model.enqueue_replies("Second attempt")
    prompt.hover()
    prompt.get_by_role("button", name="Retry").click()
    pane.get_by_role("radio", name="Overwrite").check()
    pane.get_by_role("button", name="Restore files").click()
    expect(page.locator("#transcript")).to_contain_text("Second attempt")
    assert cart.read_text() == original_text
