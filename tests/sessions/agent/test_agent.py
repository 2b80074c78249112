import io
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr

from sessions.agent import runtime_pool, tool_policy
from sessions.agent.errors import RuntimeStoppedError
from sessions.agent.providers import read_provider_config
from sessions.agent.run_manager import run_manager
from sessions.log.event_types import CURRENT_EVENTS
from tests.support import dsh_runtime
from tests.support.fakes import mcp_server
from tests.support.logs import LogFile
from tests.support.server import wait_until


def build_tool_reply(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def get_request_tool_names(mock_model):
    return {tool["name"] for tool in mock_model.get_requests("chat")[-1]["body"]["tools"]}


def write_profile(home, *rows, profile="desktop"):
    (home / "profiles" / profile).mkdir(parents=True, exist_ok=True)
    (home / "profiles" / profile / "cordis.patch.yml").write_text(yaml.safe_dump(list(rows)))


def write_credentials(home, **sections):
    (home / ".credentials.yaml").write_text(yaml.safe_dump({"version": 1, **sections}))


def test_only_workspace_reads_need_no_approval(tmp_path, workspace):
    (tmp_path / "secrets").mkdir()
    (workspace / "out").symlink_to(tmp_path)
    (workspace / "data").mkdir()
    secret_paths = [tmp_path / "secrets", workspace / "data"]
    for tool, args, expected_verdict in [
        ("read", {"file_path": "src/cart.py"}, "allow"),
        ("read", {"file_path": str(workspace / "src" / "cart.py")}, "allow"),
        ("grep", {"pattern": "a..b", "path": "src"}, "allow"),
        ("read", {"file_path": "../other.txt"}, "always_ask"),
        ("read", {"file_path": "out/other.txt"}, "ask"),
        ("read", {"file_path": "~/.ssh/config"}, "always_ask"),
        ("glob", {"pattern": "../**", "path": "src"}, "always_ask"),
        ("grep", {"pattern": "key"}, "always_ask"),  # the search includes the data directory
        ("read", {"file_path": "out/secrets/key"}, "deny"),
        ("grep", {"pattern": "key", "path": "data"}, "deny"),
        ("read", "not an object", "ask"),
        ("bash", {"command": "ls"}, "ask"),
        ("web_fetch", {"url": "x"}, "ask"),
    ]:
        assert (
            tool_policy.evaluate_tool_call(tool, args, workspace, workspace, secret_paths)
            == expected_verdict
        ), (tool, args)


def test_approvals_are_denied_without_terminal_including_subagents(
    cli, log, mock_model, home, workspace, tmp_path
):
    write_credentials(home, refs={"OTHER_KEY": "TOP SECRET"})
    (tmp_path / "outside.txt").write_text("TOP SECRET")
    reads = [
        {"name": "read", "arguments": {"file_path": str(path)}}
        for path in (
            workspace / "src/cart.py",
            tmp_path / "outside.txt",
            home / ".credentials.yaml",
        )
    ]
    tool_reply = {
        "tool_calls": [
            *reads,
            {"name": "write", "arguments": {"file_path": "x.txt", "content": "x"}},
        ]
    }
    # Parent and subagent take replies in either order, so each gets the same one.
    mock_model.enqueue_replies(
        build_tool_reply("subagent", description="Look", prompt="Look around"),
        tool_reply,
        tool_reply | {"delay": 0.05},
    )

    cli("send", log.id, "Go")

    bodies = {
        request["headers"]["x-deepseek-harness-session-id"]: json.dumps(request["body"])
        for request in mock_model.get_requests("chat")
    }
    assert len(bodies) == 2 and any(
        "def total" in body and "Look around" in body for body in bodies.values()
    )
    assert not any("TOP SECRET" in body for body in bodies.values())
    assert not (workspace / "x.txt").exists()
    assert "Denied" in cli.stderr


def test_terminal_prompts_for_approval(cli, log, mock_model, workspace, monkeypatch):
    terminal = io.StringIO("y\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    mock_model.enqueue_replies(
        build_tool_reply("write", file_path="x.txt", content="written"), "Done"
    )
    assert cli("send", log.id, "Go") == "Done"
    assert "written" in cli.stderr and (workspace / "x.txt").read_text() == "written"


def test_dsh_key_and_instructions_are_used_without_modifying_dsh_config(cli, log, mock_model, home):
    cli.set_environment(deepseek_api_key=SecretStr(""), deepseek_base_url="")
    write_credentials(home, refs={"DEEPSEEK_API_KEY": "dsh-key"})
    (home / "settings.yaml").write_text(f"\ufeffllm-deepseek:\r\n  baseURL: {mock_model.url}\r\n")
    (home / "AGENTS.md").write_text("Always answer in haiku.")
    (home / "skills" / "tidy").mkdir(parents=True)
    (home / "skills" / "tidy" / "SKILL.md").write_text(
        "---\nname: tidy\ndescription: Tidies carts\n---\nTidy."
    )

    def read_config_files():
        return {
            path: path.read_bytes()
            for path in home.rglob("*")
            if path.is_file() and "sessions" not in path.parts
        }

    files_before = read_config_files()
    cli("send", log.id, "U2")

    request = mock_model.get_requests()[-1]
    assert "dsh-key" in request["headers"].values()
    assert all(text in json.dumps(request["body"]) for text in ("haiku", "Tidies carts"))
    assert not [key for key in request["body"] if key.startswith("dsh_")]
    assert read_config_files() == files_before


def test_account_route_and_credentials_are_preserved_after_401(cli, log, mock_model, home):
    origins = {
        "platformOrigin": mock_model.url,
        "inferenceOrigin": mock_model.url,
        "allowLoopbackHttp": True,
    }
    write_profile(home, {"id": "deepseek-account", "config": origins})
    grant = {
        "kind": "grant",
        "payload": {"version": 1, "token": "account-token", "issuer": mock_model.url},
    }
    write_credentials(home, records={"deepseek-account-platform/default": grant})
    credentials = (home / ".credentials.yaml").read_bytes()
    log.write_event(
        "model/selection",
        {"provider": "deepseek-account", "model": "deepseek-v4-pro", "reasoningEffort": "low"},
    )

    mock_model.enqueue_replies({"status": 401, "error": "expired"})
    with pytest.raises(SystemExit, match="turn failed"):
        cli("send", log.id, "U2")
    assert (home / ".credentials.yaml").read_bytes() == credentials
    assert cli("send", log.id, "U3") == "echo: U3"

    request = mock_model.get_requests("chat")[-1]
    assert "account-token" in str(request["headers"])
    assert (request["body"]["model"], request["body"]["output_config"]["effort"]) == (
        "deepseek-v4-pro",
        "low",
    )


def test_provider_must_be_configured_or_explicitly_overridden(cli, log, mock_model, home):
    log.write_event("model/selection", {"provider": "vendor", "model": "big"})
    with pytest.raises(
        SystemExit, match=r"ran on vendor.*--model deepseek-official/deepseek-flash"
    ):
        cli("send", log.id, "U2", "--fork")
    assert mock_model.get_requests() == []

    vendor = {
        "api": "openai-completions",
        "baseURL": f"{mock_model.url}/v1",
        "apiKeyEnv": "VENDOR_KEY",
        "models": [{"id": "big"}],
    }
    write_profile(home, {"id": "llm-pi-ai", "config": {"providers": {"vendor": vendor}}})
    write_credentials(home, refs={"VENDOR_KEY": "vendor-key"})
    cli("send", log.id, "U2")
    assert mock_model.get_requests()[-1]["headers"]["authorization"] == "Bearer vendor-key"


def test_preset_and_mcp_tools_are_preserved_and_missing_tools_are_reported(
    cli, create_log, mock_model, home
):
    server = {
        "transport": "stdio",
        "serverName": "shop",
        "command": sys.executable,
        "args": [mcp_server.__file__],
    }
    write_profile(
        home,
        {"insert": [{"id": "mcp-shop", "name": "@deepseek-ai/dsh-mcp-client", "config": server}]},
    )
    tools_by_preset = {}
    for preset in ("minimal", "standard", "made-by-a-plugin"):
        logged_tools = [
            {"name": name, "description": "", "parameters": {}}
            for name in ("bash", "present_slides")
        ]
        log = create_log(agentPreset=preset).add_turn("U1", "A1", tools=logged_tools)
        cli("send", log.id, "U2")
        tools_by_preset[preset] = get_request_tool_names(mock_model)
        assert cli.stderr == "Not available here: present_slides\n"
        assert "U2" in dsh_runtime.capture_context_texts(home, log.id)
    assert "write" not in tools_by_preset["minimal"] and len(tools_by_preset["minimal"]) < 10
    assert (
        {"write", "grep", "subagent", "mcp__shop__stock_level"}
        <= tools_by_preset["standard"]
        == tools_by_preset["made-by-a-plugin"]
    )


def test_runtime_stops_after_idle_timeout(cli, log, monkeypatch, settings):
    monkeypatch.setattr(runtime_pool, "IDLE_TIMEOUT_SECONDS", 0.1)
    cli("send", log.id, "U2")
    deadline = time.monotonic() + 20
    while list(Path(settings.DATA_DIR).glob("runtimes/home-*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert cli("send", log.id, "U3") == "echo: U3"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_call_fails_when_runtime_closes_stdout_before_stdin(cli, home):
    with run_manager.get_runtime_pool(home).lease_runtime() as runtime:
        process = runtime._client._proc
        with ThreadPoolExecutor() as pool, Path(f"/proc/{process.pid}/fd/0").open("rb"):
            process.kill()
            wait_until(lambda: not runtime.is_alive)
            call = pool.submit(runtime.bridge.list_event_types)
            try:
                assert isinstance(call.exception(5), RuntimeStoppedError)
            finally:
                runtime.stop_process()  # ends a call that hangs


def test_runtime_event_types_equal_current_events(cli, home):
    with run_manager.get_runtime_pool(home).lease_runtime() as runtime:
        assert set(runtime.bridge.list_event_types()) == CURRENT_EVENTS


def test_doctor_reports_each_check_and_fails_on_invalid_key(cli, log, mock_model):
    report = cli("doctor")
    assert [line.split()[1] for line in report.splitlines()] == [
        "home",
        "runtime",
        "sandbox",
        "model",
        "cited",
        "hand-over",
        "database",
    ]
    assert "deepseek-flash answered" in report
    mock_model.enqueue_replies({"status": 401, "error": "bad key"})
    with pytest.raises(SystemExit, match="failed: model"):
        cli("doctor")


def test_handover_releases_idle_session_and_dsh_resumes_edited_log(cli, log, mock_model, desktop):
    desktop("view")
    assert "companion in DSH answers" in cli("doctor")
    cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "Corrected")
    desktop("view")
    cli("send", log.id, "From Desk")
    desktop("prompt", text="From DSH")
    desktop("wait")
    assert dsh_runtime.extract_request_texts(mock_model.get_requests("chat")[-1]["body"]) == [
        "Corrected",
        "A1",
        "From Desk",
        "echo: From Desk",
        "From DSH",
    ]


def test_handover_does_not_interrupt_running_turn(cli, log, mock_model, desktop, home):
    with run_manager.get_runtime_pool(
        home
    ).lease_runtime():  # started now, or the turn could end first
        mock_model.enqueue_replies({"text": "slow reply", "chunk_size": 1, "delay": 0.6})
    desktop("prompt", text="U2")
    with pytest.raises(SystemExit, match="DSH is working"):
        cli("edit", log.id, cli.find_item_id(log.id, "U1"), "--text", "Corrected")
    desktop("wait")
    assert dsh_runtime.capture_context_texts(home, log.id) == ["U1", "A1", "U2", "slow reply"]


@pytest.mark.parametrize("is_dequeued", [False, True])
def test_prompt_in_dsh_inbox_is_preserved_and_not_sent(
    cli, owner_client, log, mock_model, is_dequeued
):
    queued_message = {
        "id": "left",
        "role": "user",
        "source": {"kind": "user"},
        "content": [{"type": "text", "text": "Left over"}],
    }
    log.write_event(
        "agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [queued_message]}
    )
    if is_dequeued:  # the runtime crashed after dequeuing the prompt and before logging it
        log.write_event("turn/start", {"turn": 2})
        dequeue_splice = {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []}
        log.write_event("agent/inbox/spliced", dequeue_splice)
    assert "Left over" in owner_client.get(log.url).text
    cli("send", log.id, "U2")
    assert [
        dsh_runtime.extract_request_texts(request["body"]) for request in mock_model.get_requests()
    ] == [["U1", "A1", "U2"]]
    page = owner_client.get(log.url).text
    assert page.count("Left over") == 1 and "Not sent" in page


def test_message_is_not_marked_unsent_during_runtime_startup(cli, owner_client, log, monkeypatch):
    pages, start_run = [], run_manager.start_run

    def fetch_page_and_start_run(*arguments):
        pages.append(owner_client.get(log.url).text)
        return start_run(*arguments)

    monkeypatch.setattr(run_manager, "start_run", fetch_page_and_start_run)
    cli("send", log.id, "U2")
    assert "A1" in pages[0] and "Not sent" not in pages[0]


def test_prompt_of_aborted_turn_is_preserved_after_edit(cli, owner_client, log):
    queued_message = {"id": "left", "role": "user", "source": {"kind": "user"}}
    queued_message["content"] = [{"type": "text", "text": "Left over"}]
    splice = {"target": "next-turn", "start": 0}
    log.write_event("agent/inbox/spliced", splice | {"inserted": [queued_message]})
    log.write_event("turn/start", {"turn": 2})
    log.write_event("agent/inbox/spliced", splice | {"removedCount": 1, "inserted": []})
    log.write_event(
        "turn/end", {"turn": 2, "reason": {"kind": "aborted", "reason": {"kind": "user"}}}
    )
    cli("edit", log.id, cli.find_item_id(log.id, "A1"), "--text", "New")
    page = owner_client.get(log.url).text
    assert page.count("Left over") == 1 and "Not sent" in page


def test_unknown_permission_mode_is_accepted_and_read_only_is_preserved(cli, log, mock_model):
    log.write_event("permission/preset", {"preset": "auto"})
    assert cli("send", log.id, "U2") == "echo: U2"
    LogFile.open_existing(log.path).write_event("permission/preset", {"preset": "read-only"})
    cli("send", log.id, "U3", "--fork")
    assert "file policy: read-only" in json.dumps(mock_model.get_requests()[-1]["body"])


def test_dsh_config_parsing_matches_dsh(cli, home, monkeypatch):
    cli.set_environment(deepseek_base_url="")
    monkeypatch.setenv("GATEWAY_KEY", "gateway-key")
    write_profile(
        home, {"id": "llm-pi-ai", "config": {"providers": {"stray": {}}}}, profile="experiment"
    )
    write_profile(
        home,
        {
            "id": "llm-deepseek",
            "config": {"baseURL": "http://127.0.0.1:9", "apiKeyEnv": "GATEWAY_KEY"},
        },
    )
    (home / "settings.yaml").write_text(
        "agent-default-model: {provider: deepseek-official, model: m, reasoningEffort: off}"
    )
    (home / ".env").write_bytes("# 密钥\r\nOTHER_KEY=1\r\n".encode("gbk"))

    provider_config = read_provider_config()

    assert provider_config.providers == ["deepseek-official"]
    assert provider_config.keys == {
        "OTHER_KEY": "1",
        provider_config.deepseek_config["apiKeyEnv"]: "gateway-key",
    }
    assert provider_config.default_route.reasoning_effort == "off"
