"""The warning about tools that are in a session's log but unavailable in the runtime."""

import json
import sys

from tests.support import dsh_runtime
from tests.support.fakes import mcp_server

PRESETS = (None, "standard", "ptc", "minimal", "cordis", "not-installed")


def test_warning_lists_only_tools_missing_from_next_request(
    cli, owner_client, mock_model, create_log, home
):
    """Checked for every preset, with an MCP server. The check writes nothing to the DSH home."""
    mcp_config = {
        "serverName": "own",
        "transport": "stdio",
        "command": sys.executable,
        "args": [mcp_server.__file__],
    }
    mcp_row = {"id": "mcp-own", "name": "@deepseek-ai/dsh-mcp-client", "config": mcp_config}
    (home / "cordis.patch.yml").write_text(
        json.dumps([*dsh_runtime.OFFLINE_ROWS, {"insert": [mcp_row]}])
    )
    for preset in PRESETS:
        header = {"agentPreset": preset} if preset else {}
        cli("send", create_log(**header).add_turn("U1", "A1").id, "Hello")
        names = [tool["name"] for tool in mock_model.get_requests("chat")[-1]["body"]["tools"]]
        tools = [{"name": name, "description": "", "parameters": {}} for name in (*names, "gone")]
        log = create_log(**header).add_turn("U1", "A1", tools=tools)
        paths_before = set(home.rglob("*"))
        assert "will lack here: gone</p>" in owner_client.get(f"{log.url}readiness/").text, preset
        assert set(home.rglob("*")) == paths_before


def test_tool_restored_from_the_log_is_not_reported(cli, mock_model, create_log):
    """`list_subagent_models` exists only in a session that logged a selection policy."""
    tools = [{"name": "list_subagent_models", "description": "", "parameters": {}}]
    log = create_log(agentPreset="standard").add_turn("U1", "A1", tools=tools)
    allowed_models = [{"provider": "deepseek-official", "model": "deepseek-flash"}]
    log.write_event("subagent/model-selection-policy", {"allowedModels": allowed_models})
    cli("send", log.id, "Hello")
    assert "list_subagent_models" in json.dumps(
        mock_model.get_requests("chat")[-1]["body"]["tools"]
    )
    assert "Not available" not in cli.stderr
