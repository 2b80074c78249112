import json

import psutil
from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.accessibility import find_serious_violations
from tests.support.agent import build_call, build_reply, list_results
from tests.support.logs import change_goal
from tests.support.server import assert_processes_exit

PLAN_PROMPT = "You are in plan mode"
PLAN = "# Add a greeting\n\n1. Write **hello.txt**\n2. Run `cat`\n\n<img src=x onerror=alert(1)>"
WRITE_REPLY = build_reply(build_call("write", file_path="hello.txt", content="hello"))


def get_last_body(mock_model):
    return mock_model.get_requests("chat")[-1]["body"]


def build_todo_reply(*statuses):
    tasks = ("Read the parser", "修复换行", "Run the tests")
    todos = [{"content": task, "status": s} for task, s in zip(tasks, statuses, strict=True)]
    return build_reply(build_call("todo_write", todos=todos))


def test_plan_mode_refuses_changes_until_the_plan_is_approved(
    open_page, mock_model, home, workspace
):
    page = open_page("/new/")
    page.get_by_label("The directory").fill(str(workspace))
    actions.click_button(page, "Start")
    toggle = actions.wait_for_scripts(page.get_by_role("button", name="Plan mode"))
    session_id = page.url.split("/")[4]
    toggle.click()
    expect(toggle).to_have_attribute("aria-pressed", "true")
    second_tab = open_page(page.url)
    expect(second_tab.locator("#plan-notice")).to_be_visible()
    actions.submit_prompt(page, "/plan off")
    expect(page.get_by_text("Plan mode is off.")).to_be_visible()
    expect(second_tab.locator("#plan-toggle")).to_have_attribute("aria-pressed", "false")
    expect(actions.get_composer(page)).to_have_value("")

    # Switching it on refuses the call that is waiting for approval.
    review_reply = build_reply(build_call("exit_plan_mode", plan=PLAN))
    mock_model.enqueue_replies(WRITE_REPLY, review_reply)
    actions.submit_prompt(page, "Add a greeting")
    expect(page.locator("[data-approval]")).to_contain_text("hello.txt")
    second_tab.locator("#plan-toggle").click()
    expect(page.locator("[data-plan] h3")).to_have_text("Add a greeting")
    expect(page.locator("[data-plan] strong")).to_have_text("hello.txt")
    expect(page.locator("[data-plan] img")).to_have_count(0)
    expect(page.locator("[data-approval]")).to_have_count(1)
    assert "plan mode is on" in list_results(get_last_body(mock_model))[-1]
    assert PLAN_PROMPT in json.dumps(get_last_body(mock_model))
    assert find_serious_violations(page) == []

    mock_model.enqueue_replies("Revised")
    page.get_by_label("Comments on the plan").fill("Use 你好\ninstead")
    expect(page.get_by_role("button", name="Approve plan")).to_be_hidden()
    actions.click_button(page, "Send comments")
    actions.wait_for_reply(page, "Revised")
    assert list_results(get_last_body(mock_model))[-1].endswith("feedback: Use 你好\ninstead")
    assert PLAN_PROMPT in json.dumps(dsh_runtime.capture_next_request(home, session_id))
    assert not (workspace / "hello.txt").exists()

    mock_model.enqueue_replies(review_reply, WRITE_REPLY, "Written")
    actions.submit_prompt(page, "Present it again")
    actions.click_button(page, "Approve plan")
    actions.click_button(page, "Allow once")
    actions.wait_for_reply(page, "Written")
    assert (workspace / "hello.txt").read_text() == "hello"
    expect(toggle).to_have_attribute("aria-pressed", "false")
    expect(second_tab.locator("#plan-notice")).to_be_hidden()
    assert dsh_runtime.capture_context_texts(home, session_id)[-1] == "Written"


def test_goal_is_paused_edited_resumed_and_cleared_with_its_todos_in_view(
    open_page, create_log, mock_model, home, server
):
    """Each round that must stay open waits for the approval of `WRITE_REPLY`."""
    log = create_log().add_turn("U1", "A1")
    page = open_page(log.url)
    goal, todo_list = page.locator("#goal"), page.locator("#todo-list")
    approval_form = page.locator("[data-approval]")
    first_todos = build_todo_reply("completed", "in_progress", "pending")
    mock_model.enqueue_replies(first_todos, "Round one", WRITE_REPLY)
    actions.submit_prompt(page, "/goal Ship the parser")
    expect(approval_form).to_be_visible()
    expect(goal).to_contain_text("Round 2 of 256")
    expect(goal).to_have_attribute("data-goal-state", "active")
    expect(todo_list.locator("[data-todo-status=in_progress]")).to_have_text("修复换行")
    expect(todo_list.locator("summary")).to_contain_text("1/3")
    assert find_serious_violations(page) == []

    actions.click_button(page, "Pause")
    expect(goal).to_contain_text("Paused")
    expect(page.locator("#composer")).to_have_attribute("data-status", "idle")
    expect(goal.get_by_role("button", name="Resume")).to_be_focused()
    actions.click_button(page, "Edit goal")
    objective = page.get_by_label("Objective")
    expect(objective).to_have_value("Ship the parser")
    objective.fill(" ")
    actions.click_button(page, "Save", "#goal-dialog")
    expect(page.locator("#goal-dialog [role=alert]")).to_have_text("The objective is empty.")
    objective.fill("Ship <b>the lexer</b>")
    actions.click_button(page, "Save", "#goal-dialog")
    expect(page.locator("#goal-dialog")).to_be_hidden()
    expect(goal).to_contain_text("Ship <b>the lexer</b>")

    todo_list.locator("summary").click()
    second_todos = build_todo_reply("completed", "completed", "in_progress")
    mock_model.enqueue_replies(second_todos, WRITE_REPLY)
    actions.click_button(page, "Resume")
    expect(approval_form).to_be_visible()
    assert r"the lexer</b>\"\nRound: 3/256" in json.dumps(get_last_body(mock_model))
    expect(todo_list.locator(".active-todo")).to_have_text("Run the tests")
    expect(todo_list.locator("ul")).to_be_hidden()

    runtime_processes = psutil.Process(server.process.pid).children(recursive=True)
    server.stop_process(kill=True)
    assert_processes_exit(runtime_processes)  # they hold DSH's lock
    server.start_process()
    expect(goal).to_contain_text("Needs resuming")
    mock_model.enqueue_replies(WRITE_REPLY, "Last round")
    actions.click_button(page, "Resume")
    expect(goal).to_contain_text("Round 4 of 256")
    expect(approval_form).to_be_visible()
    actions.click_button(page, "Clear goal")
    expect(goal).to_be_hidden()
    actions.click_button(page, "Deny")
    actions.wait_for_reply(page, "Last round")
    assert dsh_runtime.capture_context_texts(home, log.id)[-1] == "Last round"


def test_secret_that_only_the_goal_holds_is_removed_in_place(open_page, create_log, mock_model):
    log, objective = create_log().add_turn("U1", "A1"), "Revoke old-secret now"
    change_goal(log, "create", 1, "active", 0, objective=objective)
    change_goal(log, "pause", 2, "paused", 0, objective=objective)
    page = open_page(f"{log.url}?pane=context")
    actions.wait_for_scripts(page.get_by_text("Remove this text everywhere")).click()
    page.get_by_label("The text to remove").fill("old-secret")
    actions.click_button(page, "Stage", "form:has([name=secret])")
    expect(page.locator("[data-preview]")).to_contain_text("The goal")
    actions.apply_changes(page)
    expect(page.locator("#goal")).to_contain_text("Revoke now")
    expect(page.locator("#pane").get_by_text("The text is removed from the goal")).to_have_count(2)

    mock_model.enqueue_replies(WRITE_REPLY)
    actions.click_button(page, "Resume")
    expect(page.locator("[data-approval]")).to_be_visible()
    request_text = str(mock_model.get_requests("chat"))
    assert "Revoke" in request_text and "old-secret" not in request_text
