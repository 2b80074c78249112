"""Stages rewinds and file restores over HTTP, with the real runtime."""

import html
import re

import pytest

from sessions.agent.run_manager import run_manager
from sessions.catalog import discovery
from sessions.composer import drafts
from sessions.restore.notices import REWIND_HEADING
from tests.support.edit_pane import EditPane, get_fork_id
from tests.support.rewinds import AgentSession, read_workspace
from tests.support.server import wait_until

CART = "src/cart.py"
HTMX = {"HX-Request": "true"}


@pytest.fixture
def agent(cli, mock_model, create_log, workspace):
    agent = AgentSession(cli, mock_model, create_log().add_turn("Start", "Ready"))
    agent.original_files = read_workspace(workspace)
    agent.run_turn("Raise the rate", f"sed -i s/21/25/ {CART}")
    agent.run_turn("Add notes", "echo notes > '<b>说明.md'")
    agent.changed_files = read_workspace(workspace)
    return agent


@pytest.fixture
def pane(owner_client, agent):
    return EditPane(owner_client, agent.url)


def list_paths(page):
    return [html.unescape(path) for path in re.findall(r'data-restored-file="([^"]*)"', page)]


def get_conflict_field(page):
    return re.search(r'name="(conflict-\w{16})"', page)[1]


def test_apply_does_only_what_the_preview_showed(cli, agent, pane, workspace):
    cart = workspace / CART
    pane.post_form("rewind/", turn=3)
    pane.post_form("rewind/", turn=2, scope="conversation")  # replaces the staged rewind
    assert list_paths(pane.page) == []
    pane.post_form("rewind/", turn=2, scope="both")
    assert list_paths(pane.page) == ["<b>说明.md", CART]
    assert "<b>说明" not in pane.page
    assert "25" in pane.client.get(f"{agent.url}rewind/diff/", {"path": CART}).text
    assert read_workspace(workspace) == agent.changed_files

    cart.write_text(f"{cart.read_text()}# mine\n")
    pane.apply_in_place(409)
    assert f"{CART} has changed since the preview" in pane.get_error()
    pane.apply_in_place(409)
    assert f"have conflicts: {CART}" in pane.get_error()
    stale_field = get_conflict_field(pane.page)
    pane.post_form("rewind/", **{stale_field: "overwrite"})

    cart.write_text(f"{cart.read_text()}# later\n")  # "overwrite" was chosen for another version
    pane.apply_in_place(409)
    pane.apply_in_place(409)
    pane.post_form("rewind/", 409, **{stale_field: "overwrite"})
    other_tab = EditPane(pane.client, agent.url).load_page()
    pane.post_form("rewind/", **{get_conflict_field(other_tab.page): "merge"})
    other_tab.apply_in_place(409)
    pane.apply_in_place()
    assert cart.read_bytes() == agent.original_files[CART][0] + b"# mine\n# later\n"
    assert "Rewind to before turn 2" in pane.page
    assert not agent.session.staged_changes.exists()
    assert drafts.load_draft(cli.user, agent.session)[0].text == "Raise the rate"

    cart.write_text("rewritten")
    edit_id = agent.outline.edits[-1].id
    pane.post_form("edit/undo/", 409, edit=edit_id)
    assert list_paths(pane.page) == [CART]
    pane.post_form("edit/undo/", edit=edit_id, **{get_conflict_field(pane.page): "keep"})
    assert cart.read_text() == "rewritten"
    assert (workspace / "<b>说明.md").exists()


def test_revert_one_file_delete_turns_and_fork(cli, agent, pane, workspace):
    for fields, status in [({"path": "../x"}, 409), ({"turn": 9}, 400), ({"scope": "all"}, 400)]:
        assert pane.client.post(f"{agent.url}rewind/", fields).status_code == status
    pane.page = pane.client.post(f"{agent.url}rewind/", {"path": CART, "turn": ""}).text
    pane.apply_in_place()
    assert read_workspace(workspace) == agent.changed_files | agent.original_files
    assert f"{REWIND_HEADING}\n- {CART} (restored)\n" in "".join(cli.get_context_texts(agent.id))
    agent.undo_edit()

    pane.stage_change(action="turns", first=2)
    assert "The deleted turns changed 1 file" in pane.page
    pane.post_form("rewind/", action="deleted-turns")
    assert "data-file-offer" not in pane.page
    pane.apply_in_place()
    assert read_workspace(workspace) == agent.changed_files | agent.original_files
    assert REWIND_HEADING not in "".join(cli.get_context_texts(agent.id))
    agent.undo_edit()

    pane.post_form("rewind/", turn=2)
    fork_id = get_fork_id(pane.apply_in_fork())
    assert read_workspace(workspace) == agent.original_files
    fork = discovery.get_visible_session(cli.user, fork_id)
    assert drafts.load_draft(cli.user, fork)[0].text == "Raise the rate"
    cli("undo", fork_id)
    assert read_workspace(workspace) == agent.changed_files


def test_retry_asks_about_files(cli, agent, owner_client, mock_model, workspace):
    def post_choice(page, **fields):
        inputs = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page)
        return owner_client.post(f"{agent.url}rewind/fork/", dict(inputs) | fields, headers=HTMX)

    response = owner_client.post(f"{agent.url}fork/", {"turn": 2, "resend": 1}, headers=HTMX)
    assert list_paths(response.text) == ["<b>说明.md", CART]
    assert not agent.session.children.exists()
    assert "HX-Redirect" in post_choice(response.text).headers
    assert read_workspace(workspace) == agent.changed_files

    response = owner_client.post(f"{agent.url}fork/", {"turn": 2, "retry": 1}, headers=HTMX)
    (workspace / CART).write_text("mine")
    response = post_choice(response.text, restore="")
    assert response.status_code == 409
    mock_model.enqueue_replies("Second attempt")
    response = post_choice(response.text, **{"conflict-all": "overwrite"})
    fork_id = response.headers["HX-Redirect"].split("/")[-2]
    wait_until(lambda: "Second attempt" in cli.get_context_texts(fork_id))
    wait_until(lambda: not run_manager.list_runs())
    assert read_workspace(workspace) == agent.original_files
    cli("undo", fork_id)
    assert (workspace / CART).read_text() == "mine"
