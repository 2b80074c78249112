import re

import pytest
from playwright.sync_api import expect

from tests.browser import actions

CODE = "def total(items):\n    return sum(i.price for i in items)"
PASTE = f"src/cart.py:4-5\n{CODE}"


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def test_pastes_become_markers_and_are_sent_as_snapshots(open_page, log, mock_model):
    page = open_page(log.url)
    actions.get_composer(page).fill("compare ")
    actions.paste_text(page, PASTE.replace("\n", "\r\n"))
    expect(actions.get_chips(page).locator(".chip-label")).to_have_text("cart.py:4-5")
    page.keyboard.type(" with ")
    actions.paste_text(page, "C:\\shop\\Tax.cs:20-21\nvar rate = 21m;\nreturn rate;")
    expect(actions.get_composer(page)).to_have_value("compare ⟦cart.py:4-5⟧ with ⟦Tax.cs:20-21⟧")

    *_, snapshots, prompt = actions.run_turn(page, mock_model)

    assert re.fullmatch(
        r"compare @⟦代码引用#q\w+⟧src/cart.py:4-5 with @⟦代码引用#q\w+⟧C:\\shop\\Tax.cs:20-21",
        prompt,
    )
    assert snapshots.startswith("[Code snapshots ×2]") and f"```\n{CODE}\n```" in snapshots
    expect(page.locator('[data-kind="user"] [data-chip]')).to_have_text(
        ["cart.py:4-5", "Tax.cs:20-21"]
    )
    row = page.locator('[data-kind="context"]', has_text="Code snapshots")
    row.locator("summary").click()
    expect(row).to_contain_text("var rate")


def test_undo_restores_raw_paste_and_redo_restores_chip(open_page, log):
    page = open_page(log.url)
    actions.paste_text(page, PASTE)
    expect(actions.get_chips(page)).to_have_count(1)
    page.keyboard.press("Control+Z")
    expect(actions.get_composer(page)).to_have_value(PASTE)
    expect(actions.get_chips(page)).to_have_count(0)
    page.keyboard.press("Control+Shift+Z")
    expect(actions.get_chips(page)).to_have_count(1)

    actions.paste_text(page, PASTE)
    expect(actions.get_composer(page)).to_have_value("⟦cart.py:4-5⟧⟦cart.py:4-5 #2⟧")
    page.keyboard.press("Control+Z")
    page.keyboard.type("!")
    expect(actions.get_composer(page)).to_have_value(f"⟦cart.py:4-5⟧{PASTE}!")


def test_marker_and_chip_are_deleted_atomically(open_page, log):
    page = open_page(log.url)
    actions.get_composer(page).fill("see ")
    for remove_chip in (
        lambda: page.keyboard.press("Backspace"),
        lambda: actions.click_button(page, "Remove"),
    ):
        actions.paste_text(page, PASTE)
        expect(actions.get_chips(page)).to_have_count(1)
        remove_chip()
        expect(actions.get_composer(page)).to_have_value("see ")
        expect(actions.get_chips(page)).to_have_count(0)


def test_typing_during_a_slow_save_keeps_its_order_and_caret(open_page, log):
    page, pending_routes = open_page(log.url), []
    page.route("**/paste/", lambda route: pending_routes.append(route))
    actions.paste_text(page, PASTE)
    page.keyboard.type(" why")
    page.wait_for_timeout(50)
    pending_routes[0].continue_()
    expect(actions.get_chips(page)).to_have_count(1)
    page.keyboard.type(" so?")
    expect(actions.get_composer(page)).to_have_value("⟦cart.py:4-5⟧ why so?")


def test_plain_oversized_and_unsaved_pastes_remain_text(open_page, log):
    page, plain_text = (
        open_page(log.url),
        "Meeting at 10:30\nBring the release notes\nand the budget",
    )
    with page.expect_response("**/paste/"):
        actions.paste_text(page, plain_text)
    expect(actions.get_composer(page)).to_have_value(plain_text)

    actions.get_composer(page).fill("")
    actions.paste_text(page, "big.txt:1-2\n" + "word " * 110_000 + "\nend")
    expect(page.locator("#toasts")).to_contain_text("a snapshot holds at most")

    actions.get_composer(page).fill("")
    page.route("**/paste/", lambda route: route.abort())
    actions.paste_text(page, PASTE)
    expect(page.locator("#toasts")).to_contain_text("stays as text")
    expect(actions.get_composer(page)).to_have_value(PASTE)
    expect(actions.get_chips(page)).to_have_count(0)


def test_headerless_paste_is_located_and_diffed_against_workspace(open_page, log, workspace):
    page = open_page(log.url)
    actions.paste_text(page, CODE)
    expect(actions.get_chips(page).locator(".chip-label")).to_have_text("cart.py:4-5")
    file = workspace / "src" / "cart.py"
    file.write_text(file.read_text().replace("price", "cost"))
    actions.get_chips(page).hover()
    popover = page.locator("[data-popover]")
    expect(popover.locator('[data-number="4"] .k')).to_have_text("def")
    expect(popover.locator(".added")).to_contain_text("i.cost")


def test_mention_completion_creates_snapshot(open_page, log, mock_model):
    page = open_page(log.url)
    actions.get_composer(page).press_sequentially("see @car:1")
    expect(page.get_by_role("option", name="src/cart.py")).to_be_visible()
    page.keyboard.press("Enter")
    expect(actions.get_composer(page)).to_have_value("see ⟦cart.py:1⟧")
    assert "```\nRATE = 21\n```" in actions.run_turn(page, mock_model)[-2]


def test_token_mode_shows_the_token_instead_of_a_chip(open_page, log, server, mock_model):
    server.env["DSH_CODE_QUOTE_CHIP_MODE"] = "off"
    page = open_page(log.url)
    actions.paste_text(page, PASTE)
    expect(actions.get_composer(page)).to_have_value(
        re.compile(r"@⟦代码引用#q\w+⟧src/cart.py:4-5 $")
    )
    assert CODE in actions.run_turn(page, mock_model)[-2]
