"""Typed text survives navigation, crashes and other tabs, exactly once."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support.drafts import get_prompts, intercept_request, wait_until_saved

HEADER = "src/a.py:1-2"
MARKER = "⟦a.py:1-2⟧"
FIRST_CODE = "first = 1000000\nsecond = 2000000"
SECOND_CODE = "third = 3000000\nfourth = 4000000"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "Some words")


def deliver_request(server, request):
    """Let the server handle `request`, with no response to the page."""
    headers = {"Content-Type": request.headers["content-type"]}
    return server.http.post(request.url, content=request.post_data_buffer, headers=headers)


def paste_code(page, code):
    chip_count = actions.get_chips(page).count()
    actions.paste_text(page, f"{HEADER}\n{code}")
    expect(actions.get_chips(page)).to_have_count(chip_count + 1)


def copy_passage_to_draft(server, excerpt):
    session_pk = re.search(r'name="to" value="(\d+)"', server.http.get("/carry/").text)[1]
    fields = {"to": session_pk, "excerpt": excerpt, "place": "manual.pdf"}
    assert server.http.post("/carry/", data=fields).status_code == 302


def test_message_sent_while_the_tab_closes_is_not_also_a_draft(open_page, log, server, mock_model):
    """The server got the first message; the second reaches it only after the page reopened."""
    page = open_page(log.url)
    route = intercept_request(page, "**/send/", lambda: actions.submit_prompt(page, "Sent once"))
    page.keyboard.type("next")
    page.keyboard.press("Control+Home")
    page.keyboard.type("the ")
    assert deliver_request(server, route.request).status_code == 200
    page.close()

    page = open_page(log.url)
    expect(actions.get_composer(page)).to_have_value("the next")
    actions.wait_for_reply(page, "echo: Sent once")
    wait_until_saved(page)
    route = intercept_request(page, "**/send/", lambda: actions.submit_prompt(page))
    page.route("**/draft/", lambda draft_route: draft_route.abort())
    route.abort()
    page.goto("/healthz")

    page = open_page(log.url)
    wait_until_saved(page)
    assert deliver_request(server, route.request).status_code == 409
    expect(actions.get_composer(page)).to_have_value("the next")
    actions.run_turn(page, mock_model)
    assert get_prompts(mock_model) == ["Sent once", "the next"]


def test_page_clears_only_accepted_text_after_server_crash(open_page, log, server, mock_model):
    """The server is killed after it accepts the message, and before the page has a response."""
    page = open_page(log.url)
    actions.quote_text(page, "Some")
    expect(actions.get_chips(page)).to_have_count(1)
    route = intercept_request(page, "**/send/", lambda: actions.submit_prompt(page, "Accepted"))
    page.keyboard.type("typed later")
    deliver_request(server, route.request)
    actions.wait_for_reply(page, "Accepted")
    server.stop_process(kill=True)
    route.abort()
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    server.start_process()

    expect(actions.get_composer(page)).to_have_value("typed later")
    expect(actions.get_chips(page)).to_have_count(0)
    wait_until_saved(page)
    expect(actions.get_composer(open_page(log.url, color_scheme="dark"))).to_have_value(
        "typed later"
    )
    assert len(get_prompts(mock_model)) == 1


def test_backup_merges_with_concurrently_changed_draft(open_page, log, server):
    """A passage is copied to the draft while the last keystrokes are only in the browser."""
    page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(page)).fill("Why is")
    wait_until_saved(page)
    idle_page = open_page(log.url)
    page.route("**/draft/", lambda route: route.abort())
    actions.get_composer(page).fill("So why is that?")
    copy_passage_to_draft(server, "A passage")
    page.goto("/healthz")
    idle_page.goto("/healthz")  # it must not remove the other tab's backup

    page = open_page(log.url)
    expect(actions.get_composer(page)).to_have_value("So why is that?")
    expect(actions.get_chips(page).locator(".chip-label")).to_have_text("Source · manual.pdf")
    wait_until_saved(page)
    other_browser = open_page(log.url, color_scheme="dark")
    expect(actions.get_composer(other_browser)).to_have_value("So why is that?")
    expect(actions.get_chips(other_browser)).to_have_count(1)


def test_backup_from_the_first_release_is_restored(open_page, log, server, mock_model):
    """Release 0.1 stored `contents` and `revision` under one key for all tabs."""
    page = open_page(log.url)
    user = page.locator("body").get_attribute("data-user")
    key = f"desk-draft {user} {log.url}"

    def restore_backup(text, chips, revision):
        backup = {"contents": json.dumps({"text": text, "chips": chips}), "revision": revision}
        page.goto("/healthz")
        page.evaluate("entry => localStorage.setItem(...entry)", [key, json.dumps(backup)])
        page.goto(log.url)
        expect(actions.get_composer(page)).to_have_value(text)
        wait_until_saved(page)

    restore_backup("未保存", "", "0")
    paste_html = server.http.post(
        f"{log.url}paste/", data={"pasted": f"{HEADER}\n{FIRST_CODE}"}
    ).text
    chip_html = page.evaluate(
        "html => Document.parseHTMLUnsafe(html).querySelector('[data-chip]').outerHTML", paste_html
    )
    copy_passage_to_draft(server, "A passage")
    restore_backup(f"未保存 {MARKER}", chip_html, "1")

    expect(actions.get_chips(page)).to_have_count(2)
    *_, snapshots, prompt = actions.run_turn(page, mock_model)
    assert FIRST_CODE in snapshots and "A passage" in prompt and prompt.count("未保存") == 1


def test_keep_both_gives_each_marker_its_own_snapshot(open_page, log, mock_model):
    """Two tabs paste different code under one header."""
    first_page, second_page = open_page(log.url), open_page(log.url)
    paste_code(actions.wait_for_scripts(actions.get_composer(first_page)).page, FIRST_CODE)
    wait_until_saved(first_page)
    paste_code(actions.wait_for_scripts(actions.get_composer(second_page)).page, SECOND_CODE)
    actions.click_button(second_page, "Keep both")
    expect(actions.get_composer(second_page)).to_have_value(f"{MARKER}\n\n⟦a.py:1-2 #2⟧")
    second_page.reload()

    *_, snapshots, prompt = actions.run_turn(second_page, mock_model)

    first_id, second_id = (part.partition("⟧")[0] for part in prompt.split("#")[1:])
    sections = snapshots.split("---")
    assert first_id in sections[0] and FIRST_CODE in sections[0]
    assert second_id in sections[1] and SECOND_CODE in sections[1]


def test_cut_and_pasted_marker_keeps_snapshot(open_page, log, create_log, mock_model):
    """Pasting works after a reload and in another session. A marker with no chip is rejected."""
    other_log = create_log("other").add_turn("U1", "A1")
    page = open_page(log.url)
    actions.wait_for_scripts(actions.get_composer(page)).fill("Review ")
    paste_code(page, FIRST_CODE)
    for url in (log.url, other_log.url):
        page.keyboard.press("Control+A")
        page.keyboard.press("Control+X")
        expect(actions.get_chips(page)).to_have_count(0)
        wait_until_saved(page)
        page.goto(url)
        actions.get_composer(page).focus()
        page.keyboard.press("Control+V")
        expect(actions.get_chips(page).locator(".chip-label")).to_have_text("a.py:1-2")
        expect(actions.get_composer(page)).to_have_value(f"Review {MARKER}")
    for key in ("Control+A", "Control+C", "End", "Control+V"):
        page.keyboard.press(key)
    expect(actions.get_composer(page)).to_have_value(f"Review {MARKER}" * 2)
    assert actions.run_turn(page, mock_model)[-2].count(FIRST_CODE) == 1

    page.reload()
    actions.submit_prompt(page, f"Review {MARKER}")
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKER} has no code attached")
    expect(actions.get_composer(page)).to_have_value(f"Review {MARKER}")
    assert len(get_prompts(mock_model)) == 1


def test_question_after_pasted_code_stays_text(open_page, log):
    """H3: the header names two lines, and a blank line follows them."""
    page = open_page(log.url)
    actions.paste_text(page, f"{HEADER}\r\n{FIRST_CODE}\r\n\r\n为什么？\r\nAnd <b>how</b>?")
    expect(actions.get_composer(page)).to_have_value(f"{MARKER}\n\n为什么？\nAnd <b>how</b>?")


def test_typed_mention_folds_and_other_words_are_sent(open_page, log, mock_model, workspace):
    """H4: an exact path or file name folds. `@Test` and pasted text attach nothing."""
    (workspace / "TestCart.java").write_text("class TestCart {}")
    page = open_page(log.url)
    # Enter would accept an option instead of sending, if the options arrived before it.
    page.route("**/complete/?*", lambda route: route.abort())
    *_, snapshots, prompt = actions.run_turn(
        page, mock_model, "see @src/cart.py:4-5 please, and @cart.py:1"
    )
    assert "def total" in snapshots and "RATE = 21" in snapshots and " please, and " in prompt

    page.unroute("**/complete/?*")
    actions.paste_text(page, "not @src/cart.py but ")
    page.keyboard.type("@Test")
    expect(page.get_by_role("option", name="TestCart.java")).to_be_visible()
    assert actions.run_turn(page, mock_model)[-1] == "not @src/cart.py but @Test"

    page.keyboard.type("看@cart.py，@src/cart.py:4-5的")
    expect(actions.get_composer(page)).to_have_value("看⟦cart.py:1-5⟧，⟦cart.py:4-5 #2⟧的")


def test_undo_restores_a_quote_that_backspace_removed(open_page, log):
    """H8: the first undo restores the chip, and the second restores the text."""
    page = open_page(log.url)
    actions.quote_text(page, "Some")
    expect(actions.get_chips(page)).to_have_count(1)
    page.keyboard.type("a")
    page.keyboard.press("Backspace")
    page.keyboard.press("Backspace")
    expect(actions.get_chips(page)).to_have_count(0)
    page.keyboard.press("Control+Z")
    expect(actions.get_chips(page)).to_have_count(1)
    page.keyboard.press("Control+Z")
    expect(actions.get_composer(page)).to_have_value("a")
