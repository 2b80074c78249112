import re

import pytest
from playwright.sync_api import expect

from sessions.log import layout
from sessions.log.frames import read_frames
from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.logs import build_step

SECRET = "sk-0123456789abcdef0123456789abcdef"


@pytest.fixture
def log(create_log):
    calls = [("read", {"file_path": "a.py"}, "FILE A"), ("read", {"file_path": "b.py"}, "FILE B")]
    return (
        create_log()
        .add_turn("Use port 8080", build_step("On port 8080 then", "Think of 8080"))
        .add_turn("U2", build_step(reasoning="Think 2", calls=calls), "A2")
        .add_turn("U3", "A3")
    )


def open_entry(page, text):
    page.get_by_label("Show", exact=True).select_option("order")
    entry = page.locator("#context-list > [data-entry]", has_text=text).first
    entry.locator("summary").click()
    entry.get_by_role("link", name="Edit").click()
    expect(page.locator("[data-editor]")).to_be_visible()


def test_several_changes_are_previewed_applied_undone_and_redone_as_one(
    open_page, log, home, mock_model
):
    original_request = dsh_runtime.capture_context_texts(home, log.id)
    page = open_page(log.url)
    actions.stage_rewrite(page, "A2", "A2, corrected")
    open_entry(page, "a.py")
    actions.click_button(page, "Delete the call and its result")
    preview = page.locator("[data-preview]")
    expect(preview).to_contain_text("goes with it")
    expect(preview).to_contain_text(
        re.compile("lose the provider's cache.*replayed messages a second time", re.S)
    )
    actions.apply_changes(page)

    reply = page.locator('article[data-kind="assistant"][data-turn="2"]')
    expect(reply).to_contain_text("A2, corrected")
    reply.get_by_role("button", name="edited").click()
    expect(reply.locator("ins")).to_have_text(", corrected")
    expect(page.locator('[data-kind="user"]')).to_have_count(3)
    edited_request = [
        *original_request[:5],
        original_request[6],
        "FILE B",
        "A2, corrected",
        "U3",
        "A3",
    ]
    assert actions.run_turn(page, mock_model, "U4") == [*edited_request, "U4"]
    expect(page.locator('[data-kind="user"]').last).to_have_attribute("data-turn", "4")

    page.goto(f"{log.url}?pane=edit")
    page.locator("[data-history] summary").click()
    actions.click_button(page, "Undo", "[data-history]")
    expect(reply).not_to_contain_text("corrected")
    assert dsh_runtime.capture_context_texts(home, log.id) == [*original_request, "U4", "Reply 1."]
    actions.click_button(page, "Redo", "[data-history]")
    expect(reply).to_contain_text("corrected")


def test_residual_matches_are_listed_and_staged(open_page, log, mock_model):
    page = open_page(log.url)
    actions.stage_rewrite(page, "Use port 8080", "Use port 9000")
    expect(page.locator("[data-leftovers]")).to_contain_text("2 places")
    actions.click_button(page, "Stage these too")
    expect(page.locator("[data-preview] ins")).to_have_count(3)
    actions.apply_changes(page)
    assert actions.run_turn(page, mock_model, "U4")[:3] == [
        "Use port 9000",
        "Think of 9000",
        "On port 9000 then",
    ]


def test_display_edits_do_not_modify_log(open_page, log):
    previous_bytes = log.path.read_bytes()
    page = open_page(log.url)
    actions.open_editor(page, "A3")
    actions.click_button(page, "Display only")
    expect(page.locator(".row-editor")).to_contain_text("only what you see")
    page.locator("[data-editor] textarea").fill("My own words")
    actions.click_button(page, "Save")
    expect(page.locator('[data-kind="assistant"]').last).to_contain_text("My own words")
    actions.open_editor(page, "U3")
    actions.click_button(page, "Display only")
    page.get_by_label("Hide").check()
    actions.click_button(page, "Save")
    expect(page.locator('[data-kind="user"]').last).to_have_text("Hidden")
    assert log.path.read_bytes() == previous_bytes


def test_fork_sends_edited_prompt_and_branches_are_navigable(open_page, log, mock_model):
    page = open_page(log.url)
    actions.open_editor(page, "U2")
    actions.click_button(page, "New fork")
    expect(page.locator(".row-editor")).to_contain_text("Starts a new session")
    page.locator("[data-editor] textarea").fill("Another way")
    page.get_by_role("button", name="Fork and send this").dblclick()
    actions.wait_for_reply(page, "echo: Another way")
    assert dsh_runtime.extract_request_texts(mock_model.get_requests()[-1]["body"])[3:] == [
        "Another way"
    ]

    page.locator('[data-kind="user"]').last.get_by_role("button", name="Retry").click()
    expect(page.locator("[data-branches]")).to_contain_text("Branch 3 of 3")
    page.get_by_label("Next branch").click()
    expect(page).to_have_url(re.compile(log.id))
    actions.click_menu_item(page, "About")
    expect(page.locator("[data-family] a")).to_have_count(3)


def test_apply_is_rejected_and_preserves_text_when_session_is_stale_or_busy(
    open_page, log, mock_model
):
    page = open_page(log.url)
    actions.stage_rewrite(page, "U3", "Kept")
    log.add_turn("U4 from DSH", "A4")
    actions.click_button(page, "Apply here")
    expect(page.locator("#pane [role=alert]")).to_contain_text("changed since the preview")

    mock_model.enqueue_replies({"text": "slow " * 500, "delay": 0.2})
    actions.submit_prompt(page, "U5")
    actions.click_button(page, "Send without them")
    expect(page.locator("#segments")).to_contain_text("slow")
    with page.expect_response("**/apply/") as response_info:
        actions.click_button(page, "Apply here")
    assert response_info.value.status == 409
    expect(page.locator("#pane [role=alert]")).to_contain_text("still working")
    expect(page.locator("[data-preview] ins")).to_have_text("Kept")


def test_clean_fork_does_not_contain_staged_secret(open_page, create_log, home):
    call = ("bash", {"command": f"echo {SECRET}"}, SECRET, {"stdout": SECRET})
    log = create_log().add_turn(
        f"My key is {SECRET}", build_step(reasoning=f"Think {SECRET}", calls=[call]), "Noted"
    )
    log.write_title(f"My key is {SECRET[:20]}")
    page = open_page(f"{log.url}?pane=edit")
    page.get_by_text("Remove this text everywhere").click()
    page.get_by_label("The text to remove").fill(SECRET)
    actions.click_button(page, "Stage", "form:has([name=secret])")
    expect(page.locator("[data-preview]")).to_contain_text("your own DSH uploads that log")
    actions.click_button(page, "Make a clean fork", "[data-preview]")
    expect(page.get_by_text("Fork of")).to_be_visible()

    fork_id = page.url.split("/")[-2]
    log_bytes = b"".join(
        row for frame in read_frames(layout.find_log(home, fork_id)) for row in frame.rows
    )
    assert SECRET[:8].encode() not in log_bytes
    assert dsh_runtime.capture_context_texts(home, fork_id)[-1] == "Noted"


def test_context_pane_shows_request_and_trims_tool_results(open_page, create_log, mock_model):
    calls = [("read", {"file_path": f"{n}.py"}, f"file {n} " * (2000 - n)) for n in range(6)]
    log = create_log().add_turn(
        "U1", build_step(calls=calls), "A1", usage={"inputTokens": 30_000, "outputTokens": 9}
    )
    page = open_page(log.url)
    expect(page.locator("#meter")).to_contain_text("≈30k")
    page.locator("#meter").click()
    expect(page.locator("[data-entry]").first).to_contain_text("0.py")
    system_prompt = page.locator("[data-entry]", has_text="System prompt")
    system_prompt.locator("summary").click()
    expect(system_prompt.locator("pre")).to_have_text("S")

    for name in ("0.py", "1.py"):
        page.get_by_label(f"Select: {name}").check()
    actions.click_button(page, "Trim", "[data-selection-toolbar]")
    expect(page.locator("[data-preview]")).to_contain_text(
        re.compile("repaid after.*Saves about", re.S)
    )
    actions.apply_changes(page)
    expect(page.locator("#meter")).to_contain_text(re.compile(r"≈20\.\dk"))
    assert [len(text) > 1000 for text in actions.run_turn(page, mock_model, "U2")[7:13]] == [
        False
    ] * 2 + [True] * 4


def test_http_400_after_edit_offers_undo(open_page, log, mock_model):
    page = open_page(log.url)
    actions.open_editor(page, "U2")
    actions.click_button(page, "Delete the whole turn")
    actions.apply_changes(page)
    expect(page.locator("#rows .deleted")).to_have_count(5)
    mock_model.enqueue_replies({"status": 400, "error": "no"})
    actions.submit_prompt(page, "U4")
    expect(page.locator(".ending")).to_be_visible()
    expect(page.locator("#composer")).to_have_attribute("data-status", "idle")
    actions.click_button(page, "Undo the last edit")
    expect(page.locator("#rows .deleted")).to_have_count(0)
