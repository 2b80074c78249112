import json
import re

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser import actions
from tests.support import dsh_runtime
from tests.support.images import PNG

SLOW_REPLY = {"text": "word " * 2000, "chunk_size": 5, "delay": 0.05}


def build_tool_reply(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def get_last_request_texts(mock_model):
    return dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"])


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


def test_new_session_streams_across_reload_until_stopped(open_page, workspace, mock_model):
    page = open_page("/new/")
    page.get_by_label("The directory").fill(f'"{workspace}"')
    actions.click_button(page, "Start")
    mock_model.enqueue_replies(
        SLOW_REPLY
        | {"reasoning": "Think aloud", "text": "**First** part.\n\n" + SLOW_REPLY["text"]}
    )
    actions.submit_prompt(page, "Hello")
    expect(page.locator("#segments strong")).to_have_text("First")
    expect(page).to_have_title(re.compile("^● "))
    expect(page.locator("[data-session] .status.running")).to_be_visible()

    page.reload()
    expect(page.locator("#segments")).to_contain_text(
        re.compile(r"Think aloud.*First part.\s*(word ){25}")
    )
    actions.click_button(page, "Stop")
    expect(page.locator(".ending")).to_have_text("Stopped.")
    actions.wait_for_reply(page, "word word")
    expect(page.locator("#segments")).to_be_empty()


def test_streaming_preserves_scroll_position_and_selection(open_page, log, mock_model):
    for turn in range(2, 12):
        log.add_turn(f"U{turn}", f"Answer number {turn}")
    page = open_page(log.url)
    mock_model.enqueue_replies({"text": "line\n\n" * 40, "chunk_size": 6, "delay": 0.03})
    actions.submit_prompt(page, "Go")
    expect(page.locator("#segments")).to_contain_text("line")
    actions.select_text(page, "Answer number 3")
    bounding_box = page.get_by_text("Answer number 3").bounding_box()
    actions.wait_for_reply(page, "line")
    assert page.get_by_text("Answer number 3").bounding_box() == bounding_box
    assert page.evaluate("getSelection().toString()") == "Answer number 3"


def test_approval_shows_diff_persists_across_reload_and_accepts_each_verdict(
    open_page, log, mock_model, workspace
):
    writes = [
        build_tool_reply("write", file_path=f"{name}.txt", content=f"new {name}") for name in "abcd"
    ]
    mock_model.enqueue_replies(*writes, "Done")
    page = open_page(log.url)
    actions.submit_prompt(page, "Write")
    approval_form = page.locator("[data-approval]")
    expect(approval_form.locator(".added")).to_have_text("new a")
    expect(page).to_have_title(re.compile("^❗"))
    page.reload()
    approval_form.get_by_label("Reason").fill("not that file")
    page.keyboard.press("Enter")
    expect(approval_form).to_contain_text("new b")
    assert get_last_request_texts(mock_model)[-1].endswith('rejected tool "write": not that file')

    actions.click_button(open_page(log.url), "Allow once")
    expect(approval_form).to_contain_text("new c")
    actions.click_button(page, "Allow for this session")
    actions.wait_for_reply(page, "Done")
    assert sorted(file.stem for file in workspace.glob("*.txt")) == ["b", "c", "d"]
    page.get_by_role("link", name="3 files changed").click()
    page.get_by_role("link", name="Open d.txt").click()
    expect(page.locator(".file-view .listing")).to_have_text("new d")


def test_unanswered_request_is_denied(open_page, log, mock_model, workspace, server):
    page = open_page(log.url)
    for abort_turn in (
        lambda: actions.click_button(page, "Stop"),
        lambda: (server.stop_process(kill=True), server.start_process()),
    ):
        mock_model.enqueue_replies(build_tool_reply("write", file_path="never.txt", content="x"))
        actions.submit_prompt(page, "Write")
        expect(page.locator("[data-approval]")).to_be_visible()
        abort_turn()
        expect(page.locator("#composer")).to_have_attribute("data-status", "idle")
        expect(page.locator("[data-approval]")).to_have_count(0)
    assert actions.run_turn(page, mock_model, "Go on")[-1] == "Go on"
    assert not (workspace / "never.txt").exists()


def test_questions_render_as_forms_and_todos_as_checklists(open_page, log, mock_model):
    question = {
        "id": "q",
        "question": "Which colour?",
        "options": [{"label": "Red"}, {"label": "Blue"}],
    }
    todos = [{"content": "Ask", "status": "completed"}, {"content": "Paint", "status": "pending"}]
    mock_model.enqueue_replies(
        build_tool_reply("todo_write", todos=todos),
        build_tool_reply("ask_user_question", questions=[question]),
        "Done",
    )
    page = open_page(log.url)
    actions.submit_prompt(page, "Paint it")
    page.get_by_label("Blue").check()
    actions.click_button(page, "Answer")
    actions.wait_for_reply(page, "Done")
    assert json.loads(get_last_request_texts(mock_model)[-1]) == {
        "answers": [{"id": "q", "selected": ["Blue"]}]
    }
    page.locator("summary", has_text="To-do list").click()
    expect(page.get_by_label("Ask", exact=True)).to_be_checked()


def test_messages_queue_or_steer_during_turn(open_page, log, mock_model):
    mock_model.enqueue_replies(
        build_tool_reply("write", file_path="a.txt", content="x"),
        "After steering",
        "After the queue",
    )
    page = open_page(log.url)
    actions.submit_prompt(page, "Start")
    expect(page.locator("[data-approval]")).to_be_visible()
    actions.submit_prompt(page, "Later")
    expect(page.locator("[data-queued]")).to_contain_text("Later")
    actions.get_composer(page).fill("Now")
    page.locator("#composer [type=file]").set_input_files(
        {"name": "red.png", "mimeType": "image/png", "buffer": PNG}
    )
    expect(actions.get_chips(page)).to_have_count(1)
    page.keyboard.press("Control+Enter")
    expect(actions.get_composer(page)).to_have_value("")
    actions.click_button(page, "Allow once")
    actions.wait_for_reply(page, "After the queue")
    assert [get_last_request_texts(mock_model)[index] for index in (-4, -2, -1)] == [
        "Now",
        "After steering",
        "Later",
    ]


def test_undelivered_steering_message_is_preserved_after_stop(open_page, log, mock_model):
    mock_model.enqueue_replies(SLOW_REPLY)
    page = open_page(log.url)
    actions.submit_prompt(page, "Start")
    expect(page.locator("#segments")).to_contain_text("word")
    expect(actions.get_composer(page)).to_have_value("")
    actions.get_composer(page).fill("Do not lose me")
    page.keyboard.press("Control+Enter")
    pending_message = page.locator(".queued", has_text="Do not lose me")
    expect(pending_message).to_contain_text("Not read by the model yet")
    actions.click_button(page, "Stop")
    actions.click_button(page, "Put back")
    expect(actions.get_composer(page)).to_have_value("Do not lose me")


def test_background_job_keeps_the_session_open_for_the_next_message(
    open_page, log, mock_model, server
):
    server.start_process().http.post(f"{log.url}options/", data={"permission": "no-sandbox"})
    mock_model.enqueue_replies(
        build_tool_reply("bash", command="sleep 60", description="Serve", run_in_background=True),
        "Started",
    )
    page = open_page(log.url)
    actions.submit_prompt(page, "Serve")
    actions.click_button(page, "Allow once")
    expect(page.get_by_text("A background job is running")).to_be_visible()
    server.http.post(f"{log.url}options/", data={"permission": "read-only"})
    actions.submit_prompt(page, "More")
    expect(page.locator('[data-kind="assistant"]').last).to_contain_text("echo: More")
    assert "file policy: read-only" in json.dumps(mock_model.get_requests()[-1]["body"])
    actions.click_button(page, "Stop", "#composer")
    expect(page.locator("#composer")).to_have_attribute("data-status", "idle")


def test_runtime_crash_ends_the_turn_and_the_next_send_recovers(open_page, log, mock_model, server):
    mock_model.enqueue_replies(SLOW_REPLY)
    page = open_page(log.url)
    actions.submit_prompt(page, "Go")
    expect(page.locator("#segments")).to_contain_text("word")
    for runtime in psutil.Process(server.process.pid).children():
        runtime.kill()
    expect(page.get_by_role("alert")).to_contain_text("stopped unexpectedly")
    assert actions.run_turn(page, mock_model, "Again")[-2:] == ["Go", "Again"]


def test_provider_errors_show_cause_and_recovery_action(open_page, log, mock_model):
    page = open_page(log.url)
    context_length_error = "This model's maximum context length is 1000 tokens"
    for status, error, expected_text, action in [
        (401, "bad key", "did not accept the key", "Settings"),
        (402, "Insufficient Balance", "no balance", "Retry"),
        (400, context_length_error, "too long", "Trim"),
    ]:
        mock_model.enqueue_replies(*[{"status": status, "error": error}] * (1 + (status == 400)))
        actions.submit_prompt(page, "Go")
        expect(page.locator(".ending").last).to_contain_text(expected_text)
        expect(page.locator(".ending").last.get_by_text(action, exact=True)).to_be_visible()
        expect(page.locator("#composer")).to_have_attribute("data-status", "idle")
    expect(page.locator("[data-session] .status.failed")).to_be_visible()


def test_session_options_set_model_effort_and_permission(open_page, log, mock_model):
    page = open_page(log.url)
    page.locator("#route").click()
    page.locator("#model-choice").select_option("deepseek-official/deepseek-v4-pro")
    expect(page.locator("#route")).to_contain_text("v4-pro")
    page.locator("#effort-choice").select_option("low")
    expect(page.locator("#route")).to_contain_text("low")
    page.get_by_label("No sandbox").check()
    expect(page.locator("#route")).to_have_text("deepseek-v4-pro · low · No sandbox")
    actions.click_button(page, "Done")

    mock_model.enqueue_replies(
        build_tool_reply(
            "bash",
            command="echo [${DESK_TOKEN+set}${DJANGO_SETTINGS_MODULE+set}]; exit 3",
            description="Try",
        ),
        "Done",
    )
    actions.submit_prompt(page, "Run it")
    expect(page.locator("[data-approval] .command")).to_have_text(
        "echo [${DESK_TOKEN+set}${DJANGO_SETTINGS_MODULE+set}]; exit 3"
    )
    actions.click_button(page, "Allow once")
    actions.wait_for_reply(page, "Done")
    body = mock_model.get_requests()[-1]["body"]
    assert (body["model"], body["output_config"]["effort"]) == ("deepseek-v4-pro", "low")
    assert get_last_request_texts(mock_model)[-1].startswith("[]")
    page.locator("summary", has_text="bash").click()
    expect(page.get_by_text("exit status 3")).to_be_visible()


def test_composer_without_key_links_to_settings_and_uses_added_endpoint(
    open_page, log, mock_model, server
):
    del server.env["DEEPSEEK_API_KEY"]
    page = open_page(log.url)
    actions.get_composer(page).fill("Kept")
    page.get_by_role("link", name="Add a key").click()
    page.get_by_text("Add an OpenAI-compatible endpoint").click()
    form = page.locator('[data-endpoint="new"]')
    form.get_by_label("Name").fill("local")
    form.get_by_label("Base URL").fill(f"{mock_model.url}/v1/")
    form.get_by_label("API key").fill("local-secret")
    form.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("Connected: mock answered.")).to_be_visible()
    form = page.locator('[data-endpoint="new"], [data-endpoint="local"]').first
    form.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    assert "local-secret" not in page.content()

    page.goto(log.url)
    expect(page.locator("#send-error")).to_contain_text("send the whole conversation to local/mock")
    actions.click_button(page, "Use that model")
    actions.wait_for_reply(page, "echo: Kept")
    assert mock_model.get_requests()[-1]["headers"]["authorization"] == "Bearer local-secret"
    expect(page.locator("#route")).to_have_text("mock · Workspace")


def test_images_and_files_are_attached_and_shown(open_page, log, mock_model):
    page = open_page(log.url)
    files = [
        {"name": "red.png", "mimeType": "image/png", "buffer": PNG},
        {"name": "笔记.txt", "mimeType": "text/plain", "buffer": b"notes"},
    ]
    page.locator("#composer [type=file]").set_input_files(files)
    expect(actions.get_chips(page)).to_have_count(2)
    assert "笔记.txt" in "".join(actions.run_turn(page, mock_model, "Look"))
    assert '"type": "image"' in json.dumps(mock_model.get_requests()[-1]["body"]["messages"])
    expect(page.locator("img.thumbnail")).to_have_js_property("naturalWidth", 1)
    assert (
        page.request.get(page.get_by_role("link", name="笔记.txt").get_attribute("href")).text()
        == "notes"
    )


def test_locked_session_shows_error_preserves_draft_and_offers_fork(
    open_page, log, home, mock_model, tmp_path
):
    with dsh_runtime.create_runtime(home, tmp_path / "other", mock_model) as dsh:
        dsh.resume_session(log.id)
        page = open_page(log.url)
        log_bytes_before = log.path.read_bytes()
        actions.submit_prompt(page, "U2")
        expect(page.get_by_role("alert")).to_contain_text("in use by DSH")
        expect(actions.get_composer(page)).to_have_value("U2")
        actions.click_button(page, "Continue in a fork")
        actions.wait_for_reply(page, "echo: U2")
        assert log.path.read_bytes() == log_bytes_before
    assert get_last_request_texts(mock_model) == ["U1", "A1", "U2"]
    assert log.id not in page.url
