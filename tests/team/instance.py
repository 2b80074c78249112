"""A team instance configured as in docs/team.md: a Desk process behind nginx with TLS."""

import re
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.server import Server, wait_until

URL_PREFIX = "/tools/desk"
PASSWORD = "a long test password"
GUIDE_DIRECTORY = Path(__file__).parents[2] / "docs" / "team"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
# Replaces Debian's nginx.conf, with gzip enabled for every response.
NGINX_MAIN_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 4096; }
http {
    access_log access.log; gzip on; gzip_types *; gzip_proxied any;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    %s
}
"""


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class TeamInstance:
    def __init__(self, directory, **env):
        self.directory, self.port, self.nginx = directory, find_free_port(), None
        self.url = f"https://localhost:{self.port}{URL_PREFIX}"
        self.certificate = directory / "fullchain.pem"
        self.server = Server(
            directory / "home", directory / "data", DESK_PUBLIC_URL=self.url, **env
        )
        self.server.port = find_free_port()

    def __enter__(self):
        request_options = (
            "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        )
        subject_options = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        output_options = "-keyout privkey.pem -out fullchain.pem"
        command = f"openssl {request_options} {subject_options} {output_options}".split()
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)
        site_config = (GUIDE_DIRECTORY / "nginx.conf").read_text()
        for original, replacement in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "desk.example.com": "localhost",
            "/etc/ssl/desk": str(self.directory),
            "127.0.0.1:8765": f"127.0.0.1:{self.server.port}",
        }.items():
            assert original in site_config
            site_config = site_config.replace(original, replacement)
        (self.directory / "nginx.conf").write_text(NGINX_MAIN_CONFIG % site_config)
        if not self.server.process:
            self.server.start_process()
        command = [NGINX, "-p", self.directory, "-c", "nginx.conf", "-e", "error.log"]
        self.nginx = subprocess.Popen(command)
        try:
            wait_until(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.nginx.terminate()
        self.nginx.wait()
        self.server.stop_process()

    def _is_up(self):
        with suppress(httpx.TransportError), self.create_client() as client:
            return client.get("/healthz").text == "ok"

    def add_administrator(self, name="administrator"):
        self.server.env["DJANGO_SUPERUSER_PASSWORD"] = PASSWORD
        self.server.run_command("createsuperuser", "--noinput", "--username", name, "--email", "")

    def get_user_admin_path(self, name):
        response = self.administrator.get("/admin/accounts/user/", params={"q": name})
        return re.search(r"/admin/accounts/user/\d+/change/", response.text)[0]

    def change_user(self, name, **fields):
        response = self.administrator.submit_form(
            self.get_user_admin_path(name), {"username": name, **fields}
        )
        assert response.status_code == 302

    def create_client(self, source_address="127.0.0.1"):
        ssl_context = ssl.create_default_context(cafile=self.certificate)
        transport = httpx.HTTPTransport(verify=ssl_context, local_address=source_address)
        return TeamClient(base_url=self.url, transport=transport, trust_env=False, timeout=60)

    def create_local_install(self, directory, token):
        """Return a local Desk with its own DSH home in `directory`, which authenticates with `token`."""
        directory.mkdir(exist_ok=True)
        env = {"SSL_CERT_FILE": str(self.certificate), "DATABASE_URL": ""}
        return Server(directory / "home", directory / "data", DESK_TOKEN=token, **env)


class TeamClient(httpx.Client):
    def submit_form(self, path, data=None, **options):
        """POST `data` to `path` with the CSRF token and Referer that a browser would send."""
        if not any(name.endswith("_csrf") for name in self.cookies):
            self.get("/sign-in/")
        token = next(value for name, value in self.cookies.items() if name.endswith("_csrf"))
        headers = {"X-CSRFToken": token, "Referer": str(self.base_url)} | options.pop("headers", {})
        return self.post(path, data=data, headers=headers, **options)

    def sign_in(self, name, password=PASSWORD, **options):
        return self.submit_form("/sign-in/", {"username": name, "password": password}, **options)

    def invite_user(self, name):
        page = self.submit_form("/settings/invite/", {"username": name})
        return re.search(r"data-invitation>(.*?)<", page.text)[1]

    def accept_invitation(self, link):
        return self.submit_form(link, {"new_password1": PASSWORD, "new_password2": PASSWORD})

    def create_token(self):
        return re.search(r"data-secret>(.*?)<", self.submit_form("/settings/tokens/").text)[1]
