"""Restoring files needs the right to edit the session and the right to its directory."""

from config.accounts.models import User
from tests.support.edit_pane import EditPane
from tests.support.rewinds import AgentSession, read_workspace


def test_only_editor_of_directory_restores_files(
    team, cli, mock_model, create_log, workspace, settings
):
    log = create_log().add_turn("Start", "Ready")
    User.objects.update(agent_directories=str(workspace))
    settings.TEAM_MODE = False
    agent = AgentSession(cli, mock_model, log)
    agent.run_turn("Change it", "echo confidential-$((6 * 7)) > src/cart.py")
    settings.TEAM_MODE, changed_files = True, read_workspace(workspace)
    team.share_session(log, "reader")
    team.share_session(log, "editor", can_edit=True)
    editor, reader = (EditPane(team.create_client(role), log.url) for role in ("editor", "reader"))

    def set_editor_directory(directory):
        User.objects.filter(pk=team.editor.pk).update(agent_directories=str(directory))

    reader.post_form("rewind/", 403, turn=2)
    reader.post_form("rewind/fork/", 403, turn=2, restore="")
    editor.post_form("rewind/", turn=2, scope="files")
    set_editor_directory(workspace / "src")
    editor.apply_in_place(None)
    assert editor.get_error()
    for query in ({}, {"turn": 2}):
        response = editor.client.get(f"{log.url}rewind/diff/", {"path": "src/cart.py", **query})
        assert response.status_code in (403, 409)
        assert "confidential-42" not in response.text
    assert read_workspace(workspace) == changed_files

    set_editor_directory(workspace)
    editor.post_form("rewind/", turn=2)
    editor.apply_in_place()
    rewound_files = read_workspace(workspace)
    assert rewound_files != changed_files
    set_editor_directory(workspace / "src")
    editor.post_form("edit/undo/", 403)
    reader.post_form("edit/undo/", 409)
    assert read_workspace(workspace) == rewound_files
