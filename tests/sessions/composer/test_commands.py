"""`/` commands, from the composer's endpoint and from `dsh-desk send`."""

import json
import re

import pytest
from django.core.management import CommandError
from django.utils import timezone

from config import limits
from config.accounts.models import User
from config.core.errors import DeskError
from sessions.agent.command_client import CommandCatalog, Skill
from sessions.catalog import discovery
from sessions.composer import drafts, saved_prompts, skills
from sessions.composer.chips import DraftMessage, FileChip
from sessions.composer.command_resolution import InvalidCommandError, resolve_message
from sessions.delivery import runtime_commands, sending
from sessions.models import SavedPrompt, Session
from tests.support import dsh_runtime
from tests.support.server import wait_until
from tests.support.skills import list_loaded_skills, write_skill


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


@pytest.fixture
def session(cli, log):
    return discovery.get_visible_session(cli.user, log.id)


def get_last_body(mock_model):
    return mock_model.get_requests("chat")[-1]["body"]


def test_messages_commands_and_typing_errors_are_told_apart(cli, session, workspace, monkeypatch):
    catalog = CommandCatalog(commandNames=[], skills=[Skill(name="deploy", description="")])
    monkeypatch.setattr(skills, "read_command_catalog", lambda user, session: catalog)
    (workspace / "assets").mkdir()
    user = cli.user
    saved_prompts.save_prompt(user, "审查", "Review $ARGUMENTS, then $ARGUMENTS.")
    saved_prompts.save_prompt(user, "/Short", "Be brief.\n")
    saved_prompts.save_prompt(user, "unsafe", "/permission danger-full-access")

    def resolve_text(text, chips=(), **options):
        return resolve_message(user, session, DraftMessage(text=text, chips=chips), **options)

    for text in (
        *("/usr/bin/x fails", "/c/Users/li/a.py", "/C:/Users/li", "/plan/notes.md", "/README.md"),
        *("/tmp is full", "/tmp目录满了", "/assets is missing", "/项目/说明.md", "/etc\\hosts"),
        *(
            "// comment",
            "/* c */",
            "/ 2",
            "/^a$/",
            "/",
            "、还有一个问题",
            "use /plna",
            "/deploy it",
        ),
    ):
        assert resolve_text(text).text == text
    for text, expected_text in {
        "／deploy it": "/deploy it",
        "、plan\u3000写方案": "/plan 写方案",
        " /compact\nkeep names": "/compact keep names",
        "/审查 a\\1": "Review a\\1, then a\\1.",
        "/short why?": "Be brief.\n\nwhy?",
    }.items():
        assert resolve_text(text).text == expected_text
    for text in ("/plan", "/plan off ", "／goal pause", "/new", "/rename A"):
        assert str(resolve_text(text).line) == f"/{text[1:].strip()}"
    assert [str(resolve_text(text).line) for text in ("/plan on", "/plan OFF")] == [
        "/plan",
        "/plan off",
    ]
    for text, suggestion in {
        "/plna it": "/plan",
        "/Plan": "/plan",
        "/plan写方案": "/plan",
        "/审查这一段代码": "/审查",
        "、compcat": "/compact",
        "/deplyo": "/deploy",
        "/clear": "/new",
        "/zzz": None,
        "/context is large": None,
        "/permission danger-full-access": None,
        "／Feedback bad": None,
    }.items():
        with pytest.raises(InvalidCommandError) as raised:
            resolve_text(text)
        assert raised.value.values.get("suggestion") == suggestion, text
        assert resolve_text(text, allow_text=True).text == text
    with pytest.raises(InvalidCommandError, match="does not run /permission"):
        resolve_text("/unsafe")
    with pytest.raises(InvalidCommandError, match="attachments"):
        resolve_text("/goal ship", chips=(FileChip(id=1, name="a.txt"),))
    for line in ("/permission danger-full-access", "/feedback bad", "/compact", "plan"):
        with pytest.raises(DeskError, match="no command"):
            runtime_commands.run_command(user, session, line)


def test_send_takes_the_same_commands(cli, home, log, workspace, mock_model, tmp_path):
    for name in ("deploy", "lint"):
        write_skill(workspace, name)
    for text, message in {
        "/deplyo": "Did you mean /deploy. Add --as-message",
        "/permission danger-full-access": "does not run /permission",
        "/goal pause": "There is no goal",
        "/model": "opens a control of the page",
    }.items():
        with pytest.raises(SystemExit, match=message):
            cli("send", log.id, text)
    assert mock_model.get_requests() == []

    cli("send", log.id, "> run /deploy now\n```\n /deploy \n```\nand `x /deploy y`, then /lint")
    assert list_loaded_skills(get_last_body(mock_model)) == ["lint"]
    cli("send", log.id, "/deploy it\n> run /deploy now")
    assert list_loaded_skills(get_last_body(mock_model)) == ["lint", "deploy"]
    cli("send", log.id, "/plan outline the change")
    assert "outline the change" in dsh_runtime.extract_request_texts(get_last_body(mock_model))
    assert "Plan mode" in cli("send", log.id, "/plan off")
    cli("send", log.id, "/permission danger-full-access", "--as-message")
    assert len(mock_model.get_requests("chat")) == 4
    assert "/permission danger" in json.dumps(dsh_runtime.capture_next_request(home, log.id))

    assert json.loads(cli("send", log.id, "/context --json")) == cli.run_json("context", log.id)
    with pytest.raises(CommandError, match=re.escape(r"C:\out\a.md")):
        cli("send", log.id, r"/context --json C:\out\a.md")
    assert cli("send", log.id, "/pin Use tabs") == "Pinned to the context."
    assert "Use tabs" in "".join(cli.get_context_texts(cli("send", log.id, "/fork")))


def test_skills_of_a_session_with_a_preset(cli, create_log, workspace, mock_model):
    for name in ("deploy", "lint"):
        write_skill(workspace, name)
    log = create_log(agentPreset="standard").add_turn("U1", "A1")
    cli("send", log.id, "/lint this\n> run /deploy now")
    assert list_loaded_skills(get_last_body(mock_model)) == ["lint"]
    minimal_log = create_log(agentPreset="minimal").add_turn("U1", "A1")
    minimal_session = discovery.get_visible_session(cli.user, minimal_log.id)
    catalog = skills.read_command_catalog(cli.user, minimal_session)
    assert "plan" not in catalog.command_names
    with pytest.raises(SystemExit, match="/plan failed"):
        cli("send", minimal_log.id, "/plan the change")


def test_commands_during_a_turn_and_failures(
    cli, owner_client, log, session, workspace, mock_model
):
    def send_text(text, **params):
        return owner_client.post(f"{log.url}send/", {"text": text, **params})

    write_skill(workspace, "internal", front_matter="user-invocable: false\n")
    linked_directory = write_skill(workspace.parent / "elsewhere", "linked")
    (workspace / ".agents" / "skills" / "linked").symlink_to(linked_directory)
    menu = owner_client.get(f"{log.url}commands/", {"skills": 1}).text
    names = set(re.findall(r'data-name="([^"]+)"', menu))
    assert {"plan", "goal", "linked"} <= names
    assert not names & {"internal", "permission", "feedback"}
    (workspace / ".agents" / "skills" / "linked").unlink()

    saved_prompts.save_prompt(cli.user, "broken", "See ⟦cart.py:3⟧")
    for text in ("/goal pause", "/broken", "/plna"):
        assert send_text(text).status_code == 400
        assert drafts.load_draft(cli.user, session)[0].text == text
    revision = drafts.load_draft(cli.user, session)[1]
    assert "url" in send_text("/new", revision=revision).json()
    assert send_text("/new", revision=revision).json()["duplicate"]

    mock_model.enqueue_replies({"text": "word " * 2000, "chunk_size": 5, "delay": 0.05})
    send_text("Work")
    wait_until(lambda: mock_model.get_requests("chat"))
    assert "commandResult" in send_text("/goal").json()  # it does not wait for the turn
    send_text("/plan the next step")
    assert "/plan the next step" in owner_client.get(log.url).text  # it is queued


def test_saved_prompts_belong_to_one_user(cli, owner_client, log, monkeypatch):
    def post_prompt(**params):
        return owner_client.post("/settings/prompts/", params).text

    other_user = User.objects.create(username="other")
    saved_prompts.save_prompt(other_user, "mine", "Private text")
    other_pk = SavedPrompt.objects.get().pk
    post_prompt(remove=other_pk)
    html = post_prompt(prompt=other_pk, prompt_name="mine", prompt_text="<b>A</b>\r\nB")
    assert list(SavedPrompt.objects.order_by("pk").values_list("text", flat=True)) == [
        "Private text",
        "<b>A</b>\nB",
    ]
    html += owner_client.get(f"{log.url}commands/").text
    assert "Private" not in html
    assert "<b>A" not in html
    monkeypatch.setattr(limits, "MAX_SAVED_PROMPTS", 2)
    for name, text, message in [
        ("MINE", "Typed", "already have a prompt named /mine"),
        ("a b", "Typed", "Invalid name “a b”"),
        ("feedback", "Typed", "built-in command"),
        ("empty", " ", "text first"),
        ("long", "Typed" * limits.MAX_SAVED_PROMPT_CHARS, "over the limit"),
        ("second", "Typed", "/second"),
        ("third", "Typed", "at most 2 prompts"),
    ]:
        html = post_prompt(prompt_name=name, prompt_text=text)
        assert message in html
        assert f"\n{text}</textarea>" in html


def test_recall_follows_edits_and_deletions(cli, owner_client, create_log):
    log = create_log().add_turn("First", "A1").add_turn("Second", "A2").add_turn("Third", "A3")
    cli("edit", log.id, cli.find_item_id(log.id, "Third"), "--text", "Rewritten")
    cli("edit", log.id, cli.find_item_id(log.id, "Second"), "--delete")
    texts, before_id = [], ""
    while prompt := owner_client.post(f"{log.url}recall/", {"before": before_id}).json():
        texts.append(prompt["text"])
        before_id = prompt["id"]
    assert texts == ["Rewritten", "First"]


def test_new_session_recalls_from_the_latest_session_with_prompts(
    cli, owner_client, session, create_log
):
    empty_session = discovery.get_visible_session(cli.user, create_log().id)
    cli("show", empty_session.dsh_id)
    Session.objects.filter(pk=empty_session.pk).update(updated_at=timezone.now())
    new_url = sending.create_session(cli.user, session.cwd).get_absolute_url()
    assert owner_client.post(f"{new_url}recall/").json()["text"] == "U1"
