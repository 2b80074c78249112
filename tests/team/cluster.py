"""Team mode on PostgreSQL with no proxy, and clients that connect to a chosen web worker."""

import json
from contextlib import contextmanager

import httpx
import psutil

from tests.support.server import wait_until
from tests.team.instance import find_free_port

USER_COUNT = 10
# Prints a token for each user. The first user is the administrator, who owns DSH_HOME.
CREATE_USERS_SCRIPT = """
users = [User.objects.create_superuser("owner", agent_directories={directory!r})]
users += [User.objects.create_user(f"member-{{n}}") for n in range(1, {user_count})]
for user in users:
    print(Token.objects.issue_token(user, Token.Kind.PERSONAL))
"""


class Cluster:
    """A team server with two web workers. The test's clients send the proxy's headers."""

    def __init__(self, server, workspace, stack):
        self.server, self._stack = server, stack
        server.env |= {"DESK_PUBLIC_URL": "https://localhost", "DESK_READERS": "2"}
        server.port = find_free_port()
        script = CREATE_USERS_SCRIPT.format(directory=str(workspace), user_count=USER_COUNT)
        self.tokens = server.run_command("shell", "-v", 0, "-c", script).stdout.split()
        self._transport_options = {"verify": False, "limits": httpx.Limits(keepalive_expiry=100)}

    def create_client(self, user_index=0):
        token = self.tokens[user_index]
        client = httpx.Client(
            base_url=self.server.url,
            headers={"Authorization": f"Bearer {token}", "X-Forwarded-Proto": "https"},
            transport=httpx.HTTPTransport(**self._transport_options),
            timeout=60,
        )
        return self._stack.enter_context(client)

    @contextmanager
    def route_connections_to(self, worker):
        """Suspend the other web workers, so that `worker` accepts all new connections."""
        other_workers = [other for other in self.server.find_processes("web") if other != worker]
        for other in other_workers:
            other.suspend()
        try:
            wait_until(lambda: all(o.status() == psutil.STATUS_STOPPED for o in other_workers))
            yield
        finally:
            for other in other_workers:
                other.resume()

    def connect_to_worker(self, worker, user_index=0):
        """Return a client whose one keep-alive connection is to `worker`."""
        client = self.create_client(user_index)
        with self.route_connections_to(worker):
            client.get("/static/js/app.js").raise_for_status()  # takes no lock that a worker holds
        return client

    def open_stream(self, client):
        """Return an iterator over the events after "connected"."""
        response = self._stack.enter_context(client.stream("GET", "/events/")).raise_for_status()
        lines = response.iter_lines()
        events = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
        assert next(events) == {"type": "connected"}
        return events
