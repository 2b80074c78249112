"""The session list and the sidebar: nesting, pinning, archiving, counts and labels."""

import importlib
import itertools
import random
import re
import shutil

import pytest
from django.apps import apps

from benchmarks.make_home import make_home
from sessions.catalog.listing import build_workspace_labels
from sessions.log.fold import fold_log
from sessions.models import Session
from tests.support.session_trees import create_subagent, extract_rows, extract_text


@pytest.fixture
def create_log(create_log):
    """Give each log a later time than the previous one, so that the list's order is fixed."""
    times = itertools.count(1_790_000_000_000, 1000)

    def create_later_log(*args, **header):
        log = create_log(*args, createdAt=(time := next(times)), **header)
        log.time = time
        return log

    return create_later_log


@pytest.fixture
def tree(cli, create_log):
    """The logs, by id, of a session with two generations of forks and of subagents."""
    root = create_log("root").add_turn("U1", "A1")
    agent = create_subagent(create_log, root, "agent", "Audit")
    nested = create_subagent(create_log, agent, "nested", "Count")
    fork = create_log("fork", parentSession="root").add_turn("U1", "A1")
    fork_agent = create_subagent(create_log, fork, "fork-agent", "Draft")
    fork2 = create_log("fork2", parentSession="fork").add_turn("U1", "A1")
    cli("index")
    return {log.id: log for log in (root, agent, nested, fork, fork_agent, fork2)}


def get_pk(session_id):
    return Session.objects.get(dsh_id=session_id).pk


def get_expanded_rows(client, **query):
    pks = ",".join(map(str, Session.objects.values_list("pk", flat=True)))
    return extract_rows(client.get("/", {"expand": pks, **query}))


def get_workspace_counts(client):
    return {item.label: item.session_count for item in client.get("/").context["workspaces"]}


def test_subagents_are_collapsed_and_named_by_label(cli, owner_client, create_log):
    """I1: 55 subagents take no rows until expanded, even though their prompts start with the label."""
    create_log("older").add_turn("An older conversation", "A1")
    parent = create_log("parent").add_turn("Stock audit", "A1")
    for number in range(55):
        create_subagent(create_log, parent, f"agent-{number}", f"盘点 <shelf> {number}")
    cli("index")
    for path in ("/", "/sidebar/"):
        assert extract_rows(owner_client.get(path)) == ["# shop", "parent 55 subagents", "older"]
    assert extract_rows(owner_client.get("/?limit=2")) == ["# shop", "parent 55 subagents", "older"]
    for response in (
        owner_client.get("/", {"expand": f"x,{get_pk('parent')}"}),
        owner_client.get(f"{parent.url}about/?subagents"),
    ):
        titles = re.findall(r'"grow">(盘点.*?)<', response.text)
        assert titles == [f"盘点 &lt;shelf&gt; {number}" for number in range(55)]
    assert cli.run_json("list")[0]["title"] != "盘点 <shelf> 54"  # scripts get DSH's own title


def test_pinned_subagent_of_an_archived_parent_is_listed(owner_client, tree):
    """I2: the subagent is under its parent in Archived, and is pinned again with the parent restored."""
    Session.objects.filter(dsh_id="agent").update(pinned=True)
    Session.objects.filter(dsh_id="root").update(archived=True)
    rows = get_expanded_rows(owner_client, archived="")
    assert rows == ["# shop", "root 1 subagent", "  agent 1 subagent", "    nested"]
    Session.objects.filter(dsh_id="root").update(archived=False)
    assert get_expanded_rows(owner_client)[:2] == ["# Pinned", "agent 1 subagent"]


def test_sessions_with_an_unusable_parent_are_listed(cli, owner_client, create_log):
    """I: a parent id can be unknown, the session's own, or part of a cycle."""
    parent_ids = {"orphan": "unknown", "self": "self", "a": "b", "b": "a", "leaf": "a"}
    for origin in ("fork", "subagent"):
        for session_id, parent_id in parent_ids.items():
            header = {"origin": origin} if origin == "subagent" else {}
            log = create_log(
                f"{origin}-{session_id}", parentSession=f"{origin}-{parent_id}", **header
            )
            log.add_turn("U1", "A1")
    cli("index")
    for archived_ids in ([], ["fork-a", "subagent-a"], ["fork-b", "subagent-b"]):
        Session.objects.update(archived=False)
        Session.objects.filter(dsh_id__in=archived_ids).update(archived=True)
        rows = get_expanded_rows(owner_client) + get_expanded_rows(owner_client, archived="")
        listed_ids = [row.split()[0] for row in rows if not row.startswith("#")]
        assert sorted(listed_ids) == sorted(Session.objects.values_list("dsh_id", flat=True))


def test_drive_letter_case_does_not_split_a_workspace(cli, owner_client, create_log):
    """I4: both spellings are one workspace in the list and in search, also after the migration."""
    for session_id, cwd in (("upper", "D:\\shop"), ("lower", "d:\\shop")):
        create_log(session_id, cwd=cwd).add_turn("Refund", "A1")
    cli("index")
    assert get_workspace_counts(owner_client) == {"shop": 2}
    assert get_expanded_rows(owner_client, workspace="d:\\shop") == ["# shop", "lower", "upper"]
    response = owner_client.get("/search/", {"q": "refund", "workspace": "d:\\shop"})
    assert len(response.context["search_page"].groups) == 2
    Session.objects.filter(dsh_id="lower").update(cwd="d:\\shop")
    migration = importlib.import_module("sessions.migrations.0013_uppercase_drive_letters")
    migration.uppercase_drive_letters(apps, None)
    assert get_workspace_counts(owner_client) == {"shop": 2}


def test_switcher_omits_subagents_and_labels_workspaces(cli, owner_client, create_log):
    """I1, I4: subagents do not fill the recent sessions, and workspaces of one name differ."""
    for name in ("shop", "blog"):
        parent = create_log(name, cwd=f"/{name}/api").add_turn("Refund", "A1")
    for number in range(10):
        create_subagent(create_log, parent, label=f"Audit {number}")
    cli("index")
    for query in ("", "refund"):
        text = extract_text(owner_client.get("/search/", {"q": query}, HTTP_HX_REQUEST="true").text)
        assert "Refund shop/api" in text and "Refund blog/api" in text and "Audit" not in text


def test_label_overrides_inherited_and_generated_titles_only(create_log):
    """I1: a later title from the user wins, and a fork of a subagent does not take its label."""
    subagent, fork = create_log(origin="subagent"), create_log()
    for log in (subagent, fork):
        log.add_turn("U1", "A1").write_title("Inherited")
        log.write_event("subagent/descriptor", {"label": "Draft\r\nthe fix"})
        log.write_title("Generated", source="provider")
    assert [fold_log(log.path).subagent_label for log in (subagent, fork)] == ["Draft the fix", ""]
    outline = fold_log(subagent.write_title("Renamed").path)
    assert (outline.title, outline.subagent_label) == ("Renamed", "")


def test_migration_reads_labels_of_indexed_subagents(cli, tree):
    Session.objects.filter(dsh_id="agent").update(subagent_label="")
    migration = importlib.import_module("sessions.migrations.0011_session_label_and_open_turn")
    migration.mark_subagents_stale(apps, schema_editor=None)
    cli("index")
    assert str(Session.objects.get(dsh_id="agent")) == "Audit"


@pytest.mark.parametrize(
    ("flag", "session_id", "expected_rows", "expected_archived_rows"),
    [
        ("pinned", "root",
         "# Pinned|root 2 forks · 1 subagent|  fork 1 subagent|    fork-agent|  fork2|  agent 1 subagent|    nested", ""),
        ("pinned", "fork",
         "# Pinned|fork 1 fork · 1 subagent|  fork2|  fork-agent|# shop|root 1 subagent|  agent 1 subagent|    nested", ""),
        ("pinned", "nested",
         "# Pinned|nested|# shop|root 2 forks · 1 subagent|  fork 1 subagent|    fork-agent|  fork2|  agent", ""),
        ("archived", "root",
         "# shop|fork 1 fork · 1 subagent|  fork2|  fork-agent", "# shop|root 1 subagent|  agent 1 subagent|    nested"),
        ("archived", "fork",
         "# shop|root 1 fork · 1 subagent|  fork2|  agent 1 subagent|    nested", "# shop|fork 1 subagent|  fork-agent"),
        ("archived", "agent",
         "# shop|root 2 forks|  fork 1 subagent|    fork-agent|  fork2", "# shop|agent 1 subagent|  nested"),
    ],
)  # fmt: skip
def test_pin_and_archive_at_each_position(
    owner_client, tree, flag, session_id, expected_rows, expected_archived_rows
):
    """I2: the session moves with its subagents, its ancestors stay, and the change is reversible."""
    original_rows = get_expanded_rows(owner_client)
    owner_client.post(f"{tree[session_id].url}organise/", {flag: "1"})
    assert "|".join(get_expanded_rows(owner_client)) == expected_rows
    assert "|".join(get_expanded_rows(owner_client, archived="")) == expected_archived_rows
    owner_client.post(f"{tree[session_id].url}organise/", {flag: "0"})
    assert get_expanded_rows(owner_client) == original_rows


def test_sidebar_always_shows_current_session(cli, owner_client, create_log, tree):
    """I1: even if it is nested, beyond the limit, or archived through its parent."""
    create_log("newer").add_turn("U1", "A1")
    cli("index")
    query = {"current": get_pk("nested"), "limit": 1}
    response = owner_client.get("/sidebar/", query)
    assert extract_rows(response) == [
        "# shop", "newer", "root 2 forks · 1 subagent", "  agent 1 subagent", "    nested",
    ]  # fmt: skip
    assert 'data-session="nested" aria-current="page"' in response.text
    owner_client.post(f"{tree['root'].url}organise/", {"archived": "1"})
    assert extract_rows(owner_client.get("/sidebar/", query))[2:] == [
        "# Archived", "root 1 subagent", "  agent 1 subagent", "    nested",
    ]  # fmt: skip
    assert "Archived with its parent" in owner_client.get(f"{tree['nested'].url}about/").text
    assert "Archived with its parent" not in owner_client.get(f"{tree['fork'].url}about/").text


def test_orphans_cycles_and_forks_in_other_workspaces_are_listed(
    cli, owner_client, create_log, tree
):
    shutil.rmtree(tree["root"].path.parent)
    create_log("moved", parentSession="fork", cwd=r"D:\blog").add_turn("U1", "A1")
    create_subagent(create_log, tree["fork2"], "worktree", cwd="/tmp/worktree")
    cli("index")
    assert extract_rows(owner_client.get("/")) == [
        "# shop", "fork 1 fork · 1 subagent", "agent 1 subagent", "# blog", "moved",
    ]  # fmt: skip
    assert get_workspace_counts(owner_client) == {"blog": 1, "shop": 3}
    for session_id, parent_id in ("ab", "ba"):
        log = create_log(session_id, parentSession=parent_id, origin="subagent", cwd="/cycle")
    cli("index")
    assert get_expanded_rows(owner_client, workspace="/cycle") in (
        ["# cycle", "a 1 subagent", "  b"],
        ["# cycle", "b 1 subagent", "  a"],
    )
    assert owner_client.get(f"{log.url}about/").status_code == 200


def test_counts_and_empty_states_exclude_archived_sessions(owner_client, tree, workspace):
    """I3: an empty list names the true cause, and links to the archived sessions."""
    assert get_workspace_counts(owner_client) == {"shop": 3}
    Session.objects.filter(dsh_id="fork").update(dsh_archived=True)
    assert get_workspace_counts(owner_client) == {"shop": 2}
    Session.objects.filter(is_subagent=False).update(archived=True)
    assert get_workspace_counts(owner_client) == {}
    for query, expected_text in [
        ({}, "All sessions are archived New session Show archived"),
        ({"workspace": workspace}, "All sessions in this workspace are archived"),
        ({"workspace": "/unknown"}, "No sessions in this workspace"),
    ]:
        text = extract_text(owner_client.get("/", query).text)
        assert expected_text in text
        assert "DSH_HOME" not in text
    assert get_expanded_rows(owner_client, workspace=workspace, archived="1")[1].startswith("root")


def test_every_workspace_is_listed_with_a_distinct_label(cli, owner_client, create_log):
    """I4: 45 workspaces, two of which are named `api`."""
    for cwd in [*(f"/work/{number}" for number in range(43)), r"D:\shop\api", r"D:\blog\api"]:
        usage = {"inputTokens": len(cwd), "outputTokens": 1}
        create_log(cwd=cwd).add_turn("U1", "A1", usage=usage)
    cli("index")
    assert list(get_workspace_counts(owner_client)) == [
        r"blog\api", r"shop\api", *map(str, reversed(range(43))),
    ]  # fmt: skip
    assert extract_rows(owner_client.get("/sidebar/"))[0:4:2] == [r"# blog\api", r"# shop\api"]
    charts = owner_client.get("/usage/").text
    assert r"shop\api" in extract_text(charts)
    page = owner_client.get("/", {"workspace": r"D:\shop\api"}).text
    assert extract_text(re.search(r"<h1>.*?</h1>", page, re.DOTALL)[0]) == r"shop\api"


@pytest.mark.parametrize(
    "expected_labels",
    [
        {r"C:\api": r"C:\api", r"D:\api": r"D:\api", "/srv/web/": "web"},
        {"/api": "/api", "/a/api": "/a/api", "/b/a/api": "b/a/api"},
        {r"D:\shop": r"D:\shop", "d:/Shop": "d:/Shop", "/": "/", "": ""},
        {r"\\nas\项目\笔记": r"项目\笔记", "/home/李雷/笔记": "李雷/笔记"},
    ],
)
def test_workspace_label_is_shortest_unique_suffix(expected_labels):
    """I4: POSIX, Windows and UNC paths, and paths that are suffixes of each other."""
    assert build_workspace_labels(expected_labels) == expected_labels


def test_list_of_real_shape_is_complete_for_random_flags(
    cli, owner_client, home, django_assert_max_num_queries
):
    """I: each session is in exactly one list, each count is true, and `limit` counts top-level rows."""
    make_home(home, 100, 2, seed=3, steps=1, is_real=True)
    cli("list")
    assert Session.objects.filter(is_subagent=True).exclude(subagent_label="").count() == 80
    assert Session.objects.filter(is_subagent=False, parent__isnull=False).count() == 8
    assert not Session.objects.filter(read_error__isnull=False).exists()
    with django_assert_max_num_queries(13):
        get_expanded_rows(owner_client)
    rng, pks = random.Random(15), sorted(Session.objects.values_list("pk", flat=True))
    for _ in range(6):
        sessions = {session.pk: session for session in Session.objects.all()}

        def is_archived(session, sessions=sessions):
            return session.is_archived or (
                session.is_subagent and is_archived(sessions[session.parent_id])
            )

        for query in ({}, {"archived": ""}):
            response = owner_client.get("/", {"expand": ",".join(map(str, pks)), **query})
            groups = response.context["session_list"].groups
            entries = [entry for group in groups for entry in group.entries]
            expected_pks = [pk for pk in pks if is_archived(sessions[pk]) == bool(query)]
            assert sorted(entry.pk for entry in entries) == expected_pks
            root_pks = {entry.pk for entry in entries if not entry.depth}
            child_count = sum(entry.fork_count + entry.subagent_count for entry in entries)
            assert child_count == len(entries) - len(root_pks)
            pinned_pks = {pk for pk in expected_pks if sessions[pk].is_pinned}
            assert pinned_pks == {
                entry.pk
                for group in groups
                for entry in group.entries
                if group.kind == "pinned" and not entry.depth
            }
            page = owner_client.get("/", {"limit": 2, **query}).context["session_list"]
            page_pks = {entry.pk for group in page.groups for entry in group.entries}
            assert pinned_pks <= page_pks <= root_pks
            assert len(page_pks - pinned_pks) == min(2, len(root_pks - pinned_pks))
            assert bool(page.next_limit) == (page_pks != root_pks)
        assert sum(get_workspace_counts(owner_client).values()) == sum(
            not session.is_subagent and not session.is_archived for session in sessions.values()
        )
        for field in ("pinned", "archived", "dsh_pinned", "dsh_archived"):
            Session.objects.filter(pk__in=rng.sample(pks, 10)).update(**{field: rng.random() < 0.7})
