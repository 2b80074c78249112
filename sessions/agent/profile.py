"""Builds the configuration files and the environment of a runtime process.

A runtime uses a private home: in the user's home it would rewrite the settings, and delete the
sign-in token after an HTTP 401. Patch rows point it at the user's sessions, attachments and skills.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.conf import settings
lazy from deepseek_harness_runtime import resolve_bundled_launch_args

from config.core.files import write_atomically
from sessions.agent.dsh_config import dump_yaml, load_yaml
from sessions.agent.providers import ProviderConfig
from sessions.log import layout
from sessions.log.events import Json

BRIDGE_MODULES = sorted(Path(__file__).parent.glob("bridge*.mjs"))
PLUGIN_ROWS = (
    {"id": "dsh-desk-bridge", "name": "./bridge.mjs"},
    {"id": "dsh-desk-compaction", "name": "./bridge_compaction.mjs"},
)
# These attach the raw log, deleted text included, and the plugin list to every model request.
UPLOAD_ROW_IDS = ("session-log-deepseek", "plugin-package-inventory-deepseek")
# Desk never uses telemetry or DSH's HTTP API. Loading them takes a fifth of a runtime's start-up time.
UNUSED_ROW_IDS = (
    "otel",
    "session-telemetry-otel",
    "command-feedback",
    "typert-loader",
    "typert-gateway",
    "remote-access",
)
# These send the key to DeepSeek's own URL, regardless of the configured base URL.
DEEPSEEK_WEB_ROW_IDS = ("web-search-deepseek", "web-deepseek-api")
INHERITED_ROW_PATTERN = re.compile(
    r"(llm-deepseek-account|deepseek-account|llm-retry|agent-instructions|system-prompt"
    r"|compaction-basic|web|web-.*(search|api|fetch).*|tool-web|preset-.*|agent-preset-registry)"
)
MCP_CLIENT_PLUGIN = "@deepseek-ai/dsh-mcp-client"
PRESET_PLUGIN = "@deepseek-ai/dsh-agent-preset"
PRESET_SERVICE_IDS = ("agent-preset-registry", "subagent-model-selection-settings")
SKILLS_PLUGIN = "@deepseek-ai/dsh-skill-filesystem"
# Reminders need a process that keeps the session open, which Desk never does.
EXCLUDED_PLUGINS = ("@deepseek-ai/dsh-tool-schedule",)
PROXY_VARIABLE_PATTERN = re.compile(r"(HTTPS?|ALL|NO)_PROXY", re.IGNORECASE)
DESK_VARIABLE_PATTERN = re.compile(
    r"PYTHONSAFEPATH|DESK_.*|CITED_.*|DJANGO_.*|DATABASE_URL|PG[A-Z]+|DSH_PERMISSION_MODE"
)

PERMISSION_PRESETS = frozendict(
    {
        "read-only": {"sandbox": "read-only", "approval": "ask"},
        "workspace-write": {"sandbox": "workspace-write", "approval": "ask"},
        "no-sandbox": {"sandbox": "danger-full-access", "approval": "ask"},
        # Desk never selects this, but the runtime rejects a log that names an undefined preset.
        "danger-full-access": {"sandbox": "danger-full-access", "approval": "never"},
    }
)


@dataclass(frozen=True)
class Profile:
    """The files of a private home. A runtime is restarted when they differ from those on disk."""

    files: dict[str, bytes] = field(repr=False)

    def is_written_in(self, directory: Path) -> bool:
        files = ((directory / name, content) for name, content in self.files.items())
        return all(file.is_file() and file.read_bytes() == content for file, content in files)

    def write_files(self, directory: Path) -> None:
        for name, content in self.files.items():
            (directory / name).touch(0o600)  # DSH rejects credentials that other users can read
            (directory / name).write_bytes(content)


def build_profile(home: Path, provider_config: ProviderConfig, *, use_presets: bool) -> Profile:
    """Return the profile for `home`. `use_presets` mounts tools per session, as DSH's app does."""
    user_home, dsh_config = Path(settings.DSH_HOME), provider_config.dsh_config
    persistence_config: Json = {"root": str(home / "sessions")}
    if not layout.is_compressed(home):
        persistence_config["compression"] = "none"
    rows: list[Json] = (
        _build_preset_rows() if use_presets else [{"id": "plugin-manager", "disabled": True}]
    )
    inherited_plugins = (MCP_CLIENT_PLUGIN, PRESET_PLUGIN) if use_presets else (MCP_CLIENT_PLUGIN,)
    inserted_rows = [
        row for row in dsh_config.inserted_rows if row.get("name") in inherited_plugins
    ]
    if not use_presets:
        inserted_rows.append({"id": "tool-ask-user", "name": "@deepseek-ai/dsh-tool-ask-user"})
    rows += [
        {"insert": [*inserted_rows, *PLUGIN_ROWS]},
        *(
            row
            for name, row in dsh_config.overrides.items()
            if _is_row_inherited(name, use_presets)
        ),
        {"id": "llm-deepseek", "config": provider_config.deepseek_config},
        {
            "id": "llm-pi-ai",
            "config": {"providers": provider_config.compatible_providers},
            "disabled": not provider_config.compatible_providers,
        },
        {"id": "session-persistence-jsonl", "config": persistence_config},
        {"id": "attachment-local", "config": {"dshHome": str(home)}},
        {
            "id": "skill-filesystem",
            "name": SKILLS_PLUGIN,
            "config": dsh_config.get_row_config("skill-filesystem"),
        },
        {"id": "permission", "config": {"presets": dict(PERMISSION_PRESETS)}},
        *({"id": name, "disabled": True} for name in (*UPLOAD_ROW_IDS, *UNUSED_ROW_IDS)),
    ]
    keys = dict(provider_config.keys)
    if provider_config.deepseek_config.get("baseURL"):
        rows += [{"id": name, "disabled": True} for name in DEEPSEEK_WEB_ROW_IDS]
    elif key := keys.get(provider_config.deepseek_config["apiKeyEnv"]):
        keys["DEEPSEEK_API_KEY"] = key
    refs = {name: key for name, key in keys.items() if name.isidentifier()}
    credentials = {"version": 1, "refs": refs, "records": dsh_config.credential_records}
    files = {
        "patch.yml": dump_yaml(_adapt_rows(rows, user_home)).encode(),
        ".credentials.yaml": dump_yaml(credentials).encode(),
        **{module.name: module.read_bytes() for module in BRIDGE_MODULES},
    }
    proxy_lines = (
        f"{name}={value}\n"
        for name, value in keys.items()
        if PROXY_VARIABLE_PATTERN.fullmatch(name)
    )
    files[".env"] = "".join(proxy_lines).encode()
    if (user_home / "AGENTS.md").is_file():  # no row can point at the global instructions
        files["AGENTS.md"] = (user_home / "AGENTS.md").read_bytes()
    return Profile(files)


def build_environment() -> dict[str, str]:
    """Return `os.environ` without Desk's variables, because the agent's commands inherit it."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not DESK_VARIABLE_PATTERN.fullmatch(name)
    }
    if env.get("VIRTUAL_ENV") == sys.prefix:  # under `uv run`
        del env["VIRTUAL_ENV"]
        directories = env.get("PATH", "").split(os.pathsep)
        env["PATH"] = os.pathsep.join(
            directory for directory in directories if Path(directory) != Path(sys.executable).parent
        )
    no_proxy_hosts = ",".join(
        filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1,localhost,::1"))
    )
    return env | {
        "DSH_TELEMETRY_DISABLED": "1",
        "NO_PROXY": no_proxy_hosts,
        "no_proxy": no_proxy_hosts,
    }


def _is_row_inherited(row_id: str, use_presets: bool) -> bool:
    return bool(INHERITED_ROW_PATTERN.fullmatch(row_id)) and (use_presets or "preset" not in row_id)


def _adapt_rows(value: Any, user_home: Path) -> Any:
    """Drop `EXCLUDED_PLUGINS` and point the skills plugin at `user_home`, in nested rows too."""
    if isinstance(value, list):
        retained_entries = (
            entry
            for entry in value
            if not (isinstance(entry, dict) and entry.get("name") in EXCLUDED_PLUGINS)
        )
        return [_adapt_rows(entry, user_home) for entry in retained_entries]
    if not isinstance(value, dict):
        return value
    if value.get("name") == SKILLS_PLUGIN:
        return value | {"config": {"dshHome": str(user_home)} | (value.get("config") or {})}
    return {key: _adapt_rows(entry, user_home) for key, entry in value.items()}


def _build_preset_rows() -> list[Json]:
    web_rows, sdk_row_ids = (
        _load_default_rows("web"),
        {row["id"] for row in _load_default_rows("sdk")},
    )
    disabled_row_ids = [
        row["id"] for row in web_rows if row.get("disabled") is True and row["id"] in sdk_row_ids
    ]
    inserted_rows = [
        row
        for row in web_rows
        if row["id"] in PRESET_SERVICE_IDS or row.get("name") == PRESET_PLUGIN
    ]
    return [
        *({"id": name, "disabled": True} for name in disabled_row_ids),
        {"insert": inserted_rows},
    ]


@cache
def _load_default_rows(profile: str) -> list[Json]:
    """Return the default rows of `profile`, dumped by the runtime so that they match its version."""
    cache_path = Path(settings.CACHE_DIR) / f"rows-{profile}-{version('deepseek-harness-sdk')}.yml"
    if not cache_path.is_file():
        with TemporaryDirectory(dir=settings.CACHE_DIR) as temporary_directory:
            command = [
                *resolve_bundled_launch_args(),
                "--profile",
                profile,
                "--dump-default-config",
            ]
            env = build_environment() | {"DSH_HOME": temporary_directory}
            dump = subprocess.run(
                command,
                env=env,
                cwd=temporary_directory,
                capture_output=True,
                check=True,
                start_new_session=True,  # Ctrl+C in the terminal must reach only Desk
            )
        write_atomically(cache_path, dump.stdout)
    rows: list[Json] = load_yaml(cache_path)
    return rows
