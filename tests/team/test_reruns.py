"""A rerun belongs to the user who started it, and ends with that user's access."""

import time

from config.accounts.models import User
from sessions.catalog.logs import open_log
from sessions.models import Usage
from sessions.projection import forks
from sessions.sharing import shares
from sessions.usage import background_calls
from sessions.usage.model_calls import ModelCall
from tests.support.server import wait_until


def test_rerun_is_private_and_stops_when_access_is_revoked(team, create_log, workspace, mock_model):
    User.objects.update(agent_directories=str(workspace))
    log = create_log().add_turn("Question", "Answer")
    team.update_index()
    team.share_session(log, "editor", can_edit=True)
    session, client = team.get_session(log), team.create_client("editor")
    mock_model.enqueue_replies({"text": "private " * 5000, "delay": 0.05})
    call_id = client.post(f"{session.get_url('requests')}1/rerun/").url.partition("rerun=")[2]
    url = f"{session.get_url('requests')}1/rerun/{call_id}/"
    wait_until(lambda: "private" in client.get(url).text)
    assert "private" not in team.create_client("owner").get(url).text

    entry = background_calls.get_call(team.editor, session, call_id)
    shares.revoke_share(team.owner, session.shares.get())
    wait_until(lambda: not entry.is_running)
    assert entry.call.is_stopped
    assert client.get(url).status_code == 404


def test_fork_does_not_lead_to_a_request_of_a_private_parent(team, create_log):
    log = create_log().add_turn("Confidential", "Answer")
    team.update_index()
    fork = forks.fork_session(team.owner, team.get_session(log), forks.ForkOptions())
    shares.grant_share(team.owner, fork, team.reader, can_edit=False)
    parameters = {"item": open_log(fork).outline.transcript_ids[-1]}
    assert team.create_client("owner").get(fork.get_url("reply_request"), parameters).url

    client = team.create_client("reader")
    response = client.get(fork.get_url("reply_request"), parameters)
    assert "did not make the request" in response.text
    assert "has no other branch" in client.get(fork.get_url("compare")).text
    assert client.get(fork.get_url("compare"), {"with": log.id}).status_code == 404


def test_stop_returns_after_the_usage_is_written(owner_client, create_log, mock_model, monkeypatch):
    log = create_log().add_turn("Question", "Answer")
    save_usage = ModelCall._save_usage

    def save_usage_late(call):
        time.sleep(0.3)  # simulates a slow database
        save_usage(call)

    monkeypatch.setattr(ModelCall, "_save_usage", save_usage_late)
    reply = {"text": "partial " * 5000, "delay": 0.05}
    mock_model.enqueue_replies(reply, reply | {"purpose": "compaction"})
    call_id = owner_client.post(f"{log.url}requests/1/rerun/").url.partition("rerun=")[2]
    owner_client.post(f"{log.url}summarize/")
    for row_count, path in enumerate((f"requests/1/rerun/{call_id}/", "summarize/call/"), 1):
        url = log.url + path
        wait_until(lambda url=url: "partial" in owner_client.get(url).text)
        owner_client.post(url)
        assert Usage.objects.filter(is_logged=False).count() == row_count
    background_calls.wait_for_calls()
