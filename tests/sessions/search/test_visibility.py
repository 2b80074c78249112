"""What lists and search reveal in team mode, and what the index holds after a change."""

import io
import re

from sessions.models import Session, Share
from tests.support.logs import build_step
from tests.support.session_trees import create_subagent

SECRET = "sk-abcdef1234567890"


def test_shared_fork_reveals_nothing_of_its_unshared_relatives(
    cli, create_log, settings, client, django_user_model
):
    calls = [("private_tool", {}, "x"), ("write", {"file_path": "core.py", "content": "x"}, "ok")]
    root = create_log("private_root", cwd="/private_directory/api")
    root.add_turn("private_prompt needle", build_step(calls=calls), "A1")
    create_subagent(create_log, root, "private_agent", "private_label")
    fork = create_log("fork", cwd="/srv/api", parentSession=root.id).add_turn("needle", "A1")
    create_log("private_fork", parentSession=fork.id).add_turn("private_prompt needle", "A1")
    cli("index")
    settings.TEAM_MODE = True
    viewer = django_user_model.objects.create_user("viewer")
    Share.objects.create(session=Session.objects.get(dsh_id=fork.id), user=viewer)
    client.force_login(viewer)
    pks = ",".join(map(str, Session.objects.values_list("pk", flat=True)))
    list_query = f"?expand={pks}&current={Session.objects.get(dsh_id=root.id).pk}"
    for url, expected_counts in {
        f"/{list_query}": [],
        f"/sidebar/{list_query}": [],
        "/search/": [],
        "/search/?q=needle": ["1 match"],
        "/search/?q=workspace:api": ["1 match"],
        "/search/?q=tool:write": [],
        "/search/?q=changed:core.py": [],
        fork.url: [],
        f"{fork.url}about/": [],
    }.items():
        response = client.get(url, HTTP_HOST="localhost")
        assert response.status_code == 200 and "private_" not in response.text, url
        assert re.findall(r"\d+ (?:match|fork|subagent)", response.text) == expected_counts, url
        assert ">srv/api" not in response.text, url  # a label would imply another `api`


def test_hits_follow_deletion_redaction_and_undo(cli, create_log, monkeypatch):
    call = ("write", {"file_path": "core.py", "content": f"x\nKEY = '{SECRET}'"}, f"Saved {SECRET}")
    log = create_log().add_turn(f"Store {SECRET}", build_step(calls=[call]), "Finished")
    log.add_turn("U2", "A2")

    def count_hits():
        return [
            len(cli.run_json("search", query)) for query in (SECRET, "Finished", "changed:core.py")
        ]

    assert count_hits() == [3, 1, 1]
    cli("edit", log.id, cli.find_item_id(log.id, "Finished"), "--delete")
    assert count_hits() == [3, 0, 1]
    cli("undo", log.id)
    assert count_hits() == [3, 1, 1]
    monkeypatch.setattr("sys.stdin", io.StringIO(SECRET))
    cli("redact", log.id)
    assert count_hits() == [0, 1, 1]
