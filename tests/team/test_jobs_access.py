"""Who may read a job's output, and who may stop it."""

from sessions.agent.agent_requests import Answer
from sessions.composer.chips import DraftMessage
from sessions.delivery import jobs, sending
from sessions.event_bus import event_bus
from sessions.models import Session
from tests.support.agent import build_bash, build_call, build_reply, list_results
from tests.support.dsh_runtime import extract_request_texts
from tests.support.server import wait_until


def test_readers_see_the_output_and_only_agent_users_stop_a_job(
    team, create_log, workspace, mock_model, monkeypatch
):
    team.owner.agent_directories = str(workspace)
    team.owner.save()
    log = create_log().add_turn("U1", "A1")
    team.share_session(log, "reader")
    session, events = team.get_session(log), []
    monkeypatch.setattr(event_bus, "publish_event", lambda *args, **details: events.append(details))
    command = "echo $((6 * 7))-private; sleep 600"
    mock_model.enqueue_replies(build_reply(build_bash(command, run_in_background=True)), "Started")
    run = sending.send_message(
        team.owner, session, DraftMessage(text="Go"), request_handler=lambda _: Answer("once")
    )
    owner, reader, stranger = map(team.create_client, ("owner", "reader", "stranger"))
    wait_until(lambda: "42-private" in reader.get(f"{log.url}jobs/").text)
    assert "42-private" not in str(events)
    assert stranger.get(f"{log.url}jobs/").status_code == 404
    assert "jobs/stop/" not in reader.get(f"{log.url}jobs/").text

    (job,) = jobs.list_jobs(session)
    assert reader.post(f"{log.url}jobs/stop/", {"job": job.id}).status_code == 403
    other_log = create_log().add_turn("U1", "A1")
    response = owner.post(f"{other_log.url}jobs/stop/", {"job": job.id})
    assert response.status_code == 409 and job.id in response.text
    assert jobs.list_jobs(Session.objects.get(dsh_id=other_log.id)) == []
    assert owner.post(f"{log.url}jobs/stop/", {"job": job.id}).status_code == 204
    assert run.closed_event.wait(60)
    assert jobs.list_jobs(session) == []

    def respond_to_request(request):
        texts = extract_request_texts(request["body"])
        if texts[-1] == "Delegate":
            return build_reply(build_call("subagent", description="Explore", prompt="Child task"))
        is_child_task = "Delegate" not in texts and not list_results(request["body"])
        return build_reply(build_bash(command)) if is_child_task else None

    mock_model.responder = respond_to_request
    run = sending.send_message(
        team.owner, session, DraftMessage(text="Delegate"), request_handler=lambda _: Answer("once")
    )
    (job,) = wait_until(run.live_jobs.list_jobs, 60)
    jobs_url = f"/s/{job.session_id}/jobs/"
    wait_until(lambda: "42-private" in owner.get(jobs_url).text)
    assert "data-live-output" in owner.get(jobs_url).text
    assert "42-private" not in owner.get(f"{log.url}jobs/").text
    assert stranger.get(jobs_url).status_code == 404
    assert owner.post(f"{log.url}stop/").status_code < 400
    assert run.closed_event.wait(60)
