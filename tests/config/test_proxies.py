"""Every outgoing HTTP client honours the proxy variables, and reports a failure as an error."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

REMOTE_URL = "https://remote.invalid"
COMMANDS = frozendict(
    cited=["cited", "search", "x"],
    push=["push", REMOTE_URL, "session-1"],
    pull=["pull", f"{REMOTE_URL}/s/session-1/"],
)


@pytest.fixture
def run_with_proxy(server, create_log):
    create_log("session-1").add_turn("U1", "A1")
    server.env = {
        name: value for name, value in server.env.items() if not name.lower().endswith("_proxy")
    }
    server.env |= {"CITED_URL": REMOTE_URL, "CITED_MCP_TOKEN": "cited-token"}

    def run_command(command_name, proxy_url):
        server.env["ALL_PROXY"] = proxy_url
        result = server.run_command(*COMMANDS[command_name], check=False)
        assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
        return result.stderr

    return run_command


@pytest.mark.parametrize("command_name", COMMANDS)
def test_socks_proxy_is_used_and_its_failure_is_reported(run_with_proxy, command_name):
    """J7: the mock proxy closes the connection after the greeting. Then its scheme is invalid."""
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as executor:

        def read_greeting():
            with proxy.accept()[0] as connection:
                return connection.recv(64)

        proxy.settimeout(60)
        greeting = executor.submit(read_greeting)
        address = f"127.0.0.1:{proxy.getsockname()[1]}"
        assert "remote.invalid" in run_with_proxy(command_name, f"socks5://{address}")
        assert greeting.result().startswith(b"\x05")  # the SOCKS version
        error_text = run_with_proxy(command_name, f"socks4://user:hunter2@{address}")
        assert "proxy" in error_text and "hunter2" not in error_text
