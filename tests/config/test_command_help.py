from importlib.metadata import version


def test_help_lists_only_desks_commands_and_version_starts_no_server(server):
    lines = server.run_command("--help").stdout.splitlines()
    descriptions = dict(line.split(maxsplit=1) for line in lines if line.startswith("  "))
    assert {"serve", "send", "redact", "cited", "push"} <= descriptions.keys()
    assert "makemigrations" not in descriptions
    assert "createsuperuser" in server.run_command("help", "--commands").stdout
    assert server.run_command("--version").stdout == f"dsh-desk {version('dsh-desk')}\n"
