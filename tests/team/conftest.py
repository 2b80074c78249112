import os
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from django.test import Client

from config.accounts.models import User
from sessions.catalog import discovery
from sessions.search import indexing
from sessions.sharing import shares
from tests.conftest import require_program
from tests.support.fakes.model import MockModel
from tests.support.push_clients import PushClient
from tests.team.cluster import Cluster
from tests.team.instance import NGINX, TeamInstance


@pytest.fixture
def team(cli, settings):
    """Enable team mode in this process. `owner` owns DSH_HOME; only `administrator` is a superuser."""
    owner = cli.user
    administrator = User.objects.create_superuser("administrator")
    User.objects.filter(pk=owner.pk).update(is_superuser=False, is_staff=False)
    owner.refresh_from_db()
    settings.TEAM_MODE = True
    other_users = {
        name: User.objects.create_user(name) for name in ("stranger", "reader", "editor")
    }
    return Team(owner=owner, administrator=administrator, **other_users)


class Team(SimpleNamespace):
    def create_client(self, role):
        client = Client(HTTP_HOST="localhost")
        if role != "anonymous":
            client.force_login(getattr(self, role))
        return client

    def update_index(self):
        indexing.scan_homes()
        list(indexing.index_stale_sessions())

    def get_session(self, log):
        return discovery.get_visible_session(self.owner, log.id)

    def share_session(self, log, role=None, can_edit=False):
        user = getattr(self, role) if role else None
        shares.grant_share(self.owner, self.get_session(log), user, can_edit=can_edit)


def require_tls_proxy():
    require_program(NGINX and shutil.which("openssl"), "Install nginx and openssl.")


@pytest.fixture(scope="session")
def instance(tmp_path_factory):
    """A team instance shared by all tests, so each test must create its own users."""
    require_tls_proxy()
    with MockModel() as model:
        env = {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "mock-key"}
        team_instance = TeamInstance(
            tmp_path_factory.mktemp("team"), DESK_USER_HEADER="X-Desk-User", **env
        )
        team_instance.model = model
        team_instance.server.home.mkdir()
        with team_instance, team_instance.create_client() as team_instance.administrator:
            team_instance.add_administrator()
            assert team_instance.administrator.sign_in("administrator").status_code == 302
            yield team_instance
    assert "Traceback" not in team_instance.server.log.read_text(), (
        team_instance.server.log.read_text()
    )


@pytest.fixture
def cluster(server, workspace):
    """Configure `server`, which is not started yet, with web workers and an agent process."""
    if not os.environ.get("TEST_DATABASE_URL"):
        pytest.skip("Set TEST_DATABASE_URL to a PostgreSQL server.")
    with ExitStack() as stack:
        yield Cluster(server, workspace, stack)


@pytest.fixture
def create_member(instance):
    """Return a function that invites a user and returns their signed-in client."""
    clients = []

    def create_client(name):
        clients.append(client := instance.create_client())
        assert client.accept_invitation(instance.administrator.invite_user(name)).status_code == 302
        return client

    yield create_client
    for client in clients:
        client.close()


@pytest.fixture
def push_client(team, cli, live_server):
    return PushClient(cli, live_server.url, team.editor)
