"""Checkpoints are readable only with the right to their directory, and never leave the host."""

from config.accounts.models import User
from tests.support.checkpoints import RecordedSession


def test_reading_a_checkpoint_needs_the_right_to_its_directory(team, cli, create_log, workspace):
    for user, directory in (
        (team.owner, workspace),
        (team.editor, workspace),
        (team.reader, workspace / "src"),
    ):
        User.objects.filter(pk=user.pk).update(agent_directories=str(directory))
        user.refresh_from_db()
    recorded = RecordedSession(team.owner, create_log(), workspace)
    with recorded.run_turn(), recorded.run_shell():
        (workspace / "payroll.txt").write_text("salaries\n")
    team.share_session(recorded.log)
    url = recorded.log.url
    for role, can_read in (
        ("owner", True),
        ("editor", True),
        ("reader", False),
        ("stranger", False),
    ):
        client = team.create_client(role)
        for path, text in (
            ("review/", "payroll"),
            ("review/file/?path=payroll.txt", "salaries"),
            ("", "1 file changed"),
            ("totals/", "+1"),
        ):
            assert (text in client.get(url + path).text) == can_read, (role, path)
        assert ("Revert payroll" in client.get(f"{url}review/").text) == (role == "owner")
    for export_format in ("md", "html", "json"):
        assert "payroll" not in cli("export", recorded.log.id, "--format", export_format)
