"""Status groups, unread marks, keys for sessions, and bulk actions."""

import zipfile

from playwright.sync_api import expect

from tests.browser import actions
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_bash, build_reply
from tests.support.logs import build_step
from tests.support.session_trees import create_subagent


def test_groups_unread_marks_and_keys(open_page, create_log, mock_model):
    other_log = create_log().add_turn(
        "Other", build_step(calls=[("bash", {"command": "ls"}, "listing")]), "A1"
    )
    log = create_log().add_turn("Busy", "A1")
    mock_model.enqueue_replies(build_reply(build_bash("sleep 60")))
    page = open_page(log.url)
    first_group = page.locator("#recent-sessions .group").first
    page.get_by_role("button", name="Workspace").click()
    page.get_by_label("No sandbox").check()
    expect(page.locator("#route-summary")).to_contain_text("No sandbox")
    page.keyboard.press("Escape")
    actions.submit_prompt(page, "Go")
    expect(first_group).to_contain_text("Needs you")
    actions.click_button(page, "Allow once")
    expect(first_group).to_contain_text("Running")
    page.locator("#transcript").press("Shift+S")
    expect(page.locator("#composer")).to_have_attribute("data-status", "idle")
    expect(first_group).not_to_contain_text("Running")

    page.keyboard.press("n")
    actions.click_button(page, "Start")
    expect(page.locator("#route-summary")).to_contain_text("No sandbox")

    page.goto(log.url)
    actions.wait_for_scripts(page.locator("[data-session]").first)
    with page.expect_response(f"**{other_log.url}read/"):
        page.locator("#transcript").press("]")
    page.locator("#transcript").press("Shift+O")
    expect(page.get_by_text("listing")).to_be_visible()
    page.goto("/")
    other_row = page.locator(f'[data-session="{other_log.id}"]')
    expect(other_row.get_by_label("Unread")).to_have_count(0)
    other_log.add_turn("In DSH", "A2")
    expect(other_row.get_by_label("Unread")).to_be_visible()
    open_page(other_log.url)
    expect(other_row.get_by_label("Unread")).to_have_count(0)


def test_selected_sessions_are_exported_archived_and_deleted(open_page, create_log, server):
    logs = [create_log().add_turn(f"Topic {name}", "A1") for name in "ABCD"]
    create_subagent(create_log, logs[1], label="Explorer")
    server.run_command("index")
    page = open_page("/")
    checkboxes = page.locator("#session-list [name=session]")
    actions.wait_for_scripts(checkboxes.nth(0)).check()
    checkboxes.nth(2).click(modifiers=["Shift"])
    logs[0].write_title("Renamed")
    expect(page.locator("#session-list")).to_contain_text("Renamed")
    expect(page.locator("[data-selected-count]")).to_have_text("3")
    assert find_serious_violations(page) == []
    with page.expect_download() as download:
        actions.click_button(page, "Export")
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 3

    page.get_by_label("Select all").check()
    page.get_by_role("checkbox", name="Topic B").uncheck()
    actions.click_button(page, "Archive")
    expect(checkboxes).to_have_count(1)
    expect(page.locator("#bulk-actions")).to_be_hidden()

    checkboxes.check()
    actions.click_button(page, "Delete")
    expect(page.locator(".deletion-list")).to_contain_text("Explorer")
    assert logs[1].path.exists()
    actions.click_button(page, "Delete")
    expect(page.locator("#session-list")).to_contain_text("All sessions are archived")
    assert [log.path.exists() for log in logs] == [True, False, True, True]


def test_next_session_key_returns_to_the_fork_that_the_previous_session_key_left(
    open_page, create_log
):
    parent = create_log().add_turn("U1", "A1")
    fork = create_log(parentSession=parent.id).add_turn("U2", "A2")
    page = open_page(fork.url)
    for key, log in (("[", parent), ("]", fork)):
        actions.wait_for_scripts(page.locator(f'[data-session="{fork.id}"]'))
        page.keyboard.press(key)
        page.wait_for_url(f"**{log.url}")
