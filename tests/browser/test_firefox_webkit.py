"""The main story in Firefox and WebKit, with real key presses and each browser's clipboard."""

import re

import pytest
from selenium.webdriver import Keys

from tests.browser.selenium_page import SeleniumPage
from tests.conftest import require_program
from tests.support import dsh_runtime, webdrivers
from tests.support.context_samples import build_read_call
from tests.support.logs import build_step
from tests.support.server import TOKEN

CODE = "def total(items):\n    return sum(i.price for i in items)"
PASTED_TEXT = f"src/cart.py:4-5\n{CODE}"
REPLY = f"It sums prices. **Take the lock** first, 然后写入。\n\n```\n{PASTED_TEXT}\n```"
NEXT_REPLY = "Because of **并发** writes."
CODE_CHIP, QUOTE_CHIP = '#composer [data-chip="code"]', '#composer [data-chip="passage"]'


@pytest.fixture(params=["firefox", "webkit"])
def page(request, server, tmp_path):
    if request.param == "firefox":
        hint = "Install Firefox (apt install firefox-esr), and put geckodriver on PATH."
        require_program(webdrivers.is_firefox_installed(), hint)
        launch_browser = webdrivers.launch_firefox
    else:
        hint = "Install WebKit's driver and an X server (apt install webkit2gtk-driver xvfb)."
        require_program(webdrivers.is_webkit_installed(), hint)
        launch_browser = webdrivers.launch_webkit
    server.start_process()
    with launch_browser(tmp_path) as driver:
        yield SeleniumPage(driver, server.url)


@pytest.fixture
def log(create_log):
    step = build_step(calls=[build_read_call("src/cart.py", CODE.splitlines())])
    return create_log().add_turn("Tax is 21%. What does the cart do?", step, REPLY)


def copy_with_button(page, selector):
    page.wait_for_absence("#toasts > *")
    toast_count = len(page.get_toasts())
    page.click_element(selector)
    assert page.wait_until(lambda: page.get_toasts()[toast_count:], "no toast") == ["Copied."]


def paste_code_and_undo(page):
    """Leave one code chip in the composer."""
    copy_with_button(page, "figure.code [data-copy]")
    page.click_element("[data-composer]")
    page.press_shortcut("v")
    page.wait_for_element(CODE_CHIP, "cart.py")
    marker = page.get_composer_text()
    assert CODE not in marker
    page.run_history_command("undo")
    page.wait_for_absence(CODE_CHIP)
    assert page.get_composer_text().strip() == PASTED_TEXT
    page.run_history_command("redo")
    page.wait_for_element(CODE_CHIP, "cart.py")
    page.wait_for_composer_text(marker)


def rewrite_prompt(page, new_text):
    page.click_element('[data-kind="user"] [data-edit]')
    page.wait_for_element("[data-editor] textarea:focus")
    page.press_shortcut("a")
    page.type_keys(new_text)
    page.click_element("[data-editor] button", "Preview rewrite")
    page.wait_for_element("#pane ins", "9")
    page.click_element("#pane button", "Apply here")
    page.wait_for_element("#pane .notice", "Applied.")
    page.wait_for_element('[data-kind="user"]', new_text)
    page.wait_for_absence("[data-staged]")


def dismiss_dialog(page):
    page.click_element('[data-opens="help"]')
    page.wait_for_element("#help")
    page.click_point(2, 2)
    page.wait_for_absence("#help")


def quote_with_context_menu(page, start_text, end_text):
    page.open_context_menu(*page.select_text(start_text, end_text))
    page.wait_for_element("#selection-menu :focus", "Copy")
    page.type_keys(Keys.DOWN)
    page.wait_for_element("#selection-menu :focus", "Add to conversation")
    page.type_keys(Keys.ENTER)


def test_session_is_read_quoted_edited_continued_and_copied(log, page, mock_model):
    page.open_path(f"{log.url}?token={TOKEN}")
    page.click_element('[data-kind="tool_call"] summary')
    page.wait_for_element('[data-kind="tool_result"]', "def total")

    page.select_text("Take the lock", "first")
    page.click_element("#selection-button")
    page.wait_for_element(QUOTE_CHIP, "Quote · turn 1 · 23 chars")
    paste_code_and_undo(page)
    rewrite_prompt(page, "Tax is 9%. What does the cart do?")
    mock_model.enqueue_replies(NEXT_REPLY)
    page.click_element("[data-composer]")
    page.press_shortcut(Keys.END)
    page.type_keys(" Why?", Keys.ENTER)
    page.wait_for_element('[data-kind="assistant"][data-turn="2"]', "Because of 并发 writes.")
    page.wait_for_element('#composer[data-status="idle"]')

    (request,) = mock_model.get_requests("chat")
    first_prompt, *_, snapshots, prompt = dsh_runtime.extract_request_texts(request["body"])
    assert first_prompt == "Tax is 9%. What does the cart do?"
    assert "src/cart.py:4-5" in snapshots and f"```\n{CODE}\n```" in snapshots
    assert "<quote>**Take the lock** first</quote>" in prompt
    assert re.search(r"\n\n@⟦代码引用#\w+⟧src/cart.py:4-5\s+Why\?$", prompt)
    page.wait_for_element(".quote-mark")

    # This text is fetched after the click, when WebKit no longer allows a clipboard write.
    page.wait_for_composer_text("")
    copy_with_button(page, '[data-kind="assistant"][data-turn="2"] [data-copy^="text"]')
    page.click_element("[data-composer]")
    page.press_shortcut("v")
    page.wait_for_composer_text(NEXT_REPLY)
    dismiss_dialog(page)
    quote_with_context_menu(page, "Because of", "writes")
    page.wait_for_element(QUOTE_CHIP, "Quote · turn 2 · 24 chars")
    assert page.get_errors() == []
