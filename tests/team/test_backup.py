"""Runs the guide's own shell commands to configure, back up and restore an instance.

Paths move into a temporary directory, and the name `desk` becomes a unique PostgreSQL role and
database. Shell functions replace the commands that need root: `useradd`, `runuser` and `systemctl`.
"""

import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sessions.log.fold import fold_log
from tests.support.logs import LogFile
from tests.support.server import DESK_EXECUTABLE, wait_until
from tests.team.conftest import require_tls_proxy
from tests.team.instance import GUIDE_DIRECTORY, PASSWORD, TeamInstance

SHELL_FUNCTIONS = """
useradd() { mkdir "$4"; }
runuser() { if [ "$2" = postgres ]; then "${@:4}"; else PGUSER=$2 "${@:4}"; fi; }
systemctl() { echo "systemctl $*"; read -r; }  # `FakeHost.run_script` performs it, then replies
curl() { :; }
umask 022
"""


def read_commands(heading):
    guide = (GUIDE_DIRECTORY.parent / "team.md").read_text()
    return re.search(rf"^### {heading}\n.*?```sh\n(.*?)```", guide, re.DOTALL | re.MULTILINE)[1]


class FakeHost:
    """A server's file system, database and service."""

    def __init__(self, root, instance, database_url):
        self.root, self.instance, self.name = root, instance, f"desk{uuid.uuid4().hex[:12]}"
        self.uses_postgresql, parts = bool(database_url), urlsplit(database_url)
        for directory in ("var/lib", "var/backups", "etc/systemd/system", "etc/nginx/conf.d"):
            (root / directory).mkdir(parents=True)
        self.home = root / "var/lib/desk"
        self.variables = instance.server.env | {
            "PGHOST": parts.hostname or "",
            "PGPORT": str(parts.port or 5432),
            "PGUSER": parts.username or "",
            "DATABASE_URL": "",
            "DJANGO_SUPERUSER_PASSWORD": PASSWORD,
        }

    def run_script(self, *headings):
        script = "".join(map(read_commands, headings))
        script = re.search(r"(?m)^desk\(\).*\n", read_commands("Configure"))[0] + script
        if not self.uses_postgresql and "Configure" in headings:
            script = re.sub(r"(?m)^(runuser -u postgres -- create|DATABASE_URL=).*\n", "", script)
        script = (
            script.replace(" -g desk", "")
            .replace(" -o desk", "")
            .replace(":///desk", f":///{self.name}")
        )
        script = re.sub(r"(?<=[ \"])desk(?=[ \"\n]|_new|_old)", self.name, script)
        script = re.sub(r"/(?:var|etc)/", lambda match: f"{self.root}{match[0]}", script)
        for original, replacement in {
            "/usr/src/dsh-desk": str(GUIDE_DIRECTORY.parents[1]),
            "/opt/dsh-desk/bin/dsh-desk": DESK_EXECUTABLE,
            "https://desk.example.com/tools/desk": self.instance.url,
            "createsuperuser": "createsuperuser --noinput --username administrator --email ''",
        }.items():
            script = script.replace(original, replacement)
        command, output = ["bash", "-ec", SHELL_FUNCTIONS + script], []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.variables, cwd=self.root, **pipes) as shell:
            for line in shell.stdout:
                if line.startswith("systemctl "):
                    self._run_systemctl(*line.split()[1:])
                    print(file=shell.stdin, flush=True)
                else:
                    output.append(line.strip())
        return subprocess.CompletedProcess(command, shell.returncode, output)

    def _run_systemctl(self, verb, *arguments):
        server = self.instance.server
        if verb == "stop":
            server.stop_process()
        elif arguments[-1] == "dsh-desk" and not server.process:
            lines = (self.root / "etc/dsh-desk.env").read_text().split()
            service_variables = dict(line.split("=", 1) for line in lines)
            server.env = self.variables | {"PGUSER": self.name} | service_variables
            server.start_process()

    def delete_installation(self):
        """Stop the server, and delete its data directory and database. Only the backup remains."""
        self.instance.server.stop_process()
        shutil.rmtree(self.home)
        for program in ("dropdb", "dropuser") if self.uses_postgresql else ():
            subprocess.run([program, self.name], env=self.variables, check=True)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_guides_backup_is_private_and_its_restore_is_complete(tmp_path, database):
    """Restoring works over an existing installation, and a truncated backup changes nothing."""
    database_url = os.environ.get("TEST_DATABASE_URL", "") if database == "postgresql" else ""
    if database == "postgresql" and not database_url:
        pytest.skip("Set TEST_DATABASE_URL.")
    require_tls_proxy()
    instance = TeamInstance(tmp_path, DESK_READERS="1")
    host = FakeHost(tmp_path / "root", instance, database_url)
    assert host.run_script("Configure", "Start").returncode == 0
    with instance, instance.create_client() as client:
        client.sign_in("administrator")
        token = client.create_token()
        headers = {"Authorization": f"Bearer {token}"}
        log = LogFile(host.home / "dsh", tmp_path).add_turn("About pelicans", "They fish.")
        item_id = fold_log(log.path).transcript_ids[-1]
        client.submit_form(f"{log.url}draft/", {"text": "Kept draft"})
        client.submit_form(f"{log.url}edit/display/", {"item": item_id, "text": "Kept wording"})
        local_install = instance.create_local_install(tmp_path / "laptop", token)
        pushed_log = LogFile(local_install.home, tmp_path).add_turn("About herons", "They wade.")
        mirror_url = local_install.run_command("push", instance.url, pushed_log.id).stdout.split()[
            0
        ]

        def assert_data_is_present():
            page = client.get(log.url).text  # with the cookie from before the backup
            assert "Kept draft" in page and "Kept wording" in page
            assert "They wade." in client.get(mirror_url, headers=headers).text
            wait_until(lambda: "data-hit" in client.get("/search/?q=herons").text)

        backup = Path(host.run_script("Back up").stdout[-1])
        assert list(backup.parent.iterdir()) == [backup]
        assert [path for path in (backup, backup.parent) if path.stat().st_mode & 0o077] == []

        damaged_backup = shutil.copy(backup, tmp_path / "damaged.zip")
        os.truncate(damaged_backup, damaged_backup.stat().st_size - 200)
        host.variables["backup"] = str(damaged_backup)
        assert host.run_script("Restore").returncode != 0
        instance.server.start_process()
        assert_data_is_present()

        host.delete_installation()
        assert host.run_script("Configure", "Start").returncode == 0
        with instance.create_client() as token_client:  # a 401 would clear `client`'s cookie
            assert token_client.get("/", headers=headers).status_code == 401
        host.variables["backup"] = str(backup)
        assert host.run_script("Restore").stdout[-1] == "Restored."
        assert_data_is_present()
        assert host.home.stat().st_mode & 0o077 == 0
    assert "Traceback" not in instance.server.log.read_text()
