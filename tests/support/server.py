"""Runs the `dsh-desk` command in a subprocess, as users do."""

import atexit
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil

TOKEN = "test-token"
# Replaces $HOME. All tests share it, because the runtime unpacks its libraries into each new one.
USER_HOME = tempfile.mkdtemp(prefix="desk-tests-user-")
atexit.register(shutil.rmtree, USER_HOME, ignore_errors=True)
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
# If set to an installed wheel's command, the end-to-end tests run that command.
DESK_EXECUTABLE = os.environ.get("TEST_PROGRAM") or shutil.which(
    "dsh-desk", path=Path(sys.executable).parent
)


def find_chromium():
    """Prefer the headless shell: the full browser spends two CPU seconds on each new context."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, (os.environ.get("CHROMIUM", ""), *names))), None)


def create_database():
    """Create a PostgreSQL database and return its URL. Return "" if the suite runs on SQLite."""
    url = os.environ.get("TEST_DATABASE_URL", "")
    if not url:
        return ""
    import psycopg

    name = f"desk_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def wait_until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.05)
    return result


def assert_processes_exit(processes):
    psutil.wait_procs(processes, timeout=0.1)
    deadline = time.monotonic() + 20
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process
                time.sleep(0.05)


class Server:
    def __init__(self, home, data, **env):
        self.home, self.data, self.process, self.port = Path(home), Path(data), None, 0
        self.executable = DESK_EXECUTABLE
        self.log = self.data.with_suffix(".log")
        inherited_env = {
            k: v
            for k, v in os.environ.items()
            if not re.match("DESK_|DSH_|DEEPSEEK_|CITED_|DJANGO_|PYTHONDONTWRITEBYTECODE", k)
        }
        self.env = (
            inherited_env
            | {
                "DSH_HOME": str(home),
                "DESK_DATA_DIR": str(data),
                "DESK_TOKEN": TOKEN,
                "DESK_MODEL_TITLES": "0",  # tests count and script the model's requests
                "DEEPSEEK_BASE_URL": "http://127.0.0.1:9",
                "DATABASE_URL": create_database(),
                "HOME": USER_HOME,
                "LC_ALL": "C.UTF-8",
            }
            | env
        )

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start_process(self, **popen_options):
        """Start the server. A restart reuses the previous port."""
        with self.log.open("a") as log:
            command = [self.executable, "--no-browser", "--port", str(self.port)]
            self.process = subprocess.Popen(
                command,
                env=self.env,
                cwd=self.data.parent,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                **popen_options,
            )
        self.startup_message = self.process.stdout.readline()
        assert "http" in self.startup_message, self.log.read_text()
        self.port = self.port or int(re.search(r":(\d+)/", self.startup_message)[1])
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)
        return self

    def stop_process(self, kill=False):
        if self.process:
            self.http.close()
            self.process.kill() if kill else self.process.terminate()
            self.process.communicate(timeout=30)
            self.process = None

    def find_processes(self, role):
        """Return the supervisor's running children that have `role`: "web" or "agent"."""
        processes = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                has_listener = any(
                    connection.status == psutil.CONN_LISTEN and connection.laddr.port == self.port
                    for connection in child.net_connections()
                )
                if "spawn_main" in " ".join(child.cmdline()) and has_listener == (role == "web"):
                    processes.append(child)
        return processes

    def __enter__(self):
        return self.start_process()

    def __exit__(self, *_):
        self.stop_process()

    def run_command(self, *arguments, check=True, input="", cwd=None):
        result = subprocess.run(
            [self.executable, *map(str, arguments)], env=self.env, cwd=cwd or self.data.parent,
            input=input, capture_output=True, encoding="utf-8", timeout=600,
        )  # fmt: skip
        assert not check or result.returncode == 0, result.stderr
        return result

    def run_json(self, *arguments):
        return json.loads(self.run_command(*arguments, "--json").stdout)
