"""Checks each role's access to every URL, and its side effects. A new URL pattern needs a rule here."""

import re

import pytest
from django.apps import apps
from django.contrib.auth.hashers import make_password
from django.db import connection
from django.urls import URLResolver, get_resolver, reverse

from config.accounts.models import Token, User
from sessions.catalog.logs import open_log
from sessions.editing.changes import Change
from sessions.models import Home
from sessions.projection import edits
from sessions.usage import background_calls
from tests.support.logs import LogFile
from tests.support.server import wait_until
from tests.team.instance import PASSWORD

OWNER, ADMINISTRATORS = {"owner"}, {"administrator"}
AGENT_USERS = OWNER | {"editor"}
EDITORS = AGENT_USERS | {"confined_editor"}
READERS = EDITORS | {"reader"}
SIGNED_IN = READERS | ADMINISTRATORS | {"stranger"}
PUBLIC_ROLES = SIGNED_IN | {"anonymous", "deactivated"}
ROLES = sorted(PUBLIC_ROLES | {"deactivated_script"})

URL_NAMES_BY_ROLES = [
    (PUBLIC_ROLES, "health sign-in join"),
    (SIGNED_IN, "sessions sidebar new-session samples carry search events settings language"),
    (SIGNED_IN, "cited cited-query usage approval-rules password tokens sign-out"),
    (SIGNED_IN, "saved-prompts"),
    (SIGNED_IN, "snapshots snapshot-code snapshot-action"),
    (SIGNED_IN, "bulk-archive bulk-export bulk-delete"),  # these check each selected session
    (SIGNED_IN, "push-offer push-part push-commit"),
    (ADMINISTRATORS, "admin invite reset-password model-settings cited-settings prices"),
    (READERS, "session rows row changes body difference text attachment snapshot complete"),
    (READERS - {"confined_editor"}, "file file-pane"),
    (READERS, "edit-pane context-pane contents-pane sources-pane about-pane find-pane"),
    (READERS, "export export-preview pull fork writability totals"),
    # These change only per-user data: drafts, display edits and staged changes.
    (READERS, "draft quote paste upload queued readiness display stage trim leftovers"),
    (READERS, "commands recall"),
    (READERS, "editor staged-marks mark-read"),
    (READERS, "snapshot-status snapshot-update"),
    (READERS, "summary-call summary-text uncompact"),
    (AGENT_USERS, "summarize summary-models"),
    (READERS, "requests reply_request request request-part request-origin compare"),
    (AGENT_USERS, "rerun rerun-reply"),
    # These list and stage files only with the right to their directory: see test_rewind_access.py.
    (READERS, "rewind rewind-pane rewind-diff rewind-fork"),
    (READERS, "changes-pane changes-file"),
    (OWNER, "clear-checkpoints"),
    (READERS, "jobs"),
    (AGENT_USERS, "stop-job"),
    (OWNER, "regenerate-title"),
    (SIGNED_IN, "title-settings"),
    (EDITORS, "apply undo"),
    (AGENT_USERS, "send compact stop answer allow-always options"),
    (AGENT_USERS, "plan-mode goal"),
    (READERS, "pins hand-off"),
    (EDITORS, "update-pins"),
    (AGENT_USERS, "hand-off-summary"),
    (OWNER, "organise share remove"),
]
RULES = {
    name: allowed_roles for allowed_roles, names in URL_NAMES_BY_ROLES for name in names.split()
}
# These rejections have status 409, because the page offers a fork.
FORK_OFFERS = ("This session is shared with you for reading.", "You may not run the agent in")
TURN_URL_NAMES = ("send", "compact")
SESSION_TABLE, AUDIT_TABLE = "agent_sessions.Session", "accounts.AuditEntry"
PERMISSION_TABLES = (
    "accounts.Token",
    "agent_sessions.Share",
    "agent_sessions.Endpoint",
    "citedproxy.CitedSettings",
)


def iterate_url_patterns(resolver=None, route="", app=""):
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from iterate_url_patterns(
                entry, route + str(entry.pattern), entry.app_name or app
            )
        else:
            yield app or entry.name, route + str(entry.pattern)


def test_every_pattern_has_a_rule_and_every_rule_a_pattern():
    assert {name for name, _route in iterate_url_patterns()} == set(RULES)


def build_url(route, **values):
    def get_argument(match):
        return str(values.get(match[1] or match[2], "1"))

    route = re.sub(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>", get_argument, route)
    return "/" + route.replace("^", "").rstrip("$")


@pytest.fixture
def shared_session(team, create_log, workspace, role):
    """A shared session. Every user but `confined_editor` has its workspace in `agent_directories`."""
    team.confined_editor = User.objects.create_user("confined_editor")
    team.deactivated = team.deactivated_script = User.objects.create_superuser("deactivated")
    team.target = User.objects.create_user("target")
    User.objects.update(agent_directories=str(workspace), password=make_password(PASSWORD))
    User.objects.filter(pk=team.confined_editor.pk).update(agent_directories=str(workspace / "src"))
    for user in vars(team).values():
        user.refresh_from_db()
    log = create_log().write_title("Confidential")
    log.add_turn("Confidential prompt", "Confidential reply")
    if role in READERS:  # so that there is an edit to undo
        session = team.get_session(log)
        change = Change(open_log(session).outline.transcript_ids[-1], "rewrite", "So.")
        edits.apply_changes(team.owner, session, [change])
    team.update_index()
    team.share_session(log, "reader")
    for editor in ("editor", "confined_editor", "deactivated"):
        team.share_session(log, editor, can_edit=True)
    return team.get_session(log)


def create_role_client(team, role):
    """A deactivated user keeps the cookie or token, as in a database of release 0.1."""
    client = team.create_client("anonymous" if role == "deactivated_script" else role)
    if role == "deactivated_script":
        token = Token.objects.issue_token(team.deactivated, Token.Kind.PERSONAL)
        client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    if role.startswith("deactivated"):
        User.objects.filter(pk=team.deactivated.pk).update(is_active=False)
    return client


def build_forms(team, session, mock_model):
    """Return valid fields by URL name or admin route, so that a missing check has an effect."""
    item_id = next(
        item.id for item in open_log(session).outline.iter_transcript() if item.kind == "user"
    )
    passwords = dict.fromkeys(
        ("password1", "password2", "new_password1", "new_password2"), PASSWORD
    )
    return {
        "*": {"item": item_id, "q": "prompt", "path": "src/cart.py", "format": "md"},
        "send": {"text": "Hello"},
        "update-pins": {"action": "item"},
        "hand-off-summary": {"call": "ended"},  # starts no model call, and so has no effect
        "draft": {"text": "Draft"},
        "display": {"text": "Reworded"},
        "stage": {"action": "rewrite", "text": "Rewritten"},
        "options": {"permission": "no-sandbox"},
        "title-settings": {"enabled": ""},
        "organise": {"name": "Confidential name", "pinned": "1"},
        "share": {"with": team.target.pk, "right": "edit"},
        "invite": {"username": "newcomer"},
        "reset-password": {"username": "target"},
        "password": passwords | {"old_password": PASSWORD},
        "model-settings": {"name": "local", "url": f"{mock_model.url}/v1", "model_names": "mock"},
        "cited-settings": {"url": f"{mock_model.url}/mcp", "timeout_ms": 1000},
        "prices": {"model": "m", "currency": "USD", "cache_hit": 1, "cache_miss": 1, "output": 1},
        "admin/accounts/user/add/": passwords | {"username": "added"},
        "admin/accounts/user/<id>/password/": passwords,
        "admin/accounts/user/<path:object_id>/change/": {
            "username": "target",
            "is_active": "on",
            "is_superuser": "on",
        },
        "admin/agent_sessions/share/": {
            "action": "revoke_shares",
            "_selected_action": session.shares.get(user=team.editor).pk,
        },
    }


def read_apply_fields(client, session):
    page = client.get(session.get_url("edit-pane")).text
    return dict(re.findall(r'<input type="hidden" name="(revision)" value="(.*?)"', page))


def wait_until_idle(client, session):
    wait_until(lambda: 'data-status="idle"' in client.get(session.get_absolute_url()).text, 90)


def read_state(settings, workspace, mock_model):
    """Return every table, every file outside the caches, and the model's requests, by name."""
    state = {"model requests": len(mock_model.get_requests())}
    with connection.cursor() as cursor:  # the ORM would take most of the test's time
        for meta in (model_class._meta for model_class in apps.get_models()):
            if meta.label != "sessions.Session":  # Django's table of cookies
                cursor.execute(f"SELECT * FROM {meta.db_table} ORDER BY {meta.pk.column}")
                columns = [column[0] for column in cursor.description]
                state[meta.label] = [dict(zip(columns, row, strict=True)) for row in cursor]
    for directory in (settings.DSH_HOME, settings.DATA_DIR / "homes", workspace):
        state |= {str(path): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    return state


def get_permission_state(state):
    """Return the part of `state` that determines permissions and model endpoints."""
    return [
        [user | {"last_login": None, "has_model_titles": None} for user in state["accounts.User"]],
        {row["id"]: row["permission"] for row in state[SESSION_TABLE] if row["permission"]},
        *(state[name] for name in PERMISSION_TABLES),
    ]


def is_expected_response(role, name, route, response):
    status = response.status_code
    text = "" if response.streaming else response.content.decode()
    if status >= 500 or (role not in READERS and "Confidential" in text):
        return False
    if role == "deactivated_script":  # an invalid token is rejected on public pages too
        return status == 401
    if name == "admin" and role in RULES[name]:  # some of its pages are closed to all
        return status != 401 and "/login/" not in response.get("Location", "")
    if role in RULES[name]:
        return status not in (401, 403) and "There is no session" not in text
    if role not in SIGNED_IN:
        return status == 401
    if name == "admin":
        return status == 302 or route == "admin/login/"
    if role not in READERS and "<directory>" in route:
        return status in (404, 405)  # exactly as if there were no such session
    return status in (403, 405) or (
        status == 409 and any(message in text for message in FORK_OFFERS)
    )


@pytest.mark.parametrize("role", ROLES)
def test_each_role_gets_the_status_and_effects_of_its_rule(
    team, shared_session, settings, workspace, mock_model, role
):
    """A rejected request changes nothing, and each change of rights is audited."""
    forms, client = build_forms(team, shared_session, mock_model), create_role_client(team, role)
    values = {
        "directory": shared_session.dsh_id,
        "home": shared_session.home_id,
        "app_label": "accounts",
    }
    values |= {"id": team.target.pk, "object_id": team.target.pk}
    errors, effective_names = [], set()
    state = read_state(settings, workspace, mock_model)
    # Turns and summaries go last, because a summary leaves nothing to edit.
    for name, route in sorted(
        iterate_url_patterns(), key=lambda pattern: pattern[0] in (*TURN_URL_NAMES, "summarize")
    ):
        if name in (*TURN_URL_NAMES, "fork") and role in RULES[name] and route.startswith("h/"):
            continue  # slow, and the same view has run under its other route
        for method in ("get", "put" if name == "push-part" else "post"):
            if role in SIGNED_IN and not client.session.keys():  # one of these signs out
                getattr(team, role).refresh_from_db()
                client = create_role_client(team, role)
                state = read_state(settings, workspace, mock_model)
            form_name = route if name == "admin" else name
            fields = forms["*"] | (forms.get(form_name, {}) if method == "post" else {})
            if name == "apply" and role in READERS:
                fields |= read_apply_fields(client, shared_session)
                state = read_state(settings, workspace, mock_model)
            response = getattr(client, method)(build_url(route, **values), fields)
            if name in TURN_URL_NAMES and response.status_code < 400:
                wait_until_idle(client, shared_session)
                team.update_index()
            # A rerun or a summary records its usage after the request has returned.
            background_calls.wait_for_calls()
            request_label = f"{method} {route}: {response.status_code}"
            if not is_expected_response(role, name, route, response):
                errors.append(request_label)

            previous_state, state = state, read_state(settings, workspace, mock_model)
            changed_keys = {
                key for key in state | previous_state if state.get(key) != previous_state.get(key)
            }
            if name == "send" and role in READERS:
                changed_keys.discard("agent_sessions.Draft")  # rejected text is kept as a draft
            if changed_keys and role not in RULES[name]:
                errors.append(f"{request_label} changed {changed_keys}")
            if changed_keys and method == "post":
                effective_names.add(form_name)
            new_entries = state[AUDIT_TABLE][len(previous_state[AUDIT_TABLE]) :]
            is_audited = any(entry["actor"] == role for entry in new_entries)
            if (
                get_permission_state(state) != get_permission_state(previous_state)
                and not is_audited
            ):
                errors.append(f"{request_label} was not audited")
    assert errors == []
    # Otherwise the fields are out of date, and an unchanged state proves nothing for other roles.
    permitted_names = {
        name
        for name in (forms.keys() - {"*", "hand-off-summary"}) | {"apply", "undo", "tokens"}
        if role in RULES[name.partition("/")[0]]
    }
    assert permitted_names - effective_names == set()


def test_the_agent_and_the_workspace_need_a_listed_directory(team, workspace, tmp_path, mock_model):
    """A log's `cwd` grants no access, because the session's owner can write any value there."""
    home = Home.objects.get_or_create_managed(team.stranger, Home.Kind.PERSONAL)
    LogFile(home.directory, workspace).add_turn("Hello", "See [the cart](src/cart.py).")
    team.update_index()
    session, client = home.sessions.get(), team.create_client("stranger")
    pasted_text = "def total(items):\n    return sum(i.price for i in items)\n"

    def get_access_results():
        return [
            "RATE" in client.get(session.get_url("file"), {"path": "src/cart.py"}).text,
            "cart.py" in client.get(session.get_url("complete"), {"q": "cart"}).text,
            client.post(session.get_url("paste"), {"mention": "src/cart.py"}).status_code == 200,
            "cart.py" in client.post(session.get_url("paste"), {"pasted": pasted_text}).text,
            session.get_url("file") in client.get(session.get_absolute_url()).text,
            client.post(reverse("new-session"), {"cwd": str(workspace)}).status_code == 302,
        ]

    for directories in ("", str(tmp_path / "sho"), "."):
        User.objects.filter(pk=team.stranger.pk).update(agent_directories=directories)
        assert not any(get_access_results())
        for fork_fields in ({}, {"way": "fork", "cwd": str(workspace)}):
            assert (
                client.post(session.get_url("send"), {"text": "Run", **fork_fields}).status_code
                >= 400
            )
    assert mock_model.get_requests() == []
    User.objects.filter(pk=team.stranger.pk).update(agent_directories=str(workspace))
    assert all(get_access_results())
