import re
import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import OperationalError, connection
from django.test import Client

from sessions.delivery import sending
from sessions.models import OutgoingMessage
from tests.support.agent import build_bash, build_reply
from tests.support.server import wait_until


def read_prompts(cli, log):
    return [
        item["text"] for item in cli.run_json("show", log.id)["items"] if item["kind"] == "user"
    ]


def test_message_withdrawn_before_delivery_is_not_sent(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    log = create_log().add_turn("U1", "A1")
    is_waiting, can_continue, open_log = threading.Event(), threading.Event(), sending.open_log
    second_client = Client(HTTP_HOST="localhost")
    second_client.force_login(cli.user)

    def wait_and_open_log(session):
        is_waiting.set()
        can_continue.wait(10)
        return open_log(session)

    def send_message():
        try:
            return second_client.post(f"{log.url}send/", {"text": "Withdrawn", "revision": 0})
        finally:
            connection.close()

    monkeypatch.setattr(sending, "open_log", wait_and_open_log)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(send_message)
        assert is_waiting.wait(30)
        message_pk = re.search(r'name="message" value="(\d+)"', owner_client.get(log.url).text)[1]
        assert owner_client.post(f"{log.url}queued/", {"message": message_pk}).status_code == 200
        can_continue.set()
        request.result()

    assert mock_model.get_requests() == [] and read_prompts(cli, log) == ["U1"]
    page = owner_client.get(log.url).text
    assert page.count("Withdrawn") == 1 and "Withdrawn</textarea>" in page
    assert (
        owner_client.post(f"{log.url}queued/", {"message": message_pk, "now": ""}).status_code
        == 409
    )


def test_stop_closes_a_run_after_a_database_error_during_a_background_job(
    cli, owner_client, create_log, mock_model, monkeypatch
):
    log, has_failed = create_log().add_turn("U1", "A1"), threading.Event()
    arguments = {"command": "sleep 600", "description": "Wait", "run_in_background": True}
    mock_model.enqueue_replies(
        {"tool_calls": [{"name": "bash", "arguments": arguments}]}, "Started"
    )
    owner_client.post(f"{log.url}options/", {"permission": "no-sandbox"})
    owner_client.post(f"{log.url}send/", {"text": "Go"})
    match = wait_until(
        lambda: re.search(r'name="request" value="(.*?)"', owner_client.get(log.url).text)
    )

    def raise_database_error(_prefix):
        has_failed.set()
        raise OperationalError("database is locked")

    monkeypatch.setattr(sending, "set_script_prefix", raise_database_error)
    owner_client.post(f"{log.url}answer/", {"request": match[1], "verdict": "once"})
    assert has_failed.wait(30)

    assert owner_client.post(f"{log.url}stop/").status_code == 204
    assert (
        'id="composer"' in (page := owner_client.get(log.url).text)
        and "A background job" not in page
    )
    cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "Editable again")


def test_prompt_stopped_before_its_first_step_can_be_sent_again(
    cli, owner_client, create_log, mock_model, workspace, tmp_path
):
    """DSH has dequeued the prompt, and an approval or a compaction delays the step."""
    (tmp_path / "outside.md").write_text("Instructions")
    (workspace / "AGENTS.md").symlink_to(tmp_path / "outside.md")
    log = create_log().add_turn("U1", "A1")
    owner_client.post(f"{log.url}send/", {"text": "Stopped early"})
    wait_until(lambda: 'name="request"' in owner_client.get(log.url).text)
    owner_client.post(f"{log.url}stop/")

    page = owner_client.get(log.url).text
    assert page.count("Stopped early") == 1 and "Not sent" in page
    (workspace / "AGENTS.md").unlink()
    message_pk = re.search(r'name="message" value="(\d+)"', page)[1]
    owner_client.post(f"{log.url}queued/", {"message": message_pk, "now": ""})
    wait_until(lambda: 'data-status="idle"' in owner_client.get(log.url).text)
    assert read_prompts(cli, log) == ["U1", "Stopped early"]
    assert 'class="queued"' not in owner_client.get(log.url).text


def test_paused_message_is_not_labelled_queued_during_a_later_turn(
    cli, owner_client, create_log, mock_model
):
    log = create_log().add_turn("U1", "A1")
    mock_model.responder = lambda _request: build_reply(build_bash("true"))  # waits for approval
    for text in ("First", "Paused"):
        owner_client.post(f"{log.url}send/", {"text": text})
    wait_until(mock_model.get_requests)
    owner_client.post(f"{log.url}stop/")
    wait_until(lambda: not OutgoingMessage.objects.filter(status="queued").exists())
    for text in ("Second", "Next"):
        owner_client.post(f"{log.url}send/", {"text": text})

    forms = re.findall(r"data-queued>.*?</form>", owner_client.get(log.url).text, re.DOTALL)
    assert [re.findall("Paused|Next|Not sent|Queued", form) for form in forms] == [
        ["Paused", "Not sent"],
        ["Next", "Queued"],
    ]
