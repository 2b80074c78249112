"""The steps of docs/team.md for migrating from local mode and changing the database."""

import shutil
import time

from tests.support.logs import LogFile
from tests.support.server import Server, wait_until
from tests.team.conftest import require_tls_proxy
from tests.team.instance import PASSWORD, TeamInstance

PASTE = "app.py:1-2\ndef total(items):\n    return sum(i.price for i in items)\n"


def test_data_persists_across_team_mode_database_change_and_restart(tmp_path):
    require_tls_proxy()
    local_server = Server(tmp_path / "dsh", tmp_path / "local", DATABASE_URL="")
    log = LogFile(local_server.home, tmp_path).add_turn("About pelicans", "They fish.")
    with local_server:
        local_server.http.post(f"{log.url}organise/", data={"name": "Kept name"})
        local_server.http.post(f"{log.url}draft/", data={"text": "Kept draft"})
        local_server.http.post(f"{log.url}paste/", data={"pasted": PASTE})
        local_server.http.post(f"{log.url}upload/", files={"file": ("a.bin", b"\0\xff")})
    local_server.run_command("backup", tmp_path / "desk.zip")

    (tmp_path / "server").mkdir()
    instance = TeamInstance(tmp_path / "server")
    server = instance.server
    shutil.copytree(local_server.home, server.home)
    server.run_command("restore", tmp_path / "desk.zip")
    # `set_password_code` replaces the `changepassword` command, which requires a TTY.
    update_home_code = (
        f"Home.objects.filter(path='{local_server.home}').update(path='{server.home}')"
    )
    set_password_code = f"user = User.objects.get(); user.set_password('{PASSWORD}'); user.save()"
    server.run_command("shell", "-c", f"{update_home_code}\n{set_password_code}")

    def assert_data_is_present(owner):
        page = owner.get(log.url).text
        assert "Kept name" in page and "Kept draft" in page
        assert "app.py:1-2" in owner.get("/admin/quotes/snapshot/").text
        wait_until(lambda: "data-hit" in owner.get("/search/?q=pelicans").text)

    with instance, instance.create_client() as owner:
        owner.sign_in("owner")
        assert_data_is_present(owner)
        local_install = instance.create_local_install(tmp_path / "laptop", owner.create_token())
        pushed_log = LogFile(local_install.home, tmp_path).add_turn("About herons", "They wade.")
        mirror_url = local_install.run_command("push", instance.url, pushed_log.id).stdout.split()[
            0
        ]

        with owner.stream("GET", "/events/"):
            process, start_time = server.process, time.monotonic()
            server.stop_process()
        assert process.returncode == 0 and time.monotonic() - start_time < 5

        server.start_process()
        assert_data_is_present(owner)
        assert "They wade." in owner.get(mirror_url).text
        assert "up to date" in local_install.run_command("push", instance.url, pushed_log.id).stdout
    assert "Traceback" not in server.log.read_text()
