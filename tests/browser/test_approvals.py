"""An approval covers exactly what its request showed."""

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.agent import build_bash, build_call, build_read, build_reply


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def test_double_click_approves_one_request(open_page, log, mock_model, workspace):
    """The second request appears under the pointer between the two clicks."""
    writes = [build_call("write", file_path=f"{name}.txt", content=f"new {name}") for name in "ab"]
    mock_model.enqueue_replies(build_reply(*writes), "Done")
    page = open_page(log.url)
    actions.submit_prompt(page, "Write")
    request = page.locator("[data-approval]")
    allow_button = request.get_by_role("button", name="Allow once")
    expect(request).to_contain_text("new a")
    # For a second click that the browser counts as a new one, as after the pointer has moved.
    page.evaluate("""() => new MutationObserver(() => {
        const request = document.querySelector("[data-approval]");
        if (request?.textContent.includes("new b")) request.querySelector("[value=once]").click();
    }).observe(document.querySelector("#approval-requests"), { childList: true })""")
    allow_button.click()
    expect(request).to_contain_text("new b")
    allow_button.hover()
    expect(allow_button).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    actions.click_button(page, "Deny")
    actions.wait_for_reply(page, "Done")
    assert [path.name for path in workspace.glob("*.txt")] == ["a.txt"]


def test_overwrite_shows_the_diff_against_the_file(open_page, log, mock_model, workspace, tmp_path):
    """Covers CRLF with a BOM, a file that is not UTF-8, and the target of a symbolic link."""
    (workspace / "a.txt").write_bytes("\ufeff保留\r\nold\r\n".encode())
    (workspace / "b.txt").write_bytes("旧内容".encode("gbk"))
    (tmp_path / "rules.md").write_text("Rules")
    (workspace / "src/AGENTS.md").symlink_to(tmp_path / "rules.md")
    writes = [build_call("write", file_path=f"{name}.txt", content="保留\nnew\n") for name in "ab"]
    mock_model.enqueue_replies(build_reply(*writes), build_reply(build_read("src/cart.py")), "Done")
    page = open_page(log.url)
    actions.submit_prompt(page, "Write")
    request = page.locator("[data-approval]")
    expect(request.locator(".removed")).to_have_text(["old"])
    expect(request.locator(".added")).to_have_text(["new"])
    actions.click_button(page, "Deny")
    expect(request).to_contain_text("existing file of 6")
    actions.click_button(page, "Deny")
    expect(request).to_contain_text(f"It links to {tmp_path / 'rules.md'}")
    actions.click_button(page, "Allow this file")
    actions.wait_for_reply(page, "Done")
    assert "Rules" in str(mock_model.get_requests("chat")[-1]["body"]["messages"])


def test_rules_are_added_from_requests_and_removed_in_the_settings(
    open_page, log, mock_model, workspace
):
    writes = [build_call("write", file_path=name, content="new") for name in ("a.txt", "b.txt")]
    commands = [build_bash(command) for command in ("touch c.txt", "touch d.txt")]
    uncovered_calls = [
        build_bash("touch e.txt; echo >f.txt"),
        build_call("write", file_path="AGENTS.md", content="x"),
    ]
    mock_model.enqueue_replies(build_reply(*writes, *commands, *uncovered_calls), "Done")
    page = open_page(log.url)
    actions.submit_prompt(page, "Write")
    actions.click_button(page, "Accept edits in this workspace")
    actions.click_button(page, "Always allow touch *")
    for text in ("f.txt", "AGENTS.md"):
        expect(page.locator("[data-approval]")).to_contain_text(text)
        expect(page.locator(".rule-button")).to_have_count(0)
        actions.click_button(page, "Deny")
    actions.wait_for_reply(page, "Done")
    assert sorted(path.stem for path in workspace.glob("*.txt")) == ["a", "b", "c", "d"]

    page.goto("/settings/")
    expect(page.locator("[data-rule] code")).to_have_text(["bash(touch *)", "edit", "write"])
    page.get_by_label("Rule", exact=True).fill("bash(a | b)")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a rule")
    expect(page.get_by_label("Rule", exact=True)).to_have_value("bash(a | b)")
    page.locator("[data-rule]").first.get_by_role("button", name="Remove").click()
    expect(page.locator("[data-rule]")).to_have_count(2)

    mock_model.enqueue_replies(build_reply(build_bash("touch g.txt")), "Asked")
    page.goto(log.url)
    actions.submit_prompt(page, "Again")
    expect(page.locator("[data-approval]")).to_contain_text("g.txt")
