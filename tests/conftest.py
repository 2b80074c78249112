import io
import json
import os

import pytest
from django.core.management import call_command
from pydantic import SecretStr

from sessions.agent.run_manager import run_manager
from sessions.catalog import discovery
from sessions.delivery import run_control
from tests.support import dsh_runtime
from tests.support.fakes.model import MockModel
from tests.support.logs import LogFile
from tests.support.server import CHROMIUM_FLAGS, USER_HOME, Server, find_chromium


@pytest.fixture
def home(tmp_path):
    """A DSH home whose own settings disable the tools that would access the internet."""
    directory = tmp_path / "home"
    directory.mkdir()
    (directory / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    return directory


@pytest.fixture
def workspace(tmp_path):
    directory = tmp_path / "shop"
    (directory / "src").mkdir(parents=True)
    (directory / "src" / "cart.py").write_text(
        "RATE = 21\n\n\ndef total(items):\n    return sum(i.price for i in items)\n"
    )
    return directory


@pytest.fixture
def create_log(home, workspace):
    return lambda *args, cwd=workspace, **header: LogFile(home, cwd, *args, **header)


@pytest.fixture
def mock_model():
    with MockModel() as mock:
        yield mock


class CommandRunner:
    """Runs `dsh-desk` commands in this process. A failure raises SystemExit with its message."""

    def __init__(self, settings):
        self.settings, self.stderr = settings, ""

    def __call__(self, *arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        call_command(*map(str, arguments), stdout=stdout, stderr=stderr)
        self.stderr = stderr.getvalue()
        return stdout.getvalue().strip()

    def run_json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def get_context_texts(self, session_id):
        return dsh_runtime.extract_context_texts(self.run_json("context", session_id))

    def find_item_id(self, session_id, text):
        return next(
            i["id"] for i in self.run_json("show", session_id)["items"] if text in i["text"]
        )

    def set_environment(self, **values):
        self.settings.ENVIRONMENT = self.settings.ENVIRONMENT.model_copy(update=values)

    @property
    def user(self):
        return discovery.sync_dsh_home().owner


@pytest.fixture
def cli(transactional_db, settings, home, mock_model, tmp_path, monkeypatch):
    settings.DSH_HOME, settings.DATA_DIR = home, tmp_path / "data"
    settings.CACHE_DIR = settings.DATA_DIR / "cache"
    settings.CACHE_DIR.mkdir(parents=True)
    monkeypatch.setenv("HOME", USER_HOME)
    monkeypatch.setenv("DEEPSEEK_BASE_URL", mock_model.url)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    runner = CommandRunner(settings)
    runner.set_environment(deepseek_base_url=mock_model.url, deepseek_api_key=SecretStr("mock-key"))
    yield runner
    run_control.stop_all_runs()
    run_manager.close_runtimes()


@pytest.fixture
def owner_client(cli, client):
    """Django's test client, signed in as the owner."""
    client.force_login(cli.user)
    client.defaults["HTTP_HOST"] = "localhost"
    return client


@pytest.fixture
def server(home, mock_model, tmp_path):
    """A server that is not started yet, so that a test can first write logs and change `env`."""
    desk_server = Server(
        home, tmp_path / "served", DEEPSEEK_BASE_URL=mock_model.url, DEEPSEEK_API_KEY="mock-key"
    )
    yield desk_server
    desk_server.stop_process()
    assert not desk_server.log.exists() or "Traceback" not in desk_server.log.read_text(), (
        desk_server.log.read_text()
    )


def require_program(is_installed, install_hint):
    """Skip the test unless `is_installed`. In CI, fail it instead."""
    if not is_installed:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(install_hint)
    return is_installed


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    install_hint = (
        "Install Chromium (apt install chromium), or set CHROMIUM to the path of Chrome or Edge."
    )
    program = require_program(find_chromium(), install_hint)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
