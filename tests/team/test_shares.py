"""The access that a share grants, and that no page or event reveals a private session."""

import json

import pytest
from django.urls import reverse

from config.accounts.models import AuditEntry
from quotes import citations, store, tokens
from quotes.snapshot_message import CodeSnippet
from sessions.catalog.logs import open_log
from sessions.event_bus import MAX_BACKLOG, event_bus
from sessions.models import Session, Share
from tests.support.logs import build_step
from tests.support.streams import open_event_stream

USAGE = {"inputTokens": 1000, "outputTokens": 10}


@pytest.fixture
def private_log(team, create_log, tmp_path):
    log = create_log(cwd=tmp_path / "classified-directory")
    tool_step = build_step(calls=[("classified_tool", {}, "classified result")])
    log.add_turn(
        "classified prompt", tool_step, "classified reply about pelicans", usage=USAGE
    ).write_title("classified title")
    team.update_index()
    return log


def get_visible_ids(user):
    return set(Session.objects.visible_to(user).values_list("dsh_id", flat=True))


def test_lists_search_and_usage_include_only_shared_sessions(team, private_log):
    paths = ["/", "/sidebar/", "/search/", "/search/?q=pelicans", "/carry/", "/usage/"]

    def find_revealing_paths(role):
        return [path for path in paths if "classified" in team.create_client(role).get(path).text]

    assert find_revealing_paths("owner") == paths
    assert find_revealing_paths("reader") == find_revealing_paths("administrator") == []
    team.share_session(private_log, "reader")
    assert set(find_revealing_paths("reader")) >= set(paths) - {"/usage/"}
    assert find_revealing_paths("stranger") == []
    team.share_session(private_log)
    assert "/search/?q=pelicans" in find_revealing_paths("stranger")


def test_counts_and_paging_ignore_private_sessions(team, create_log):
    team.share_session(create_log().add_turn("pelicans once", "Yes."), "reader")
    team.update_index()
    for _ in range(3):
        create_log().add_turn("pelicans again", "No.")
    team.update_index()
    Session.objects.filter(shares=None).update(indexed_signature="")
    client = team.create_client("reader")
    search_response, list_response = (
        client.get("/search/?q=pelicans&limit=1"),
        client.get("/?limit=1"),
    )
    search_page = search_response.context["search_page"]
    assert (search_page.next_limit, search_page.unindexed_count) == (None, 0)
    assert list_response.context["session_list"].next_limit is None
    assert [workspace.session_count for workspace in list_response.context["workspaces"]] == [1]


def test_shared_fork_and_its_quotes_do_not_link_to_a_private_parent(team, private_log, create_log):
    passage = citations.Passage(
        turn=1, step=2, start=17, end=25, anchor=citations.build_anchor(1, 2),
        session=private_log.id, text="pelicans",
    )  # fmt: skip
    fork = create_log(parentSession=private_log.id).add_turn(
        citations.encode_message([passage], "Why?", "en"), "So."
    )
    create_log(parentSession=fork.id).add_turn("classified child", "Yes.")
    team.update_index()
    team.share_session(fork, "reader")

    def get_page_text(role):
        client = team.create_client(role)
        return "".join(client.get(path).text for path in (fork.url, f"{fork.url}about/"))

    assert private_log.url in get_page_text("owner") and "classified child" in get_page_text(
        "owner"
    )
    assert private_log.url not in get_page_text("reader") and "classified" not in get_page_text(
        "reader"
    )


def test_drafts_display_edits_and_unsent_snapshots_are_personal(team, create_log):
    log = create_log().add_turn("Hello", "Hi.")
    team.share_session(log, "editor", can_edit=True)
    session, owner, editor = (
        team.get_session(log),
        team.create_client("owner"),
        team.create_client("editor"),
    )
    snapshot = store.save_snapshot(team.owner, CodeSnippet("app.py:1", "classified = 1"))
    reply = open_log(session).outline.transcript_ids[-1]
    owner.post(
        session.get_url("draft"),
        {"text": f"classified {tokens.format_token(snapshot.token, 'app.py:1')}"},
    )
    owner.post(session.get_url("display"), {"item": reply, "text": "classified reworded"})
    for path in (log.url, f"{log.url}snapshot/?id={snapshot.token}", f"{log.url}pull/"):
        assert "classified" not in editor.get(path).text
    assert "classified reworded" in owner.get(log.url).text


def test_an_administrator_reads_a_snapshot_and_it_is_audited(team):
    snapshot = store.save_snapshot(team.reader, CodeSnippet("app.py:1", "classified = 1"))
    page = reverse("admin:quotes_snapshot_change", args=[snapshot.pk])
    assert "classified" in team.create_client("administrator").get(page).text
    assert AuditEntry.objects.filter(actor="administrator", action="viewed a snapshot").exists()


def test_the_admin_shows_a_share_without_its_session(team, private_log):
    team.share_session(private_log, "reader")
    list_url, client = "/admin/agent_sessions/share/", team.create_client("administrator")
    for path in (list_url, f"{list_url}{Share.objects.get().pk}/change/"):
        page = client.get(path).text
        assert private_log.id in page and "classified" not in page
    assert client.get(f"{list_url}add/").status_code == 403


def test_stream_sends_heartbeats_while_events_are_filtered_out(team, private_log, monkeypatch):
    monkeypatch.setattr("sessions.views.stream.HEARTBEAT_SECONDS", -1)
    private_session = team.get_session(private_log)
    with open_event_stream(team.reader) as stream:
        event_bus.publish_event(private_session.pk, "changed")
        assert [next(stream), next(stream)] == [":\n\n"] * 2
        event_bus.disconnect_all()
        assert list(stream) == []


def test_stream_sends_only_shared_events_and_closes_on_revocation(team, private_log, create_log):
    shared_log = create_log().add_turn("Hello", "Hi.")
    team.share_session(shared_log, "reader")
    private_session, shared_session = team.get_session(private_log), team.get_session(shared_log)
    with open_event_stream(team.reader) as stream:
        event_bus.publish_event(private_session.pk, "text", markdown="classified")
        event_bus.publish_event(shared_session.pk, "text", markdown="open")
        assert json.loads(next(stream).removeprefix("data:"))["session"] == shared_session.pk

        for _ in range(MAX_BACKLOG):  # fill the subscriber's backlog
            event_bus.publish_event(shared_session.pk, "changed")
        team.create_client("owner").post(
            shared_session.get_url("share"), {"revoke": shared_session.shares.get().pk}
        )
        event_bus.publish_event(shared_session.pk, "text", markdown="too late")
        assert list(stream) == []


def test_indexing_publishes_events_only_for_the_changed_session(team, private_log):
    private_log.add_turn("More", "Yes.")
    with event_bus.open_subscription() as subscription:
        team.update_index()
    assert {event.session_pk for event in subscription.queue} == {team.get_session(private_log).pk}


def test_subagents_inherit_shares_and_forks_do_not(team, create_log):
    parent = create_log().add_turn("Delegate", "Done.")
    child = create_log(parentSession=parent.id, origin="subagent").add_turn("Task", "Done.")
    create_log(parentSession=parent.id).add_turn("A fork", "Yes.")
    team.update_index()
    owner, url = team.create_client("owner"), f"{parent.url}share/"
    owner.post(url, {"with": team.reader.pk, "right": "edit"})
    nested_child = create_log(parentSession=child.id, origin="subagent").add_turn(
        "Subtask", "Done."
    )
    team.update_index()
    assert get_visible_ids(team.reader) == {parent.id, child.id, nested_child.id}
    assert owner.post(f"{child.url}share/", {"with": "team"}).status_code == 409

    assert owner.post(url, {"with": team.reader.pk}).text.count("data-share>") == 1
    assert not Session.objects.visible_to(team.reader, require_edit=True).exists()
    action_fields = {
        "action": "revoke_shares",
        "_selected_action": team.get_session(parent).shares.get().pk,
    }
    team.create_client("administrator").post("/admin/agent_sessions/share/", action_fields)
    assert not Share.objects.exists()
    audit_entries = AuditEntry.objects.order_by("pk").values_list("actor", "action")
    assert list(audit_entries) == [*[("owner", "shared")] * 2, ("administrator", "revoked a share")]


def test_an_editor_edits_in_place_and_a_reader_in_a_fork_of_their_own(team, cli, create_log):
    log = create_log().add_turn("Tax is 21%", "Noted.")
    team.share_session(log, "reader")
    team.share_session(log, "editor", can_edit=True)
    item = cli.find_item_id(log.id, "Tax")
    for role in ("reader", "editor"):
        client = team.create_client(role)
        client.post(f"{log.url}edit/stage/", {"item": item, "action": "rewrite", "text": role})
        assert client.post(f"{log.url}edit/apply/").status_code == (409, 200)[role == "editor"]
    assert cli.get_context_texts(log.id) == ["editor", "Noted."]

    fork = team.create_client("reader").post(f"{log.url}fork/", {"staged": "1"}).url
    assert team.create_client("reader").get(fork).status_code == 200
    assert team.create_client("owner").get(fork).status_code == 404
