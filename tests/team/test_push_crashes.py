"""Kills the client or the server during a push. Set CRASH_ROUNDS for more iterations."""

import os
import random
import subprocess
import time

from sessions.log.fold import fold_log
from tests.support.server import DESK_EXECUTABLE, wait_until
from tests.team.conftest import require_tls_proxy
from tests.team.instance import TeamInstance

ROUNDS = int(os.environ.get("CRASH_ROUNDS", "2"))


def test_killed_push_leaves_a_valid_mirror_and_the_next_push_completes_it(
    tmp_path, home, create_log
):
    require_tls_proxy()
    (tmp_path / "server").mkdir()
    instance, log = TeamInstance(tmp_path / "server"), create_log().add_turn("Hello", "Hi.")
    instance.add_administrator()
    with instance, instance.create_client() as client:
        client.sign_in("administrator")
        local_install = instance.create_local_install(tmp_path / "laptop", client.create_token())
        local_install.env["DSH_HOME"] = str(home)
        push_arguments = ["push", instance.url, log.id]
        local_install.run_command(*push_arguments)
        (mirror_path,) = instance.directory.rglob(log.path.name)
        access_log = instance.directory / "access.log"

        for round_index in range(ROUNDS):
            rng, previous_bytes = random.Random(round_index), mirror_path.read_bytes()
            for _ in range(20):
                log.add_turn(" ".join(str(rng.random()) for _ in range(2000)), "Noted.")
            log_size = access_log.stat().st_size
            with subprocess.Popen(
                [DESK_EXECUTABLE, *push_arguments],
                env=local_install.env,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as push_process:
                wait_until(lambda log_size=log_size: access_log.stat().st_size > log_size)
                time.sleep(rng.uniform(0, 0.1))
                if round_index % 2:
                    instance.server.stop_process(kill=True)
                push_process.kill()
            if round_index % 2:
                instance.server.start_process()

            assert mirror_path.read_bytes().startswith(previous_bytes)
            assert log.path.read_bytes().startswith(mirror_path.read_bytes())
            assert list(fold_log(mirror_path).iter_transcript())
            local_install.run_command(*push_arguments)
            assert mirror_path.read_bytes() == log.path.read_bytes()
