"""Changes the DSH home of the test process."""

from config.environment import Environment


def switch_home(cli, path):
    """Set DSH_HOME to `path`, resolved as at startup, and index it."""
    cli.settings.DSH_HOME = Environment(dsh_home=str(path)).dsh_home
    cli("index")
