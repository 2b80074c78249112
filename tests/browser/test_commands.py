"""The composer's `/` menu, saved prompts and prompt history."""

import json
import re

import pytest
from playwright.sync_api import expect

from sessions.composer.commands import COMMANDS
from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.drafts import get_prompts, wait_until_saved
from tests.support.images import PNG
from tests.support.server import wait_until
from tests.support.skills import list_loaded_skills, write_skill


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "Then run /deploy now.")


def get_options(page):
    return page.locator("#command-menu").get_by_role("option")


def type_text(page, text):
    actions.wait_for_scripts(actions.get_composer(page)).fill("")
    page.keyboard.type(text)


def test_menu_runs_skills_and_commands_in_a_new_session(open_page, home, workspace, mock_model):
    write_skill(workspace, "deploy", "Ship <b>it</b>")
    page = open_page("/new/")
    skill_routes = []
    page.route("**/commands/?skills=1", lambda route: skill_routes.append(route), times=1)
    page.get_by_label("The directory").fill(str(workspace))
    actions.click_button(page, "Start")
    composer, options = actions.get_composer(page), get_options(page)

    type_text(page, "/")  # the menu does not wait for the runtime's response
    expect(options).to_have_count(len(COMMANDS))
    expect(page.locator("#command-menu")).to_contain_text("Loading skills")
    page.keyboard.press("ArrowDown")
    wait_until(lambda: page.evaluate("true") and skill_routes)[0].continue_()
    expect(options.filter(has_text="/deploy")).to_contain_text("Ship <b>it</b>")
    expect(options.filter(has_text=re.compile("permission|feedback"))).to_have_count(0)
    expect(options.nth(1)).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Escape")
    expect(options).to_have_count(0)
    expect(composer).to_be_focused()

    type_text(page, "/plna")
    page.keyboard.press("Enter")
    expect(page.locator("#send-error")).to_contain_text("Did you mean /plan?")
    actions.click_button(page, "Use /plan")
    expect(composer).to_have_value("/plan ")
    expect(page.locator("#send-error .notice")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(composer).to_have_value("")
    assert mock_model.get_requests() == []

    # An input method types U+3001 for the slash key, and its Enter only commits the composition.
    devtools = page.context.new_cdp_session(page)
    page.keyboard.insert_text("、")
    devtools.send("Input.imeSetComposition", {"text": "de", "selectionStart": 2, "selectionEnd": 2})
    expect(options.first).to_contain_text("/deploy")
    devtools.send(
        "Input.dispatchKeyEvent", {"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    )
    page.keyboard.insert_text("de")
    expect(composer).to_have_value("、de")
    page.keyboard.press("Enter")
    expect(composer).to_have_value("/deploy ")
    actions.run_turn(page, mock_model, "到测试环境")
    body = mock_model.get_requests("chat")[-1]["body"]
    assert list_loaded_skills(body) == ["deploy"]
    assert "plan mode" in json.dumps([body.get("system"), body["messages"]]).lower()

    assert actions.run_turn(page, mock_model, "/usr/bin/x crashes")[-1].endswith("/x crashes")
    actions.submit_prompt(page, "/health returns 500")
    expect(page.locator("#send-error")).to_contain_text("There is no command /health.")
    mock_model.enqueue_replies("Sent anyway.")
    actions.click_button(page, "Send as message")
    actions.wait_for_reply(page, "Sent anyway.")
    session_id = page.url.split("/s/")[1].partition("/")[0]
    stock_request = dsh_runtime.capture_next_request(home, session_id)
    assert list_loaded_skills(stock_request) == ["deploy"]
    assert "/health returns 500" in json.dumps(stock_request)


def test_desk_commands_and_saved_prompts(open_page, home, log, mock_model):
    page = open_page("/settings/")
    section, new_form = page.locator("#saved-prompts"), page.locator("#new-saved-prompt")
    for name, text in [("/审查", "Review it."), ("fix", "Fix $ARGUMENTS."), ("plan", "Kept")]:
        new_form.get_by_label("Prompt name").fill(name)
        new_form.get_by_label("Prompt text").fill(text)
        actions.click_button(page, "Add prompt")
        if name != "plan":
            expect(new_form.get_by_label("Prompt name")).to_have_value("")
    expect(new_form.get_by_role("alert")).to_contain_text("/plan is a built-in command")
    row = section.locator('[data-saved-prompt="fix"]')
    row.locator("summary").click()
    row.get_by_label("Prompt text").fill("Fix $ARGUMENTS, with a test.")
    row.get_by_role("button", name="Save").click()
    expect(row.locator("summary")).to_contain_text("with a test")
    expect(new_form.get_by_label("Prompt text")).to_have_value("Kept")

    session_page = open_page(log.url)
    composer = actions.get_composer(session_page)
    type_text(session_page, "／审")
    get_options(session_page).filter(has_text="Saved prompt").click()
    expect(composer).to_have_value("Review it.")
    type_text(session_page, "/fi")
    session_page.keyboard.press("Tab")
    expect(composer).to_have_value("/fix ")
    actions.run_turn(session_page, mock_model, "the cart")
    assert "Fix the cart, with a test." in "".join(dsh_runtime.capture_context_texts(home, log.id))

    actions.quote_text(session_page, "Then run")
    expect(actions.get_chips(session_page)).to_have_count(1)
    type_text(session_page, "/conte")
    session_page.keyboard.press("Enter")
    expect(session_page).to_have_url(re.compile("pane=context"))
    expect(composer).to_have_value("")
    expect(actions.get_chips(session_page)).to_have_count(1)
    composer.press("Backspace")
    expect(actions.get_chips(session_page)).to_have_count(0)
    actions.submit_prompt(session_page, "/rename Cart  work")
    expect(session_page.locator("h1")).to_have_text("Cart work")
    for command in COMMANDS.values():
        if command.control_selector:
            expect(session_page.locator(command.control_selector).first).to_be_attached()
    expect(composer).to_have_value("")
    actions.submit_prompt(session_page, "/new")
    expect(session_page).not_to_have_url(re.compile(log.id))
    actions.wait_for_scripts(composer).press("ArrowUp")  # recalls from the previous session
    expect(composer).to_have_value("Fix the cart, with a test.")

    page.on("dialog", lambda dialog: dialog.accept())
    row.locator("summary").click()
    row.get_by_role("button", name="Delete").click()
    expect(section.locator("[data-saved-prompt]")).to_have_count(1)


def test_up_arrow_recalls_chips_and_keeps_the_draft(open_page, home, log, workspace, mock_model):
    write_skill(workspace, "deploy")
    (workspace / "notes.py").write_text("# see /deploy first\n")
    page = open_page(log.url)
    composer, chips = actions.get_composer(page), actions.get_chips(page)
    actions.wait_for_scripts(composer)
    actions.quote_text(page, "run /deploy now")
    expect(chips).to_have_count(1)
    image = {"name": "red.png", "mimeType": "image/png", "buffer": PNG}
    page.locator("#composer [type=file]").set_input_files(image)
    type_text(page, "Explain @notes.py ")
    expect(chips).to_have_count(3)
    actions.run_turn(page, mock_model, "\nplease")
    assert list_loaded_skills(mock_model.get_requests("chat")[-1]["body"]) == []
    original_prompt = get_prompts(mock_model)[-1]

    type_text(page, "my draft")
    for key, expected_text, chip_count in [
        ("ArrowUp", re.compile("^Explain .*notes.py"), 3),
        ("ArrowUp", "U1", 0),
        ("ArrowDown", re.compile("^Explain"), 3),
        ("ArrowDown", "my draft", 0),
        ("ArrowUp", re.compile("^Explain"), 3),
    ]:
        page.keyboard.press(key)
        expect(composer).to_have_value(expected_text)
        expect(chips).to_have_count(chip_count)
    actions.run_turn(page, mock_model)
    assert get_prompts(mock_model)[-1] == original_prompt
    expect(composer).to_have_value("my draft")
    assert "".join(dsh_runtime.capture_context_texts(home, log.id)).count("Explain") == 2

    page.keyboard.press("ArrowUp")
    expect(chips).to_have_count(3)
    page.keyboard.press("ArrowUp")  # skips the repeated prompt
    expect(composer).to_have_value("U1")
    page.reload()
    expect(composer).to_have_value("my draft")
    wait_until_saved(page)
    composer.press("ArrowUp")
    expect(chips).to_have_count(3)
    page.keyboard.type(" again")
    page.reload()
    expect(composer).to_have_value(re.compile("(?=.*please again)(?=.*my draft)", re.DOTALL))
