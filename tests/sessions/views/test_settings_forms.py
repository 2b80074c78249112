"""The settings page changes only the submitted setting, and audits each change."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from citedproxy.models import CitedSettings
from config.accounts.models import AuditEntry
from sessions.models import Endpoint, Price
from tests.support import dsh_runtime
from tests.support.fakes.cited import FakeCited

MODELS_URL, CITED_URL, PRICES_URL = "/settings/models/", "/settings/cited/", "/settings/prices/"
PRICE = {"model": "qwen", "currency": "CNY", "cache_hit": 1, "cache_miss": 2, "output": 3}
CITED_TOKEN = "working-cited-token"


@pytest.fixture
def endpoint_values(owner_client, mock_model):
    values = {
        "name": "local",
        "url": f"{mock_model.url}/v1",
        "key": "working-key",
        "model_names": "a",
    }
    owner_client.post(MODELS_URL, values)
    return values


@pytest.fixture
def cited_values(owner_client):
    with FakeCited(CITED_TOKEN) as cited:
        values = {"enabled": "on", "url": cited.url, "token": CITED_TOKEN, "timeout_ms": 20_000}
        owner_client.post(CITED_URL, values)
        yield values


def read_settings():
    return [list(model.objects.values()) for model in (Endpoint, CitedSettings, Price)]


def test_model_connection_test_uses_the_input_and_saves_nothing(
    cli, owner_client, mock_model, endpoint_values
):
    """J: covers a stored endpoint, a new endpoint and DeepSeek."""
    settings_before = read_settings()
    for values in (
        endpoint_values | {"is_edit": "True"},
        endpoint_values | {"name": "other"},
        {"name": "deepseek-official"},
    ):
        mock_model.enqueue_replies({"status": 401, "error": "invalid key typed-key"})
        html = owner_client.post(MODELS_URL, values | {"key": "typed-key", "test": ""}).text
        assert "did not answer" in html
        assert "typed-key" in json.dumps(mock_model.get_requests()[-1]["headers"])
        assert "typed-key" not in html
        assert "working-key" not in html
        assert read_settings() == settings_before


def test_cited_connection_test_uses_the_input_and_saves_nothing(cli, owner_client, cited_values):
    """J: the submitted token is used even if the environment has a valid one."""
    settings_before = read_settings()
    wrong_values = cited_values | {"token": "wrong-token", "test": ""}
    assert "Connected" not in owner_client.post(CITED_URL, wrong_values).text
    html = owner_client.post(
        CITED_URL, cited_values | {"token": "", "timeout_ms": 19_000, "test": ""}
    ).text
    assert "Connected: Cited offers both tools. Not saved yet." in html
    assert read_settings() == settings_before

    cli.set_environment(cited_url=cited_values["url"], cited_mcp_token=SecretStr(CITED_TOKEN))
    assert "Connected" not in owner_client.post(CITED_URL, wrong_values).text


def test_no_form_overwrites_other_settings(
    owner_client, home, mock_model, endpoint_values, cited_values
):
    """A duplicate name or price, an empty Cited URL and a stale tab's forms are rejected."""
    rows = [
        {"id": "llm-pi-ai", "config": {"providers": {"own": {"models": [{"id": "a"}]}}}},
        {"id": "dsh-cited", "config": {"url": mock_model.url, "token": "plugin-token"}},
    ]
    (home / "cordis.patch.yml").write_text(json.dumps([*dsh_runtime.OFFLINE_ROWS, *rows]))
    owner_client.post(PRICES_URL, PRICE | {"new": 1})
    settings_before = read_settings()
    new_values = {"url": f"{mock_model.url}/v2", "key": "typed-key", "model_names": "typed-model"}
    for name in ("local", "own", "deepseek-official", "deepseek-account"):
        html = owner_client.post(MODELS_URL, new_values | {"name": name}).text
        assert f"“{name}” already exists" in html
        assert 'value="typed-model"' in html
    for url, values, expected_message in (
        (MODELS_URL, new_values | {"name": "gone", "is_edit": "True"}, "has been removed"),
        (MODELS_URL, new_values | {"name": "local", "is_edit": "True", "key": ""}, "key again"),
        (MODELS_URL, new_values | {"name": "new", "url": "http://localhost:port"}, "Base URL:"),
        (PRICES_URL, PRICE | {"new": 1, "output": 9}, "already has a price"),
        (CITED_URL, cited_values | {"url": "", "token": ""}, "choose Remove"),
        (CITED_URL, cited_values | {"url": f"x{CITED_TOKEN}", "token": ""}, "http://"),
        (CITED_URL, {"adopt": 1}, "set up meanwhile"),
    ):
        response = owner_client.post(url, values)
        assert response.status_code == 400
        assert expected_message in response.text
        assert CITED_TOKEN not in response.text
    assert read_settings() == settings_before


def test_cited_plugin_settings_are_adopted(owner_client, home, mock_model):
    row = {"id": "dsh-cited", "config": {"url": mock_model.url, "token": "plugin-token"}}
    (home / "cordis.patch.yml").write_text(json.dumps([row]))
    assert (
        "plugin-token"
        not in owner_client.post(CITED_URL, {"adopt": 1, "plain_http_hosts": "nas"}).text
    )
    stored_values = CitedSettings.objects.values_list("enabled", "token", "plain_http_hosts")
    assert stored_values.get() == (True, "plugin-token", "nas")


def test_every_settings_change_is_audited(owner_client, endpoint_values, cited_values):
    """Each audit entry names the changed fields, and contains no secret."""
    owner_client.post(MODELS_URL, endpoint_values | {"is_edit": "True", "key": "second-key"})
    owner_client.post(CITED_URL, cited_values | {"token": "second-token"})
    owner_client.post(PRICES_URL, PRICE | {"new": 1})
    owner_client.post(PRICES_URL, PRICE | {"output": 9})
    for _ in range(2):  # the second request removes nothing
        owner_client.post(MODELS_URL, {"remove": "local"})
        owner_client.post(CITED_URL, {"remove": 1})
        owner_client.post(PRICES_URL, {"remove": "qwen"})
    assert read_settings() == [[], [], []]
    assert list(AuditEntry.objects.order_by("pk").values_list("action", "subject")) == [
        ("added a model endpoint", "local: url, key, model_names"),
        ("changed Cited's settings", "enabled, url, token, timeout_ms"),
        ("changed a model's settings", "local: key"),
        ("changed Cited's settings", "token"),
        ("added a price", "qwen"),
        ("changed a price", "qwen"),
        ("removed a model endpoint", "local"),
        ("removed Cited's settings", ""),
        ("removed a price", "qwen"),
    ]


def test_unreachable_socks_proxy_is_a_form_error(owner_client, monkeypatch):
    """J7: `ALL_PROXY` with a SOCKS scheme is used, and raises no ImportError."""
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as executor:

        def read_greeting():
            with proxy.accept()[0] as connection:
                return connection.recv(64)[:1]

        proxy.settimeout(20)
        greeting = executor.submit(read_greeting)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.getsockname()[1]}")
        html = owner_client.post(
            MODELS_URL, {"name": "remote", "url": "http://models.invalid/v1"}
        ).text
        assert "did not list its models" in html
        assert greeting.result() == b"\x05"  # the SOCKS version


def test_saved_base_url_never_gets_the_key_of_the_environment(cli, owner_client, mock_model):
    cli.set_environment(deepseek_base_url="", deepseek_api_key=SecretStr("environment-key"))
    values = {"name": "deepseek-official", "url": mock_model.url}

    html = owner_client.post(MODELS_URL, values | {"key": "gateway-key"}).text
    assert "Connected" in owner_client.post(MODELS_URL, values | {"test": ""}).text

    assert "environment-key" not in str(mock_model.get_requests())
    assert "gateway-key" in str(mock_model.get_requests())
    assert "DEEPSEEK_API_KEY is in force" not in html
