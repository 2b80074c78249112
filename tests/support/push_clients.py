"""Clients of the push protocol."""

import hashlib

from django.test import Client
from pydantic import SecretStr

from config.accounts.models import Token
from sessions.sharing import mirror


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


class PushClient:
    """Pushes the sessions of DSH_HOME to the server at `url`, authenticated as `user`."""

    def __init__(self, cli, url, user):
        self.cli, self.url, self.home = cli, url, mirror.get_mirror_home(user)
        self.token = Token.objects.issue_token(user, Token.Kind.PERSONAL)
        cli.set_environment(desk_token=SecretStr(self.token))

    def push_sessions(self, *arguments):
        return self.cli("push", self.url, *arguments)

    def get_mirror(self, log):
        return self.home.sessions.get(dsh_id=log.id)

    def is_mirrored(self, log):
        return self.get_mirror(log).log_file.read_bytes() == log.path.read_bytes()


class ProtocolClient:
    """Calls the push endpoints directly, without the client-side validation."""

    def __init__(self, user):
        token = Token.objects.issue_token(user, Token.Kind.PERSONAL)
        self.client = Client(HTTP_HOST="localhost", HTTP_AUTHORIZATION=f"Bearer {token}")

    def post_json(self, name, /, **body):
        return self.client.post(f"/push/{name}/", body, content_type="application/json")

    def upload_part(self, data, digest=None):
        return self.client.put(f"/push/parts/{digest or compute_sha256(data)}/", data)

    def push_log(self, data, **body):
        self.upload_part(data)
        defaults = {"id": "one", "name": "session.v4.jsonl", "frames": compute_sha256(data)}
        return self.post_json("commit", **defaults | body)
