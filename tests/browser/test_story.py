import hashlib

from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime

READ_CALL = {"name": "read", "arguments": {"file_path": "src/cart.py"}}


def hash_files(directory):
    return {
        file: hashlib.sha256(file.read_bytes()).digest()
        for file in directory.rglob("*")
        if file.is_file()
    }


def test_a_real_session_is_read_quoted_corrected_and_continued(
    open_page, home, workspace, mock_model
):
    session_id = dsh_runtime.record_session(
        home, workspace,
        ("Tax is 21%. What does the cart do?", {"reasoning": "Think: read it.", "tool_calls": [READ_CALL]},
         "It sums prices. **Take the lock** first, then write."),
    )  # fmt: skip
    initial_digests = hash_files(home)
    page = open_page()
    page.locator("[data-session]").click()
    page.locator('[data-kind="tool_call"] summary').click()
    expect(page.locator('[data-kind="tool_result"]')).to_contain_text("def total")
    assert hash_files(home) == initial_digests

    actions.quote_text(page, "Take the lock", "first")
    expect(actions.get_chips(page).locator(".chip-label")).to_have_text("Quote · turn 1 · 23 chars")
    actions.stage_rewrite(page, "Tax is 21%", "Tax is 9%. What does the cart do?")
    actions.apply_changes(page)
    expect(page.locator('[data-kind="user"]')).to_contain_text("Tax is 9%")
    sent_texts = actions.run_turn(page, mock_model, "Why?")

    assert sent_texts[0] == "Tax is 9%. What does the cart do?"
    assert sent_texts[-1] == (
        "I quoted the following 1 passage from earlier replies:\n"
        f'<citation turn="1" step="2" range="16:39" anchor="14:assistant-step1:2" session="{session_id}">\n'
        "<quote>**Take the lock** first</quote>\n</citation>\n\nWhy?"
    )
    assert not [key for key in mock_model.get_requests()[-1]["body"] if key.startswith("dsh_")]
    expect(page.locator('[data-kind="user"][data-turn="2"] .chip-label')).to_have_text(
        "Quote · turn 1 · 23 chars"
    )
    expect(actions.get_composer(page)).to_have_value("")
    assert dsh_runtime.capture_context_texts(home, session_id) == [*sent_texts, "Reply 1."]
