import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import dsh_runtime
from tests.support.drafts import intercept_request
from tests.support.server import DESK_EXECUTABLE, wait_until


@pytest.fixture
def is_writability_checked():
    return True


def test_fork_is_offered_before_typing(open_page, create_log, mock_model):
    """Only the runtime's validator detects that this log is invalid."""
    log = create_log().add_turn("U1", "A1").write_event("turn/start", {"turn": 7})
    page = open_page(log.url)
    expect(page.locator("#send-error")).to_contain_text("cannot load this log")
    page.locator("[data-composer]").fill("U2")
    page.get_by_role("button", name="Continue in a fork").click()
    expect(page.get_by_text("echo: U2")).to_be_visible()
    assert log.url not in page.url
    assert dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"]) == [
        "U1",
        "A1",
        "U2",
    ]


def test_lock_notice_clears_when_dsh_exits(open_page, create_log, home, mock_model, tmp_path):
    """The user switches to DSH and back, and later exits DSH."""
    log = create_log().add_turn("U1", "A1")
    with dsh_runtime.create_runtime(home, tmp_path / "dsh", mock_model) as dsh:
        dsh.resume_session(log.id).run("From DSH")
        page = open_page(log.url)
        expect(page.locator("#send-error")).to_contain_text("in use by DSH")
    page.evaluate("window.dispatchEvent(new Event('focus'))")
    expect(page.locator("#send-error")).not_to_contain_text("in use by DSH")


def test_click_that_focuses_window_reaches_button(open_page, create_log):
    """The check on focus responds between the press and the release of the mouse button."""
    log = create_log().add_turn("U1", "A1").write_event("turn/start", {"turn": 7})
    page = open_page(log.url)
    page.locator("[data-composer]").fill("U2")
    page.get_by_role("button", name="Continue in a fork").hover()
    page.mouse.down()
    page.evaluate(
        """() => new Promise((resolve) => {
            const element = document.querySelector("[hx-get$='/writability/']");
            element.addEventListener("htmx:afterRequest", resolve);
            window.dispatchEvent(new Event("focus"));
        }).then(() => null)"""
    )
    page.mouse.up()
    expect(page.get_by_text("echo: U2")).to_be_visible()


@pytest.mark.parametrize("is_check_answered_first", [False, True])
def test_lock_notice_clears_when_send_command_exits(
    open_page, server, create_log, mock_model, is_check_answered_first
):
    """The page opens while `send` holds the session, and its first check is pending at the exit."""
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies({"text": "x" * 600, "chunk_size": 1, "delay": 0.2})
    page = open_page("/healthz")
    command = [DESK_EXECUTABLE, "send", log.id, "U2"]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.DEVNULL) as send_process:
        try:
            wait_until(lambda: mock_model.get_requests("chat"), timeout_seconds=90)
            route = intercept_request(page, "**/writability/*", lambda: page.goto(log.url), times=1)
            expect(page.locator("#send-error")).to_contain_text("another DSH Desk process")
            response = route.fetch() if is_check_answered_first else None
        finally:
            send_process.terminate()
    page.evaluate("window.dispatchEvent(new Event('focus'))")
    route.fulfill(response=response or route.fetch())
    expect(page.locator("#send-error")).not_to_contain_text("another DSH Desk process")
