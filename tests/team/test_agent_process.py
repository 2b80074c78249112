"""Each use case through a web worker, and a killed agent process. Most need PostgreSQL."""

import html
import re
from contextlib import contextmanager

import pytest

from config.core.errors import AgentUnavailableError
from sessions.delivery import sending
from sessions.models import OutgoingMessage
from sessions.urls import session_patterns
from tests.support.agent import build_bash, build_call, build_reply
from tests.support.server import assert_processes_exit, wait_until

ENDLESS_REPLY = {"text": "Streaming. " * 5000, "delay": 0.05}
PARAMETERLESS_PATHS = [
    str(pattern.pattern)
    for pattern in session_patterns
    if hasattr(pattern, "callback") and not pattern.pattern.converters
]


def find_field(page, name):
    match = re.search(rf'name="{name}"\s+value="([^"]*)"', page)
    return match and html.unescape(match[1])


class SessionPage:
    """One session, as the signed-in `client` sees it."""

    def __init__(self, client, redirect_response):
        assert redirect_response.status_code == 302, redirect_response.text
        self.client = client
        self.url = str(client.base_url.join(redirect_response.headers["Location"]))

    def get_text(self, path="", **parameters):
        response = self.client.get(self.url + path, params=parameters)
        assert response.status_code == 200, response.text
        return response.text

    def post_form(self, path, expected_status=200, *, headers=frozendict(), **fields):
        response = self.client.post(self.url + path, data=fields, headers=dict(headers))
        assert response.status_code == expected_status, response.text
        return response

    def create_fork(self, path="fork/", **fields):
        return SessionPage(self.client, self.post_form(path, 302, **fields))

    def wait_for_text(self, text, path=""):
        return wait_until(lambda: text in (page := self.get_text(path)) and page)

    def wait_for_status(self, status):
        pattern = re.compile(rf'id="live"[^>]*data-status="{status}"')
        return wait_until(lambda: pattern.search(page := self.get_text()) and page)

    def run_turn(self, text):
        self.post_form("send/", text=text)
        return self.wait_for_status("idle")

    def apply_preview(self, response):
        return self.post_form("edit/apply/", revision=find_field(response.text, "revision"))

    def assert_pages_respond(self, allowed_statuses=()):
        """A view that uses live state without a declaration responds with 500."""
        for path in PARAMETERLESS_PATHS:
            status = self.client.get(self.url + path).status_code
            assert status < 500 or status in allowed_statuses, path


@pytest.fixture
def session_page(cluster, server, workspace):
    server.start_process()
    client = cluster.create_client()
    return SessionPage(client, client.post("/new/", data={"cwd": str(workspace)}))


@contextmanager
def kill_agent_process(server):
    """Kill the agent process. The supervisor is suspended, so it restarts it only on exit."""
    (process,) = server.find_processes("agent")
    supervisor, runtimes = process.parent(), process.children(recursive=True)
    supervisor.suspend()
    try:
        process.kill()
        assert_processes_exit([process, *runtimes])
        yield
    finally:
        supervisor.resume()


def get_last_request(mock_model):
    return str(mock_model.get_requests("chat")[-1]["body"]["messages"])


def test_use_cases_run_in_the_agent_process(server, mock_model, session_page, workspace):
    page, client = session_page, session_page.client
    assert "echo: First" in page.run_turn("First")

    # Approve, then rewind with a conflict.
    mock_model.enqueue_replies(build_reply(build_call("write", file_path="a.txt", content="new")))
    mock_model.enqueue_replies(build_reply(build_bash("echo approved")), "Written")
    page.post_form("send/", text="Second")
    page.wait_for_status("waiting")
    wait_until(lambda: "status waiting" in client.get("/sidebar/").text)
    page.assert_pages_respond()
    for answered_path in ("answer/", "answer/always/"):
        request_id = find_field(page.wait_for_status("waiting"), "request")
        page.post_form(answered_path, 204, request=request_id, verdict="once")
    assert "Written" in page.wait_for_status("idle")
    response = page.post_form("answer/", 409, headers={"Accept-Language": "zh"}, request=request_id)
    assert re.search("[\u4e00-\u9fff]", response.text)
    page.apply_preview(page.post_form("rewind/", turn=2))
    assert not (workspace / "a.txt").exists()
    (workspace / "a.txt").write_text("by the user")
    edit_id = find_field(page.get_text("edit/"), "edit")
    assert 'name="conflict-' in page.post_form("edit/undo/", 409, edit=edit_id).text
    page.post_form("edit/undo/", **{"edit": edit_id, "conflict-all": "overwrite"})
    assert (workspace / "a.txt").read_text() == "new"

    # Edit, pin, undo.
    item_id = re.search(r'data-item="([^"]+)" data-kind="assistant"', page.get_text())[1]
    page.apply_preview(page.post_form("edit/stage/", action="rewrite", item=item_id, text="改写"))
    assert "改写" in page.get_text()
    page.post_form("edit/undo/")
    page.post_form("pins/update/", 204, action="note", text="Use tabs")
    page.run_turn("Third")
    assert "Use tabs" in get_last_request(mock_model)
    assert "改写" not in get_last_request(mock_model)

    # Stream, queue, stop.
    mock_model.enqueue_replies(ENDLESS_REPLY)
    page.post_form("send/", text="Fourth")
    page.post_form("send/", text="Fifth")
    text = page.wait_for_text("Streaming.")
    assert "Queued" in text
    floor, segment = (int(re.search(rf'data-{n}="(\d+)"', text)[1]) for n in ("floor", "segment"))
    assert floor <= segment
    page.post_form("stop/", 204)
    assert int(re.search(r'data-floor="(\d+)"', page.wait_for_status("idle"))[1]) > segment
    page.post_form("queued/", 204, message=find_field(page.get_text(), "message"), now=1)
    assert "echo: Fifth" in page.wait_for_status("idle")

    # Stop a background job. Run commands. Write a title.
    job_call = build_bash("echo started-$((6 * 7)); sleep 600", run_in_background=True)
    mock_model.enqueue_replies(build_reply(job_call), "Started")
    page.post_form("send/", text="Sixth")
    request_id = find_field(page.wait_for_status("waiting"), "request")
    page.post_form("answer/", 204, request=request_id, verdict="once")
    page.wait_for_status("background")
    page.post_form("jobs/stop/", 204, job=find_field(page.wait_for_text("-42", "jobs/"), "job"))
    page.wait_for_status("idle")
    assert "goal" in page.get_text("commands/", skills=1)
    page.post_form("send/", text="/plan")
    assert 'data-plan-mode="on"' in page.get_text()
    page.post_form("plan/", 204, mode="off")
    page.post_form("title/", 204)

    # Rerun, stop a rerun, and continue from one.
    for reply in (ENDLESS_REPLY, "Another reply"):
        mock_model.enqueue_replies(reply)
        call_id = page.post_form("requests/1/rerun/", 302).headers["Location"].split("=")[-1]
        reply_path = f"requests/1/rerun/{call_id}/"
        if reply is ENDLESS_REPLY:
            page.wait_for_text("Streaming.", reply_path)
            page.post_form(reply_path, 204)
        page.wait_for_text('data-rerun-reply="ended"', reply_path)
    assert "Another reply" in page.create_fork(reply_path, fork=1).get_text()

    # Summarize, hand off, fork, retry, delete.
    page.post_form("summarize/", first=1, last=2)
    wait_until(lambda: "data-range=" in page.get_text("edit/"))
    page.apply_preview(client.get(f"{page.url}edit/"))
    assert "Mock summary" in page.get_text()
    call_id = find_field(page.post_form("hand-off/summary/").text, "call")
    wait_until(lambda: "Mock summary" in page.get_text("hand-off/summary/", call=call_id))
    assert "Brief" in page.create_fork("hand-off/", cwd=workspace, summary="Brief").get_text()
    assert "echo: Third" in page.create_fork().get_text()
    assert "echo: Third" in page.create_fork(turn=3, retry=1).wait_for_status("idle")
    page.post_form("options/", permission="read-only")
    session_pks = re.findall(r'name="session"\s+value="(\d+)"', client.get("/").text)
    assert client.post("/sessions/delete/", data={"session": session_pks}).status_code == 302
    assert client.get(page.url).status_code == 404

    endpoint = {"name": "local", "url": f"{mock_model.url}/v1", "model_names": "mock", "test": 1}
    assert "mock answered" in client.post("/settings/models/", data=endpoint).text
    assert not any(process.children() for process in server.find_processes("web"))


def test_killed_agent_process_loses_no_message(server, mock_model, session_page):
    page, client = session_page, session_page.client
    mock_model.enqueue_replies(build_reply(build_bash("echo never")))
    page.post_form("send/", text="Interrupted prompt")
    request_id = find_field(page.wait_for_status("waiting"), "request")
    page.post_form("send/", text="Queued prompt")

    with kill_agent_process(server):
        text = page.wait_for_status("idle")
        assert "Interrupted prompt" in text and "Queued prompt" in text
        assert "agent process is not running" in text
        assert not re.search("status (waiting|running)", client.get("/sidebar/").text)
        notice = page.post_form("send/", 503, text="Draft").text
        assert "agent process is not running" in notice
        assert re.search(r"Draft\s*</textarea>", page.get_text())
        page.post_form("answer/", 503, request=request_id, verdict="once")
        page.assert_pages_respond(allowed_statuses=[503])
        for path in ("edit/", "review/", "contents/", "requests/1/", "readiness/"):
            page.get_text(path)

    text = page.wait_for_text("The turn was interrupted")
    assert "Not sent" in text
    assert not re.search("status (waiting|running)", client.get("/sidebar/").text)
    page.post_form("queued/", 204, message=find_field(text, "message"), now=1)
    assert "The turn was interrupted" not in page.wait_for_status("idle")
    page.run_turn("Draft")
    for prompt in ("'Interrupted prompt'", "'Queued prompt'", "'Draft'"):
        assert get_last_request(mock_model).count(prompt) == 1


def test_message_is_not_restored_to_the_draft_once_its_delivery_began(
    owner_client, create_log, monkeypatch
):
    def exit_during_delivery(session, outgoing, *, steer):
        session.outgoing.update(status=OutgoingMessage.Status.SENDING, message_id="message-1")
        raise AgentUnavailableError

    monkeypatch.setattr(sending, "_send_in_agent_process", exit_during_delivery)
    url = create_log().add_turn("U1", "A1").url
    assert owner_client.post(f"{url}send/", {"text": "In transit"}).status_code == 200
    page = owner_client.get(url).text
    assert "Not sent" in page and page.count("In transit") == 1
    assert OutgoingMessage.objects.get().message_id == "message-1"  # which the log can confirm
